"""Ranking results, and merging the best k of each row across column tiles."""

import math
from collections.abc import Sequence
from functools import partial, reduce

import numpy as np


def merge_best(
    sides: Sequence[tuple[np.ndarray, np.ndarray]], k: int, *, largest: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The best k (values, indices) of each row, from several such pairs of 2-D arrays.

    Ties go to the lower index. NaN beats every number, as in `numpy.argmin` and `argmax`.
    """
    if all(values.shape[1] == k == 1 for values, _ in sides):
        return reduce(partial(_better, largest=largest), sides)
    values, indices = (np.concatenate(arrays, axis=1) for arrays in zip(*sides, strict=True))
    if values.dtype.kind == "f":
        keys = (indices, -values if largest else values, ~np.isnan(values))
        order = np.lexsort(keys, axis=1)[:, :k]
    else:  # the complement reverses integers and booleans without overflow
        order = np.lexsort((indices, ~values if largest else values), axis=1)[:, :k]
    return np.take_along_axis(values, order, 1), np.take_along_axis(indices, order, 1)


def _better(
    left: tuple[np.ndarray, np.ndarray], right: tuple[np.ndarray, np.ndarray], largest: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The same rule for one against one, where sorting each row would be most of the cost."""
    best = (np.maximum if largest else np.minimum)(left[0], right[0])
    left_ties, right_ties = ((side[0] == best) | np.isnan(side[0]) for side in (left, right))
    keep = left_ties & ~(right_ties & (right[1] < left[1]))
    return np.where(keep, left[0], right[0]), np.where(keep, left[1], right[1])


def order_by(*keys: np.ndarray) -> np.ndarray:
    """Sorts by integer keys, the first above all. Together they must tell the rows apart.

    Where they fit one integer, that is many times as quick as `numpy.lexsort`.
    """
    lows = [int(key.min()) if len(key) else 0 for key in keys]
    spans = [int(key.max(initial=low)) - low + 1 for key, low in zip(keys, lows, strict=True)]
    if math.prod(spans) >= 2**63:
        return np.lexsort(keys[::-1])
    packed = np.zeros(len(keys[0]), np.int64)
    for key, low, span in zip(keys, lows, spans, strict=True):
        packed *= span
        packed += key.astype(np.int64) - low
    return packed.argsort()
