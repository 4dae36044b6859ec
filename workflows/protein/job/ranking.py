"""Putting a search's hits in order, and keeping the top. Hits are results with a row for each."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pairmill.kernels.ragged import Ragged, offsets_of
from pairmill.kernels.topk import order_by
from pairmill.pipeline.job import Result

WIDENING = 4  # of the hits that are tried while filling: less aligns fewer, but in more rounds


def taken(hits: Result, rows: np.ndarray) -> Result:
    """The rows at these indices, or where this mask is set."""
    kept = {name: values[rows] for name, values in hits.items() if name != "steps"}
    if "steps" in hits:
        steps, lengths = hits["steps"], hits["length"]
        if rows.dtype == bool:  # twice as quick as gathering
            kept["steps"] = steps[np.repeat(rows, lengths)]
        else:
            kept["steps"] = Ragged(steps, offsets_of(lengths)).take(rows).values
    return kept


def run_starts(*keys: np.ndarray) -> np.ndarray:
    """For each row, the first row of its run of equal keys."""
    starts = np.arange(len(keys[0]))
    starts[1:] *= np.logical_or.reduce([key[1:] != key[:-1] for key in keys])
    return np.maximum.accumulate(starts)


@dataclass(frozen=True)
class Ranking:
    """Each read keeps `top` targets, and each of those `max_hsps` rows; 0 is no limit.

    A read is `frames` queries. Its targets go by their best score and then by their number. A
    target's rows go by score and then by query, and otherwise stay in order.
    """

    top: int
    max_hsps: int
    frames: int

    def ranked(self, hits: Result) -> Result:
        """`cut` is set in the rows of each read that lost targets, now or before."""
        order, place, alignment = self._sorted(hits)
        kept, read = np.ones(len(order), bool), hits["query"][order] // self.frames
        if self.top:
            kept = place < self.top
        cut = np.isin(read, read[~kept | hits["cut"][order]])
        if self.max_hsps:
            kept &= alignment < self.max_hsps
        return taken(hits, order[kept]) | {"cut": cut[kept]}

    def filled(self, hits: Result, passes: Callable[[Result], np.ndarray]) -> Result:
        """Enough of the hits that pass a costly test for `ranked`. The best are tried first."""
        tried, reach = np.zeros(len(hits["query"]), bool), self.top + 1
        while True:
            order, place, _ = self._sorted(hits)
            hits, tried = taken(hits, order), tried[order]
            due, read = ~tried, hits["query"] // self.frames
            if self.top:
                due &= np.isin(read, read[due & (place <= self.top)]) & (place < reach)
            if not due.any():
                return taken(hits, tried)
            kept = ~due
            kept[due] = passes(taken(hits, due))
            hits, tried, reach = taken(hits, kept), (tried | due)[kept], reach * WIDENING

    def _sorted(self, hits: Result) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows' order; and in that order, each one's target's place, and its own within it."""
        query, target, cost = hits["query"], hits["target"], -hits["score"]
        read = query // self.frames
        if self.frames == self.max_hsps == 1:  # a target has one row
            order = order_by(read, cost, target)
        else:
            order = np.lexsort((query, cost, target, read))
            read_in_order = read[order]
            best = cost[order][run_starts(read_in_order, target[order])]
            order = order[np.lexsort((best, read_in_order))]
        read = read[order]
        alignment = np.arange(len(order)) - run_starts(read, target[order])
        targets_so_far = np.cumsum(alignment == 0)
        return order, targets_so_far - targets_so_far[run_starts(read)], alignment
