"""Merging the best k of each row across column tiles."""

import numpy as np


def merge_best(
    left: tuple[np.ndarray, np.ndarray],
    right: tuple[np.ndarray, np.ndarray],
    k: int,
    *,
    largest: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """The best k (values, indices) of each row, from two such pairs of 2-D arrays.

    Ties go to the lower index. NaN beats every number, as in `numpy.argmin` and `argmax`.
    """
    values = np.concatenate([left[0], right[0]], axis=1)
    indices = np.concatenate([left[1], right[1]], axis=1)
    if values.dtype.kind == "f":
        keys = (indices, -values if largest else values, ~np.isnan(values))
        order = np.lexsort(keys, axis=1)[:, :k]
    else:  # the complement reverses integers and booleans without overflow
        order = np.lexsort((indices, ~values if largest else values), axis=1)[:, :k]
    return np.take_along_axis(values, order, 1), np.take_along_axis(indices, order, 1)
