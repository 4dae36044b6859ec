"""Whole alignments on the CPU, in memory that grows as n·√m for m by n tokens.

The reference is cut into stripes of 64 rows. Sweeping a stripe turns the border above it (one byte
a column: the step from the column before) into the border below it, and leaves two bits a cell:
whether the best step into it is an insertion, and if not, a deletion. Only some borders are
kept; the traceback sweeps the stripes again, last to first, one at a time.
"""

import numpy as np

from pairmill.kernels.cores import compiled, inlined
from pairmill.kernels.edits.sequences import Step

MATCH, SUBSTITUTION, INSERTION, DELETION = map(int, Step)
STRIPE = 64
ALL_BORDERS_BYTES = 2**20  # up to here every border is kept, which saves a sweep

# Numba makes floats of a mix of signed and unsigned 64-bit integers.
ZERO, ONE = np.uint64(0), np.uint64(1)


@inlined
def advance(
    equal: np.uint64, up: np.uint64, down: np.uint64, rose: np.uint64, fell: np.uint64
) -> tuple[np.uint64, np.uint64, np.uint64, np.uint64]:
    """Myers's step for one word, or a vector of words. Gives up, down, rises and falls.

    scorers.cuh explains the names.
    """
    level = (((equal & up) + up + fell) ^ up) | equal
    rises, falls = down | ~(level | up), up & level
    rises_above, reached = rises << ONE | rose, equal | down
    up = falls << ONE | fell | ~(reached | rises_above)
    return up, rises_above & reached, rises, falls


@compiled
def _sweep_kaldi(
    rows: np.ndarray, columns: np.ndarray, border: np.ndarray, masks: np.ndarray, moves: np.ndarray
) -> None:
    """Bit-parallel. A border holds 1 for a rise and 2 for a fall. `masks` is and stays zeros."""
    for row, token in enumerate(rows):
        masks[token] |= ONE << np.uint64(row)
    up, down, last = ~ZERO, ZERO, np.uint64(len(rows) - 1)
    for column in range(len(columns)):
        step = np.uint64(border[column])
        equal = masks[np.uint32(columns[column])]
        up, down, rises, falls = advance(equal, up, down, step & ONE, step >> ONE)
        border[column] = (rises >> last & ONE) | (falls >> last & ONE) << ONE
        moves[column, 0], moves[column, 1] = rises, up
    for token in rows:
        masks[token] = 0


@compiled
def _sweep_sclite(
    rows: np.ndarray, columns: np.ndarray, border: np.ndarray, moves: np.ndarray
) -> None:
    """Cell by cell, in the scores of `Costs`. A border holds the gain in score."""
    scores = np.zeros(len(rows), np.int64)
    top = 0
    for column in range(len(columns)):
        corner, top, before = top, top + border[column], scores[-1]
        above, token, insertions, gaps = top, columns[column], ZERO, ZERO
        for row in range(len(rows)):
            left, diagonal = scores[row], corner + (3 if rows[row] == token else 1)
            corner, above = left, max(max(left, diagonal), above)
            scores[row] = above
            insertions |= np.uint64(above == left) << np.uint64(row)
            gaps |= np.uint64(above != diagonal) << np.uint64(row)
        border[column] = above - before
        moves[column, 0], moves[column, 1] = insertions & gaps, gaps


@compiled
def _sweep(
    rows: np.ndarray,
    columns: np.ndarray,
    border: np.ndarray,
    masks: np.ndarray,
    moves: np.ndarray,
    sclite: bool,
) -> None:
    """Through any number of stripes; `moves` ends as the last one's."""
    for first in range(0, len(rows), STRIPE):
        if sclite:
            _sweep_sclite(rows[first : first + STRIPE], columns, border, moves)
        else:
            _sweep_kaldi(rows[first : first + STRIPE], columns, border, masks, moves)


@compiled
def _fill_borders(
    borders: np.ndarray,
    count: int,
    height: int,
    rows: np.ndarray,
    columns: np.ndarray,
    masks: np.ndarray,
    moves: np.ndarray,
    sclite: bool,
) -> None:
    """From `borders[0]`, the rest of the first `count`, each `height` rows below the last."""
    for index in range(1, count):
        _copy(borders[index - 1], borders[index])
        part = rows[(index - 1) * height : index * height]
        _sweep(part, columns, borders[index], masks, moves, sclite)


@compiled
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(source)):  # assigning to a slice would take seconds to compile
        target[i] = source[i]


@compiled
def distance(rows: np.ndarray, columns: np.ndarray, masks: np.ndarray) -> int:
    """The Levenshtein distance, which needs no traceback."""
    border, moves = np.ones(len(columns), np.uint8), np.empty((len(columns), 2), np.uint64)
    for first in range(0, len(rows), STRIPE):
        _sweep_kaldi(rows[first : first + STRIPE], columns, border, masks, moves)
    total = len(rows)
    for step in border:
        total += int(step == 1) - int(step == 2)
    return total


@compiled
def trace(
    reference: np.ndarray, hypothesis: np.ndarray, sclite: bool, masks: np.ndarray, path: np.ndarray
) -> int:
    """Fill the end of `path`, which has a place for every token, and return where the steps begin.

    Tokens index `masks`, which is all zeros before and after.
    """
    row, column, begin = len(reference), len(hypothesis), len(path)
    stripes = max(1, -(-row // STRIPE))
    span = stripes if stripes * column <= ALL_BORDERS_BYTES else int(np.ceil(np.sqrt(stripes)))
    kept = np.empty((-(-stripes // span), column), np.uint8)  # above every span-th stripe
    recent = np.empty((span, column), np.uint8)  # above each stripe of the span being traced
    moves = np.empty((column, 2), np.uint64)

    for i in range(column):
        kept[0, i] = 0 if sclite else 1
    _fill_borders(kept, len(kept), span * STRIPE, reference, hypothesis, masks, moves, sclite)

    while row and column:
        stripe, columns = (row - 1) // STRIPE, hypothesis[:column]
        first, place = stripe * STRIPE, stripe % span
        if row == len(reference) or place == span - 1:
            _copy(kept[stripe // span], recent[0])
            rows = reference[first - place * STRIPE :]
            _fill_borders(recent, place + 1, STRIPE, rows, columns, masks, moves, sclite)
        _sweep(reference[first:row], columns, recent[place], masks, moves, sclite)
        while row > first and column:
            bit = ONE << np.uint64(row - 1 - first)
            if moves[column - 1, 0] & bit:
                step = INSERTION
            elif moves[column - 1, 1] & bit:
                step = DELETION
            else:
                step = MATCH if reference[row - 1] == hypothesis[column - 1] else SUBSTITUTION
            begin -= 1
            path[begin] = step
            row -= step != INSERTION
            column -= step != DELETION
    path[begin - row - column : begin] = DELETION if row else INSERTION
    return begin - row - column
