"""What `map_tiles` takes, as flat arrays, and a run of its rows as the user's function sees it."""

from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse

from pairmill.kernels.interop import on_host, to_host
from pairmill.kernels.ragged import Ragged, offsets_of
from pairmill.pipeline.dataset import Dataset, is_dask
from pairmill.pipeline.errors import InputError
from pairmill.pipeline.job import Workspace
from pairmill.pipeline.options import RunOptions
from pairmill.pipeline.run import stage


def as_rows(given: Any, name: str, options: RunOptions) -> Dataset:
    """Dense `values`; sparse `values`, `columns`, `offsets`, `shape`; or `utf8` and `offsets`."""
    if is_dask(given) and given.ndim:
        arrays, shape = stage(given, name, _flat, options)
    else:
        arrays, shape = _flat(given, name), getattr(given, "shape", ())
    return Dataset(**arrays, **({"shape": np.array(shape)} if "columns" in arrays else {}))


def height_of(rows: Dataset) -> int:
    return len(rows["offsets"]) - 1 if "offsets" in rows.names else len(rows["values"])


def part_of(rows: Dataset, items: range, workspace: Workspace) -> Any:
    if "utf8" in rows.names:
        part = Ragged(rows["utf8"], rows["offsets"]).part(items)
        data, spans = part.values.tobytes(), pairwise(part.offsets.tolist())
        return [data[start:stop].decode(errors="surrogatepass") for start, stop in spans]
    if "columns" in rows.names:
        return _sparse_part(rows, items, workspace)
    array = np.ascontiguousarray(rows["values"][items.start : items.stop])
    if workspace.device == "cpu":
        array.flags.writeable = False
        return array
    import cupy

    return workspace.cached(rows, items, lambda: cupy.asarray(array), nbytes=array.nbytes)


def _sparse_part(rows: Dataset, items: range, workspace: Workspace) -> Any:
    """A copy, since sparse methods change a matrix in place at will."""
    values, columns = (
        Ragged(rows[key], rows["offsets"]).part(items) for key in ("values", "columns")
    )
    arrays = values.values, columns.values, values.offsets
    shape = len(items), int(rows["shape"][1])
    part = scipy.sparse.csr_matrix(arrays, shape, copy=True)
    if workspace.device == "cpu":
        return part
    import cupyx.scipy.sparse

    # It has no integers.
    return cupyx.scipy.sparse.csr_matrix(part.astype(float) if part.dtype.kind in "iu" else part)


def _flat(given: Any, name: str) -> dict[str, np.ndarray]:
    given = on_host(given)
    if scipy.sparse.issparse(given):
        return _flat_sparse(given, name)
    if isinstance(given, list | tuple) and given and isinstance(given[0], str):
        return _flat_strings(given, name)  # NumPy would pad each to the longest
    try:
        array = to_host(given)
    except ValueError as error:
        raise InputError(f"{name} is not an array: {error}") from error
    if array.ndim == 1 and array.dtype.kind in "OUT":
        return _flat_strings(array.tolist(), name)
    if array.ndim == 0 or array.dtype.kind not in "biufc":
        raise InputError(
            f"{name} must be an array of numbers with a row for each item, a sparse matrix, "
            "or a list of strings"
        )
    return {"values": array}


def _flat_strings(strings: Any, name: str) -> dict[str, np.ndarray]:
    for row, string in enumerate(strings):
        if not isinstance(string, str):
            raise InputError(f"{name}, row {row}: {string!r:.40} is not a string")
    encoded = [string.encode(errors="surrogatepass") for string in strings]
    offsets = offsets_of(np.fromiter(map(len, encoded), np.int64))
    return {"utf8": np.frombuffer(b"".join(encoded), np.uint8), "offsets": offsets}


def _flat_sparse(matrix: Any, name: str) -> dict[str, np.ndarray]:
    if matrix.ndim != 2:
        raise InputError(f"{name} has the shape {matrix.shape}; a matrix has two dimensions")
    try:
        own = type(matrix)(matrix)  # a new object, since checking may change it
        if hasattr(own, "check_format"):
            own.check_format()
    except ValueError as error:
        raise InputError(f"{name} is a broken sparse matrix: {error}") from error
    csr = own.tocsr()
    if not csr.has_canonical_format:
        csr = csr.copy()
        csr.sum_duplicates()
    columns = csr.indices.astype(np.int32 if csr.shape[1] < 2**31 else np.int64, copy=False)
    return {"values": csr.data, "columns": columns, "offsets": csr.indptr.astype(np.int64)}
