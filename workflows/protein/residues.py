"""Turning the characters of sequences into codes, for files and Python strings alike."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from pairmill.kernels.protein.model import LETTERS
from pairmill.kernels.ragged import Ragged, offsets_of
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


@dataclass
class Encoder:
    """Collects sequences from pieces of text. A sequence may span pieces."""

    gaps: int = 0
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
            self.gaps += codes.count(_GAP)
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

    def finish(self) -> Ragged:
        """The sequences, each without a final `*`."""
        values = np.frombuffer(self._values, np.uint8)
        offsets = np.concatenate([*self._starts, [len(values)]]).astype(np.int64)
        lengths = np.diff(offsets)
        stopped = lengths > 0
        stopped[stopped] = values[offsets[1:][stopped] - 1] == STOP
        if not stopped.any():
            return Ragged(values, offsets)
        return Ragged(np.delete(values, offsets[1:][stopped] - 1), offsets_of(lengths - stopped))
