"""The CPU twin of `gpu.py`, which documents the functions.

A thread takes a block of queries through the targets one range at a time, so that the range's part
of the index stays in its cache. The metric is data here, so one compilation serves them all.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from pairmill.kernels.cores import core_count, on_all_cores, over_ranges, read_only
from pairmill.kernels.sparse.cpu_loops import Formula, prepare_rows, sort_heaps, sweep
from pairmill.kernels.sparse.layouts import (
    MOST_COLUMNS,
    NO_OWN_ROW,
    PANEL,
    Csr,
    Pairs,
    Postings,
    Rows,
    Targets,
    densify,
)
from pairmill.kernels.sparse.metrics import Metric

RANGE_BYTES = 16384  # one query's sums: half of a small L1 cache
QUERY_BLOCK = 256  # more reuse each range of the index better; fewer share out more evenly


def prepare(csr: Csr, metric: Metric, width: int) -> Rows:
    rows = Rows.allocate(Csr(*map(read_only, csr)))
    formula = Formula.of(metric, width, rows.values.dtype)
    over_ranges(partial(prepare_rows, rows, formula), rows.height, least=4096)
    return rows


def arrange(rows: Rows, metric: Metric, width: int, *, panels: bool) -> Targets:
    if panels:
        return Targets(rows, metric, width, panels=densify(rows, width))
    return Targets(rows, metric, width, postings=_invert(rows, RANGE_BYTES // rows.values.itemsize))


def _invert(rows: Rows, range_size: int) -> Postings:
    count = len(rows.values)
    # Sorting (column, entry) as one number is several times quicker than a stable argsort.
    packed = rows.columns.astype(np.int64) << 32
    packed |= np.arange(count)
    packed.sort()
    halves = packed.view(np.int32).reshape(count, 2)
    entries, columns = halves[:, 0], halves[:, 1]
    owners = rows.owners[entries]
    ranges = owners // range_size

    is_edge = np.ones(count + 1, bool)
    is_edge[1:-1] = (columns[1:] != columns[:-1]) | (ranges[1:] != ranges[:-1])
    edges = np.flatnonzero(is_edge)
    starts = edges[:-1]
    segments = np.full((len(edges), 4), MOST_COLUMNS, np.int32)
    for field, values in enumerate([columns[starts], ranges[starts], starts, edges[1:]]):
        segments[:-1, field] = values
    places = (owners % range_size).astype(np.uint16)
    return Postings(segments, segments[:, 0].copy(), places, rows.weights[entries])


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
    return np.subtract(0, keys, out=keys) if metric.largest_first else keys


class _Search:
    """The arguments of `sweep` that all blocks share. The layout not in use is left empty."""

    def __init__(self, queries: Rows, targets: Targets, own: int) -> None:
        self.height, self.count = queries.height, targets.rows.height
        self.dtype = dtype = queries.values.dtype
        if (postings := targets.postings) is not None:
            self.span = RANGE_BYTES // dtype.itemsize
            layout = postings, postings.cursors(queries), np.empty((0, 0, 0), dtype)
        else:
            self.span = PANEL
            integers = np.empty((0, 4), np.int32), np.empty(0, np.int32), np.empty(0, np.uint16)
            layout = Postings(*integers, np.empty(0, dtype)), np.empty(0, np.int64), targets.panels
        formula = Formula.of(targets.metric, targets.width, dtype)
        self.sweep = partial(sweep, queries, targets.rows, formula, *layout, self.span, own)

    def blocks(self) -> list[range]:
        size = max(1, min(QUERY_BLOCK, self.height // core_count()))
        return [range(self.height)[start : start + size] for start in range(0, self.height, size)]

    def into_heaps(self, block: range, keys: np.ndarray, indices: np.ndarray) -> None:
        self.sweep(block.start, 0, self.count, self.dtype.type(np.inf), keys, indices)

    def keys_by_range(self, block: range, limit: float) -> Iterator[tuple[int, np.ndarray]]:
        """Each range's first target and its keys, exact where below `limit`, in one buffer."""
        step = RANGE_BYTES // self.dtype.itemsize
        keys, no_heaps = np.empty((len(block), step), self.dtype), np.empty((0, 0), np.int64)
        for first in range(0, self.count, step):
            stop = min(first + step, self.count)
            keys.fill(limit)
            self.sweep(block.start, first, stop, self.dtype.type(limit), keys, no_heaps)
            yield first, keys[:, : stop - first]
