"""Cutting rows and columns into tiles."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np


@dataclass(frozen=True, slots=True)
class Tile:
    """A rectangle of the work, and its cost in the job's unit.

    A `mirrored` tile also stands for its image across the diagonal, which is never computed.
    """

    rows: range
    columns: range
    cost: float
    mirrored: bool = False

    def __str__(self) -> str:
        rows, columns = self.rows, self.columns
        return f"rows {rows.start}:{rows.stop}, columns {columns.start}:{columns.stop}"


@dataclass(frozen=True, eq=False)
class Plan:
    """Rows cut into bands, and columns into blocks. Tiles are numbered band by band.

    A tile costs its band's weight times its block's. A `triangular` plan is for a set that meets
    itself: both sides have the same cuts, and the tiles below the diagonal are left out.
    """

    row_cuts: np.ndarray
    column_cuts: np.ndarray
    band_weights: np.ndarray
    block_weights: np.ndarray
    triangular: bool = False

    @property
    def bands(self) -> int:
        return len(self.band_weights)

    @property
    def blocks(self) -> int:
        return len(self.block_weights)

    def __len__(self) -> int:
        return self.bands * (self.bands + 1) // 2 if self.triangular else self.bands * self.blocks

    @property
    def cost(self) -> float:
        if self.triangular:
            return float(self.band_weights.cumsum() @ self.block_weights)
        return float(self.band_weights.sum() * self.block_weights.sum())

    def cost_of(self, number: int) -> float:
        band, block = divmod(number, self.blocks)
        return self.band_weights.item(band) * self.block_weights.item(block)

    def tile(self, number: int) -> Tile:
        band, block = divmod(number, self.blocks)
        rows, columns = _run(self.row_cuts, band), _run(self.column_cuts, block)
        return Tile(rows, columns, self.cost_of(number), self.triangular and band < block)

    def whole_band(self, band: int) -> Tile:
        cost = float(self.band_weights[band] * self.block_weights.sum())
        return Tile(_run(self.row_cuts, band), range(self.column_cuts[-1]), cost)


def _run(cuts: np.ndarray, index: int) -> range:
    return range(cuts.item(index), cuts.item(index + 1))


def grid(
    bands: Sequence[range],
    blocks: Sequence[range] = (range(1),),
    band_weight: Callable[[range], float] = len,
    block_weight: Callable[[range], float] = len,
    *,
    triangular: bool = False,
) -> Plan:
    """Every run of rows against every run of columns, if the job has columns."""
    if not (bands and blocks):
        bands = blocks = ()
    return Plan(
        np.array([0, *(rows.stop for rows in bands)], np.int64),
        np.array([0, *(columns.stop for columns in blocks)], np.int64),
        np.array([band_weight(rows) for rows in bands], float),
        np.array([block_weight(columns) for columns in blocks], float),
        triangular,
    )


def spanned(offsets: np.ndarray) -> Callable[[range], float]:
    """The weight of a run of items, where item i weighs `offsets[i + 1] - offsets[i]`."""
    return lambda items: float(offsets.item(items.stop) - offsets.item(items.start))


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
        base = offsets.item(start)  # Python's numbers, which a damaged file cannot overflow
        left = float(offsets.item(-1) - base)
        even_share = left / max(1, math.ceil(left / max(most, 1)))
        stop = min(start + _first_above(offsets[start:], base + even_share), count)
        if offsets.item(stop) - base > most:
            stop -= 1
        cuts.append(int(max(start + 1, min(stop, start + most_items))))
    return [range(start, stop) for start, stop in pairwise(cuts)]


def _first_above(offsets: np.ndarray, value: float) -> int:
    # A float key would make NumPy convert the whole array for every search.
    return int(np.searchsorted(offsets, offsets.dtype.type(value), side="right"))
