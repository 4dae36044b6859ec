"""What both back ends take and return. `model.cuh` mirrors the constants."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from pairmill.kernels.ragged import Ragged

LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ*"
"""A residue's code is its place here."""

PADDING = len(LETTERS)
BOUNDARY = PADDING + 1
"""Codes beyond a target's end, and between targets. They score 0 against everything."""

TABLE_WIDTH = 32
NARROW_SCORES = range(-64, 64)
LENGTH_CLASSES = 32
BORDER_BYTES = 8  # H and F below a stripe of the query, for each target residue
NO_FLOOR = np.iinfo(np.int32).min


class Mode(IntEnum):
    LOCAL = 0
    GLOBAL = 1
    SEMI_GLOBAL = 2


class Detail(IntEnum):
    """How much to find out about an alignment. Each level includes those before it."""

    SCORE = 0
    ENDS = 1
    COUNTS = 2
    PATH = 3


class Step(IntEnum):
    """One column of an alignment, in the order of the CIGAR letters "MID"."""

    PAIRED = 0
    QUERY_ONLY = 1
    TARGET_ONLY = 2


FIELDS = (
    "score",
    "query_end",
    "target_end",
    "query_start",
    "target_start",
    "length",
    "identities",
    "positives",
    "gap_openings",
    "gaps",
)
"""The columns of `Alignments.fields`. Coordinates count from 0 and exclude the end."""


def field_count(detail: Detail) -> int:
    return {Detail.SCORE: 1, Detail.ENDS: 3}.get(detail, len(FIELDS))


Costs = tuple[int, int, int]
"""`Scoring.mode`, `gap_open` and `gap_extend`, as Numba takes them."""


class Alignments(NamedTuple):
    fields: np.ndarray  # int32, a row for each pair, `field_count` columns
    paths: Ragged | None = None  # `Step` codes


@dataclass(frozen=True)
class Scoring:
    """A gap of k costs `gap_open + k * gap_extend`.

    `matrix[query code, target code]` comes from `as_table`. Queries with a profile ignore it.
    """

    matrix: np.ndarray
    gap_open: int
    gap_extend: int
    mode: Mode = Mode.LOCAL


@dataclass(frozen=True)
class Queries:
    """`profile`, if any, comes from `as_table` and has a row for each residue of `residues`."""

    residues: Ragged
    profile: np.ndarray | None = None

    def part(self, items: range) -> "Queries":
        first, last = self.residues.offsets[[items.start, items.stop]]
        profile = None if self.profile is None else self.profile[first:last]
        return Queries(self.residues.part(items), profile)


def as_table(scores: np.ndarray) -> np.ndarray:
    """Rows of scores for `LETTERS`, padded; int8 if all are `NARROW_SCORES`, otherwise int16."""
    low, high = int(scores.min(initial=0)), int(scores.max(initial=0))
    narrow = low in NARROW_SCORES and high in NARROW_SCORES
    table = np.zeros((len(scores), TABLE_WIDTH), np.int8 if narrow else np.int16)
    table[:, : len(LETTERS)] = scores
    return table


def length_classes(lengths: np.ndarray) -> np.ndarray:
    """The number of bits in each length."""
    return np.frexp(lengths)[1]


@dataclass(frozen=True)
class Selection:
    """Which pairs a search may want.

    An E-value depends on the target's length, so the cut-off comes as two int32 tables indexed by
    query and `length_classes`: scores from `possible` may pass, and those from `certain` do. The
    candidates are the possible pairs that are not beaten by `top` certain ones (0: no limit).
    Query i is never paired with target `i + self_shift`.
    """

    top: int
    possible: np.ndarray
    certain: np.ndarray
    self_shift: int | None = None


class Windows(NamedTuple):
    """A rectangle of each pair. Coordinates count from 0 and exclude the end."""

    query_start: np.ndarray
    query_end: np.ndarray
    target_start: np.ndarray
    target_end: np.ndarray


class Hits(NamedTuple):
    query: np.ndarray
    target: np.ndarray
    score: np.ndarray
