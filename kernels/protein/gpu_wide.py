"""Launching the 32-bit kernel, `wide.cu`, and its plan, within a budget."""

import cupy
import numpy as np

from pairmill.kernels.cuda import WARP, DeviceArray, Kernel, c_type, ceil_div
from pairmill.kernels.protein.model import (
    BORDER_BYTES,
    FIELDS,
    Alignments,
    Detail,
    Mode,
    Scoring,
    Windows,
    field_count,
)
from pairmill.kernels.protein.queues import post_warps
from pairmill.kernels.protein.resident import Resident, ResidentQueries, ResidentTargets
from pairmill.kernels.ragged import Ragged, offsets_of

PACK_PATHS = Kernel("protein/paths.cu", "pack_paths")
THREADS = 256

TIERS, BINS_PER_TIER, QUEUE_FIELDS = 32, 256, 5  # as in wide_plan.cu
BYTES_PER_PAIR = 24  # on the card, besides its fields and its path
PAIRS_AT_ONCE = 2**20  # of a grid, to bound the host's temporaries


def wide_kernel(entry: np.dtype, mode: Mode, own_matrices: bool = False) -> Kernel:
    defines = ("ENTRY", c_type(entry)), ("MODE", mode.name), ("OWN_MATRICES", int(own_matrices))
    return Kernel("protein/wide.cu", "align", defines)


def plan_kernel(entry: np.dtype) -> Kernel:
    return Kernel("protein/wide_plan.cu", "sort_pairs", (("ENTRY", c_type(entry)),))


def align(
    queries: ResidentQueries,
    targets: Resident,
    pairs: tuple[np.ndarray, np.ndarray],
    scoring: Scoring,
    detail: Detail,
    scratch_bytes: int,
    windows: Windows | None = None,
    matrices: DeviceArray | None = None,
) -> Alignments:
    count = len(pairs[0])
    if windows:
        queries = queries.pieces(pairs[0], windows.query_start, windows.query_end)
        targets = targets.pieces(pairs[1], windows.target_start, windows.target_end)
        pairs = np.arange(count), np.arange(count)
    listed = [cupy.asarray(side.astype(np.int32, copy=False)) for side in pairs]
    found = cupy.empty((field_count(detail), count), np.int32)
    room = scratch_bytes - found.nbytes - BYTES_PER_PAIR * count
    if detail < Detail.PATH:
        launch(queries, targets, listed, None, scoring, detail, room, found, matrices)
        return Alignments(found.get().T)

    bounds = offsets_of(queries.lengths[pairs[0]] + targets.lengths[pairs[1]])
    paths = cupy.empty(int(bounds[-1]), np.uint8), cupy.asarray(bounds[1:])
    room -= paths[0].nbytes
    launch(queries, targets, listed, None, scoring, detail, room, found, matrices, paths)
    fields = found.get()
    offsets = offsets_of(fields[FIELDS.index("length")])
    packed = cupy.empty(int(offsets[-1]), np.uint8)
    blocks = ceil_div(count, THREADS // WARP)
    PACK_PATHS.launch(blocks, THREADS, *paths, cupy.asarray(offsets), np.int32(count), packed)
    return Alignments(fields.T, Ragged(packed.get(), offsets))


def rescore(
    queries: ResidentQueries,
    targets: ResidentTargets,
    cells: tuple[np.ndarray, np.ndarray],
    scoring: Scoring,
    scratch_bytes: int,
    scores: DeviceArray,
) -> None:
    """Fill in some (rows, columns) of the matrix `scores`, whose columns are in stream order."""
    pairs = cells[0], targets.host_order[cells[1]]
    exact = align(queries, targets, pairs, scoring, Detail.SCORE, scratch_bytes).fields
    scores.put(cupy.asarray(cells[0] * len(targets) + cells[1]), cupy.asarray(exact.ravel()))


def rescore_columns(
    queries: ResidentQueries,
    targets: ResidentTargets,
    columns: int,
    scoring: Scoring,
    scratch_bytes: int,
    scores: DeviceArray,
) -> None:
    """The same for all the cells of the first `columns`."""
    count = len(queries) * columns
    at_once = max(1, min(PAIRS_AT_ONCE, scratch_bytes // (4 * BYTES_PER_PAIR)))
    for first in range(0, count, at_once):
        cells = np.divmod(np.arange(first, min(first + at_once, count)), columns)
        rescore(queries, targets, cells, scoring, scratch_bytes, scores)


def launch(
    queries: ResidentQueries,
    targets: Resident,
    listed: list[DeviceArray],
    places: DeviceArray | None,
    scoring: Scoring,
    detail: Detail,
    scratch_bytes: int,
    fields: DeviceArray,
    matrices: DeviceArray | None = None,
    paths: tuple[DeviceArray, DeviceArray] | tuple[None, None] = (None, None),
) -> None:
    """Align pairs of the lists (query, target) into `fields`, which has a column for each pair.

    Only those at `places` are aligned, unless that is None.
    """
    count = fields.shape[1] if places is None else len(places)
    if not count:
        return
    table = queries.table_arguments(scoring)
    pairs = queries.spans, targets.spans, *listed, places, np.int32(count), np.int32(detail)
    order, queues = _form_queues(plan_kernel(table[0].dtype), pairs, count)
    _, counts, lanes, _, words = queues.T
    tickets, needs = -(-counts * lanes // WARP), BORDER_BYTES * words * WARP // lanes
    kernel = wide_kernel(table[0].dtype, scoring.mode, matrices is not None)
    warps, room = kernel.resident_blocks(WARP), scratch_bytes - order.nbytes
    crew = post_warps(tickets.tolist(), needs.tolist(), warps, room)
    kernel.launch(
        len(crew.posts),
        WARP,
        *(matrices, *table, queries.spans, targets.codes, targets.spans),
        *map(np.int32, (scoring.gap_open, scoring.gap_extend, detail)),
        *(*listed, fields, *map(np.int32, fields.shape), *paths),
        *(order, cupy.asarray(queues), np.int32(len(queues)), *crew),
    )


def _form_queues(kernel: Kernel, pairs: tuple, count: int) -> tuple[DeviceArray, np.ndarray]:
    """The order of the pairs, and a row for each `Queue` that has any."""
    blocks, order = ceil_div(count, THREADS), cupy.empty(count, np.int32)
    found = cupy.zeros((TIERS, QUEUE_FIELDS), np.int64)
    bins = cupy.zeros(TIERS * BINS_PER_TIER, np.int32)
    kernel.launch(blocks, THREADS, *pairs, found, bins, None)
    queues, starts = found.get(), offsets_of(bins.get())
    bins.set(starts[:-1].astype(np.int32))
    kernel.launch(blocks, THREADS, *pairs, found, bins, order)
    edges = starts[::BINS_PER_TIER]
    queues[:, 0], queues[:, 1] = edges[:-1], np.diff(edges)
    return order, queues[queues[:, 1] > 0]
