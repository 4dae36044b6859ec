"""Launching the filter of `filter_rule.py`, and aligning the pairs that pass it."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass

import cupy
import numpy as np

from pairmill.kernels.cuda import (
    DeviceArray,
    Kernel,
    as_struct,
    c_type,
    ceil_div,
    constant,
)
from pairmill.kernels.protein import filter_rule
from pairmill.kernels.protein.filter_rule import BAND, BLOCK, NOT_PASSED, RANK, SHORTEST, embedding
from pairmill.kernels.protein.gpu_list import list_scores
from pairmill.kernels.protein.gpu_select import NO_SELF
from pairmill.kernels.protein.model import PADDING, Scoring
from pairmill.kernels.protein.resident import ResidentQueries, ResidentTargets
from pairmill.kernels.ragged import offsets_of

NEWEST_ARCHITECTURE = 90
"""Set it to 80 (`mma.sync`) or 75 to run an older card's scan on a newer one."""

FIRST_NVRTC_FOR_WGMMA = (12, 9)  # older ones refuse our `-arch` beside CuPy's

THREADS = 256
SCAN_THREADS, DIAGONALS = 128, 8192  # of one thread block of the scan
TAPE_MARGIN = 160  # the scan's columns run this far before and after a segment, at most
PROFILE_GAP = BAND + BLOCK
SEGMENT = 8192  # each costs 128 idle steps, but longer ones leave a longer tail
MOST_POSITIONS = 2**18  # on one tape: few enough that its profile stays in the L2 cache
BYTES_PER_POSITION = RANK + 4 + PADDING + 1
EVENT_BYTES = 8
CELLS_PER_EVENT = 2**18  # a list has room for several times what real proteins give
FEWEST_EVENTS, MOST_EVENTS = 2**20, 2**24  # if the budget allows
BYTES_PER_LISTED = 16
LISTING_SPAN = 4096  # columns for one thread block
MOST_GRID_ROWS = 2**16 - 1

_DEFINES = (
    *filter_rule.CONSTANTS.items(),
    ("DIAGONALS", DIAGONALS),
    ("PROFILE_GAP", PROFILE_GAP),
)
PACK_TARGETS = Kernel("protein/filter_inputs.cu", "pack_targets<>", _DEFINES)
JUDGE_EVENTS = Kernel("protein/filter_pairs.cu", "judge_events<>", _DEFINES)
LIST_PASSED = Kernel("protein/filter_pairs.cu", "list_passed<>", _DEFINES)


def embed_kernel(entry: np.dtype) -> Kernel:
    return Kernel("protein/filter_inputs.cu", f"embed_queries<{c_type(entry)}>", _DEFINES)


def scan_kernel(wgmma: bool = False, as_sm_75: bool = False) -> Kernel:
    defines = (*_DEFINES, ("AS_SM_75", int(as_sm_75)))
    return Kernel("protein/filter_scan.cu", "find_seeds", defines, "90a" if wgmma else None)


COMPILE_CHECKS = [
    PACK_TARGETS,
    JUDGE_EVENTS,
    LIST_PASSED,
    embed_kernel(np.dtype(np.int16)),
    scan_kernel(),
    scan_kernel(wgmma=True),
]


@dataclass(frozen=True)
class _Blocks:
    """filter.cuh's `Blocks`."""

    codes: DeviceArray
    owners: DeviceArray
    places: DeviceArray
    count: DeviceArray


def passed_scores(
    queries: ResidentQueries,
    targets: ResidentTargets,
    scoring: Scoring,
    scratch_bytes: int,
    self_shift: int | None,
) -> DeviceArray:
    """The matrix in stream order, with `NOT_PASSED` for most pairs. Self hits are not aligned.

    Beside the matrix it needs two bytes for each target residue, and 40 for each of one query's.
    """
    scores = cupy.empty((len(queries), len(targets)), np.int32)
    scores.data.memset_async(NOT_PASSED & 0xFF, scores.nbytes, cupy.cuda.get_current_stream())
    room = scratch_bytes - scores.nbytes
    first_short = bisect_left(targets.host_order, True, key=lambda t: targets.lengths[t] < SHORTEST)
    if first_short:
        _filter(queries, targets, first_short, scoring, room, scores)

    shift = NO_SELF if self_shift is None else self_shift

    def list_passed(rows: slice, cursors: DeviceArray, *lists: DeviceArray) -> None:
        span = max(LISTING_SPAN, ceil_div(len(targets), MOST_GRID_ROWS))
        sizes = map(np.int32, (rows.start, len(targets), first_short, span, shift))
        grid = (rows.stop - rows.start, ceil_div(len(targets), span))
        LIST_PASSED.launch(grid, THREADS, scores, targets.order, *sizes, cursors, *lists)

    counts = cupy.zeros(len(queries), np.int32)
    list_passed(slice(0, len(queries)), counts, None, None, None)
    offsets = offsets_of(counts.get())
    for rows in _runs(offsets, room // 2 // BYTES_PER_LISTED):
        if count := int(offsets[rows.stop] - offsets[rows.start]):
            query, target, cell = cupy.empty((3, count), np.int32)
            cursors = cupy.asarray((offsets[rows] - offsets[rows.start]).astype(np.int32))
            list_passed(rows, cursors, query, target, cell)
            scores.put(cell, list_scores(queries, targets, query, target, scoring, room // 2))
            del query, target, cell  # before the next are allocated
    return scores


def _filter(
    queries: ResidentQueries,
    targets: ResidentTargets,
    columns: int,
    scoring: Scoring,
    room: int,
    verdicts: DeviceArray,
) -> None:
    """Mark the pairs that pass, among the first `columns`."""
    blocks = _pack(targets, columns)
    room -= sum(part.nbytes for part in vars(blocks).values())
    offsets = offsets_of(queries.lengths + BLOCK - 1 + PROFILE_GAP)
    expected = ceil_div(int(offsets[-1]) * blocks.codes.size, CELLS_PER_EVENT)
    capacity = max(0, min(max(expected, FEWEST_EVENTS), MOST_EVENTS, room // 2 // EVENT_BYTES))
    events = cupy.empty((capacity, EVENT_BYTES), np.uint8)
    positions = min(
        MOST_POSITIONS, room // 2 // BYTES_PER_POSITION, int(offsets[-1]) * capacity // expected
    )
    for rows in _runs(offsets, positions):
        _filter_tape(queries, rows, scoring, blocks, events, verdicts[rows])


def _pack(targets: ResidentTargets, columns: int) -> _Blocks:
    most = (targets.codes.size + (BLOCK - 1) * columns) // BLOCK
    blocks = _Blocks(
        cupy.empty((most, BLOCK), np.uint8),
        cupy.empty(most, np.int32),
        cupy.empty((columns, 2), np.int32),
        cupy.zeros(1, np.int32),
    )
    PACK_TARGETS.launch(
        ceil_div(columns, THREADS),
        THREADS,
        *(targets.codes, targets.spans, targets.order, np.int32(columns)),
        as_struct(*vars(blocks).values()),
    )
    return blocks


def _filter_tape(
    queries: ResidentQueries,
    rows: slice,
    scoring: Scoring,
    blocks: _Blocks,
    event_list: DeviceArray,
    verdicts: DeviceArray,
) -> None:
    count, columns = verdicts.shape
    starts = (offsets_of(queries.lengths[rows] + BLOCK - 1) + TAPE_MARGIN).astype(np.int32)
    length = int(starts[-1]) + TAPE_MARGIN
    pitch = length + PROFILE_GAP * count
    tape = (
        cupy.asarray(starts),
        cupy.zeros((length, RANK), np.int8),
        cupy.empty(length, np.int32),
        cupy.zeros((PADDING + 1, pitch), np.int8),
        pitch,
    )
    table, constants = queries.table_arguments(scoring), constant(_embedding_struct())
    embed_kernel(table[0].dtype).launch(
        count,
        THREADS,
        *(*table, queries.spans[rows], constants, as_struct(*tape), verdicts, np.int32(columns)),
    )

    event_count = cupy.zeros(1, np.uint64)
    events = as_struct(event_list, event_count, len(event_list))
    judge = as_struct(*tape, *vars(blocks).values(), constants, verdicts, columns)
    segments = starts[[*(run.start for run in _runs(starts, SEGMENT)), count]]
    reach = blocks.codes.size + int(np.diff(segments).max()) + TAPE_MARGIN
    grid = (ceil_div(reach, DIAGONALS), len(segments) - 1)
    _best_scan().launch(grid, SCAN_THREADS, judge, cupy.asarray(segments), events)
    JUDGE_EVENTS.launch(JUDGE_EVENTS.resident_blocks(THREADS), THREADS, judge, events)


def _best_scan() -> Kernel:
    """Only Hopper has `wgmma`: newer cards use `mma.sync` again."""
    hopper = cupy.cuda.Device().compute_capability == "90" and NEWEST_ARCHITECTURE >= 90
    wgmma = hopper and cupy.cuda.nvrtc.getVersion() >= FIRST_NVRTC_FOR_WGMMA
    return scan_kernel(wgmma, as_sm_75=NEWEST_ARCHITECTURE < 80)


def _embedding_struct() -> np.ndarray:
    return np.concatenate([part.ravel().view(np.uint8) for part in embedding()])


def _runs(offsets: np.ndarray, most: int) -> Iterator[slice]:
    """Runs of items that span `most` at most, or are one item."""
    start = 0
    while start < len(offsets) - 1:
        stop = max(start + 1, int(offsets.searchsorted(int(offsets[start]) + most, "right")) - 1)
        yield slice(start, stop)
        start = stop
