"""The winners of one block of an array, on either device, and how blocks' winners merge."""

import functools
import math
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from pairmill.kernels import back_end
from pairmill.kernels.interop import to_host
from pairmill.kernels.topk import merge_best


class Winners(NamedTuple):
    values: Any
    indices: Any


@functools.cache
def _back_end(on_host: bool) -> tuple[ModuleType, ModuleType]:
    if on_host:
        return np, back_end("extrema", "cpu")
    import cupy

    return cupy, back_end("extrema", "gpu")


def memory_order(array: Any) -> list[int]:
    """The axes from the longest stride to the shortest."""
    if array.flags.c_contiguous:
        return list(range(array.ndim))
    return sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def winners_along(block: Any, axis: int, largest: bool) -> Winners:
    """A transposed block is read as it lies; only one with gaps is copied."""
    xp, kernels = _back_end(isinstance(block, np.ndarray))
    if block.flags.c_contiguous:
        before, after = block.shape[:axis], block.shape[axis + 1 :]
        shape = math.prod(before), block.shape[axis], math.prod(after)
        values, indices = kernels.best_along(block, shape, largest)
        return Winners(values.reshape(before + after), indices.reshape(before + after))
    order = memory_order(block)
    found = winners_along(xp.ascontiguousarray(block.transpose(order)), order.index(axis), largest)
    back = inverse([other for other in order if other != axis])
    return Winners(found.values.transpose(back), found.indices.transpose(back))


def winner_of_all(block: Any, largest: bool) -> Winners:
    """One winner, by its index in C order, however the block lies in memory."""
    xp, kernels = _back_end(isinstance(block, np.ndarray))
    if block.flags.c_contiguous:
        value, index = kernels.best_along(block, (1, block.size, 1), largest)
        return Winners(value.reshape(()), index.reshape(()))
    if memory_order(block) == list(range(block.ndim)):
        return winner_of_all(xp.ascontiguousarray(block), largest)
    # Memory order would break ties wrongly. Along one axis it cannot, and few winners remain.
    axis = block.shape.index(max(block.shape))
    values, along = (array.ravel() for array in winners_along(block, axis, largest))
    inner = math.prod(block.shape[axis + 1 :])
    lane = xp.arange(len(values))
    indices = (lane // inner * block.shape[axis] + along) * inner + lane % inner
    order = indices.argsort()
    value, place = winners_along(values[order], 0, largest)
    return Winners(value, indices[order[place.reshape(1)]].reshape(()))


def winners_of_block(
    block: Any, corner: Sequence[int], shape: Sequence[int], axis: int | None, largest: bool
) -> Winners:
    """Host arrays, with the indices of the whole array, in which the block starts at `corner`."""
    if isinstance(block, np.ndarray):
        block = in_native_order(block)
    found = winner_of_all(block, largest) if axis is None else winners_along(block, axis, largest)
    values, indices = map(to_host, found)
    if axis is not None:
        return Winners(values, np.asarray(indices + corner[axis]))
    place = np.add(np.unravel_index(indices, block.shape), corner)
    return Winners(values, np.asarray(np.ravel_multi_index(tuple(place), tuple(shape))))


def in_native_order(block: np.ndarray) -> np.ndarray:
    if block.dtype.isnative and block.flags.aligned:
        return block
    return block.astype(block.dtype.newbyteorder("="), order="K")


def unmasked(array: Any, largest: bool) -> np.ndarray:
    """A plain array. Masked elements become the worst value there is, as they do in NumPy."""
    if hasattr(array, "filled"):
        worst = np.ma.maximum_fill_value if largest else np.ma.minimum_fill_value
        array = array.filled(worst(array))
    return np.asarray(array)


def merge_winners(parts: Sequence[Winners], largest: bool) -> Winners:
    columns = [(part.values.reshape(-1, 1), part.indices.reshape(-1, 1)) for part in parts]
    merged = merge_best(columns, 1, largest=largest)
    return Winners(*(array.reshape(parts[0].values.shape) for array in merged))


def boxes(shape: Sequence[int], flat: range) -> Iterator[tuple[slice, ...]]:
    """The few rectangular blocks that make up a range of an array's elements, in C order."""
    if not shape:
        yield ()
        return
    inner, at = math.prod(shape[1:]), flat.start
    while at < flat.stop:
        row, within = divmod(at, inner)
        whole_rows = 0 if within else (flat.stop - at) // inner
        rest = range(within, min(inner, flat.stop - row * inner))
        for box in boxes(shape[1:], rest):
            yield (slice(row, row + max(1, whole_rows)), *box)
        at += whole_rows * inner or len(rest)
