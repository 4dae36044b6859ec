"""Dask arrays, series and data frames as arguments. Workers stage them; this process maps them."""

import functools
import inspect
import pickle
import sys
from collections.abc import Callable
from contextlib import ExitStack
from itertools import pairwise
from typing import Any, ParamSpec, TypeVar

import numpy as np

from pairmill.kernels.interop import on_host
from pairmill.pipeline.dataset import is_dask
from pairmill.pipeline.errors import InputError
from pairmill.pipeline.options import RunOptions, check_options
from pairmill.pipeline.run import open_client, stage

P = ParamSpec("P")
R = TypeVar("R")


def takes_dask(*own: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Hand a function the in-memory kind of each Dask argument, but for those it stages itself.

    A cuDF series becomes pandas's, since it can be neither iterated nor made an array.
    A cluster that `client` names is started here, to serve both the staging and the job.
    """

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @functools.wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            if "cudf" in sys.modules:
                args = tuple(map(_without_cudf_series, args))  # type: ignore[assignment]
                kwargs.update({key: _without_cudf_series(it) for key, it in kwargs.items()})
            if "dask.array" not in sys.modules or not any(
                map(_has_dask, (*args, *kwargs.values()))
            ):
                return function(*args, **kwargs)
            bound = inspect.signature(function).bind(*args, **kwargs)
            given, options = bound.arguments, bound.arguments.get("options", {})
            check_options(options)
            with ExitStack() as stack:
                if options.get("client"):
                    options["client"] = stack.enter_context(open_client(options["client"]))
                for name in [name for name in given if name not in (*own, "options")]:
                    given[name] = in_memory(given[name], name, options)
                return function(*bound.args, **bound.kwargs)

        return call

    return decorate


def _first(value: Any) -> Any:
    """What a dict or list holds, going by its first item."""
    if isinstance(value, dict):
        return next(iter(value.values()), None)
    return value[0] if isinstance(value, list | tuple) and value else value


def _has_dask(value: Any) -> bool:
    return is_dask(_first(value))


def _is_cudf_series(value: Any) -> bool:
    return type(value).__module__.startswith("cudf") and getattr(value, "ndim", None) == 1


def _without_cudf_series(value: Any) -> Any:
    """Frames stay, for the readers that can use them on the card."""
    if isinstance(value, dict):  # of columns, which may be of several kinds
        has_series = any(map(_is_cudf_series, value.values()))
        return {key: on_host(it) for key, it in value.items()} if has_series else value
    if not _is_cudf_series(_first(value)):
        return value
    return list(map(on_host, value)) if isinstance(value, list | tuple) else on_host(value)


def in_memory(value: Any, name: str, options: RunOptions) -> Any:
    """Numbers as a read-only map. Text and tables are read whole, as NumPy's or pandas's."""
    if not _has_dask(value):
        return value
    if isinstance(value, dict):
        return {key: in_memory(it, f"{name}[{key!r}]", options) for key, it in value.items()}
    if isinstance(value, list | tuple):
        return [in_memory(it, f"{name}[{at}]", options) for at, it in enumerate(value)]
    if not hasattr(value._meta, "columns") and value.dtype.kind in "biufc":
        array = mapped(value, name, options)
        return array if value.ndim else array[0]
    arrays = stage(value, name, _pickled, options).arrays
    pieces = [pickle.loads(arrays["bytes"][a:b].data) for a, b in pairwise(arrays["offsets"])]
    if isinstance(pieces[0], np.ndarray):
        return np.concatenate(pieces)
    return sys.modules["pandas"].concat(pieces)


def mapped(
    collection: Any, name: str, options: RunOptions, convert: Callable[..., Any] | None = None
) -> np.ndarray:
    """A collection of numbers as one map. Workers call `convert(chunk, name)` on each chunk."""
    return stage(collection, name, functools.partial(_dense, convert), options).arrays["values"]


def _dense(convert: Callable[..., Any] | None, chunk: Any, name: str) -> dict[str, np.ndarray]:
    array = convert(on_host(chunk), name) if convert else np.asarray(on_host(chunk))
    if array.dtype.kind not in "biufc":
        held = f"values of type {array.dtype}" if array.ndim else f"a {type(chunk).__name__}"
        raise InputError(f"{name} must be a dense array of numbers, but holds {held}")
    return {"values": array}


def _pickled(chunk: Any, name: str) -> dict[str, np.ndarray]:
    """Cells may be any objects. Only their owner can enter the folder, and it goes at once."""
    data = np.frombuffer(pickle.dumps(on_host(chunk)), np.uint8)
    return {"bytes": data, "offsets": np.array([0, len(data)])}
