"""Turning the characters of sequences into codes, for files and Python strings alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pairmill.kernels.protein.model import LETTERS
from pairmill.kernels.ragged import Ragged
from pairmill.pipeline.errors import InputError
from pairmill.workflows.files.arrow import text_bytes
from pairmill.workflows.protein.labels import Naming
from pairmill.workflows.protein.repeats import hashes_of
from pairmill.workflows.protein.runs import NO_RUNS, runs_of

STOP, UNKNOWN = LETTERS.index("*"), LETTERS.index("X")
ASCII_OF_CODE = np.frombuffer(LETTERS.encode(), np.uint8)
LONGEST_SEQUENCE = 10_000_000

# What BioMart writes where it has no sequence. Such a record has no residues.
PLACEHOLDERS = ("Sequence unavailable", "No UTR is annotated for this transcript")

_UPPER_CASE = 0xDF
_BLANK, _GAP, _INVALID = range(253, 256)
_NOT_LETTERS = np.full(256, _INVALID, np.uint8)
_NOT_LETTERS[list(b" \t\n\r\v\f")] = _BLANK
_NOT_LETTERS[list(b"-.")] = _GAP
_NOT_LETTERS[ord("*")] = STOP


@dataclass(frozen=True)
class Records:
    """A batch of whole sequences, as places in `LETTERS`, with their titles in UTF-8."""

    residues: Ragged
    titles: Ragged
    naming: Naming
    id_hashes: np.ndarray
    gaps: int  # characters that were dropped
    lowercase: np.ndarray  # runs of `residues.values`
    profiles: Sequence[np.ndarray] | None = None  # of a PSSM file, which is one batch


def encode(
    name: str,
    text: Ragged,
    titles: pa.Array,
    naming: Naming,
    fault: Callable[[int, str], Exception],
) -> Records:
    """`text` has each sequence's characters, and `fault` makes an error of a position and a cause.

    Every long step frees the interpreter's lock.
    """
    codes, offsets, gaps = text.values & _UPPER_CASE, text.offsets, 0
    codes -= ord("A")  # and all but letters land on `STOP` or beyond
    is_lower = text.values >= ord("a") if text.values.max(initial=0) >= ord("a") else None
    if codes.max(initial=0) >= STOP:
        others = np.flatnonzero(codes >= STOP)
        codes[others] = kinds = _NOT_LETTERS[text.values[others]]
        if kinds.max() == _INVALID:
            at = int(others[kinds.argmax()])
            character = text.values[at : at + 4].tobytes().decode(errors="replace")[0]
            raise fault(at, f"{character!r} is not a residue")
        gaps = int(np.count_nonzero(kinds == _GAP))
        blanks = others[kinds != STOP]
        codes, offsets = _without(codes, offsets, blanks)
        lasts = offsets[1:][np.diff(offsets) > 0] - 1
        stops = lasts[codes[lasts] == STOP]
        codes, offsets = _without(codes, offsets, stops)
        is_lower = None if is_lower is None else np.delete(np.delete(is_lower, blanks), stops)
    if len(words := _placeholders(codes, offsets)):
        codes, offsets = _without(codes, offsets, words)
        is_lower = None if is_lower is None else np.delete(is_lower, words)

    residues, ids = Ragged(codes, offsets), naming.ids(titles)
    if residues.lengths.max(initial=0) > LONGEST_SEQUENCE:
        culprit, limit = ids[int(residues.lengths.argmax())], f"{LONGEST_SEQUENCE:,}"
        raise InputError(f"{name}: {culprit} has more residues than the limit of {limit}")
    hashes = hashes_of(text_bytes(ids))
    lowercase = NO_RUNS if is_lower is None else runs_of(is_lower)
    return Records(residues, text_bytes(titles), naming, hashes, gaps, lowercase)


def _placeholders(codes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The places of their letters, in order."""
    found, lengths = [], np.diff(offsets)
    for words in PLACEHOLDERS:
        letters = [LETTERS.index(letter) for letter in words.upper().replace(" ", "")]
        starts = offsets[:-1][lengths == len(letters)]
        places = starts[codes[starts] == letters[0], None] + np.arange(len(letters))
        found.append(places[(codes[places] == letters).all(axis=1)].ravel())
    return np.sort(np.concatenate(found))


def _without(codes: np.ndarray, offsets: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, ...]:
    if not len(places):
        return codes, offsets
    return np.delete(codes, places), offsets - np.searchsorted(places, offsets)
