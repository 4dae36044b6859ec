"""Which pairs a fast search aligns. Both back ends take the rule's numbers from here.

Twenty scores at a query position are nearly a dot product of 8 numbers with 8 for the target's
letter. So the scores of all diagonals at once are an int8 matrix product, which tensor cores do ten
times as fast as the card does Smith-Waterman. The rule is in integers, and sees one pair alone.

1. Each query's scores are scaled to log-odds, in `BIT`s. A position is then biased against the
   letters around it, or low complexity would pass everywhere. That gives a *profile*, and a
   *vector* for each position.
2. Along each diagonal the dot products are summed in blocks of `BLOCK` target residues, and the sum
   is floored at 0 after each. The diagonal is a *seed* if the sum reaches `SEED`.
3. The profile is aligned within the `BAND` diagonals around a seed, where a path may move to any
   other diagonal for `JUMP` at every `STRIDE`th target residue. The pair passes if a path reaches
   `BASE_CUT` and a `BIT` for each bit in the product of the lengths.

A pair passes untried if either sequence is shorter than `SHORTEST`, or if the query's scores are no
log-odds at any scale, because their expectation is not negative.
"""

import functools
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pairmill.kernels.protein.model import LETTERS, TABLE_WIDTH, Mode, Scoring, Selection

RANK = 8
BLOCK = 16  # 8 would take 1.4 times as long; 32 loses 1 to 4% of blastp's hits
BAND = 32
STRIDE = 4
SHORTEST = 32  # below this, even a close match may fall short of the cut

BIT = 18  # finer units lower `SEED`: each one more gives 1.8 times the seeds
DOT_SHIFT = 7  # a dot product counts in 128ths of a unit
SEED = 256 << DOT_SHIFT  # 14.2 bits. A power of two, so that an OR tests many sums at once
JUMP = 7 * BIT
BASE_CUT = 6 * BIT  # a bit less lets about 1.6 times as many unrelated pairs through

SCALE_BITS, SCALE_SHIFT = 23, 16  # a query's scale is in fixed point
# Profiles are for remote relatives, so their scale is raised: five times the pairs pass by chance.
PROFILE_SIXTEENTHS = 19
FREQUENCY_SHIFT = 10
PROJECTION_SHIFT = 8
LOWEST_PROJECTED = -5 * BIT // 2  # how far below this a score lies says little about the others
REACH_SHIFT = 4  # the bias looks at 16 residues on either side
MOST_BIAS_EIGHTHS = 3  # of a position's best score, so that a run of one letter still finds itself

CONSTANTS = {
    name: value
    for name, value in globals().items()
    if isinstance(value, int) and name != "TABLE_WIDTH"
}
"""The numbers above, which the kernels get as macros."""

NOT_PASSED = -1
"""Stands in a matrix of scores for a pair that was not aligned."""


class Embedding(NamedTuple):
    """The first coordinate is the same for all letters, and so carries a position's bias."""

    odds: np.ndarray  # int32, of each score from -128 to 127
    frequencies: np.ndarray  # int32, by code
    projection: np.ndarray  # int32, by code and coordinate
    letters: np.ndarray  # int8, by code and coordinate; zeros for padding


@functools.cache
def embedding() -> Embedding:
    path = Path(__file__).with_name("embedding.tsv")
    table = np.zeros((TABLE_WIDTH, 2 * RANK - 1), np.int32)
    table[: len(LETTERS)] = np.loadtxt(path, np.int32, usecols=range(1, 2 * RANK), encoding="utf-8")
    frequencies, letters, projection = np.hsplit(table, [1, RANK])
    level = 127 * (np.arange(TABLE_WIDTH) < len(LETTERS))
    return Embedding(
        # None of these lies near a half, so every machine rounds them alike.
        np.round(4096 * np.exp2(np.arange(-128, 128) / BIT)).astype(np.int32),
        frequencies.flatten(),
        np.pad(projection, ((0, 0), (1, 0))),
        np.column_stack([level, letters]).astype(np.int8),
    )


def among_passed(selection: Selection) -> Selection:
    """The same, but with floors that leave `NOT_PASSED` out."""
    possible, certain = np.maximum([selection.possible, selection.certain], NOT_PASSED + 1)
    return replace(selection, possible=possible, certain=certain)


def why_unfilterable(scoring: Scoring) -> str | None:
    """In words for the user; None if a fast search can use this scoring."""
    if scoring.mode != Mode.LOCAL:
        return "the filter finds local similarity, which a global or semi-global hit may lack"
    return None
