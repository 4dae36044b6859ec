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
from pathlib import Path
from typing import IO, Any, NamedTuple

from pairmill.pipeline.errors import InputError
from pairmill.workflows.sparse.matrices import check_shape
from pairmill.workflows.sparse.read.npz import as_text, assemble, naming_damage

Names = list[str] | None

# Of processor time, so that a slow disk or a busy machine does not count against a file.
TRIAL_SECONDS, TRIAL_BYTES_A_SECOND = 3.0, 2e6


class _Contents(NamedTuple):
    """`arrays` is a dense dataset, or the three of a sparse `layout`. They are open, but unread."""

    layout: str
    shape: Any
    arrays: Any
    cells: Names
    features: Names


def parse_hdf5(file: IO[bytes], name: str) -> tuple[Any, Names, Names]:
    """Cells × features, with the names of both. Of an `.h5ad`, `X` is read."""
    try:
        import h5py
    except ImportError as error:
        raise InputError(f"{name}: reading HDF5 needs pairmill[h5ad]") from error
    _try_in_a_child(file, name)
    with naming_damage(name, "HDF5"), h5py.File(file, "r") as root:
        layout, shape, arrays, cells, features = _contents(root, name)
        if layout != "dense":
            return assemble(layout, shape, arrays, name), cells, features
        if len(shape) == 2:
            check_shape(name, shape)
        return arrays[()], cells, features


def _contents(root: Any, name: str) -> _Contents:
    if "X" in root:
        node, names = root["X"], [_anndata_names(root.get(frame)) for frame in ("obs", "var")]
        if hasattr(node, "shape"):
            return _Contents("dense", node.shape, _located(node), *names)
        if "h5sparse_format" in node.attrs:  # before AnnData 0.7
            layout, shape = node.attrs["h5sparse_format"], node.attrs["h5sparse_shape"]
        else:
            layout, shape = node.attrs["encoding-type"], node.attrs["shape"]
        layout = as_text(layout).removesuffix("_matrix")
    elif "matrix/barcodes" in root:
        node = root["matrix"]
        names = [_texts(node["barcodes"]), _texts(node.get("features/id"))]
        layout, shape = "csr", node["shape"][()][::-1]  # stored as features × cells, by columns
    else:
        raise InputError(f"{name} has neither AnnData's X nor Cell Ranger's matrix")
    arrays = {key: _located(node[key]) for key in ("data", "indices", "indptr")}
    return _Contents(layout, shape, arrays, *names)


def _located(dataset: Any) -> Any:
    dataset.id.get_storage_size()  # walks the index of its chunks, which is metadata too
    return dataset


def _anndata_names(frame: Any) -> Names:
    if frame is None or "_index" not in frame.attrs:
        return None
    index = frame[as_text(frame.attrs["_index"])]
    # A nullable string array is a group.
    return _texts(index if hasattr(index, "shape") else index.get("values"))


def _texts(node: Any) -> Names:
    return None if node is None else [as_text(value) for value in node[()]]


def _try_in_a_child(file: IO[bytes], name: str) -> None:
    seconds = TRIAL_SECONDS + file.seek(0, os.SEEK_END) / TRIAL_BYTES_A_SECOND
    source: Any = {"input": file.getvalue()} if isinstance(file, io.BytesIO) else {"stdin": file}
    command = [sys.executable, "-P", "-m", __name__, str(seconds)]
    status = subprocess.run(command, capture_output=True, **source).returncode
    if status < 0:
        fate = "stalls" if status == -signal.SIGPROF else "crashes"
        raise InputError(f"{name} is damaged: the HDF5 library {fate} on its metadata")


def _be_the_child(seconds: float) -> None:
    import h5py

    # Opened anew, so as not to move the parent's position in the file.
    with Path("/dev/stdin").open("rb") as file, suppress(Exception):  # the parent reports those
        seekable = file if file.seekable() else io.BytesIO(file.read())
        signal.setitimer(signal.ITIMER_PROF, seconds)
        _contents(h5py.File(seekable, "r"), "")


if __name__ == "__main__":
    _be_the_child(float(sys.argv[1]))
    os._exit(0)  # the library would go through the open file once more
