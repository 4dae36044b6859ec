"""Local scores of a list of pairs that is on the card: launching `bundle.cu` and `list.cu`."""

import cupy
import numpy as np

from pairmill.kernels.cuda import WARP, DeviceArray, Kernel, c_type, ceil_div
from pairmill.kernels.protein import gpu_wide
from pairmill.kernels.protein.gpu_packed import packed_defines
from pairmill.kernels.protein.model import Detail, Scoring
from pairmill.kernels.protein.queues import post_warps
from pairmill.kernels.protein.resident import ResidentQueries, ResidentTargets

FORM_BUNDLES = Kernel("protein/bundle.cu", "form_bundles")
WINDOW, GROUPS, QUEUES = 1024, 4, 16  # as in bundle.cu and list.cuh
COLUMN_BYTES = 4 * GROUPS  # of a bundle's border
BYTES_PER_PAIR = 4 * (1 + QUEUES + 1)  # its place in the order, in any queue, and among the capped
MOST_PAIRS = 2**24  # in a launch: the kernels index the queues with 32 bits


def list_kernel(entry: np.dtype, gaps: tuple[int, int]) -> Kernel:
    return Kernel("protein/list.cu", f"list_scores<{c_type(entry)}>", packed_defines(*gaps))


def list_scores(
    queries: ResidentQueries,
    targets: ResidentTargets,
    query: DeviceArray,
    target: DeviceArray,
    scoring: Scoring,
    scratch_bytes: int,
) -> DeviceArray:
    """The exact local score of `query[i]` against `target[i]`.

    All three are contiguous int32 arrays on the card, and `query` must be sorted. This is at its
    best with dozens of targets or more for each query.
    """
    scores = cupy.empty(len(query), np.int32)
    room = scratch_bytes - scores.nbytes
    at_once = max(1, min(MOST_PAIRS, room // 2 // BYTES_PER_PAIR))
    for first in range(0, len(query), at_once):
        part = slice(first, first + at_once)
        listed, found = [query[part], target[part]], scores[part]
        capped = _packed_scores(queries, targets, listed, scoring, room, found)
        left = room - found.nbytes  # what `capped` is a part of
        gpu_wide.launch(queries, targets, listed, capped, scoring, Detail.SCORE, left, found[None])
    return scores


def _packed_scores(
    queries: ResidentQueries,
    targets: ResidentTargets,
    listed: list[DeviceArray],
    scoring: Scoring,
    scratch_bytes: int,
    scores: DeviceArray,
) -> DeviceArray:
    """Fill `scores`, and return the places of those that are capped."""
    count, windows = len(scores), ceil_div(len(scores), WINDOW)
    capacity = min(count, count // GROUPS + len(queries) + windows)
    order, bundles = cupy.empty(count, np.int32), cupy.empty((QUEUES, capacity), np.int32)
    tally, capped = cupy.zeros((2, QUEUES), np.int32), cupy.zeros(1 + count, np.int32)
    queued = order, bundles, np.int32(capacity), tally
    FORM_BUNDLES.launch(
        windows, WINDOW, queries.spans, targets.spans, *listed, np.int32(count), *queued
    )

    table = queries.table_arguments(scoring)
    kernel = list_kernel(table[0].dtype, (scoring.gap_open, scoring.gap_extend))
    tickets, longest = tally.get().tolist()
    needs = [COLUMN_BYTES * n for n in longest]  # a crew's alignment covers the last word's rest
    room = scratch_bytes - order.nbytes - bundles.nbytes - capped.nbytes
    crew = post_warps(tickets, needs, kernel.resident_blocks(WARP), room)
    kernel.launch(
        len(crew.posts),
        WARP,
        *(*table, queries.spans, targets.codes, targets.spans, *listed),
        *(*queued, scores, capped, *crew),
    )
    return capped[1 : 1 + int(capped[:1].get()[0])]
