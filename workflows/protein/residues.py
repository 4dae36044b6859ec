"""Turning the characters of sequences into codes, for files and Python strings alike."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from pairmill.kernels.protein.model import LETTERS
from pairmill.kernels.ragged import offsets_of
from pairmill.pipeline.errors import InputError

STOP = LETTERS.index("*")
ASCII_OF_CODE = np.frombuffer(LETTERS.encode(), np.uint8)
OPENER = b">"
LONGEST_SEQUENCE = 10_000_000

_BLANKS = b" \t\n\r\v\f"
_BLANK, _GAP, _OPENS, _INVALID = range(252, 256)


def _code_of(byte: bytes) -> int:
    if byte.upper() in LETTERS.encode():
        return LETTERS.encode().index(byte.upper())
    kinds = ((_BLANKS, _BLANK), (b"-.", _GAP), (OPENER, _OPENS))
    return next((code for members, code in kinds if byte in members), _INVALID)


_CODES = bytes(_code_of(bytes([value])) for value in range(256))


@dataclass(frozen=True)
class Records:
    """Whole sequences: number i is `codes[offsets[i]:offsets[i + 1]]`, as places in `LETTERS`."""

    codes: np.ndarray
    offsets: np.ndarray
    ids: pa.Array
    titles: pa.Array
    gaps: int = 0  # characters that were dropped
    profile: np.ndarray | None = None  # of the one sequence in a PSSM file


def join_records(batches: Iterable[Records]) -> Records:
    """One or more batches as one. The codes are never held twice."""
    codes, lengths, ids, titles, gaps = bytearray(), [], [], [], 0
    for batch in batches:
        codes += batch.codes.data
        lengths.append(np.diff(batch.offsets))
        ids.append(batch.ids)
        titles.append(batch.titles)
        gaps += batch.gaps
    arrays = np.frombuffer(codes, np.uint8), offsets_of(np.concatenate(lengths))
    return Records(*arrays, pa.concat_arrays(ids), pa.concat_arrays(titles), gaps, batch.profile)


@dataclass
class Encoder:
    """Collects sequences from pieces of text. A sequence may span pieces."""

    name: str
    _gaps: int = 0
    _values: bytearray = field(default_factory=bytearray)
    _starts: list[np.ndarray] = field(default_factory=list)

    @property
    def last_length(self) -> int:
        """So far, and with any final `*`."""
        return len(self._values) - (int(self._starts[-1][-1]) if self._starts else 0)

    def add(
        self, text: bytes | bytearray, openers: np.ndarray, locate: Callable[[int], str]
    ) -> None:
        """An `OPENER` at each of `openers` begins a sequence. `locate` puts a position in words."""
        codes = text.translate(_CODES, _BLANKS)
        if _GAP in codes:
            self._gaps += codes.count(_GAP)
            codes = codes.replace(bytes([_GAP]), b"")
        found = np.flatnonzero(np.frombuffer(codes, np.uint8) >= _OPENS)
        if len(found) > len(openers):
            suspects = np.flatnonzero(np.frombuffer(text.translate(_CODES), np.uint8) >= _OPENS)
            at = int(np.setdiff1d(suspects, openers)[0])
            character = text[at : at + 4].decode(errors="replace")[0]
            raise InputError(f"{locate(at)}: {character!r} is not a residue")
        if len(found):
            self._starts.append(len(self._values) + found - np.arange(len(found)))
        self._values += codes.replace(bytes([_OPENS]), b"")

    def take(self, ids: pa.Array, titles: pa.Array) -> Records:
        """Hand over the first sequences, one for each id, each without a final `*`."""
        bounds = np.concatenate([*self._starts, [len(self._values)]]).astype(np.int64)
        offsets, end = bounds[: len(ids) + 1], int(bounds[len(ids)])
        codes, gaps = np.frombuffer(self._values, np.uint8)[:end], self._gaps
        self._values, self._gaps = self._values[end:], 0
        self._starts = [rest] if len(rest := bounds[len(ids) : -1] - end) else []

        lengths = np.diff(offsets)
        stopped = lengths > 0
        stopped[stopped] = codes[offsets[1:][stopped] - 1] == STOP
        if stopped.any():
            codes, lengths = np.delete(codes, offsets[1:][stopped] - 1), lengths - stopped
        if (longest := lengths.max(initial=0)) > LONGEST_SEQUENCE:
            culprit, limit = ids[int(lengths.argmax())], f"the limit is {LONGEST_SEQUENCE:,}"
            raise InputError(f"{self.name}: {culprit} has {longest:,} residues; {limit}")
        return Records(codes, offsets_of(lengths), ids, titles, gaps)
