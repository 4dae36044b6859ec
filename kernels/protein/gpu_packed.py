"""Launching the 16-bit kernels, `scan.cu` and `pairs.cu`. Their scores are local, and capped."""

import os
from bisect import bisect_left

import cupy
import numpy as np

from pairmill.kernels.cuda import WARP, DeviceArray, Kernel, c_type, card_attribute, ceil_div
from pairmill.kernels.protein.layout import Shape, choose_shape, lay_out
from pairmill.kernels.protein.model import BORDER_BYTES, BOUNDARY, Scoring
from pairmill.kernels.protein.resident import ResidentQueries, ResidentTargets

FIRST_INEXACT = 2047
"""A packed score from here on has to be redone wider."""

ARITHMETICS = ("dpx", "half_max", "saturating")
"""The variants of packed.cuh. `PAIRMILL_ARITHMETIC` runs an older card's on a newer one."""

QUAD_BYTES = (BOUNDARY + 1) * WARP * 16  # the profile of four rows
WARPS_PER_MULTIPROCESSOR = 16  # at 128 registers a thread
CODES_PER_BLOCK = 4096  # fewer would not repay building the block's profile
LAUNCH_TO_LONGEST = 4  # a warp's share of a launch against the longest target, which is its tail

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


def scan_kernel(entry: np.dtype, shape: Shape, borders: bool, gaps: tuple[int, int]) -> Kernel:
    switches = {"SKEWED": int(shape.skewed), "BORDERS": int(borders)}
    defines = packed_defines(
        *gaps, ROWS=shape.rows, LANES=shape.lanes, THREADS=scan_threads(shape), **switches
    )
    return Kernel("protein/scan.cu", f"scan<{c_type(entry)}>", defines)


def pairs_kernel(rows: int, gaps: tuple[int, int]) -> Kernel:
    return Kernel("protein/pairs.cu", "pair_scores", packed_defines(*gaps, ROWS=rows))


def scan(
    queries: ResidentQueries, targets: ResidentTargets, scoring: Scoring, scratch_bytes: int
) -> DeviceArray:
    """Every query against every target, with the columns in stream order."""
    scores = cupy.zeros((len(queries), len(targets)), np.int32)
    if not queries.longest:
        return scores
    most_rows = card_attribute("MaxSharedMemoryPerBlockOptin") // QUAD_BYTES * 4
    shape = choose_shape(queries.lengths, most_rows)
    stream_length, threads = targets.codes.size, scan_threads(shape)
    card_warps = card_attribute("MultiProcessorCount") * WARPS_PER_MULTIPROCESSOR
    affordable = max(1, (scratch_bytes - scores.nbytes) // (BORDER_BYTES * stream_length))
    wanted = ceil_div(LAUNCH_TO_LONGEST * (targets.longest + 1) * card_warps, stream_length)
    layout = lay_out(queries.offsets, shape, min(wanted, affordable))

    has_borders = layout.stripes[0] > 1
    table = queries.table_arguments(scoring)
    gaps = (scoring.gap_open, scoring.gap_extend)
    kernel = scan_kernel(table[0].dtype, shape, has_borders, gaps)
    shared_bytes = ceil_div(shape.rows, 4) * QUAD_BYTES
    resident = kernel.resident_blocks(threads, shared_bytes)
    useful_blocks = ceil_div(stream_length, CODES_PER_BLOCK)
    slots = cupy.asarray(layout.slots)
    claimed = cupy.zeros(slots.shape[:2], np.int32)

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
                *(slots[stripe, first:], *table),
                *(targets.codes, targets.starts, np.int32(len(targets))),
                *(np.int32(min(share, useful_blocks) * threads // WARP), claimed[stripe, first:]),
                *(borders, np.int64(stream_length), scores),
                shared_bytes=shared_bytes,
            )
        del borders  # before the next are allocated
    return scores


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
