"""The CPU's Jaro-Winkler, the twin of scorers.cuh's, which explains how matches are found."""

from typing import Any

import numpy as np

from pairmill.kernels.cores import compiled, inlined
from pairmill.kernels.edits.cpu_scorers import FEWEST_LANES, fits_lanes, mark, ones, unmark
from pairmill.kernels.edits.sequences import Spans
from pairmill.kernels.edits.traceback import ONE, STRIPE, ZERO
from pairmill.kernels.simd import LANES, load, store

LONGEST_PREFIX, PREFIX_WEIGHT, BOOSTED_ABOVE = 4, 0.1, 0.7  # Winkler's
HALF_STRIPE = STRIPE // 2
_TAKEN, _MISPLACED, _PREFIX = range(3)  # the rows of a query that each of these words marks


@compiled
def fill(queries: Spans, targets: Spans, alphabet: int, out: np.ndarray) -> None:
    """Fills `out[target, query]`, for queries that come in order of length."""
    masks, firsts = np.zeros(alphabet, np.uint64), np.full(alphabet, -1, np.int32)
    for first in range(0, len(queries.starts), LANES):
        lengths = queries.lengths[first : first + LANES]
        stop = first + int(np.searchsorted(lengths, STRIPE, "right"))
        if stop - first < FEWEST_LANES or not fits_lanes(STRIPE, alphabet):
            stop = first
        elif queries.lengths[stop - 1] <= HALF_STRIPE:
            _side_by_side(np.uint32, queries, first, stop, targets, alphabet, out)
        else:
            _side_by_side(np.uint64, queries, first, stop, targets, alphabet, out)
        for query in range(stop, first + len(lengths)):
            rows = queries.values[queries.starts[query] :][: queries.lengths[query]]
            _alone(rows, targets, masks, firsts, out[:, query])


@compiled
def _side_by_side(
    word: Any, queries: Spans, first: int, stop: int, targets: Spans, alphabet: int, out: np.ndarray
) -> None:
    """Each query has one `word` of a vector."""
    masks, reaches = np.zeros((alphabet, LANES), word), np.zeros((1, LANES), word)
    lengths = queries.lengths[first:stop]
    for lane, length in enumerate(lengths):
        reaches[0, lane] = (1 << _reach(length)) - 1
        for row, symbol in enumerate(queries.values[queries.starts[first + lane] :][:length]):
            masks[symbol, lane] |= ONE << np.uint64(row)

    found, marks = np.empty((targets.longest, LANES), word), np.empty((3, LANES), word)
    counts = np.empty((3, LANES), np.int32)
    for target, start in enumerate(targets.starts):
        columns = targets.values[start : start + targets.lengths[target]]
        _match_in_lanes(columns, masks, load(reaches, 0), found, marks)
        for lane in range(LANES):
            counts[_TAKEN, lane] = ones(np.uint64(marks[_TAKEN, lane]))
            counts[_MISPLACED, lane] = ones(np.uint64(marks[_MISPLACED, lane]))
            counts[_PREFIX, lane] = ones(np.uint64(marks[_PREFIX, lane]))
        scores = out[target, first:stop]
        for lane in range(len(lengths)):
            matches, differences = counts[_TAKEN, lane], counts[_MISPLACED, lane]
            prefix = counts[_PREFIX, lane]
            scores[lane] = _score(lengths[lane], len(columns), matches, differences, prefix)


@inlined
def _match_in_lanes(
    columns: np.ndarray, masks: np.ndarray, own_reach: Any, found: np.ndarray, marks: np.ndarray
) -> None:
    """`own_reach` has a 1 for each place that a query's own length lets it reach."""
    top, reach = 8 * masks.itemsize - 1, _reach(len(columns))
    taken = misplaced = same = own_reach & 0
    window = own_reach << 1 | (-1 if reach >= top else (2 << reach) - 1)
    for column, symbol in enumerate(columns):
        match = _lowest(load(masks, np.uint32(symbol)) & window & ~taken)
        store(found, column, match)
        taken = taken | match
        window = window << 1 | (own_reach & 1) | np.int64(column < reach)
        own_reach = own_reach >> 1
    store(marks, _TAKEN, taken)
    for column, symbol in enumerate(columns):
        row = _lowest(taken) & _all_if_any(load(found, column), top)
        misplaced = misplaced | (row & ~load(masks, np.uint32(symbol)))
        taken = taken ^ row
    store(marks, _MISPLACED, misplaced)
    for column, symbol in enumerate(columns[:LONGEST_PREFIX]):
        same = same | (load(masks, np.uint32(symbol)) & (1 << column))
    store(marks, _PREFIX, same & ~(same + 1))


@inlined
def _lowest(words: Any) -> Any:
    return words & _negated(words)


@inlined
def _all_if_any(words: Any, top: int) -> Any:
    return _negated((words | _negated(words)) >> top)


@inlined
def _negated(words: Any) -> Any:
    return ~words + 1


@compiled
def _alone(
    rows: np.ndarray, targets: Spans, masks: np.ndarray, firsts: np.ndarray, out: np.ndarray
) -> None:
    matched, is_short = np.empty(len(rows) + 1, np.int32), len(rows) <= STRIPE
    if is_short:
        mark(rows, masks)
    for target, start in enumerate(targets.starts):
        columns = targets.values[start : start + targets.lengths[target]]
        reach = _reach(max(len(rows), len(columns)))
        if is_short:
            matches, differences = _match_by_bits(columns, reach, masks, matched)
        elif len(columns) <= STRIPE:  # the score is the same both ways
            mark(columns, masks)
            in_reach = rows[: len(columns) + reach]
            matches, differences = _match_by_bits(in_reach, reach, masks, matched)
            unmark(columns, masks)
        else:
            matches, differences = _match_by_chains(rows, columns, reach, firsts, matched)
        out[target] = _score(len(rows), len(columns), matches, differences, _prefix(rows, columns))
    unmark(rows, masks)


@inlined
def _reach(longer: int) -> int:
    return max(longer // 2 - 1, 0)


@inlined
def _match_by_bits(
    columns: np.ndarray, reach: int, masks: np.ndarray, matched: np.ndarray
) -> tuple[int, int]:
    """Jaro's matches with a query of one word, and how many of them differ when taken in order."""
    window = ~ZERO >> np.uint64(max(STRIPE - 1 - reach, 0))
    taken, matches, differences = ZERO, 0, 0
    for column, symbol in enumerate(columns):
        free = masks[np.uint32(symbol)] & window & ~taken
        taken |= free & ~(free - ONE)
        matched[np.uint32(matches)] = symbol
        matches += free != ZERO
        window = window << ONE | np.uint64(column < reach)
    for place in range(matches):
        rest = taken & taken - ONE
        differences += masks[np.uint32(matched[place])] & (taken ^ rest) == ZERO
        taken = rest
    return matches, differences


@compiled
def _match_by_chains(
    rows: np.ndarray, columns: np.ndarray, reach: int, firsts: np.ndarray, matched: np.ndarray
) -> tuple[int, int]:
    """The same for any query: each symbol's free rows form a chain. `firsts` is and stays -1."""
    nexts, taken = np.empty(len(rows), np.int32), np.zeros(len(rows), np.bool_)
    for row in range(len(rows) - 1, -1, -1):
        nexts[row], firsts[rows[row]] = firsts[rows[row]], row
    matches = 0
    for column, symbol in enumerate(columns):
        row = firsts[symbol]
        while 0 <= row < column - reach:
            row = nexts[row]
        if 0 <= row <= column + reach:
            taken[row], matched[matches] = True, symbol
            matches, row = matches + 1, nexts[row]
        firsts[symbol] = row
    place = differences = 0
    for row, symbol in enumerate(rows):
        differences += taken[row] and matched[place] != symbol
        place += taken[row]
        firsts[symbol] = -1
    return matches, differences


@inlined
def _prefix(rows: np.ndarray, columns: np.ndarray) -> int:
    length, longest = 0, min(len(rows), len(columns), LONGEST_PREFIX)
    while length < longest and rows[length] == columns[length]:
        length += 1
    return length


@inlined
def _score(rows: int, columns: int, matches: int, differences: int, prefix: int) -> float:
    if not matches:
        return 0.0 if rows + columns else 1.0
    in_order = matches - differences // 2
    jaro = (matches / rows + matches / columns + in_order / matches) / 3
    return jaro + prefix * PREFIX_WEIGHT * (1 - jaro) if jaro > BOOSTED_ABOVE else jaro
