"""Finding the ids that occur twice, among more of them than memory holds.

Ids are known by hashes of 128 bits. Sorted runs of those go to a scratch file, and are read back a
range of hashes at a time.
"""

import hashlib
from collections.abc import Iterator
from itertools import pairwise
from typing import IO

import numpy as np

from pairmill.kernels.ragged import Ragged, offsets_of

RUN_IDS = 2**19  # held and sorted at once; with fewer, the way back takes more and smaller reads
RANGE_BITS = 11  # enough ranges that each is no larger than a run, up to a billion ids

_HIGH, _LOW, _INDEX = range(3)  # the columns of an entry
_ENTRY_BYTES = 3 * 8


def hashes_of(ids: Ragged) -> np.ndarray:
    """Two sums for each, of its bytes in fours, with a random weight for each position."""
    lengths = ids.lengths
    counts = lengths // 4 + 1
    bounds = offsets_of(counts)
    positions = np.arange(bounds[-1]) - np.repeat(bounds[:-1], counts)
    padded = np.append(ids.values, np.zeros(4, np.uint8))
    from_any_byte = np.ndarray(len(padded) - 3, "<u4", padded, strides=(1,))
    words = from_any_byte[np.repeat(ids.offsets[:-1], counts) + 4 * positions].astype(np.uint64)
    # A 1 takes the place of what follows the id, so that no final zero goes unseen.
    end, lasts = (1 << 8 * (lengths % 4)).astype(np.uint64), bounds[1:] - 1
    words[lasts] = words[lasts] & (end - 1) | end
    noise = np.frombuffer(hashlib.shake_128().digest(16 * int(counts.max(initial=0))), np.uint64)
    sums = (np.add.reduceat(words * noise[word::2][positions], bounds[:-1]) for word in range(2))
    return np.column_stack(list(sums))


class Repeats:
    def __init__(self, scratch: IO[bytes]) -> None:
        self._scratch = scratch
        self._held: list[np.ndarray] = []
        self._count = self._spilled = 0
        self._runs: list[np.ndarray] = []  # where each of a run's ranges starts in the file

    def add(self, hashes: np.ndarray) -> None:
        """The next ids, as `hashes_of` gives them."""
        indices = np.arange(self._count, self._count + len(hashes), dtype=np.uint64)
        self._held.append(np.column_stack([hashes, indices]))
        self._count += len(hashes)
        if self._count - self._spilled >= RUN_IDS:
            self._spill()

    def firsts(self) -> Iterator[np.ndarray]:
        """Where each repeated id first occurs, in no order and in parts. Add none afterwards."""
        for entries in self._ranges():
            entries = _first_two(entries)
            yield entries[:-1, _INDEX][_same_as_later(entries, 1)].astype(np.int64)

    def _spill(self) -> None:
        run = _first_two(np.concatenate(self._held))
        ranges = np.searchsorted(run[:, _HIGH] >> 64 - RANGE_BITS, np.arange(2**RANGE_BITS + 1))
        self._runs.append(self._scratch.tell() + _ENTRY_BYTES * ranges)
        self._scratch.write(run.data)
        self._held, self._spilled = [], self._count

    def _ranges(self) -> Iterator[np.ndarray]:
        if not self._runs:
            yield np.concatenate(self._held)
            return
        if self._count > self._spilled:
            self._spill()
        parts = min(len(self._runs), 2**RANGE_BITS)
        for low, high in pairwise(2**RANGE_BITS * part // parts for part in range(parts + 1)):
            content = bytearray()
            for run in self._runs:
                self._scratch.seek(run[low])
                content += self._scratch.read(run[high] - run[low])
            yield np.frombuffer(content, np.uint64).reshape(-1, 3)


def _first_two(entries: np.ndarray) -> np.ndarray:
    """By hash, and no more than two of each: one id may be on every record of a file."""
    entries = entries.take(np.argsort(entries[:, _HIGH]), axis=0)
    if not (entries[1:, _HIGH] == entries[:-1, _HIGH]).any():
        return entries
    entries = entries.take(np.lexsort((entries[:, _INDEX], entries[:, _HIGH])), axis=0)
    return np.delete(entries, np.flatnonzero(_same_as_later(entries, 2)) + 2, axis=0)


def _same_as_later(entries: np.ndarray, distance: int) -> np.ndarray:
    earlier, later = entries[:-distance], entries[distance:]
    return (earlier[:, _HIGH] == later[:, _HIGH]) & (earlier[:, _LOW] == later[:, _LOW])
