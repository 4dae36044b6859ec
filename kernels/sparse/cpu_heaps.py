"""The k nearest so far, as one heap for each query."""

import numpy as np

from pairmill.kernels.cores import compiled, inlined


@inlined
def replace_worst(
    keys: np.ndarray, indices: np.ndarray, line: int, size: int, key: float, index: int
) -> None:
    """Sift a pair down from the top of a line's heap, which has its worst (key, index) there."""
    parent = 0
    while 2 * parent + 1 < size:
        child = 2 * parent + 1
        pair = keys[line, child], indices[line, child]
        if child + 1 < size and (keys[line, child + 1], indices[line, child + 1]) > pair:
            child += 1
            pair = keys[line, child], indices[line, child]
        if pair <= (key, index):
            break
        keys[line, parent], indices[line, parent] = pair
        parent = child
    keys[line, parent], indices[line, parent] = key, index


@compiled
def sort_heaps(keys: np.ndarray, indices: np.ndarray) -> None:
    for line in range(len(keys)):
        for size in range(keys.shape[1] - 1, 0, -1):
            key, index = keys[line, size], indices[line, size]
            keys[line, size], indices[line, size] = keys[line, 0], indices[line, 0]
            replace_worst(keys, indices, line, size, key, index)
