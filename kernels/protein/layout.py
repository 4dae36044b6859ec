"""Packing queries into the registers of the scans with little padding.

A *slot* is one half of one lane: `rows` consecutive residues of one query. Queries lie end to end
on *tapes* of slots. A *stripe* is the 64 slots that a warp holds: 32 from each of two tapes, or 64
from one if skewed. A *band* is the stripes of those tapes, which run one after another because
each needs the last row of the one before. Bands are independent.
"""

from bisect import bisect_right
from dataclasses import dataclass

import numpy as np

from pairmill.kernels.cuda import WARP, ceil_div
from pairmill.kernels.ragged import offsets_of

SLOTS = 2 * WARP
FEWEST_ROWS = 4
MOST_ROWS = 32  # H and E then take half of a thread's 128 registers
MOST_SKEWED_ROWS = 20  # a skewed lane also keeps the previous column's scores
STEP_OVERHEAD = 4.0  # a step's shuffles, loads and branch, in rows' worth of time
SKEW_SLOWDOWN = 1.17
UNUSED_TOP = -2 * MOST_ROWS  # such a slot is all padding
GROUP_SIZES = np.array([8, 16, WARP])


@dataclass(frozen=True)
class Shape:
    rows: int
    skewed: bool
    lanes: int = WARP  # fewer only if skewed, and all the queries fit in them

    @property
    def tapes(self) -> int:
        return 1 if self.skewed else 2

    @property
    def tape_slots(self) -> int:
        """The slots of one tape in one stripe."""
        return SLOTS // self.tapes


@dataclass(frozen=True)
class Layout:
    """`slots[stripe, band]` holds 64 of tapes.cuh's `Slot`. Bands with more stripes come first."""

    slots: np.ndarray
    stripes: list[int]


def choose_shape(lengths: np.ndarray, most_rows: int, may_skew: bool) -> Shape:
    """The shape whose stripes should take the least time."""
    rows = np.arange(FEWEST_ROWS, min(most_rows, MOST_ROWS) + 1)
    slots = -(-lengths // rows[:, None])
    total = slots.sum(axis=1)
    stripes = np.maximum(-(-total // SLOTS), -(-slots.max(axis=1) // WARP))
    time = stripes * (rows + STEP_OVERHEAD)
    lanes = GROUP_SIZES[np.searchsorted(2 * GROUP_SIZES[:-1], total)]
    skewed_time = -(-total // SLOTS) * lanes / WARP * (rows * SKEW_SLOWDOWN + STEP_OVERHEAD)
    best = np.argmin(skewed_time[rows <= MOST_SKEWED_ROWS])
    if may_skew and skewed_time[best] < time.min():
        return Shape(int(rows[best]), skewed=True, lanes=int(lanes[best]))
    return Shape(int(rows[np.argmin(time)]), skewed=False)


def lay_out(lengths: np.ndarray, edge_rows: int, shape: Shape, wanted_bands: int) -> Layout:
    """Pack the queries, of which one at least has rows, into about `wanted_bands` bands.

    A query ends with its last slot, and has `edge_rows` or more of padding before it.
    """
    needs = -(-(lengths + edge_rows) // shape.rows)
    band_of, tape_of, first_slot, stripes = _fill_tapes(needs, shape, wanted_bands)

    query = np.repeat(np.arange(len(needs)), needs)
    within = np.arange(len(query)) - offsets_of(needs)[query]
    stripe, place = np.divmod(first_slot[query] + within, shape.tape_slots)
    tallest_first = np.argsort(-np.array(stripes), kind="stable")
    band = np.argsort(tallest_first)[band_of[query]]
    left = needs[query] - within
    slots = np.empty((max(stripes), len(stripes), SLOTS, 4), np.int32)
    slots[...] = 0, UNUSED_TOP, False, False
    slots[stripe, band, place * shape.tapes + tape_of[query]] = np.column_stack(
        [query, lengths[query] - left * shape.rows, within > 0, left == 1]
    )
    return Layout(slots, sorted(stripes, reverse=True))


def _fill_tapes(
    needs: np.ndarray, shape: Shape, wanted_bands: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[int]]:
    """Each query's band, tape and first slot, and each band's stripes.

    Every tape takes the longest query that still fits, again and again.
    """
    shortest_first = np.argsort(needs, kind="stable")[np.count_nonzero(needs == 0) :]
    waiting, sizes = shortest_first.tolist(), needs[shortest_first].tolist()
    remaining = sum(sizes)
    share = ceil_div(remaining, wanted_bands)
    places = [(0, 0, 0)] * len(needs)
    stripes: list[int] = []
    while waiting:
        height = max(ceil_div(min(share, remaining), SLOTS), ceil_div(sizes[-1], shape.tape_slots))
        fullest = 0
        for tape in range(shape.tapes):
            used = 0
            while fitting := bisect_right(sizes, height * shape.tape_slots - used):
                places[waiting.pop(fitting - 1)] = (len(stripes), tape, used)
                used += sizes.pop(fitting - 1)
            remaining -= used
            fullest = max(fullest, used)
        stripes.append(ceil_div(fullest, shape.tape_slots))
    band_of, tape_of, first_slot = np.array(places).T
    return band_of, tape_of, first_slot, stripes
