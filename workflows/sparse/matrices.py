"""From whatever users hold to checked, canonical CSR arrays, on the host or where they are."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

from pairmill.kernels import back_end
from pairmill.kernels.interop import (
    as_cupy,
    is_cupy_sparse,
    is_on_card,
    is_tensor,
    on_host,
    to_host,
)
from pairmill.kernels.sparse.layouts import MOST_COLUMNS, Array, Csr, library_of
from pairmill.kernels.sparse.metrics import Metric, Scaling, Values
from pairmill.pipeline.dataset import is_dask
from pairmill.pipeline.errors import InputError

MOST_ROWS = 10**9
MOST_WIDTH = 2**62
# By bytes of a value. Squares of these can be summed over 10^8 entries.
LARGEST_VALUE = {4: 1e15, 8: 1e150}

Stage = Callable[..., Any]
"""The engine's `stage`, with its options. Readers use this module, and may not import that."""


@dataclass(frozen=True)
class Matrix:
    """`name` is what messages call it. Past `MOST_COLUMNS`, the columns are int64."""

    name: str
    csr: Csr
    width: int

    @property
    def height(self) -> int:
        return len(self.csr.offsets) - 1

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def dtype(self) -> np.dtype:
        return self.csr.values.dtype

    def on_host(self) -> "Matrix":
        return replace(self, csr=Csr(*map(to_host, self.csr)))


def as_matrices(
    given: list[Any], names: list[str], metric: Metric, dtype: Any, stage: Stage
) -> list[Matrix]:
    """Matrices that can be compared: checked, of one type, and with columns that fit an int32.

    What is given is never changed, and is shared where it is in that form already.
    """
    return comparable(checked_matrices(given, names, metric, dtype, stage))


def comparable(matrices: list[Matrix]) -> list[Matrix]:
    if matrices[0].width != matrices[-1].width:
        widths = " and ".join(f"{matrix.name} has {matrix.width:,}" for matrix in matrices)
        raise InputError(f"the numbers of columns differ: {widths}")
    return _renumbered(matrices) if matrices[0].width > MOST_COLUMNS else matrices


def checked_matrices(
    given: list[Any], names: list[str], metric: Metric, dtype: Any, stage: Stage
) -> list[Matrix]:
    """Of one type. Workers check and convert a Dask collection; a `Matrix` has been checked."""
    given = [
        matrix if is_dask(matrix) or isinstance(matrix, Matrix) else _as_array(matrix, name)
        for matrix, name in zip(given, names, strict=True)
    ]
    real = _real_type([_type_of(matrix) for matrix in given], dtype)
    bounds = _value_bounds(metric, real)

    def checked(matrix: Any, name: str) -> Matrix:
        if isinstance(matrix, Matrix):
            return _typed(name, matrix.csr, matrix.shape, real)
        if not is_dask(matrix):
            return _checked(matrix, name, real, bounds)
        arrays, shape = stage(matrix, name, partial(_checked_chunk, real, bounds))
        check_shape(name, shape)
        return Matrix(name, Csr(**arrays), shape[1])

    return list(map(checked, given, names))


def _type_of(matrix: Any) -> np.dtype:
    return np.asarray(matrix._meta).dtype if hasattr(matrix, "columns") else matrix.dtype


def _checked_chunk(
    real: np.dtype, bounds: tuple[float, float], chunk: Any, name: str
) -> dict[str, np.ndarray]:
    return _checked(_as_array(on_host(chunk), name), name, real, bounds).csr._asdict()


def _checked(matrix: Any, name: str, real: np.dtype, bounds: tuple[float, float]) -> Matrix:
    try:
        if _is_ready_on_card(matrix, real, bounds):
            return _typed(name, Csr(matrix.indptr, matrix.indices, matrix.data), matrix.shape, real)
        canonical = _typed(name, _canonical(matrix, name, real), matrix.shape, real)
    except MemoryError as error:  # a short file can claim a billion empty rows
        size = "{:,} × {:,}".format(*matrix.shape)
        raise InputError(f"{name} is {size}, and does not fit in memory") from error
    _check_values(canonical, *bounds)
    return canonical


def _is_ready_on_card(matrix: Any, real: np.dtype, bounds: tuple[float, float]) -> bool:
    """One launch, where the checks that name a fault take twenty: a quarter of a small search."""
    if not is_cupy_sparse(matrix):
        return False
    csr, (height, width) = Csr(matrix.indptr, matrix.indices, matrix.data), matrix.shape
    index, entries = csr.offsets.dtype, (csr.values.size,)
    expected = [(index, (height + 1,)), (index, entries), (real, entries)]
    return (
        index in (np.int32, np.int64)
        and [(array.dtype, array.shape) for array in csr] == expected
        and all(array.flags.c_contiguous for array in csr)
        and back_end("sparse", "gpu").is_canonical(csr, width, *bounds)
    )


def _typed(name: str, csr: Csr, shape: tuple[int, int], real: np.dtype) -> Matrix:
    xp, width = library_of(csr.values), int(shape[1])
    kinds = np.int64, np.int64 if width > MOST_COLUMNS else np.int32, real
    return Matrix(name, Csr(*map(xp.ascontiguousarray, csr, kinds)), width)


def _as_array(matrix: Any, name: str) -> Any:
    """Something two-dimensional and real: SciPy's, cupyx's CSR, NumPy's or CuPy's."""
    if isinstance(matrix, str | os.PathLike):
        raise InputError(f"{name} is a file's name; load it first, as with scipy.sparse.load_npz")
    if hasattr(type(matrix), "obs_names"):
        raise InputError(f"{name} is an AnnData object; pass its .X, a layer, or an entry of .obsm")
    if is_tensor(matrix):
        if "sparse" in str(matrix.layout):
            raise InputError(f"{name} is a sparse tensor; pass a SciPy or cupyx matrix")
        matrix = as_cupy(matrix) if matrix.is_cuda else matrix.detach().numpy()
    elif is_cupy_sparse(matrix):
        matrix = matrix if matrix.format == "csr" else matrix.get()
    elif is_on_card(matrix):
        matrix = as_cupy(matrix)
    elif not scipy.sparse.issparse(matrix):
        matrix = _as_numpy(on_host(matrix), name)
    if len(matrix.shape) != 2:
        advice = ", so give one row as row.reshape(1, -1)" if len(matrix.shape) == 1 else ""
        raise InputError(
            f"{name} has the shape {matrix.shape}; a matrix has two dimensions{advice}"
        )
    check_shape(name, matrix.shape)
    _check_type(name, matrix)
    return matrix


def _as_numpy(matrix: Any, name: str) -> Any:
    if np.ma.is_masked(matrix):
        row = np.ma.getmaskarray(matrix).nonzero()[0][0]
        raise InputError(f"{name}, row {row}: a value is masked; fill it first")
    if _is_sparse_frame(matrix):
        return matrix.sparse.to_coo()
    try:
        array = np.asarray(matrix)
        return array.astype(np.float64) if array.dtype == object else array
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not a matrix of numbers: {error}") from error


def _is_sparse_frame(matrix: Any) -> bool:
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(matrix, pandas.DataFrame) or matrix.empty:
        return False
    return all(getattr(kind, "fill_value", None) == 0 for kind in matrix.dtypes)


def check_shape(name: str, shape: tuple[int, ...]) -> None:
    for count, most, what in zip(shape, (MOST_ROWS, MOST_WIDTH), ("rows", "columns"), strict=True):
        if not 0 <= count <= most:
            raise InputError(f"{name} has {count:,} {what}; there can be 0 to {most:,}")


def _check_type(name: str, matrix: Any) -> None:
    if matrix.dtype.kind == "c":
        held = matrix if hasattr(matrix, "nonzero") else matrix.get()
        rows = (held.tocoo() if scipy.sparse.issparse(held) else held).imag.nonzero()[0]
        place = f"{name}, row {int(rows.min())}" if len(rows) else name
        raise InputError(f"{place}: the values are complex; distances need real ones")
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"{name} holds values of type {matrix.dtype}, not numbers")


def _real_type(types: list[np.dtype], asked: Any) -> np.dtype:
    if asked is None:
        narrow = all(kind.kind == "f" and kind.itemsize <= 4 for kind in types)
        return np.dtype(np.float32 if narrow else np.float64)
    for real in map(np.dtype, (np.float32, np.float64)):
        try:
            if real == asked:
                return real
        except TypeError:
            break
    raise InputError(f"dtype is {asked!r}; choose float32 or float64")


def check_compressed(
    name: str, layout: str, arrays: tuple[Array, Array, Array], shape: tuple[int, int]
) -> None:
    """Check the (data, indices, indptr) of a "csr", "csc" or "bsr" before anything uses them."""
    values, indices, offsets = arrays
    line, (count, width) = ("column", shape[::-1]) if layout == "csc" else ("row", shape)
    if layout == "bsr":
        line, count, width = "block row", count // values.shape[1], width // values.shape[2]
    if offsets.dtype.kind not in "iu" or (indices.size and indices.dtype.kind not in "iu"):
        raise InputError(f"{name}: indptr and indices must hold integers")
    if offsets.shape != (count + 1,):
        raise InputError(f"{name}: indptr has {offsets.size:,} values for {count:,} {line}s")
    if indices.ndim != 1 or indices.shape != values.shape[:1]:
        raise InputError(f"{name}: there are {indices.size:,} indices for {values.size:,} values")
    wrong = offsets > np.int64(len(indices))
    wrong[1:] |= offsets[1:] < offsets[:-1]
    wrong[:1] = offsets[:1] != 0
    if wrong.any():
        at = max(int(wrong.argmax()) - 1, 0)
        span = " to ".join(map(str, to_host(offsets[at : at + 2])))
        raise InputError(
            f"{name}, {line} {at}: indptr is broken: it goes from {span}, "
            f"but must rise from 0 to at most {len(indices):,}"
        )
    used = indices[: int(offsets[-1])]
    outside = (used < 0) | (used >= np.int64(width))
    if outside.any():
        entry = int(outside.argmax())
        raise InputError(
            f"{name}, {line} {_line_of(offsets, entry)}: "
            f"index {int(used[entry])} is outside 0 to {width - 1}"
        )


def _line_of(offsets: Array, entry: int) -> int:
    return int(np.searchsorted(to_host(offsets), entry, side="right")) - 1


def _canonical(matrix: Any, name: str, real: np.dtype) -> Csr:
    with np.errstate(over="ignore", invalid="ignore"):  # `_check_values` will name the row
        if scipy.sparse.issparse(matrix):
            return _from_scipy(matrix, name, real)
        if is_cupy_sparse(matrix):
            return _from_cupy_csr(matrix, name, real)
        return _from_dense(matrix.astype(real, copy=False))


def _from_dense(matrix: Array) -> Csr:
    xp = library_of(matrix)
    rows, columns = xp.nonzero(matrix)
    return Csr(xp.searchsorted(rows, xp.arange(len(matrix) + 1)), columns, matrix[rows, columns])


def _from_scipy(matrix: Any, name: str, real: np.dtype) -> Csr:
    # SciPy's conversions trust the indices, and would write out of bounds.
    _check_structure(name, matrix)
    if matrix.format in ("csr", "csc", "coo", "bsr"):
        # Not `astype`, which first sums repeated entries in place, and in the narrow type.
        wide = type(matrix)(matrix)
        wide.data = matrix.data.astype(real, copy=False)
    else:
        wide = matrix.tocsr().astype(real)
    wide = wide.tocsr()
    count = wide.indptr[-1]
    # A new object, since the flags that an old one has cached may be out of date.
    csr = scipy.sparse.csr_array((wide.data[:count], wide.indices[:count], wide.indptr), wide.shape)
    if not (csr.has_canonical_format and csr.data.all()):
        csr = csr.copy()
        csr.sum_duplicates()
        csr.eliminate_zeros()
    values = np.ones_like(csr.data) if matrix.dtype == bool else csr.data
    return Csr(csr.indptr, csr.indices, values)


def _check_structure(name: str, matrix: Any) -> None:
    height, width = matrix.shape
    if matrix.format == "coo":
        outside = (matrix.row < 0) | (matrix.row >= height) | (matrix.col < 0)
        if (outside := outside | (matrix.col >= np.int64(width))).any():
            row, column = matrix.row[outside][0], matrix.col[outside][0]
            raise InputError(f"{name}, row {row}: column {column} is outside {height} × {width}")
    elif matrix.format in ("csr", "csc", "bsr"):
        arrays = matrix.data, matrix.indices, matrix.indptr
        check_compressed(name, matrix.format, arrays, matrix.shape)


def _from_cupy_csr(matrix: Any, name: str, real: np.dtype) -> Csr:
    _check_structure(name, matrix)
    xp, offsets = library_of(matrix.data), matrix.indptr
    count = int(offsets[-1])
    columns, values = matrix.indices[:count], matrix.data[:count].astype(real, copy=False)
    ascends = xp.ones(count + 1, bool)
    ascends[1:-1] = columns[1:] > columns[:-1]
    ascends[offsets] = True
    if ascends.all() & values.all():
        return Csr(offsets, columns, values)

    kept = xp.flatnonzero(values)
    rows = xp.searchsorted(offsets, kept, side="right") - 1
    order = xp.lexsort(xp.stack([columns[kept], rows]))
    rows, columns, values = rows[order], columns[kept[order]], values[kept[order]]
    if ((rows[1:] == rows[:-1]) & (columns[1:] == columns[:-1])).any():
        return _from_scipy(matrix.get(), name, real)  # which adds repeats in a fixed order
    return Csr(xp.searchsorted(rows, xp.arange(len(offsets))), columns, values)


def _value_bounds(metric: Metric, real: np.dtype) -> tuple[float, float]:
    # Scaled rows are squared only in float64, and presence is never squared.
    squared_as_given = metric.scaling == Scaling.NONE and metric.values != Values.PRESENCE
    largest = LARGEST_VALUE[real.itemsize if squared_as_given else 8]
    if metric.power > 2:  # and a difference may be twice as large as either value
        largest = largest ** (2 / metric.power) / 2
    high = min(largest, float(np.finfo(real).max))
    return -high if metric.takes_negatives else 0, high


def _check_values(matrix: Matrix, low: float, high: float) -> None:
    offsets, columns, values = matrix.csr
    allowed = (values >= low) & (values <= high)
    if allowed.all():
        return
    entry = int(allowed.argmin())
    value = float(values[entry])
    if np.isnan(value):
        cause = "the value is NaN"
    elif np.isinf(value):
        cause = f"the value is infinite as a {values.dtype}"
    elif abs(value) <= high:
        cause = f"{value:g} is negative, which this metric does not allow"
    else:
        advice = "use dtype float64" if values.itemsize == 4 else "scale the matrix down"
        cause = f"{value:g} is beyond ±{high:g}, where powers overflow; {advice}"
    place = f"row {_line_of(offsets, entry)}, column {int(columns[entry])}"
    raise InputError(f"{matrix.name}, {place}: {cause}")


def _renumbered(matrices: list[Matrix]) -> list[Matrix]:
    """Number the columns in use from 0, in their order. The width still counts them all."""
    matrices = [matrix.on_host() for matrix in matrices]
    used = np.unique(np.concatenate([matrix.csr.columns for matrix in matrices]))
    if len(used) > MOST_COLUMNS:
        raise InputError(f"{len(used):,} columns are in use; the most is {MOST_COLUMNS:,}")
    return [
        replace(m, csr=m.csr._replace(columns=used.searchsorted(m.csr.columns).astype(np.int32)))
        for m in matrices
    ]
