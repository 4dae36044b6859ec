"""The CPU back end. `gpu.py` has the same functions, `alignments` aside."""

import heapq
from dataclasses import dataclass

import numpy as np

from pairmill.kernels.cores import compiled, over_ranges, read_only
from pairmill.kernels.cuda import ceil_div
from pairmill.kernels.edits import cpu_jaro, cpu_scorers, traceback
from pairmill.kernels.edits.cpu_tokens import to_units
from pairmill.kernels.edits.scorers import JARO_WINKLER, RATIO, Scorer
from pairmill.kernels.edits.sequences import SCLITE, Costs, Markers, Spans
from pairmill.kernels.edits.traceback import STRIPE
from pairmill.kernels.ragged import Ragged, offsets_of
from pairmill.kernels.simd import LANES

DIRECT_ALPHABET = 2**18  # tokens within a range of this size index a table without renumbering
CELLS_PER_PART = 2**22  # less is not worth a thread
TOKENS_PER_PART = 2**20


def count_operations(
    reference: Spans, hypothesis: Spans, costs: Costs, markers: Markers
) -> np.ndarray:
    """Insertions, deletions, substitutions and reference length of each pair, as (N, 4) int32."""
    return _align(*to_units(reference, hypothesis, markers), costs, None)


def alignments(reference: Spans, hypothesis: Spans, costs: Costs) -> Ragged:
    """Each pair's alignment, as a run of `Step` values."""
    room = offsets_of(reference.lengths + hypothesis.lengths)
    paths = Ragged(np.full(room[-1], -1, np.int8), room)
    counts = _align(reference, hypothesis, costs, paths)
    return Ragged(paths.values[paths.values >= 0], offsets_of(counts[:, 0] + counts[:, 3]))


def _align(reference: Spans, hypothesis: Spans, costs: Costs, paths: Ragged | None) -> np.ndarray:
    first, second, alphabet = _renumbered(reference.values, hypothesis.values)
    reference, hypothesis = reference._replace(values=first), hypothesis._replace(values=second)
    pairs = len(reference.starts)
    counts = np.zeros((pairs, 4), np.int32)
    steps, room = (paths.values, paths.offsets) if paths else (np.empty(0, np.int8), np.arange(0))
    # Not `np.dot`: BLAS's threads would then spin on every core for a tenth of a second.
    cells = ((reference.lengths + float(STRIPE)) * (hypothesis.lengths + 1)).sum()
    over_ranges(
        lambda start, stop: _align_pairs(
            reference, hypothesis, alphabet, costs == SCLITE, start, stop, counts, steps, room
        ),
        pairs,
        least=int(pairs * CELLS_PER_PART / max(cells, 1)),
    )
    return counts


def _renumbered(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Both arrays with small numbers for their tokens, and a bound on those numbers."""
    as_they_are = first.dtype == second.dtype == np.int32  # a copy takes longer than aligning
    if as_they_are and (high := max(_highest(first), _highest(second))) < DIRECT_ALPHABET:
        return read_only(first), read_only(second), high + 1
    tokens = np.concatenate([first, second])
    low, high = int(tokens.min(initial=0)), int(tokens.max(initial=0))
    if high - low < DIRECT_ALPHABET:
        numbers, alphabet = np.subtract(tokens, low, dtype=np.int32), high - low + 1
    else:
        distinct, inverse = np.unique(tokens, return_inverse=True)
        numbers, alphabet = inverse.astype(np.int32), len(distinct)
    return read_only(numbers[: len(first)]), read_only(numbers[len(first) :]), alphabet


def _highest(tokens: np.ndarray) -> int:
    """Negative ones count as the highest of all."""
    unsigned = tokens.view(np.uint32)
    found = over_ranges(lambda a, b: unsigned[a:b].max(initial=0), len(tokens), TOKENS_PER_PART)
    return int(max(found))


@compiled
def _align_pairs(
    reference: Spans,
    hypothesis: Spans,
    alphabet: int,
    sclite: bool,
    start: int,
    stop: int,
    counts: np.ndarray,
    steps: np.ndarray,
    room: np.ndarray,
) -> None:
    masks = np.zeros(alphabet, np.uint64)
    scratch = np.empty(reference.longest + hypothesis.longest, np.int8)
    for pair in range(start, stop):
        rows = reference.values[reference.starts[pair] :][: reference.lengths[pair]]
        columns = hypothesis.values[hypothesis.starts[pair] :][: hypothesis.lengths[pair]]
        path = steps[room[pair] : room[pair + 1]] if len(room) else scratch
        for step in path[traceback.trace(rows, columns, sclite, masks, path) :]:
            counts[pair, 0] += step == traceback.INSERTION
            counts[pair, 1] += step == traceback.DELETION
            counts[pair, 2] += step == traceback.SUBSTITUTION
        counts[pair, 3] = len(rows)


@dataclass(frozen=True)
class Targets:
    strings: Ragged
    alphabet: int

    @property
    def nbytes(self) -> int:
        return self.strings.nbytes


def prepare_targets(strings: Ragged, alphabet: int) -> Targets:
    """`strings` holds unsigned symbols below `alphabet`, as the queries will."""
    return Targets(_widened(strings), alphabet)


def _widened(strings: Ragged) -> Ragged:
    """One type, so that the loops are compiled once."""
    return Ragged(strings.values.astype(np.int32), strings.offsets)


def scores(
    queries: Ragged, targets: Targets, scorer: Scorer, dtype: np.dtype, scratch_bytes: int
) -> np.ndarray:
    """The matrix of scores, in a `dtype` that holds them."""
    return _matrix(queries, targets, scorer).astype(dtype, copy=False)


def within(
    queries: Ragged, targets: Targets, scorer: Scorer, cutoff: float, scratch_bytes: int
) -> tuple[np.ndarray, ...]:
    """The row, column and score of each pair that reaches the cutoff."""
    matrix = _matrix(queries, targets, scorer)
    places = np.flatnonzero(scorer.reaches(matrix, cutoff))
    return *np.divmod(places, matrix.shape[1]), matrix.take(places)


def nearest(
    queries: Ragged, targets: Targets, scorer: Scorer, k: int, scratch_bytes: int
) -> np.ndarray:
    """The `Scorer.keys` of each query's k best targets, in order."""
    keys = np.empty((len(queries), k), np.uint64)
    height = max(1, scratch_bytes // (8 * len(targets.strings)))  # a matrix and its parts
    for start in range(0, len(queries), height):
        rows = range(start, min(start + height, len(queries)))
        matrix = _matrix(queries.part(rows), targets, scorer)
        best = _best_columns(matrix, scorer, k)
        keys[start : rows.stop] = scorer.keys(np.take_along_axis(matrix, best, axis=1), best)
    return np.sort(keys, axis=1)


def _matrix(queries: Ragged, targets: Targets, scorer: Scorer) -> np.ndarray:
    """The more numerous side fills the lanes, and is shared out among the cores."""
    sides = [Spans.from_ragged(side) for side in (_widened(queries), targets.strings)]
    matrix = np.empty((len(queries), len(targets.strings)), np.float32)
    flipped = len(queries) < len(targets.strings)
    many, few = reversed(sides) if flipped else sides
    cells = (len(many.values) + STRIPE * len(many.starts)) * (len(few.values) + len(few.starts))
    count = len(many.starts)
    fits = cpu_scorers.fits_lanes(many.longest, targets.alphabet)
    lanes = LANES if fits and count > 4 * LANES else 1
    groups = ceil_div(count, lanes)  # a part that ended within a group would leave lanes empty

    def fill(first_group: int, last_group: int) -> None:
        start, stop = first_group * lanes, min(last_group * lanes, count)
        order = start + np.argsort(many.lengths[start:stop], kind="stable")
        part = np.empty((len(few.starts), stop - start), np.float32)
        if scorer == JARO_WINKLER:
            cpu_jaro.fill(many.take(order), few, targets.alphabet, part)
        else:
            cpu_scorers.fill(scorer == RATIO, many.take(order), few, targets.alphabet, part)
        (matrix if flipped else matrix.T)[:, start:stop] = part.take(np.argsort(order), axis=1)

    over_ranges(fill, groups, least=groups * CELLS_PER_PART // max(cells, 1))
    return matrix


def _best_columns(matrix: np.ndarray, scorer: Scorer, k: int) -> np.ndarray:
    best, sign = np.empty((len(matrix), k), np.int32), 1.0 if scorer.is_similarity else -1.0
    over_ranges(
        lambda start, stop: _select(matrix[start:stop], sign, best[start:stop]), len(matrix)
    )
    return best


@compiled
def _select(matrix: np.ndarray, sign: float, best: np.ndarray) -> None:
    """The columns where sign × entry is largest, in no order. Ties go to the lower column."""
    for row, entries in enumerate(matrix):
        heap = [(-np.inf, 0)] * best.shape[1]
        worst = -np.inf
        for column, entry in enumerate(entries):
            if sign * entry > worst:
                heapq.heapreplace(heap, (sign * entry, -column))
                worst = heap[0][0]
        for place, (_, negated) in enumerate(heap):
            best[row, place] = -negated
