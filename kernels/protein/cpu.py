"""Alignment on every core. `gpu.py` has the same functions, and gives the same answers."""

from dataclasses import astuple, dataclass

import numpy as np

from pairmill.kernels.cores import core_count, on_all_cores, over_ranges, read_only
from pairmill.kernels.protein import cpu_adjust, cpu_filter, cpu_scan, cpu_trace
from pairmill.kernels.protein.adjustment import AMINO_CODES, Adjustment, scaled
from pairmill.kernels.protein.filter_rule import NOT_PASSED, among_passed
from pairmill.kernels.protein.model import (
    FIELDS,
    NO_FLOOR,
    Alignments,
    Costs,
    Detail,
    Hits,
    Mode,
    Queries,
    Scoring,
    Selection,
    Windows,
    field_count,
    length_classes,
)
from pairmill.kernels.ragged import Ragged, gather, offsets_of
from pairmill.kernels.simd import LANES

CELLS_PER_TASK = 2**27  # long against Python's overhead, short against a tile
CELLS_PER_SELECTION = 2**20  # of the score matrix at a time, to bound NumPy's temporaries
SMALLEST_PIECE = 64  # residues: a smaller piece would be mostly overhead
LARGEST_PIECE = 4096  # a larger would fall out of a core's cache


@dataclass(frozen=True)
class Loaded:
    """Sequences ready for the other functions. They share their arrays with the caller."""

    residues: Ragged
    profile: np.ndarray | None = None
    nbytes: int = 0

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        return self.residues.values, self.residues.offsets

    def table(self, scoring: Scoring) -> tuple[np.ndarray, bool]:
        by_position = self.profile is not None
        return read_only(scoring.matrix if self.profile is None else self.profile), by_position


def load_queries(queries: Queries) -> Loaded:
    values, offsets = queries.residues.values, queries.residues.offsets
    return Loaded(Ragged(read_only(values), read_only(offsets)), queries.profile, offsets.nbytes)


def load_plain(targets: Ragged) -> Loaded:
    """Targets that only `align` will use."""
    return load_queries(Queries(targets))


load_targets = load_plain


def all_scores(
    queries: Loaded, targets: Loaded, scoring: Scoring, scratch_bytes: int
) -> np.ndarray:
    """The int32 matrix of every query against every target."""
    scores = np.empty((len(queries.residues), len(targets.residues)), np.int32)
    whole = np.arange(len(scores)), np.arange(scores.shape[1])
    _fill(scores, [whole], queries, targets, scoring, scratch_bytes)
    return scores


def _fill(
    scores: np.ndarray,
    grids: list[tuple[np.ndarray, np.ndarray]],
    queries: Loaded,
    targets: Loaded,
    scoring: Scoring,
    scratch_bytes: int,
) -> None:
    """Score all of each grid's rows against all of its columns."""
    heights, lengths = queries.residues.lengths, targets.residues.lengths
    table, costs = queries.table(scoring), _costs(scoring)
    reach = int(heights.max() + lengths.max()) + cpu_scan.COLUMNS
    tiers = _lane_types(table[0], scoring, reach)
    affordable = (scratch_bytes - scores.nbytes) // core_count() // cpu_scan.PIECE_BYTES
    piece = min(max(affordable, SMALLEST_PIECE), LARGEST_PIECE)
    piece -= piece % cpu_scan.COLUMNS

    def score(task: tuple[np.ndarray, np.ndarray]) -> None:
        block, pending = task
        for gaps in tiers:
            if len(pending):
                pending = cpu_scan.score_block(
                    *(*table, queries.arrays, targets.arrays),
                    *(pending, block, costs, gaps, piece, scores),
                )

    tasks = []
    for rows, columns in grids:
        order, height = columns[np.argsort(-lengths[columns], kind="stable")], heights[rows].sum()
        for first in range(0, len(order), LANES):
            block = order[first : first + LANES]
            parts = min(1 + LANES * lengths[block[0]] * height // CELLS_PER_TASK, len(rows))
            tasks += [(block, rows[part::parts].copy()) for part in range(parts)]
    on_all_cores(score, tasks)


def _costs(scoring: Scoring) -> Costs:
    return int(scoring.mode), scoring.gap_open, scoring.gap_extend


def _lane_types(table: np.ndarray, scoring: Scoring, reach: int) -> list[np.ndarray]:
    """What opening and extending a gap add, in each type that holds the edges, narrowest first."""
    first = scoring.gap_open + scoring.gap_extend
    # No cell is worse than two gaps, and what saturates below that does not matter.
    depth = first if scoring.mode == Mode.LOCAL else 2 * first + reach * scoring.gap_extend
    return [
        np.repeat(np.array([[-first], [-scoring.gap_extend]], dtype), LANES, 1)
        for dtype in (np.int8, np.int16, np.int32)
        if np.iinfo(dtype).bits >= 8 * table.itemsize and depth < np.iinfo(dtype).max
    ]


def candidates(
    queries: Loaded, targets: Loaded, scoring: Scoring, selection: Selection, scratch_bytes: int
) -> Hits:
    """At least the hits that `selection` asks for, in no order."""
    scores = all_scores(queries, targets, scoring, scratch_bytes)
    return _select(scores, targets, selection)


def fast_candidates(
    queries: Loaded, targets: Loaded, scoring: Scoring, selection: Selection, scratch_bytes: int
) -> Hits:
    """The `candidates` among the pairs that pass the filter of `filter_rule.py`."""
    passed = cpu_filter.passed(*queries.table(scoring), queries.residues, targets.residues)
    scores = np.full(passed.shape, NOT_PASSED, np.int32)
    _fill(scores, cpu_filter.grids_of(passed), queries, targets, scoring, scratch_bytes)
    return _select(scores, targets, among_passed(selection))


def mirrored_candidates(
    queries: Loaded,
    targets: Loaded,
    scoring: Scoring,
    selection: Selection,
    mirrored: Selection,
    scratch_bytes: int,
) -> tuple[Hits, Hits]:
    """The `candidates` for `selection`, and those for `mirrored` with the two sides swapped.

    Each pair is scored once, so the matrix must be symmetric, and there can be no profile.
    """
    scores = all_scores(queries, targets, scoring, scratch_bytes)
    return _select(scores, targets, selection), _select(scores.T, queries, mirrored)


def _select(scores: np.ndarray, partners: Loaded, selection: Selection) -> Hits:
    """`scores` has a column for each of `partners`."""
    rows, columns = scores.shape
    classes = length_classes(partners.residues.lengths)

    def select(first: int) -> tuple[np.ndarray, ...]:
        part = slice(first, min(first + step, rows))
        values = np.ascontiguousarray(scores[part])
        wanted = values >= selection.possible[part][:, classes]
        if selection.self_shift is not None:
            own = np.arange(part.start, part.stop) + selection.self_shift
            wanted &= np.arange(columns) != own[:, None]
        if 0 < selection.top < columns:
            certain = wanted & (values >= selection.certain[part][:, classes])
            # As in select.cu, the key breaks ties, or a row of equal scores would be kept whole.
            keys = (values.astype(np.int64) << 32) - np.arange(columns)
            ranked = np.partition(np.where(certain, keys, NO_FLOOR << 32), -selection.top, axis=1)
            wanted &= keys >= ranked[:, -selection.top, None]
        query, target = np.nonzero(wanted)
        return query + first, target, values[query, target]

    step = max(1, CELLS_PER_SELECTION // columns)
    return Hits(*map(np.concatenate, zip(*map(select, range(0, rows, step)), strict=True)))


def adjusted_matrices(
    queries: Loaded,
    targets: Loaded,
    pairs: tuple[np.ndarray, np.ndarray],
    scoring: Scoring,
    adjustment: Adjustment,
) -> np.ndarray:
    """An int16 matrix for each pair, in the units of `scaled(scoring)`, for `align`."""
    matrices = np.repeat(scaled(scoring).matrix[None], len(pairs[0]), axis=0)
    scores = np.ascontiguousarray(scoring.matrix[np.ix_(AMINO_CODES, AMINO_CODES)], np.int64)
    inputs, goal = (scores, queries.arrays, targets.arrays), astuple(adjustment)
    listed = np.column_stack(pairs).astype(np.int64)
    over_ranges(
        lambda start, stop: cpu_adjust.adjust_matrices(
            *inputs, listed[start:stop], goal, matrices[start:stop]
        ),
        len(listed),
    )
    return matrices


def align(
    queries: Loaded,
    targets: Loaded,
    pairs: tuple[np.ndarray, np.ndarray],
    scoring: Scoring,
    detail: Detail,
    scratch_bytes: int,
    windows: Windows | None = None,
    matrices: np.ndarray | None = None,
) -> Alignments:
    """Query `pairs[0][i]` against target `pairs[1][i]`.

    With `windows`, each pair is cut down to its own, and coordinates count from there. With
    `matrices`, each scores by its own; `scoring.matrix`, of their type, then tells the positives.
    """
    m, n = queries.residues.lengths[pairs[0]], targets.residues.lengths[pairs[1]]
    top, bottom, left, right = windows or (0, m, 0, n)
    query, target = queries.residues.offsets[pairs[0]], targets.residues.offsets[pairs[1]]
    path_offsets = offsets_of((bottom - top + right - left) * (detail == Detail.PATH))
    spans = query + top, query + bottom, target + left, target + right
    work = np.column_stack([*spans, path_offsets[:-1], path_offsets[1:]])
    fields, paths = np.zeros((len(work), len(FIELDS)), np.int32), np.empty(path_offsets[-1], "u1")
    table, codes = queries.table(scoring), (queries.residues.values, targets.residues.values)
    own = read_only(np.empty((0, 0, 0), table[0].dtype) if matrices is None else matrices)
    settings = _costs(scoring), int(detail), scratch_bytes // core_count()
    over_ranges(
        lambda start, stop: cpu_trace.align_pairs(
            *table, own[start:stop], *codes, work[start:stop], *settings, fields[start:stop], paths
        ),
        len(work),
    )
    if detail < Detail.PATH:
        return Alignments(fields[:, : field_count(detail)])
    lengths = fields[:, FIELDS.index("length")]
    return Alignments(fields, gather(paths, path_offsets[1:] - lengths, lengths))


def align_in_step(
    queries: Loaded, targets: Loaded, scoring: Scoring, detail: Detail, scratch_bytes: int
) -> Alignments:
    """Query i against target i."""
    every = np.arange(len(queries.residues))
    return align(queries, targets, (every, every), scoring, detail, scratch_bytes)
