"""Launching the 16-bit kernels, `scan.cu`, `scan_global.cu` and `pairs.cu`."""

import os
from bisect import bisect_left

import cupy
import numpy as np

from pairmill.kernels.cuda import WARP, DeviceArray, Kernel, c_type, card_attribute, ceil_div
from pairmill.kernels.protein.layout import Shape, choose_shape, lay_out
from pairmill.kernels.protein.model import BORDER_BYTES, BOUNDARY, Mode, Scoring
from pairmill.kernels.protein.resident import ResidentQueries, ResidentTargets

FIRST_INEXACT = 2047
"""A packed local score from here on has to be redone wider."""

LARGEST_CELL = 0x7BFF - 1  # of scan_global.cu, less the 1 that tells a cell from none

TRUE_SCORES = Kernel("protein/true_scores.cu", "true_scores")
THREADS = 256

ARITHMETICS = ("dpx", "half_max", "saturating")
"""The variants of packed.cuh. `PAIRMILL_ARITHMETIC` runs an older card's on a newer one."""

QUAD_BYTES = (BOUNDARY + 1) * WARP * 16  # the profile of four rows
WARPS_PER_MULTIPROCESSOR = 16  # at 128 registers a thread
CODES_PER_BLOCK = 4096  # fewer would not repay building the block's profile
LAUNCH_TO_LONGEST = 12  # a warp's share of a launch against the longest target, which is its tail

PAIR_SHAPES = ((4, 4), (4, 8), (8, 5), (8, 6), (8, 7), (8, 8), (16, 6), (16, 8), (32, 6), (32, 8))
"""The lanes of a group and the rows of a half-lane, by growing capacity."""
PAIR_CAPACITIES = [2 * lanes * rows for lanes, rows in PAIR_SHAPES]


def packed_defines(gap_open: int, gap_extend: int, **own: int) -> tuple[tuple[str, int | str], ...]:
    # A gap that costs more than any exact score is never taken, so its cost may be capped.
    first, extend = min(gap_open + gap_extend, FIRST_INEXACT), min(gap_extend, FIRST_INEXACT)
    defines: dict[str, int | str] = {"FIRST": first, "EXTEND": extend, **own}
    if forced := os.environ.get("PAIRMILL_ARITHMETIC"):
        if forced not in ARITHMETICS:
            raise ValueError(f"PAIRMILL_ARITHMETIC must be one of {', '.join(ARITHMETICS)}")
        defines["ARITHMETIC"] = forced.upper()
    return tuple(defines.items())


def scan_threads(shape: Shape) -> int:
    """Blocks with a small profile are small too, so that registers alone limit the warps."""
    return 256 if shape.skewed and shape.rows <= 12 else 512


def scan_kernel(
    entry: np.dtype, shape: Shape, borders: bool, gaps: tuple[int, int], mode: Mode
) -> Kernel:
    switches = {"SKEWED": int(shape.skewed), "BORDERS": int(borders), "MODE": int(mode)}
    defines = packed_defines(
        *gaps, ROWS=shape.rows, LANES=shape.lanes, THREADS=scan_threads(shape), **switches
    )
    file = "protein/scan.cu" if mode == Mode.LOCAL else "protein/scan_global.cu"
    return Kernel(file, f"scan<{c_type(entry)}>", defines)


def pairs_kernel(rows: int, gaps: tuple[int, int]) -> Kernel:
    return Kernel("protein/pairs.cu", "pair_scores", packed_defines(*gaps, ROWS=rows))


def local_scores(
    queries: ResidentQueries, targets: ResidentTargets, scoring: Scoring, scratch_bytes: int
) -> DeviceArray:
    """Every query against every target, with the columns in stream order. Scores are capped."""
    scores = cupy.zeros((len(queries), len(targets)), np.int32)
    if queries.longest:
        _scan(queries, targets, scoring, scratch_bytes - scores.nbytes, scores, 0)
    return scores


def global_scores(
    queries: ResidentQueries, targets: ResidentTargets, scoring: Scoring, scratch_bytes: int
) -> tuple[DeviceArray, int]:
    """The same for the other modes, and how many of its first columns are still to be filled in.

    Those are the targets so long that a cell might not fit in 16 bits.
    """
    scores = cupy.zeros((len(queries), len(targets)), np.int32)
    reach, zero = _global_range(queries, scoring)
    too_long = 0 if reach == queries.longest else np.count_nonzero(targets.lengths > reach)
    if too_long < len(targets):
        start = int(targets.starts[too_long : too_long + 1].get()[0])
        room = scratch_bytes - scores.nbytes
        _scan(queries, targets, scoring, room, scores, start, np.int32(zero))
        TRUE_SCORES.launch(
            ceil_div(scores.size, THREADS),
            THREADS,
            *(queries.spans, targets.starts, *map(np.int32, scores.shape)),
            *(*map(np.int32, (scoring.mode, zero, scoring.gap_extend)), scores),
        )
    return scores, int(too_long)


def _global_range(queries: ResidentQueries, scoring: Scoring) -> tuple[int, int]:
    """How long the shorter of a pair may be in scan_global.cu (-1: not at all), and its `zero`."""
    lowest, highest = queries.score_range(scoring)
    first, extend = scoring.gap_open + scoring.gap_extend, scoring.gap_extend
    # No cell is worse than two gaps; a third gap or a mismatch is then taken from it.
    margin = 3 * first - lowest
    # For each residue of the shorter sequence, the cells may rise this much, and fall this much.
    rise, fall = (highest + 2 * extend, 0) if scoring.mode == Mode.GLOBAL else (highest, extend)
    if first >= FIRST_INEXACT or margin > LARGEST_CELL:
        return -1, 0
    reach = min(queries.longest, (LARGEST_CELL - margin) // max(rise + fall, 1))
    return reach, margin + reach * fall + 1


def _scan(
    queries: ResidentQueries,
    targets: ResidentTargets,
    scoring: Scoring,
    scratch_bytes: int,
    scores: DeviceArray,
    start: int,
    *more_arguments: np.int32,
) -> None:
    """Run the mode's scan over the stream from position `start`."""
    local = scoring.mode == Mode.LOCAL
    edge_rows = 0 if local else 1
    most_rows = card_attribute("MaxSharedMemoryPerBlockOptin") // QUAD_BYTES * 4
    shape = choose_shape(queries.lengths + edge_rows, most_rows, local)
    stream_length, threads = targets.codes.size, scan_threads(shape)
    card_warps = card_attribute("MultiProcessorCount") * WARPS_PER_MULTIPROCESSOR
    affordable = max(1, scratch_bytes // (BORDER_BYTES * stream_length))
    wanted = ceil_div(LAUNCH_TO_LONGEST * (targets.longest + 1) * card_warps, stream_length)
    layout = lay_out(queries.lengths, edge_rows, shape, min(wanted, affordable))

    has_borders = layout.stripes[0] > 1
    table = queries.table_arguments(scoring)
    gaps = (scoring.gap_open, scoring.gap_extend)
    kernel = scan_kernel(table[0].dtype, shape, has_borders, gaps, scoring.mode)
    shared_bytes = ceil_div(shape.rows, 4) * QUAD_BYTES
    resident = kernel.resident_blocks(threads, shared_bytes)
    useful_blocks = ceil_div(stream_length, CODES_PER_BLOCK)
    slots = cupy.asarray(layout.slots)
    claimed = cupy.asarray(np.full(slots.shape[:2], start, np.int32))

    together = affordable if has_borders else len(layout.stripes)
    for first in range(0, len(layout.stripes), together):
        heights = layout.stripes[first : first + together]
        borders = cupy.zeros((len(heights), stream_length, 2), np.uint32) if has_borders else None
        for stripe in range(heights[0]):
            bands = sum(height > stripe for height in heights)
            share = ceil_div(resident, bands)
            kernel.launch(
                (bands, min(2 * share, resident, useful_blocks)),
                threads,
                *(slots[stripe, first:], *table, queries.spans),
                *(targets.codes, targets.starts, np.int32(len(targets))),
                *(np.int32(min(share, useful_blocks) * threads // WARP), claimed[stripe, first:]),
                *(borders, np.int64(stream_length), scores, *more_arguments),
                shared_bytes=shared_bytes,
            )
        del borders  # before the next are allocated


def pair_scores(queries: ResidentQueries, targets: ResidentTargets, scoring: Scoring) -> np.ndarray:
    """Query i against target i. A pair that the kernel cannot take gets `FIRST_INEXACT`."""
    table = queries.table_arguments(scoring)
    if table[0].dtype != np.int8:
        return np.full(len(queries), FIRST_INEXACT, np.int32)
    low, high = (bisect_left(PAIR_CAPACITIES, n) for n in (queries.shortest, queries.longest))
    scores = cupy.empty(len(queries), np.int32)
    if high == len(PAIR_SHAPES):
        scores.fill(FIRST_INEXACT)
    if low < high:
        shapes = np.searchsorted(PAIR_CAPACITIES, queries.lengths)[targets.host_order]
    for index, (lanes, rows) in list(enumerate(PAIR_SHAPES))[low : high + 1]:
        pairs = cupy.asarray(targets.host_order[shapes == index]) if low < high else targets.order
        pairs_kernel(rows, (scoring.gap_open, scoring.gap_extend)).launch(
            ceil_div(len(pairs), WARP // lanes),
            WARP,
            *(*table, queries.spans, targets.codes, targets.spans),
            *(pairs, np.int32(len(pairs)), np.int32(lanes), scores),
        )
    return scores.get()
