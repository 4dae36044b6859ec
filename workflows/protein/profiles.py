"""Position-specific scores as the table that the kernels read."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pairmill.kernels.protein.adjustment import AMINO_CODES, BACKGROUND
from pairmill.kernels.protein.model import LETTERS, NARROW_SCORES, TABLE_WIDTH, as_table
from pairmill.pipeline.errors import InputError
from pairmill.workflows.protein.residues import UNKNOWN
from pairmill.workflows.protein.substitution import columns_for, whole_scores

PROFILE_LETTERS = "ARNDCQEGHILKMFPSTWYVBZX*"
"""The columns of a profile: all of these, the first 23, or the first 20."""

STANDARD = 20
ROWS_AT_ONCE = 2**16
UNKNOWN_SCORE = -1  # for the other letters, where a profile has only 20 columns; BLAST's for X


def _in_our_order(profile: Any, index: int) -> np.ndarray:
    """A data frame's columns go by their letters, if they have any."""
    labels = getattr(profile, "column_names", getattr(profile, "columns", ()))  # Arrow's first
    theirs, array = [str(label).upper() for label in labels], np.asarray(profile)
    if not set(theirs) & set(PROFILE_LETTERS):
        return array
    if sorted(theirs) != sorted(ours := PROFILE_LETTERS[: len(theirs)]):
        raise InputError(
            f"profile {index} has the columns {' '.join(theirs)}; give those of {ours}"
        )
    return array[:, [theirs.index(letter) for letter in ours]]


def profile_table(profiles: Any, lengths: np.ndarray) -> np.ndarray:
    """One table for all the queries, from a 3-D array or a 2-D array for each."""
    if isinstance(profiles, np.ndarray) and profiles.ndim == 2 and len(lengths) == 1:
        profiles = [profiles]
    if not isinstance(profiles, Sequence | np.ndarray) or len(profiles) != len(lengths):
        raise InputError(f"profiles must hold one array for each of the {len(lengths):,} queries")
    arrays = [_in_our_order(profile, index) for index, profile in enumerate(profiles)]
    if not arrays:
        return np.empty((0, TABLE_WIDTH), np.int8)
    width = arrays[0].shape[-1] if arrays[0].ndim else 0
    if width not in (STANDARD, 23, 24):
        raise InputError(f"profile 0 has {width} columns; give 20, 23 or 24 of {PROFILE_LETTERS}")
    for index, (array, length) in enumerate(zip(arrays, lengths.tolist(), strict=True)):
        if array.shape != (length, width):
            raise InputError(f"profile {index} has shape {array.shape}; expected {(length, width)}")
    return _table(whole_scores(np.concatenate(arrays), "profiles"), PROFILE_LETTERS[:width])


def amino_table(scores: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """From a column for each of `AMINO_CODES`. Where `codes` has X, a row matches nothing."""
    table = _table(scores, "".join(LETTERS[code] for code in AMINO_CODES))
    table[codes == UNKNOWN, : len(LETTERS)] = UNKNOWN_SCORE
    return table


def _table(scores: np.ndarray, letters: str) -> np.ndarray:
    if len(letters) == STANDARD:
        scores = np.pad(scores, ((0, 0), (0, 1)), constant_values=UNKNOWN_SCORE)
        letters += "X"
    return as_table(scores[:, columns_for(letters)])


def mean_odds(table: np.ndarray, offsets: np.ndarray, lambda_: float) -> np.ndarray:
    """Of each profile that has rows, on random letters. They are 1 at the profile's own λ."""
    odds = np.exp(lambda_ * np.array(NARROW_SCORES))
    by_row = np.empty(len(table))
    for start in range(0, len(table), ROWS_AT_ONCE):
        rows = table[start : start + ROWS_AT_ONCE, AMINO_CODES]
        rows = rows.clip(NARROW_SCORES[0], NARROW_SCORES[-1]) - NARROW_SCORES[0]
        by_row[start : start + ROWS_AT_ONCE] = odds[rows] @ BACKGROUND
    lengths = np.diff(offsets)
    return np.add.reduceat(by_row, offsets[:-1][lengths > 0]) / lengths[lengths > 0]
