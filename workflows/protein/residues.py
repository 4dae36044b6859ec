"""Turning the characters of sequences into codes, for files and Python strings alike."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from pairmill.kernels.protein.model import LETTERS
from pairmill.kernels.ragged import Ragged, offsets_of
from pairmill.pipeline.errors import InputError

STOP = LETTERS.index("*")
BLANK, GAP, INVALID = 253, 254, 255
ASCII_OF_CODE = np.frombuffer(LETTERS.encode(), np.uint8)


def _code_of(character: str) -> int:
    if character.isascii() and character.upper() in LETTERS:
        return LETTERS.index(character.upper())
    return BLANK if character in " \t\n\r\v\f" else GAP if character in "-." else INVALID


_CODES = bytes(_code_of(chr(byte)) for byte in range(256))


@dataclass
class Encoder:
    """Collects sequences from pieces of text. A sequence may span pieces."""

    gaps: int = 0
    _values: bytearray = field(default_factory=bytearray)
    _starts: list[np.ndarray] = field(default_factory=list)

    def add(
        self,
        text: bytes,
        starts: np.ndarray,
        locate: Callable[[int], str],
        ignored: np.ndarray | None = None,
    ) -> None:
        """New sequences begin at the positions `starts`. `locate` names a position in words."""
        codes = np.frombuffer(text.translate(_CODES), np.uint8)
        if ignored is not None:
            codes = np.where(ignored, np.uint8(BLANK), codes)
        if codes.max(initial=0) >= GAP:
            if len(invalid := np.flatnonzero(codes == INVALID)):
                at = int(invalid[0])
                character = text[at : at + 4].decode(errors="replace")[0]
                raise InputError(f"{locate(at)}: {character!r} is not a residue")
            self.gaps += int(np.count_nonzero(codes == GAP))
        kept = codes < BLANK
        dropped_before = np.searchsorted(np.flatnonzero(~kept), starts)
        self._starts.append(len(self._values) + starts - dropped_before)
        self._values += codes[kept].data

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
