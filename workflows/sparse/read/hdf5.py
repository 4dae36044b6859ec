"""The HDF5 files of AnnData and Cell Ranger.

Damaged metadata can crash the HDF5 library, or send it into an endless loop. So a child process
tries that part of the reading first: this module, run as a program.
"""

import io
import os
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, NamedTuple

from pairmill.pipeline.errors import InputError, first_few
from pairmill.workflows.sparse.matrices import check_shape
from pairmill.workflows.sparse.read.named import MatrixFile, Names, cells_by_features
from pairmill.workflows.sparse.read.npz import as_text, assemble, naming_damage

# Of processor time, so that a slow disk or a busy machine does not count against a file.
TRIAL_SECONDS, TRIAL_BYTES_A_SECOND = 3.0, 2e6


class _Contents(NamedTuple):
    """`arrays` is a dense dataset, or the three of a sparse `layout`. They are open, but unread."""

    layout: str
    shape: Any
    arrays: Any
    cells: Names
    features: Names
    feature_types: Names = None


def parse_hdf5(file: IO[bytes], name: str, key: str | None) -> MatrixFile:
    """Cells × features, with the names of both. Of an `.h5ad`, `key` or else `X` is read."""
    try:
        import h5py
    except ImportError as error:
        raise InputError(f"{name}: reading HDF5 needs pairmill[h5ad]") from error
    _try_in_a_child(file, name, key)
    with naming_damage(name, "HDF5"), h5py.File(file, "r") as root:
        layout, shape, arrays, *names = _contents(root, name, key)
        if layout == "dense" and len(shape) == 2:
            check_shape(name, shape)
        matrix = arrays[()] if layout == "dense" else assemble(layout, shape, arrays, name)
        read = cells_by_features(name, matrix, *names)
        return replace(read, kind="anndata") if _is_anndata(root) else read


def _is_anndata(root: Any) -> bool:
    return "X" in root or "obs" in root


def _contents(root: Any, name: str, key: str | None) -> _Contents:
    if _is_anndata(root):
        return _of_anndata(root, _path_of(root, name, key or "X"))
    if "matrix/barcodes" in root:
        return _of_cell_ranger(root["matrix"], "features/id")
    genomes = [key for key in root if f"{key}/barcodes" in root]  # before Cell Ranger 3
    if len(genomes) == 1:
        return _of_cell_ranger(root[genomes[0]], "genes")
    if genomes:
        advice = "give one genome's folder of matrix.mtx instead"
        raise InputError(f"{name} has a matrix for each of {first_few(genomes)}; {advice}")
    held = first_few(list(root)) or "nothing"
    raise InputError(f"{name} has neither AnnData's X nor Cell Ranger's matrix, but {held}")


def _path_of(root: Any, name: str, key: str) -> str:
    """`key` may leave out its group, where no other group has that name."""
    groups = [group for group in ("layers", "obsm") if hasattr(root.get(group), "keys")]
    paths = ["X", "raw/X", *(f"{group}/{member}" for group in groups for member in root[group])]
    held = [path for path in paths if path in root and "_index" not in root[path].attrs]
    if (key := key.strip("/")) in held:
        return key
    meant = [
        path for path in held if key != "X" and path in (f"layers/{key}", f"obsm/{key}", f"{key}/X")
    ]
    if len(meant) == 1:
        return meant[0]
    fault = f"more than one {key}" if meant else f"no matrix {key}"
    advice = f"; give --key one of {first_few(meant or held, 12)}" if held else ""
    raise InputError(f"{name} has {fault}{advice}")


def _of_anndata(root: Any, path: str) -> _Contents:
    node, features = root[path], {"obsm": None, "raw": "raw/var"}.get(path.split("/")[0], "var")
    names = [_anndata_names(frame and root.get(frame)) for frame in ("obs", features)]
    if hasattr(node, "shape"):
        return _Contents("dense", node.shape, _located(node), *names)
    if "h5sparse_format" in node.attrs:  # before AnnData 0.7
        layout, shape = node.attrs["h5sparse_format"], node.attrs["h5sparse_shape"]
    else:
        layout, shape = node.attrs["encoding-type"], node.attrs["shape"]
    return _Contents(as_text(layout).removesuffix("_matrix"), shape, _sparse_arrays(node), *names)


def _of_cell_ranger(node: Any, features: str) -> _Contents:
    names = [_texts(node.get(key)) for key in ("barcodes", features, "features/feature_type")]
    shape = node["shape"][()][::-1]  # stored as features × cells, by columns
    return _Contents("csr", shape, _sparse_arrays(node), *names)


def _sparse_arrays(node: Any) -> dict[str, Any]:
    return {key: _located(node[key]) for key in ("data", "indices", "indptr")}


def _located(dataset: Any) -> Any:
    dataset.id.get_storage_size()  # walks the index of its chunks, which is metadata too
    return dataset


def _anndata_names(frame: Any) -> Names:
    if hasattr(frame, "dtype") and frame.dtype.names:  # before AnnData 0.7: records, names first
        return _texts(frame.fields(frame.dtype.names[0]))
    if frame is None or "_index" not in frame.attrs:
        return None
    index = frame[as_text(frame.attrs["_index"])]
    if hasattr(index, "shape"):
        if "categories" in index.attrs:  # AnnData 0.7 refers to them
            return _texts(frame[index.attrs["categories"]][()][index[()]])
        return _texts(index)
    if "codes" in index:
        return _texts(index["categories"][()][index["codes"][()]])
    return _texts(index.get("values"))  # of a nullable string array


def _texts(node: Any) -> Names:
    return None if node is None else [as_text(value) for value in node[()]]


def _try_in_a_child(file: IO[bytes], name: str, key: str | None) -> None:
    seconds = TRIAL_SECONDS + file.seek(0, os.SEEK_END) / TRIAL_BYTES_A_SECOND
    source: Any = {"input": file.getvalue()} if isinstance(file, io.BytesIO) else {"stdin": file}
    command = [sys.executable, "-P", "-m", __name__, str(seconds), key or ""]
    status = subprocess.run(command, capture_output=True, **source).returncode
    if status < 0:
        fate = "stalls" if status == -signal.SIGPROF else "crashes"
        raise InputError(f"{name} is damaged: the HDF5 library {fate} on its metadata")


def _be_the_child(seconds: float, key: str) -> None:
    import h5py

    # Opened anew, so as not to move the parent's position in the file.
    with Path("/dev/stdin").open("rb") as file, suppress(Exception):  # the parent reports those
        seekable = file if file.seekable() else io.BytesIO(file.read())
        signal.setitimer(signal.ITIMER_PROF, seconds)
        _contents(h5py.File(seekable, "r"), "", key)


if __name__ == "__main__":
    _be_the_child(float(sys.argv[1]), sys.argv[2])
    os._exit(0)  # the library would go through the open file once more
