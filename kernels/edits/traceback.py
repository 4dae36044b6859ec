"""Whole alignments on the CPU, in memory that grows as n·√m for m by n tokens.

The reference is cut into stripes of 64 rows. Sweeping a stripe turns the border above it (one byte
a column: the step from the column before) into the border below it, and leaves two bits a cell:
whether the best step into it is an insertion, and if not, a deletion. Only some borders are
kept; the traceback sweeps the stripes again, last to first, one at a time.
"""

from typing import NamedTuple

import numpy as np

from pairmill.kernels.cores import compiled, inlined
from pairmill.kernels.edits.sequences import Step

MATCH, SUBSTITUTION, INSERTION, DELETION = map(int, Step)
STRIPE = 64
ALL_BORDERS_BYTES = 2**20  # up to here every border is kept, which saves a sweep

# Numba makes floats of a mix of signed and unsigned 64-bit integers.
ZERO, ONE = np.uint64(0), np.uint64(1)


class Buffers(NamedTuple):
    """What one thread needs for any of its pairs, so that a pair allocates nothing."""

    masks: np.ndarray  # by token; all zeros between sweeps
    scores: np.ndarray
    moves: np.ndarray
    borders: np.ndarray


@compiled
def buffers_for(alphabet: int, rows: int, columns: int) -> Buffers:
    stripes = max(1, -(-rows // STRIPE))
    borders = max(
        2 * int(np.ceil(np.sqrt(stripes))), min(stripes, ALL_BORDERS_BYTES // max(1, columns)) + 1
    )
    return Buffers(
        np.zeros(alphabet, np.uint64),
        np.empty(STRIPE, np.int64),
        np.empty((columns, 2), np.uint64),
        np.empty((borders, columns), np.uint8),
    )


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


@inlined
def _sweep_kaldi(
    rows: np.ndarray, columns: np.ndarray, border: np.ndarray, masks: np.ndarray, moves: np.ndarray
) -> None:
    """Bit-parallel. A border holds 1 for a rise and 2 for a fall. `masks` is and stays zeros."""
    for row in range(len(rows)):
        masks[np.uint32(rows[row])] |= ONE << np.uint64(row)
    up, down, last = ~ZERO, ZERO, np.uint64(len(rows) - 1)
    for column in range(len(columns)):
        step = np.uint64(border[column])
        equal = masks[np.uint32(columns[column])]
        up, down, rises, falls = advance(equal, up, down, step & ONE, step >> ONE)
        border[column] = (rises >> last & ONE) | (falls >> last & ONE) << ONE
        moves[column, 0], moves[column, 1] = rises, up
    for row in range(len(rows)):
        masks[np.uint32(rows[row])] = 0


@inlined
def _sweep_sclite(
    rows: np.ndarray, columns: np.ndarray, border: np.ndarray, scores: np.ndarray, moves: np.ndarray
) -> None:
    """Cell by cell, in the scores of `Costs`. A border holds the gain in score."""
    scores[:] = 0
    top = 0
    for column in range(len(columns)):
        corner, top, before = top, top + border[column], scores[len(rows) - 1]
        above, token, insertions, gaps = top, columns[column], ZERO, ZERO
        for row in range(len(rows)):
            left, diagonal = scores[row], corner + (3 if rows[row] == token else 1)
            corner, above = left, max(max(left, diagonal), above)
            scores[row] = above
            insertions |= np.uint64(above == left) << np.uint64(row)
            gaps |= np.uint64(above != diagonal) << np.uint64(row)
        border[column] = above - before
        moves[column, 0], moves[column, 1] = insertions & gaps, gaps


@inlined
def _sweep(
    rows: np.ndarray, columns: np.ndarray, border: np.ndarray, buffers: Buffers, sclite: bool
) -> None:
    """Through any number of stripes; the moves end as the last one's."""
    for first in range(0, len(rows), STRIPE):
        if sclite:
            _sweep_sclite(
                rows[first : first + STRIPE], columns, border, buffers.scores, buffers.moves
            )
        else:
            _sweep_kaldi(
                rows[first : first + STRIPE], columns, border, buffers.masks, buffers.moves
            )


@inlined
def _fill_borders(
    borders: np.ndarray,
    height: int,
    rows: np.ndarray,
    columns: np.ndarray,
    buffers: Buffers,
    sclite: bool,
) -> None:
    """From `borders[0]`, the rest, each `height` rows below the last."""
    for index in range(1, len(borders)):
        _copy(borders[index - 1, : len(columns)], borders[index])
        _sweep(
            rows[(index - 1) * height : index * height], columns, borders[index], buffers, sclite
        )


@inlined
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


@inlined
def trace(
    reference: np.ndarray, hypothesis: np.ndarray, sclite: bool, buffers: Buffers, path: np.ndarray
) -> int:
    """Fill the end of `path`, which has a place for every token, and return where steps begin."""
    row, column, begin = len(reference), len(hypothesis), len(path)
    stripes, moves = max(1, -(-row // STRIPE)), buffers.moves
    span = stripes if stripes < len(buffers.borders) else int(np.ceil(np.sqrt(stripes)))
    kept = buffers.borders[: -(-stripes // span)]  # above every span-th stripe
    recent = buffers.borders[len(kept) :]  # above each stripe of the span being traced

    for i in range(column):
        kept[0, i] = 0 if sclite else 1
    _fill_borders(kept, span * STRIPE, reference, hypothesis, buffers, sclite)

    while row and column:
        stripe, columns = (row - 1) // STRIPE, hypothesis[:column]
        first, place = stripe * STRIPE, stripe % span
        if row == len(reference) or place == span - 1:
            _copy(kept[stripe // span, :column], recent[0])
            rows = reference[first - place * STRIPE :]
            _fill_borders(recent[: place + 1], STRIPE, rows, columns, buffers, sclite)
        _sweep(reference[first:row], columns, recent[place], buffers, sclite)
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
