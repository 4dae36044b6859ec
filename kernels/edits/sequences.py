"""What both back ends are handed: batches of sequences, costs and clean-up rules."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from pairmill.kernels.ragged import Ragged


class Spans(NamedTuple):
    """Sequence i is `values[starts[i]:][:lengths[i]]`, on the host or on a card.

    Padded rows, ragged data and any selection from either take this form without a copy of their
    values. Values are signed integers, starts int64 and lengths int32; none exceeds `longest`.
    On a card, the rows of a matrix need no starts, full rows no lengths, and lengths may be int64.
    """

    values: Any
    starts: Any
    lengths: Any
    longest: int

    @classmethod
    def of(cls, values: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> "Spans":
        """Host spans, over only the stretch of `values` that they use."""
        first = starts.min() if len(starts) else 0
        used = values[first : (starts + lengths).max(initial=0)]
        return cls(as_signed(used), starts - first, lengths.astype(np.int32), _longest(lengths))

    @classmethod
    def from_ragged(cls, ragged: Ragged) -> "Spans":
        return cls.of(ragged.values, ragged.offsets[:-1], ragged.lengths)

    def take(self, indices: np.ndarray) -> "Spans":
        lengths = self.lengths[indices]
        return Spans(self.values, self.starts[indices], lengths, _longest(lengths))


def _longest(lengths: np.ndarray) -> int:
    return int(lengths.max(initial=0))


def as_signed(tokens: Any) -> Any:
    """The same bits as signed integers. Kernels only test tokens for equality."""
    return tokens if tokens.dtype.kind == "i" else tokens.view(f"i{tokens.dtype.itemsize}")


@dataclass(frozen=True)
class Costs:
    """Edit costs, restated as a score to maximise, with a rule for ties.

    With gaps of cost g and substitutions of cost s, an alignment of m and n tokens costs
    g·(m + n) − 2g·matches − (2g − s)·substitutions. So gaps can score 0, a substitution 1 and a
    match 2g / (2g − s). Tracing back, an insertion beats a deletion; the diagonal beats both or
    neither.
    """

    match_score: int
    diagonal_first: bool


KALDI = Costs(match_score=2, diagonal_first=False)  # g = 1, s = 1
SCLITE = Costs(match_score=3, diagonal_first=True)  # g = 3, s = 4
COSTS = {"kaldi": KALDI, "sclite": SCLITE}


def _no_tokens() -> np.ndarray:
    return np.empty(0, np.int8)


@dataclass(frozen=True)
class Markers:
    """Tokens to ignore, and tokens that end a word: host arrays of the sequences' own type."""

    blanks: np.ndarray = field(default_factory=_no_tokens)
    separators: np.ndarray = field(default_factory=_no_tokens)
    by_words: bool = False  # also where the type can hold none of the separators asked for


class Rule(IntEnum):
    """Which tokens `compact` drops; tokens.cu has the same numbers."""

    REPEATS = 0
    BLANKS = 1
    SPARE_SEPARATORS = 2


class Step(IntEnum):
    """What an alignment does at one place."""

    MATCH = 0
    SUBSTITUTION = 1
    INSERTION = 2
    DELETION = 3
