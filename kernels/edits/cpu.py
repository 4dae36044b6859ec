"""The CPU back end. `gpu.py` has the same functions, `alignments` aside."""

from dataclasses import dataclass

import numpy as np

from pairmill.kernels.cores import compiled, over_ranges
from pairmill.kernels.cuda import ceil_div
from pairmill.kernels.edits import traceback
from pairmill.kernels.edits.cpu_tokens import to_units
from pairmill.kernels.edits.sequences import SCLITE, Costs, Markers, Spans
from pairmill.kernels.edits.traceback import ONE, STRIPE
from pairmill.kernels.ragged import Ragged, offsets_of
from pairmill.kernels.simd import LANES, load, store

DIRECT_ALPHABET = 2**18  # tokens within a range of this size index a table without renumbering
CELLS_PER_PART = 2**22  # less is not worth a thread
WORD = 16  # rows of a query in one lane; with more, a step no longer fits in AVX2's registers
FEWEST_LANES = 5  # fewer queries are quicker one by one
LANE_MASKS = 2**24  # words that the masks of one set of lanes may take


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
    cells = np.dot(reference.lengths + float(STRIPE), hypothesis.lengths + 1)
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
    tokens = np.concatenate([first, second])
    low, high = int(tokens.min(initial=0)), int(tokens.max(initial=0))
    if high - low < DIRECT_ALPHABET:
        numbers, alphabet = np.subtract(tokens, low, dtype=np.int32), high - low + 1
    else:
        distinct, inverse = np.unique(tokens, return_inverse=True)
        numbers, alphabet = inverse.astype(np.int32), len(distinct)
    return numbers[: len(first)], numbers[len(first) :], alphabet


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


def distances(queries: Ragged, targets: Targets, dtype: np.dtype, scratch_bytes: int) -> np.ndarray:
    """The matrix of Levenshtein distances, in an unsigned `dtype` that holds them."""
    return _matrix(queries, targets).astype(dtype)


def nearest(
    queries: Ragged, targets: Targets, k: int, dtype: np.dtype, scratch_bytes: int
) -> tuple[np.ndarray, np.ndarray]:
    """The distances and indices of each query's k nearest targets, in the targets' order."""
    found, indices = np.empty((len(queries), k), dtype), np.empty((len(queries), k), np.int32)
    height = max(1, scratch_bytes // (8 * len(targets.strings)))  # a matrix and its parts
    for start in range(0, len(queries), height):
        rows = range(start, min(start + height, len(queries)))
        matrix = _matrix(queries.part(rows), targets)
        best = indices[start : rows.stop] = _nearest_columns(matrix, k)
        found[start : rows.stop] = np.take_along_axis(matrix, best, axis=1)
    return found, indices


def _matrix(queries: Ragged, targets: Targets) -> np.ndarray:
    """The more numerous side fills the lanes, and is shared out among the cores."""
    sides = [Spans.from_ragged(side) for side in (_widened(queries), targets.strings)]
    matrix = np.empty((len(queries), len(targets.strings)), np.int32)
    flipped = len(queries) < len(targets.strings)
    many, few = reversed(sides) if flipped else sides
    cells = (len(many.values) + STRIPE * len(many.starts)) * (len(few.values) + len(few.starts))
    count = len(many.starts)
    fits = ceil_div(many.longest, WORD) * targets.alphabet * LANES <= LANE_MASKS
    lanes = LANES if fits and count > 4 * LANES else 1
    groups = ceil_div(count, lanes)  # a part that ended within a group would leave lanes empty

    def fill(first_group: int, last_group: int) -> None:
        start, stop = first_group * lanes, min(last_group * lanes, count)
        order = start + np.argsort(many.lengths[start:stop], kind="stable")
        part = np.empty((len(few.starts), stop - start), np.int32)
        _fill(many.take(order), order - start, few, targets.alphabet, part)
        (matrix if flipped else matrix.T)[:, start:stop] = part

    over_ranges(fill, groups, least=groups * CELLS_PER_PART // max(cells, 1))
    return matrix


@compiled
def _fill(
    queries: Spans, places: np.ndarray, targets: Spans, alphabet: int, out: np.ndarray
) -> None:
    """`out[target, places[query]]`, for queries in order of length."""
    masks = np.zeros(alphabet, np.uint64)
    for first in range(0, len(places), LANES):
        stop = min(first + LANES, len(places))
        words = -(-queries.lengths[stop - 1] // WORD)
        if stop - first >= FEWEST_LANES and words * alphabet * LANES <= LANE_MASKS:
            _side_by_side(queries, first, stop, places, targets, words, alphabet, out)
            continue
        for query in range(first, stop):
            rows = queries.values[queries.starts[query] :][: queries.lengths[query]]
            for target, start in enumerate(targets.starts):
                columns = targets.values[start : start + targets.lengths[target]]
                out[target, places[query]] = traceback.distance(rows, columns, masks)


@compiled
def _side_by_side(
    queries: Spans,
    first: int,
    stop: int,
    places: np.ndarray,
    targets: Spans,
    words: int,
    alphabet: int,
    out: np.ndarray,
) -> None:
    masks = np.zeros((alphabet * words, LANES), np.uint16)
    used = np.zeros((words, LANES), np.uint16)
    for lane, query in enumerate(range(first, stop)):
        for row in range(queries.lengths[query]):
            word, bit = row // WORD, 1 << row % WORD
            masks[queries.values[queries.starts[query] + row] * words + word, lane] |= bit
            used[word, lane] |= bit

    up, down = np.empty_like(used), np.empty_like(used)
    nothing = load(np.zeros((1, LANES), np.uint16), 0)
    change = np.empty(LANES, np.int64)
    for target, start in enumerate(targets.starts):
        for word in range(words):
            store(up, word, ~nothing)
            store(down, word, nothing)
        for symbol in targets.values[start : start + targets.lengths[target]]:
            rose, fell = nothing | 1, nothing
            for word in range(words):
                equal = load(masks, symbol * words + word)
                new_up, new_down, rises, falls = traceback.advance(
                    equal, load(up, word), load(down, word), rose, fell
                )
                store(up, word, new_up)
                store(down, word, new_down)
                rose, fell = rises >> WORD - 1, falls >> WORD - 1
        change.fill(0)
        for word in range(words):
            for lane in range(LANES):
                change[lane] += _ones(np.uint64(up[word, lane] & used[word, lane]))
                change[lane] -= _ones(np.uint64(down[word, lane] & used[word, lane]))
        for query in range(first, stop):
            out[target, places[query]] = targets.lengths[target] + change[query - first]


@compiled
def _ones(word: np.uint64) -> int:
    count = 0
    while word:  # LLVM knows this loop for a population count
        word &= word - ONE
        count += 1
    return count


def _nearest_columns(matrix: np.ndarray, k: int) -> np.ndarray:
    best = np.empty((len(matrix), k), np.int32)
    over_ranges(lambda start, stop: _select(matrix[start:stop], best[start:stop]), len(matrix))
    return best


@compiled
def _select(matrix: np.ndarray, best: np.ndarray) -> None:
    """Counts each distance to find the k-th smallest; ties go to the lower column."""
    for row, entries in enumerate(matrix):
        histogram = np.bincount(entries)
        bound, wanted, taken = 0, best.shape[1], 0
        while histogram[bound] < wanted:
            wanted -= histogram[bound]
            bound += 1
        for column, entry in enumerate(entries):
            if entry < bound or (entry == bound and wanted):
                wanted -= entry == bound
                best[row, taken] = column
                taken += 1
