"""The CPU twin of `gpu.py`, which documents the functions.

A thread takes a block of queries through the targets one range at a time, so that the range's part
of the index stays in its cache. The metric is data here, so two compilations serve them all.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from pairmill.kernels.cores import core_count, on_all_cores
from pairmill.kernels.cuda import ceil_div
from pairmill.kernels.sparse import cpu_costly, cpu_plain
from pairmill.kernels.sparse.cpu_heaps import sort_heaps
from pairmill.kernels.sparse.cpu_rows import RANGE_BYTES, Formula, arrange, prepare
from pairmill.kernels.sparse.layouts import NO_OWN_ROW, PANEL, Pairs, Postings, Rows, Targets
from pairmill.kernels.sparse.metrics import Metric, Walk

__all__ = ["arrange", "distances", "nearest", "prepare", "within"]

QUERY_BLOCK = 256  # more reuse each range of the index better; fewer share out more evenly
FEW_QUERIES = 64


def distances(queries: Rows, targets: Targets, *, scratch: int) -> np.ndarray:
    search = _Search(queries, targets, NO_OWN_ROW)
    keys = np.empty((queries.height, targets.rows.height), queries.values.dtype)

    def fill(block: range) -> None:
        for first, part in search.keys_by_range(block, np.inf):
            keys[block.start : block.stop, first : first + part.shape[1]] = part

    on_all_cores(fill, search.blocks())
    return _as_distances(keys, targets.metric)


def nearest(
    queries: Rows, targets: Targets, k: int, *, own: int, scratch: int
) -> tuple[np.ndarray, np.ndarray]:
    search = _Search(queries, targets, own)
    keys = np.full((queries.height, k), np.inf, queries.values.dtype)
    indices = np.full((queries.height, k), -1, np.int64)

    def fill(block: range) -> None:
        heaps = keys[block.start : block.stop], indices[block.start : block.stop]
        search.into_heaps(block, *heaps)
        sort_heaps(*heaps)

    on_all_cores(fill, search.blocks())
    return _as_distances(keys, targets.metric), indices


def within(queries: Rows, targets: Targets, limit: float, *, own: int, scratch: int) -> Pairs:
    search = _Search(queries, targets, own)

    def collect(block: range) -> Pairs:
        found = []
        for first, keys in search.keys_by_range(block, limit):
            flat = np.flatnonzero(keys < limit)
            rows, places = np.divmod(flat, keys.shape[1])
            found.append(Pairs(rows + block.start, places + first, keys[rows, places]))
        rows, indices, keys = map(np.concatenate, zip(*found, strict=True))
        return Pairs(rows, indices, _as_distances(keys, targets.metric)).ranked(targets.metric)

    return Pairs(*map(np.concatenate, zip(*on_all_cores(collect, search.blocks()), strict=True)))


def _as_distances(keys: np.ndarray, metric: Metric) -> np.ndarray:
    if metric.walk == Walk.DIVERGENCE:
        keys[keys == np.finfo(keys.dtype).max] = np.inf
    return np.subtract(0, keys, out=keys) if metric.largest_first else keys


class _Search:
    """The arguments of a `sweep` that all blocks share. The layout not in use is left empty."""

    def __init__(self, queries: Rows, targets: Targets, own: int) -> None:
        self.queries, self.count = queries, targets.rows.height
        self.dtype = dtype = queries.values.dtype
        if targets.postings is not None:
            span, postings = RANGE_BYTES // dtype.itemsize, targets.postings
            panels = np.empty((0, 0, 0), dtype)
        else:
            integers = np.empty((0, 4), np.int32), np.empty(0, np.int32), np.empty(0, np.uint16)
            span, postings, panels = PANEL, Postings(*integers, np.empty(0, dtype)), targets.panels
        self.cursors = np.empty(len(queries.columns), np.int32)
        self.first_segments = postings.heads.searchsorted
        if targets.width < len(queries.columns) // core_count():  # search once for each column
            self.first_segments = self.first_segments(np.arange(targets.width, dtype=np.int32)).take
        formula = Formula.of(targets.metric, targets.width, dtype)
        shared = queries, targets.rows, formula, postings, self.cursors
        if targets.metric.is_plain:
            self.sweep = partial(cpu_plain.sweep, *shared, panels, targets.extents, span, own)
        else:
            self.sweep = partial(cpu_costly.sweep, *shared, span, own)

    def blocks(self) -> list[range]:
        """As many for each core, or some would idle through the last round."""
        height, cores = self.queries.height, core_count()
        count = min(height, ceil_div(height, QUERY_BLOCK * cores) * cores)
        return [range(height * at // count, height * (at + 1) // count) for at in range(count)]

    def into_heaps(self, block: range, keys: np.ndarray, indices: np.ndarray) -> None:
        self._rewind(block)
        self.sweep(block.start, 0, self.count, self.dtype.type(np.inf), keys, indices)

    def keys_by_range(self, block: range, limit: float) -> Iterator[tuple[int, np.ndarray]]:
        """Each range's first target and its keys, exact where below `limit`, in one buffer."""
        self._rewind(block)
        # A few queries take several ranges at once, or the calls would cost more than the work.
        step = RANGE_BYTES // self.dtype.itemsize * max(1, FEW_QUERIES // len(block))
        keys = np.empty((len(block), min(step, self.count)), self.dtype)
        no_heaps = np.empty((0, 0), np.int64)
        for first in range(0, self.count, step):
            stop = min(first + step, self.count)
            keys.fill(limit)
            self.sweep(block.start, first, stop, self.dtype.type(limit), keys, no_heaps)
            yield first, keys[:, : stop - first]

    def _rewind(self, block: range) -> None:
        entries = slice(self.queries.offsets[block.start], self.queries.offsets[block.stop])
        self.cursors[entries] = self.first_segments(self.queries.columns[entries])
