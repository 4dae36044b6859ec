"""The CPU's Levenshtein and ratio, the twins of scorers.cuh, which explains their recurrences."""

from typing import Any

import numpy as np

from pairmill.kernels.cores import compiled, inlined
from pairmill.kernels.edits import traceback
from pairmill.kernels.edits.sequences import Spans
from pairmill.kernels.edits.traceback import ONE, STRIPE, ZERO
from pairmill.kernels.simd import LANES, load, store

WORD = 16  # rows of a query in one lane; with more, a step no longer fits in AVX2's registers
FEWEST_LANES = 5  # fewer queries are quicker one by one
LANE_MASKS = 2**24  # words that the masks of one set of lanes may take


@inlined
def fits_lanes(longest: int, alphabet: int) -> bool:
    return -(-longest // WORD) * alphabet * LANES <= LANE_MASKS


@compiled
def fill(ratio: bool, queries: Spans, targets: Spans, alphabet: int, out: np.ndarray) -> None:
    """Fills `out[target, query]`, for queries that come in order of length."""
    masks = np.zeros(alphabet, np.uint64)
    for first in range(0, len(queries.starts), LANES):
        stop = min(first + LANES, len(queries.starts))
        if stop - first >= FEWEST_LANES and fits_lanes(queries.lengths[stop - 1], alphabet):
            _side_by_side(ratio, queries, first, stop, targets, alphabet, out)
            continue
        for query in range(first, stop):
            rows = queries.values[queries.starts[query] :][: queries.lengths[query]]
            for target, start in enumerate(targets.starts):
                columns = targets.values[start : start + targets.lengths[target]]
                out[target, query] = (
                    _ratio(_common(rows, columns, masks), len(rows) + len(columns))
                    if ratio
                    else traceback.distance(rows, columns, masks)
                )


@compiled
def _side_by_side(
    ratio: bool,
    queries: Spans,
    first: int,
    stop: int,
    targets: Spans,
    alphabet: int,
    out: np.ndarray,
) -> None:
    words = -(-queries.lengths[stop - 1] // WORD)
    masks = np.zeros((alphabet * words, LANES), np.uint16)
    used = np.zeros((words, LANES), np.uint16)
    for lane, query in enumerate(range(first, stop)):
        for row in range(queries.lengths[query]):
            word, bit = row // WORD, 1 << row % WORD
            masks[queries.values[queries.starts[query] + row] * words + word, lane] |= bit
            used[word, lane] |= bit

    up, down = np.empty_like(used), np.empty_like(used)
    nothing = load(np.zeros((1, LANES), np.uint16), 0)
    change, lengths = np.empty((2, LANES), np.int32), queries.lengths[first:stop]
    for target, start in enumerate(targets.starts):
        for word in range(words):
            store(up, word, ~nothing)
            store(down, word, nothing)
        columns = targets.values[start : start + targets.lengths[target]]
        if ratio:
            _sweep_common(columns, masks, up, nothing)
        else:
            _sweep_edits(columns, masks, up, down, nothing)
        _count_changes(up, down, used, change)
        scores = out[target, first:stop]
        if ratio:
            for lane, rows in enumerate(lengths):
                scores[lane] = _ratio(rows - change[0, lane], rows + len(columns))
        else:
            for lane in range(len(lengths)):
                scores[lane] = len(columns) + change[0, lane]


@inlined
def _count_changes(up: np.ndarray, down: np.ndarray, used: np.ndarray, change: np.ndarray) -> None:
    """Leaves each lane's ups minus its downs in `change[0]`. The other row widens the counts."""
    store(change, 0, load(change, 0) & 0)
    for word in range(len(used)):
        ups, downs = load(up, word) & load(used, word), load(down, word) & load(used, word)
        store(change, 1, _ones_by_lane(ups) + ~_ones_by_lane(downs) + 1)
        store(change, 0, load(change, 0) + load(change, 1))


@inlined
def _ones_by_lane(words: Any) -> Any:
    pairs = (words & 0x5555) + (words >> 1 & 0x5555)
    nibbles = (pairs & 0x3333) + (pairs >> 2 & 0x3333)
    halves = nibbles + (nibbles >> 4) & 0x0F0F
    return halves + (halves >> 8) & 0xFF


@inlined
def _sweep_edits(
    columns: np.ndarray, masks: np.ndarray, up: np.ndarray, down: np.ndarray, nothing: Any
) -> None:
    for symbol in columns:
        rose, fell = nothing | 1, nothing
        for word in range(len(up)):
            equal = load(masks, symbol * len(up) + word)
            new_up, new_down, rises, falls = traceback.advance(
                equal, load(up, word), load(down, word), rose, fell
            )
            store(up, word, new_up)
            store(down, word, new_down)
            rose, fell = rises >> WORD - 1, falls >> WORD - 1


@inlined
def _sweep_common(columns: np.ndarray, masks: np.ndarray, level: np.ndarray, nothing: Any) -> None:
    for symbol in columns:
        carry = nothing
        for word in range(len(level)):
            equal = load(masks, symbol * len(level) + word)
            new_level, carries = _advance_common(equal, load(level, word), carry)
            store(level, word, new_level)
            carry = carries >> WORD - 1


@inlined
def _advance_common(equal: Any, level: Any, carry: Any) -> tuple[Any, Any]:
    """For one word, or a vector of words. Gives the new `level`, and the carry out of each bit."""
    gained = level & equal
    total = level + gained + carry
    return total | (level & ~equal), gained | (level & ~total)


@compiled
def _common(rows: np.ndarray, columns: np.ndarray, masks: np.ndarray) -> int:
    """The length of the longest common subsequence. `masks` is and stays zeros."""
    border, length = np.zeros(len(columns), np.uint8), 0
    for top in range(0, len(rows), STRIPE):
        stripe, level = rows[top : top + STRIPE], ~ZERO
        mark(stripe, masks)
        for column, symbol in enumerate(columns):
            level, carries = _advance_common(masks[symbol], level, np.uint64(border[column]))
            border[column] = carries >> np.uint64(STRIPE - 1)
        length += ones(~level)
        unmark(stripe, masks)
    return length


@inlined
def mark(rows: np.ndarray, masks: np.ndarray) -> None:
    for row, symbol in enumerate(rows):
        masks[symbol] |= ONE << np.uint64(row)


@inlined
def unmark(rows: np.ndarray, masks: np.ndarray) -> None:
    for symbol in rows:
        masks[symbol] = 0


@inlined
def _ratio(common: int, both: int) -> np.float32:
    return np.float32(200 * common) / np.float32(both) if both else np.float32(100)


@inlined
def ones(word: np.uint64) -> int:
    count = 0
    while word:  # LLVM knows this loop for a population count
        word &= word - ONE
        count += 1
    return count
