"""A query's relatives, lined up under it, and what each of its columns then holds.

Like the rest of a profile's making, this runs on the host for both back ends.
"""

import numpy as np

from pairmill.kernels.cores import compiled, inlined
from pairmill.kernels.protein.adjustment import AMINO_CODES
from pairmill.kernels.protein.model import TABLE_WIDTH, Step

AMINO_ACIDS = NEITHER = len(AMINO_CODES)  # the second stands for a gap, or for any other letter
AMINO_OF_CODE = np.full(TABLE_WIDTH, NEITHER, np.uint8)
AMINO_OF_CODE[AMINO_CODES] = range(AMINO_ACIDS)

REDUNDANT_TENTHS = 9  # a row adds nothing if so many of its residues are those of an earlier row
STRETCH = 32  # columns that are compared at once


@compiled
def observed(
    query: np.ndarray, paths: np.ndarray, steps: np.ndarray, targets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each column, the amino acids' weighted frequencies, and how many rows have one there.

    `paths` has a row for each relative, best first: its start and end in the query, its first place
    in `steps`, and its first place among the codes of `targets`.
    """
    letters, rows = _lined_up(query, paths, steps, targets)
    rows = _distinct(letters, rows)
    counts = np.zeros((len(query), AMINO_ACIDS + 1))
    for start, end, shift in rows:
        for column in range(start, end):
            counts[column, letters[shift + column]] += 1
    depths, kinds = np.zeros(len(query)), np.zeros(len(query))
    for column in range(len(query)):
        for amino in range(AMINO_ACIDS):
            depths[column] += counts[column, amino]
            kinds[column] += counts[column, amino] > 0

    frequencies, totals = np.zeros((len(query), AMINO_ACIDS)), np.zeros(len(query))
    for start, end, shift in rows:
        # Henikoff and Henikoff, J Mol Biol 243:574 (1994): a column's kinds share it equally.
        total, residues = 0.0, 0
        for column in range(start, end):
            letter = letters[shift + column]
            if letter != NEITHER:
                total += depths[column] / (kinds[column] * counts[column, letter])
                residues += 1
        for column in range(start, end):
            letter = letters[shift + column]
            if letter != NEITHER:
                frequencies[column, letter] += total / residues
                totals[column] += total / residues
    for column in range(len(query)):
        for amino in range(AMINO_ACIDS if depths[column] else 0):
            frequencies[column, amino] /= totals[column]
    return frequencies, depths


@compiled
def _lined_up(
    query: np.ndarray, paths: np.ndarray, steps: np.ndarray, targets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The query comes first. A row is (start, end, shift), and has `letters[shift + column]`."""
    rows, size = np.zeros((1 + len(paths), 3), np.int64), len(query)
    rows[0, 1] = size
    for row, (start, end, _, _) in enumerate(paths, 1):
        rows[row, 0], rows[row, 1], rows[row, 2] = start, end, size - start
        size += end - start
    letters = np.full(size, NEITHER, np.uint8)
    for column in range(len(query)):
        letters[column] = AMINO_OF_CODE[query[column]]
    for row, (column, end, step, residue) in enumerate(paths, 1):
        while column < end:
            if steps[step] == Step.PAIRED:
                letters[rows[row, 2] + column] = AMINO_OF_CODE[targets[residue]]
            column += steps[step] != Step.TARGET_ONLY
            residue += steps[step] != Step.QUERY_ONLY
            step += 1
    return letters, rows


@compiled
def _distinct(letters: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The first row, and each that no kept row makes redundant. They overwrite `rows`."""
    kept = 1
    for row in range(1, len(rows)):
        start, end, shift = rows[row]
        residues = _matches(letters, shift + start, shift + start, end - start)
        if not _is_redundant(letters, rows, kept, row, (residues * REDUNDANT_TENTHS + 9) // 10):
            rows[kept, 0], rows[kept, 1], rows[kept, 2] = start, end, shift
            kept += 1
    return rows[:kept]


@inlined
def _is_redundant(letters: np.ndarray, rows: np.ndarray, kept: int, row: int, needed: int) -> bool:
    for other in range(kept):
        column, end = max(rows[row, 0], rows[other, 0]), min(rows[row, 1], rows[other, 1])
        missing = needed
        while 0 < missing <= end - column:
            size = min(STRETCH, end - column)
            missing -= _matches(letters, rows[row, 2] + column, rows[other, 2] + column, size)
            column += size
        if missing <= 0:
            return True
    return False


@inlined
def _matches(letters: np.ndarray, one: int, other: int, size: int) -> int:
    count = 0
    for place in range(size):  # an unsigned index needs no test for a negative one
        letter = letters[np.uintp(one + place)]
        count += (letter == letters[np.uintp(other + place)]) & (letter != NEITHER)
    return count
