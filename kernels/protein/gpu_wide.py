"""Launching the 32-bit kernel, `wide.cu`, within a budget."""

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
    field_count,
)
from pairmill.kernels.protein.queues import post_warps
from pairmill.kernels.protein.resident import Resident, ResidentQueries, ResidentTargets
from pairmill.kernels.ragged import Ragged, offsets_of

PACK_PATHS = Kernel("protein/paths.cu", "pack_paths")
THREADS = 256

LANE_BYTES = 16  # of scores, for one code
GROUP = 8  # lanes to a pair: fewer waste less on padding and filling, but keep more borders
WHOLE_WARP_TIER = 14  # a pair of 2^14 steps takes a whole warp, or it would finish long after all
SMALLEST_WINDOW = 32  # steps: less to repeat in a traceback against more checkpoints
NO_WINDOWS = 2**30
BYTES_PER_PAIR = 24  # on the card, besides its fields and its path
PAIRS_AT_ONCE = 2**20  # of a grid, to bound the host's temporaries


def wide_kernel(entry: np.dtype, mode: Mode) -> Kernel:
    return Kernel("protein/wide.cu", "align", (("ENTRY", c_type(entry)), ("MODE", mode.name)))


def align(
    queries: ResidentQueries,
    targets: Resident,
    pairs: tuple[np.ndarray, np.ndarray],
    scoring: Scoring,
    detail: Detail,
    scratch_bytes: int,
) -> Alignments:
    """Query `pairs[0][i]` against target `pairs[1][i]`."""
    m, n = queries.lengths[pairs[0]], targets.lengths[pairs[1]]
    listed = [cupy.asarray(side.astype(np.int32, copy=False)) for side in pairs]
    found = cupy.empty((field_count(detail), len(m)), np.int32)
    room = scratch_bytes - found.nbytes - BYTES_PER_PAIR * len(m)
    if detail < Detail.PATH:
        launch(queries, targets, listed, (None, m, n), scoring, detail, room, found)
        return Alignments(found.get().T)

    bounds = offsets_of(m + n)
    paths = cupy.empty(int(bounds[-1]), np.uint8), cupy.asarray(bounds[1:])
    room -= paths[0].nbytes
    launch(queries, targets, listed, (None, m, n), scoring, detail, room, found, paths)
    fields = found.get()
    offsets = offsets_of(fields[FIELDS.index("length")])
    packed = cupy.empty(int(offsets[-1]), np.uint8)
    blocks = ceil_div(len(m), THREADS // WARP)
    PACK_PATHS.launch(blocks, THREADS, *paths, cupy.asarray(offsets), np.int32(len(m)), packed)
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
    chosen: tuple[np.ndarray | None, np.ndarray, np.ndarray],
    scoring: Scoring,
    detail: Detail,
    scratch_bytes: int,
    fields: DeviceArray,
    paths: tuple[DeviceArray, DeviceArray] | tuple[None, None] = (None, None),
) -> None:
    """Align pairs of the lists (query, target) into `fields`, which has a column for each pair.

    `chosen` has those pairs' places in the lists (None for all), and their two lengths.
    """
    places, m, n = chosen
    if not len(m):
        return
    table = queries.table_arguments(scoring)
    kernel = wide_kernel(table[0].dtype, scoring.mode)
    order, queues = _form_queues(m, n, LANE_BYTES // table[0].itemsize, detail)
    _, counts, lanes, _, words = queues.T
    tickets, needs = -(-counts * lanes // WARP), BORDER_BYTES * words * WARP // lanes
    crew = post_warps(tickets.tolist(), needs.tolist(), kernel.resident_blocks(WARP), scratch_bytes)
    kernel.launch(
        len(crew.posts),
        WARP,
        *(*table, queries.spans, targets.codes, targets.spans),
        *map(np.int32, (scoring.gap_open, scoring.gap_extend, detail)),
        *(*listed, fields, *map(np.int32, fields.shape), *paths),
        cupy.asarray((order if places is None else places[order]).astype(np.int32)),
        *(cupy.asarray(queues), np.int32(len(queues)), *crew),
    )


def _form_queues(
    m: np.ndarray, n: np.ndarray, rows: int, detail: Detail
) -> tuple[np.ndarray, np.ndarray]:
    """The order of the pairs, and wide.cu's `Queue` for each tier: each power of two of steps."""
    stripes = np.maximum(-(-m // (GROUP * rows)), 1)
    steps = stripes * (n + GROUP)
    # A float's exponent is the tier. With equal stripes, its leading digits bring like n together.
    bits = steps.astype(np.float32).view(np.int32)
    tiers = np.minimum((bits >> 23) - 127, 31)
    keys = tiers << 11 | np.minimum(stripes, 127).astype(np.int32) << 4 | bits >> 19 & 15
    order = np.argsort(~keys.astype(np.uint16), kind="stable")  # in 16 bits, a radix sort

    queues, first = [], 0
    for tier, count in reversed(list(enumerate(np.bincount(tiers).tolist()))):
        if not count:
            continue
        members, lanes = order[first : first + count], GROUP if tier < WHOLE_WARP_TIER else WARP
        borders, columns = (stripes[members] - 1) // (lanes // GROUP), n[members]
        if detail == Detail.SCORE:
            window, words = NO_WINDOWS, int(columns.max(where=borders > 0, initial=0))
        else:
            # This window makes a pair's notes and its checkpoints about equal in size.
            window = max(SMALLEST_WINDOW, 2 ** (tier // 2 + 1))
            checkpoints = (borders + 1) * ((columns + lanes) // window)
            kept = borders * columns + checkpoints * ((rows + 1) * lanes)
            words = window * lanes + int(kept.max())
        queues.append((first, count, lanes, window, words))
        first += count
    return order, np.array(queues, np.int64)
