"""`argmin` and `argmax`."""

import operator
import os
from functools import partial
from typing import Any, Unpack

import numpy as np

from pairmill.kernels.interop import as_cupy, is_on_card, is_tensor, like, on_host
from pairmill.pipeline.dataset import is_dask
from pairmill.pipeline.errors import InputError, warn
from pairmill.pipeline.options import RunOptions, check_options
from pairmill.pipeline.run import concatenate, resident_workspace, run
from pairmill.workflows.cards import place_of
from pairmill.workflows.chunks import mapped, takes_dask
from pairmill.workflows.extrema.blocks import Winners, unmasked, winner_of_all, winners_along
from pairmill.workflows.extrema.job import ExtremaJob
from pairmill.workflows.files.names import name_of
from pairmill.workflows.files.npy import open_npy


@takes_dask("x")
def argmin(
    x: Any,
    axis: int | None = None,
    *,
    keepdims: bool = False,
    return_value: bool = False,
    **options: Unpack[RunOptions],
) -> Any:
    """The index of the smallest element, as `numpy.argmin` gives it. See `argmax`."""
    return _search(x, axis, False, keepdims, return_value, options)


@takes_dask("x")
def argmax(
    x: Any,
    axis: int | None = None,
    *,
    keepdims: bool = False,
    return_value: bool = False,
    **options: Unpack[RunOptions],
) -> Any:
    """The index of the largest element, as `numpy.argmax` gives it.

    The first of equals wins, and the first NaN beats every number. Without `axis`, the index is
    flat, in C order. `x` is a NumPy, CuPy, PyTorch or Dask array, or the path of a `.npy` file.
    Indices are int64: CuPy's or PyTorch's if `x` is, on its device, and otherwise NumPy's.
    With `return_value`, the result is the pair (index, value).
    """
    return _search(x, axis, True, keepdims, return_value, options)


def _search(
    x: Any, axis: int | None, largest: bool, keepdims: bool, with_value: bool, options: RunOptions
) -> Any:
    if is_tensor(x) and str(x.dtype).startswith(("torch.bfloat", "torch.float8", "torch.complex")):
        raise _wrong_type("the tensor", x.dtype)
    if is_on_card(x):
        with place_of(x):
            array = as_cupy(x)
            axis = _checked_axis(array, axis, "the array")
            found = _on_card(array, axis, largest, options)
            return _result(found, x, array.ndim, axis, keepdims, with_value)
    check_options(options)
    name, array = _host_array(x, largest, options)
    axis = _checked_axis(array, axis, name)
    found = _on_host(array, axis, largest, options)
    return _result(found, x, array.ndim, axis, keepdims, with_value)


def _host_array(x: Any, largest: bool, options: RunOptions) -> tuple[str, Any]:
    if isinstance(x, str | os.PathLike):
        return name_of(x), open_npy(x)
    if is_dask(x):
        from pairmill.workflows.extrema.chunked import plain, with_known_sizes

        if hasattr(x, "numblocks") and options.get("run_dir") is None:
            return "the array", with_known_sizes(x, options)
        whole = mapped(x, "x", options, partial(plain, largest))  # a run directory needs its digest
        return "the array", whole if x.ndim else whole.reshape(())
    if not isinstance(x, np.ndarray) and not is_tensor(x):
        _warn_of_nulls(x := on_host(x))
    try:
        return "the array", unmasked(x.detach().numpy() if is_tensor(x) else x, largest)
    except (ValueError, TypeError) as error:
        raise InputError(f"cannot make an array of this {type(x).__name__}: {error}") from error


def _wrong_type(name: str, dtype: object) -> InputError:
    return InputError(
        f"{name} has type {dtype}; only booleans, integers, float16, float32 and float64 have "
        "an order here"
    )


def _checked_axis(array: Any, axis: int | None, name: str) -> int | None:
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        raise _wrong_type(name, array.dtype)
    if axis is not None:
        dimensions = max(1, array.ndim)
        if isinstance(axis, bool) or not hasattr(axis, "__index__"):
            raise InputError(f"axis must be an integer or None, not {axis!r}")
        if not -dimensions <= axis < dimensions:
            raise InputError(f"{name} has shape {array.shape}, so there is no axis {axis}")
        axis = operator.index(axis) % dimensions if array.ndim else None
    if (array.size if axis is None else array.shape[axis]) == 0:
        where = "" if axis is None else f" along axis {axis}"
        raise InputError(f"{name} is empty{where}: its shape is {array.shape}")
    return axis


def _warn_of_nulls(x: Any) -> None:
    """A column's own `argmax` passes over them, so its owner expects that."""
    import narwhals as nw

    if nw.dependencies.is_into_series(x):
        nulls = nw.from_native(x, series_only=True).null_count()
    else:
        nulls = getattr(x, "null_count", 0)  # of an Arrow array
    if isinstance(nulls, int | np.integer) and nulls:
        warn(f"x has missing values ({nulls:,}), which count as NaN and so win; fill them first")


def _on_card(array: Any, axis: int | None, largest: bool, options: RunOptions) -> Winners:
    if (options and not resident_workspace(options)) or array.size == 0:
        return Winners(*map(as_cupy, _on_host(array.get(), axis, largest, options)))
    return winner_of_all(array, largest) if axis is None else winners_along(array, axis, largest)


def _on_host(array: Any, axis: int | None, largest: bool, options: RunOptions) -> Winners:
    if axis is not None and array.size == 0:
        shape = array.shape[:axis] + array.shape[axis + 1 :]
        return Winners(np.empty(shape, array.dtype), np.empty(shape, np.int64))
    array = array if array.ndim else array.reshape(1)
    if not isinstance(array, np.ndarray):
        from pairmill.workflows.extrema.chunked import winners_of_dask

        return winners_of_dask(array, axis, largest, options)
    job = ExtremaJob.of(array, axis, largest)
    return job.assemble(concatenate(run(job, options)))


def _result(
    found: Winners, x: Any, dimensions: int, axis: int | None, keepdims: bool, with_value: bool
) -> Any:
    def dressed(array: Any) -> Any:
        if keepdims and axis is None:
            array = array.reshape((1,) * dimensions)
        elif keepdims:
            array = array.reshape(*array.shape[:axis], 1, *array.shape[axis:])
        if is_tensor(x):
            return like(array, x)
        return array[()] if isinstance(array, np.ndarray) else array

    return (dressed(found.indices), dressed(found.values)) if with_value else dressed(found.indices)
