"""The forms in which tours arrive, as one: ids in rows, or ids and offsets."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

import narwhals as nw
import numpy as np

from pairmill.kernels.interop import as_cupy, is_on_card, is_tensor, on_host, to_host
from pairmill.kernels.ragged import offsets_of
from pairmill.kernels.trips.layout import DEPOT
from pairmill.pipeline.dataset import is_dask
from pairmill.pipeline.errors import InputError
from pairmill.pipeline.options import RunOptions
from pairmill.pipeline.run import stage
from pairmill.workflows.chunks import in_memory, mapped
from pairmill.workflows.files.columns import is_table
from pairmill.workflows.files.names import name_of, suffix_of
from pairmill.workflows.files.npy import open_npy
from pairmill.workflows.trips.model import Model
from pairmill.workflows.trips.read.solutions import Solution, read_solution


@dataclass(frozen=True)
class Batch:
    """Tours as the rows of `ids`, or as its runs between `offsets`; both on one device."""

    ids: Any
    offsets: Any = None
    single: bool = False  # the caller gave one tour, and wants one answer
    source: str = ""

    def __len__(self) -> int:
        return len(self.ids) if self.offsets is None else len(self.offsets) - 1

    @property
    def on_card(self) -> bool:
        return not isinstance(self.ids, np.ndarray)

    def __getitem__(self, tour: int) -> Any:
        if self.offsets is None:
            return self.ids[tour]
        return self.ids[int(self.offsets[tour]) : int(self.offsets[tour + 1])]

    def name(self, tour: int) -> str:
        own = "the tour" if self.single else f"tour {tour}"
        return f"{self.source}, {own}" if self.source else own

    def to_host(self) -> "Batch":
        offsets = None if self.offsets is None else to_host(self.offsets)
        return Batch(to_host(self.ids), offsets, self.single, self.source)


def example_of(tours: Any) -> Any:
    """The array whose library and device a result should share."""
    return tours[0] if _is_ragged(tours) else tours


def _is_ragged(tours: Any) -> bool:
    if isinstance(tours, np.ndarray) and tours.dtype != object:
        return False
    if not isinstance(tours, list | tuple | np.ndarray) or getattr(tours, "ndim", 1) == 0:
        return False
    return len(tours) > 0 and (isinstance(tours[0], list | tuple | range) or _ndim(tours[0]) > 0)


def _ndim(value: Any) -> int:
    return getattr(value, "ndim", 0)


def _is_npy(source: Any) -> bool:
    return _is_path(source) and suffix_of(source) == ".npy"


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _is_submission(source: Any) -> bool:
    if _is_path(source):
        return not _is_npy(source)
    return not (isinstance(source, np.ndarray) or is_on_card(source)) and is_table(source)


def as_integers(values: Any, name: str) -> Any:
    """A NumPy array, or a CuPy one if `values` is on a card. Call within `place_of`."""
    if np.ma.is_masked(values):  # NumPy would hand over what lies under the mask
        raise InputError(f"{name} must not be masked; to leave stops out of tours, use `filled(0)`")
    try:
        if is_on_card(values):
            array = as_cupy(values)
        else:
            array = np.asarray(values.detach().numpy() if is_tensor(values) else values)
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} must be an array of integers: {error}") from error
    if array.dtype.kind in "iu":
        return array
    if array.dtype.kind == "f":
        with np.errstate(invalid="ignore"):
            whole = array.astype(np.int64)
        if (whole == array).all():
            return whole
        raise InputError(f"{name} must be integers, not {array[whole != array].ravel()[0]}")
    raise InputError(f"{name} must be integers, not of type {array.dtype}")


def staged(tours: Any, offsets: Any, options: RunOptions) -> tuple[Any, Any]:
    """The same pair, with a Dask array or column as maps of integers."""
    if not is_dask(tours) or hasattr(tours._meta, "columns"):
        return in_memory(tours, "tours", options), offsets
    if offsets is not None or tours.ndim != 1 or tours.dtype.kind != "O":
        return mapped(tours, "tours", options, _chunk_of_ids), offsets
    arrays = stage(tours, "tours", _chunk_of_tours, options).arrays
    return arrays["ids"], arrays["offsets"]


def _chunk_of_ids(chunk: Any, name: str) -> np.ndarray:
    return as_integers(chunk, f"{name}: ids")


def _chunk_of_tours(chunk: Any, name: str) -> dict[str, np.ndarray]:
    if not len(chunk):
        return {"ids": np.empty(0, np.int64), "offsets": np.zeros(1, np.int64)}
    try:
        batch = _join(on_host(chunk).tolist())
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    return {"ids": batch.ids, "offsets": batch.offsets}


def as_batch(tours: Any, offsets: Any, model: Model | None) -> Batch:
    source = name_of(tours) if _is_path(tours) else ""
    if isinstance(tours, Iterator):
        tours = list(tours)
    elif nw.dependencies.is_into_series(tours):  # whose cells may be whole tours
        tours = nw.from_native(tours, series_only=True).to_numpy()
    if offsets is None and _is_ragged(tours):
        return _join(tours)
    if _is_submission(tours):
        tours = read_solution(tours, model).tour
    ids = as_integers(open_npy(tours) if _is_npy(tours) else tours, source or "a tour's ids")
    if ids.ndim not in ((1, 2) if offsets is None else (1,)):
        wanted = "1 or 2 dimensions" if offsets is None else "1 dimension beside offsets"
        raise InputError(f"{source or 'tours'} must have {wanted}, not the shape {ids.shape}")
    if offsets is not None:
        return Batch(ids, _checked_offsets(offsets, ids), source=source)
    return Batch(ids[None] if ids.ndim == 1 else ids, single=ids.ndim == 1, source=source)


def _join(tours: Any) -> Batch:
    arrays = [as_integers(tour, f"the ids of tour {number}") for number, tour in enumerate(tours)]
    for number, array in enumerate(arrays):
        if array.ndim != 1:
            raise InputError(f"tour {number} must have 1 dimension, not the shape {array.shape}")
    offsets = offsets_of(np.array([len(array) for array in arrays]))
    dtype = arrays[0].dtype if len({array.dtype for array in arrays}) == 1 else np.dtype(np.int64)
    if isinstance(arrays[0], np.ndarray):
        return Batch(np.concatenate(list(map(to_host, arrays)), dtype=dtype), offsets)
    import cupy

    return Batch(cupy.concatenate([as_cupy(a).astype(dtype) for a in arrays]), as_cupy(offsets))


def _checked_offsets(offsets: Any, ids: Any) -> Any:
    offsets = as_integers(offsets, "offsets").astype(np.int64, order="C", copy=False)
    if not (
        offsets.ndim == 1
        and len(offsets)
        and (offsets[0] == 0) & (offsets[-1] == len(ids)) & (offsets[1:] >= offsets[:-1]).all()
    ):
        raise InputError(f"offsets must rise from 0 to the number of ids, {len(ids):,}")
    return to_host(offsets) if isinstance(ids, np.ndarray) else as_cupy(offsets)


def as_solution(tour: Any, model: Model | None) -> Solution:
    """One tour, in any form."""
    if _is_submission(tour):
        return read_solution(tour, model)
    batch = as_batch(tour, None, model)
    if not batch.single:
        raise InputError(f"this takes one tour, not a batch of {len(batch):,}")
    return Solution(batch[0])


def refuse_unknown(model: Model, tour: Any, name: str) -> NoReturn:
    """Name the first id of `tour` that is no stop's."""
    ids = to_host(tour)
    position = np.argmax((model.rows_of(ids) < 0) & (ids != DEPOT))
    raise InputError(f"{name}, position {position}: no stop has the id {ids[position]}")
