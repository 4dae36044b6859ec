"""Cutting rows and columns into tiles."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from pairmill.pipeline.job import Tile


def split_count(count: int, most: float) -> list[range]:
    """`range(count)` in the fewest near-equal parts of at most `most` items, one at least."""
    parts = math.ceil(count / max(1, int(min(most, count))))
    return [range(count * part // parts, count * (part + 1) // parts) for part in range(parts)]


def split_weighted(offsets: np.ndarray, most: float, most_items: float = math.inf) -> list[range]:
    """Items in runs of near-equal weight, where item i weighs `offsets[i + 1] - offsets[i]`.

    A run weighs at most `most`, unless it is a single item, and holds at most `most_items`.
    """
    count, cuts = len(offsets) - 1, [0]
    while (start := cuts[-1]) < count:
        left = float(offsets[-1] - offsets[start])
        even_share = left / max(1, math.ceil(left / max(most, 1)))
        base = int(offsets[start]) if offsets.dtype.kind in "iu" else float(offsets[start])
        stop = min(_first_above(offsets, base + even_share), count)
        if offsets[stop] - base > most:
            stop -= 1
        cuts.append(int(max(start + 1, min(stop, start + most_items))))
    return [range(start, stop) for start, stop in pairwise(cuts)]


def _first_above(offsets: np.ndarray, value: float) -> int:
    # A float key would make NumPy convert the whole array for every search.
    return int(np.searchsorted(offsets, offsets.dtype.type(value), side="right"))


def grid(
    rows: Sequence[range], columns: Sequence[range], cost: Callable[[range, range], float]
) -> list[Tile]:
    """Every run of rows against every run of columns."""
    return [Tile(r, c, float(cost(r, c))) for r in rows for c in columns]
