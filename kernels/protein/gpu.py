"""Alignment on the card. `cpu.py` has the same functions, and says what each does."""

import cupy
import numpy as np

from pairmill.kernels.cuda import DeviceArray, Kernel, ceil_div
from pairmill.kernels.protein import gpu_packed, gpu_wide
from pairmill.kernels.protein.gpu_packed import FIRST_INEXACT
from pairmill.kernels.protein.gpu_wide import align
from pairmill.kernels.protein.layout import Shape
from pairmill.kernels.protein.model import (
    LENGTH_CLASSES,
    Alignments,
    Detail,
    Hits,
    Mode,
    Scoring,
    Selection,
)
from pairmill.kernels.protein.resident import (
    FILL_STREAM,
    ResidentQueries,
    ResidentTargets,
    load_plain,
    load_queries,
    load_targets,
)

__all__ = [
    "align",
    "align_in_step",
    "all_scores",
    "candidates",
    "load_plain",
    "load_queries",
    "load_targets",
]

SEGMENT_MAXIMA = Kernel("protein/select.cu", "segment_maxima")
COLLECT = Kernel("protein/select.cu", "collect")

THREADS = 256
SEGMENTS_PER_HIT = 4  # more give a tighter bound, but more for the host to partition
FEWEST_SEGMENTS = 8192  # over all rows: enough threads to keep the card busy
FIRST_CAPACITY = 1024
NO_SELF = -(2**30)


def all_scores(
    queries: ResidentQueries, targets: ResidentTargets, scoring: Scoring, scratch_bytes: int
) -> np.ndarray:
    scores = _exact_scores(queries, targets, scoring, scratch_bytes, None)
    return np.take(scores.get(), np.argsort(targets.host_order), axis=1)


def candidates(
    queries: ResidentQueries,
    targets: ResidentTargets,
    scoring: Scoring,
    selection: Selection,
    scratch_bytes: int,
) -> Hits:
    scores = _exact_scores(queries, targets, scoring, scratch_bytes, selection.self_shift)
    rows, top, bounds = len(queries), selection.top, None
    if 0 < top * SEGMENTS_PER_HIT < len(targets):
        segments = min(max(top * SEGMENTS_PER_HIT, FEWEST_SEGMENTS // rows), len(targets))
        maxima = cupy.empty((rows, segments), np.uint64)
        matrix = _matrix_arguments(scores, targets, selection.certain, selection.self_shift)
        SEGMENT_MAXIMA.launch(
            ceil_div(maxima.size, THREADS), THREADS, *matrix, np.int32(segments), maxima
        )
        bounds = cupy.asarray(np.partition(maxima.get(), -top, axis=1)[:, -top].copy())
    matrix = _matrix_arguments(scores, targets, selection.possible, selection.self_shift)
    expected = min(2 * top * rows, scores.size)
    query, column, score = _collect(matrix, bounds, expected)
    return Hits(query, targets.host_order[column], score)


def align_in_step(
    queries: ResidentQueries,
    targets: ResidentTargets,
    scoring: Scoring,
    detail: Detail,
    scratch_bytes: int,
) -> Alignments:
    if scoring.mode != Mode.LOCAL or detail > Detail.SCORE:
        every = np.arange(len(queries))
        return align(queries, targets, (every, every), scoring, detail, scratch_bytes)
    fields = gpu_packed.pair_scores(queries, targets, scoring)[:, None]
    if len(redo := np.flatnonzero(fields >= FIRST_INEXACT)):
        fields[redo] = align(queries, targets, (redo, redo), scoring, detail, scratch_bytes).fields
    return Alignments(fields)


def _exact_scores(
    queries: ResidentQueries,
    targets: ResidentTargets,
    scoring: Scoring,
    scratch_bytes: int,
    self_shift: int | None,
) -> DeviceArray:
    """The matrix in stream order. Self hits may be left capped."""
    if scoring.mode != Mode.LOCAL:
        return gpu_wide.grid_scores(queries, targets, scoring, scratch_bytes)
    scores = gpu_packed.scan(queries, targets, scoring, scratch_bytes)
    floors = np.full((len(queries), LENGTH_CLASSES), FIRST_INEXACT, np.int32)
    query, column, _ = _collect(_matrix_arguments(scores, targets, floors, self_shift), None, 0)
    if len(query):
        pairs, room = (query, targets.host_order[column]), scratch_bytes - scores.nbytes
        exact = align(queries, targets, pairs, scoring, Detail.SCORE, room).fields
        scores.put(cupy.asarray(query * len(targets) + column), cupy.asarray(exact.ravel()))
    return scores


def _matrix_arguments(
    scores: DeviceArray, targets: ResidentTargets, floors: np.ndarray, self_shift: int | None
) -> tuple:
    """The arguments that both kernels of select.cu begin with."""
    sizes = (*scores.shape, NO_SELF if self_shift is None else self_shift)
    return scores, targets.order, targets.starts, cupy.asarray(floors), *map(np.int32, sizes)


def _collect(matrix: tuple, bounds: DeviceArray | None, expected: int) -> np.ndarray:
    """The rows, columns and scores of the wanted cells."""
    capacity, blocks = max(expected, FIRST_CAPACITY), ceil_div(matrix[0].size, THREADS)
    while True:
        found = cupy.zeros(1 + 3 * capacity, np.int32)
        COLLECT.launch(blocks, THREADS, *matrix, bounds, np.int32(capacity), found)
        found = found.get()
        if (count := int(found[0])) <= capacity:
            return found[1 : 1 + 3 * count].reshape(count, 3).T
        capacity = count


_BYTE, _SHORT = np.dtype(np.int8), np.dtype(np.int16)
COMPILE_CHECKS = [
    FILL_STREAM,
    COLLECT,
    gpu_packed.scan_kernel(_BYTE, Shape(32, skewed=False), True, (11, 1)),
    gpu_packed.scan_kernel(_SHORT, Shape(6, skewed=True), True, (11, 1)),
    gpu_packed.scan_kernel(_BYTE, Shape(12, skewed=True, lanes=16), False, (11, 1)),
    gpu_packed.pairs_kernel(7, (11, 1)),
    gpu_wide.wide_kernel(_BYTE, 8, Mode.LOCAL, Detail.PATH),
    gpu_wide.wide_kernel(_SHORT, 4, Mode.SEMI_GLOBAL, Detail.SCORE),
]
