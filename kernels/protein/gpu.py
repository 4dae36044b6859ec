"""Alignment on the card. `cpu.py` has the same functions, and says what each does."""

import numpy as np

from pairmill.kernels.cuda import DeviceArray
from pairmill.kernels.protein import gpu_filter, gpu_list, gpu_packed, gpu_wide
from pairmill.kernels.protein.filter_rule import SHORTEST, among_passed
from pairmill.kernels.protein.gpu_adjust import ADJUST, adjusted_matrices
from pairmill.kernels.protein.gpu_packed import FIRST_INEXACT
from pairmill.kernels.protein.gpu_select import COLLECT, Matrix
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
    "adjusted_matrices",
    "align",
    "align_in_step",
    "all_scores",
    "candidates",
    "fast_candidates",
    "load_plain",
    "load_queries",
    "load_targets",
    "mirrored_candidates",
]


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
    return Matrix(scores, queries, targets).candidates(selection)


def fast_candidates(
    queries: ResidentQueries,
    targets: ResidentTargets,
    scoring: Scoring,
    selection: Selection,
    scratch_bytes: int,
) -> Hits:
    if min(queries.longest, targets.longest) < SHORTEST:
        return candidates(queries, targets, scoring, selection, scratch_bytes)
    scores = gpu_filter.passed_scores(
        queries, targets, scoring, scratch_bytes, selection.self_shift
    )
    return Matrix(scores, queries, targets).candidates(among_passed(selection))


def mirrored_candidates(
    queries: ResidentQueries,
    targets: ResidentTargets,
    scoring: Scoring,
    selection: Selection,
    mirrored: Selection,
    scratch_bytes: int,
) -> tuple[Hits, Hits]:
    scores = _exact_scores(queries, targets, scoring, scratch_bytes, None)
    return (
        Matrix(scores, queries, targets).candidates(selection),
        Matrix(scores, queries, targets, mirrored=True).candidates(mirrored),
    )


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
        scores, too_long = gpu_packed.global_scores(queries, targets, scoring, scratch_bytes)
        room = scratch_bytes - scores.nbytes
        gpu_wide.rescore_columns(queries, targets, too_long, scoring, room, scores)
        return scores
    scores = gpu_packed.local_scores(queries, targets, scoring, scratch_bytes)
    floors = np.full((len(queries), LENGTH_CLASSES), FIRST_INEXACT, np.int32)
    query, column, _ = Matrix(scores, queries, targets).cells(floors, self_shift)
    if len(query):
        room = scratch_bytes - scores.nbytes
        gpu_wide.rescore(queries, targets, (query, column), scoring, room, scores)
    return scores


_BYTE, _SHORT = np.dtype(np.int8), np.dtype(np.int16)
COMPILE_CHECKS = [
    *gpu_filter.COMPILE_CHECKS,
    FILL_STREAM,
    COLLECT,
    gpu_packed.scan_kernel(_BYTE, Shape(32, skewed=False), True, (11, 1), Mode.LOCAL),
    gpu_packed.scan_kernel(_SHORT, Shape(6, skewed=True), True, (11, 1), Mode.LOCAL),
    gpu_packed.scan_kernel(_BYTE, Shape(12, skewed=True, lanes=16), False, (11, 1), Mode.LOCAL),
    gpu_packed.scan_kernel(_BYTE, Shape(32, skewed=False), True, (11, 1), Mode.GLOBAL),
    gpu_packed.scan_kernel(_SHORT, Shape(5, skewed=False), False, (11, 1), Mode.SEMI_GLOBAL),
    gpu_packed.TRUE_SCORES,
    gpu_packed.pairs_kernel(7, (11, 1)),
    gpu_list.FORM_BUNDLES,
    gpu_list.list_kernel(_BYTE, (11, 1)),
    gpu_wide.PACK_PATHS,
    gpu_wide.plan_kernel(_BYTE),
    gpu_wide.wide_kernel(_BYTE, Mode.LOCAL),
    gpu_wide.wide_kernel(_SHORT, Mode.SEMI_GLOBAL),
    gpu_wide.wide_kernel(_SHORT, Mode.LOCAL, own_matrices=True),
    ADJUST,
]
