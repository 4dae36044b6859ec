"""Sequences of unequal length, as one array of values and one of offsets."""

from dataclasses import dataclass

import numpy as np

LONG_RUN = 64  # from here a slice for each run is quicker than an index for each value


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    """Where each sequence starts, and then where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


@dataclass(frozen=True)
class Ragged:
    """Sequence i is `values[offsets[i]:offsets[i + 1]]`. Offsets are int64 and start at 0."""

    values: np.ndarray
    offsets: np.ndarray

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> np.ndarray:
        return self.values[self.offsets[index] : self.offsets[index + 1]]

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + self.offsets.nbytes

    def part(self, items: range) -> "Ragged":
        """A run of the sequences, sharing their values."""
        offsets = self.offsets[items.start : items.stop + 1]
        return Ragged(self.values[offsets[0] : offsets[-1]], offsets - offsets[0])

    def take(self, indices: np.ndarray) -> "Ragged":
        """A copy of the given sequences."""
        starts = self.offsets[indices]
        return gather(self.values, starts, self.offsets[indices + 1] - starts)


def gather(values: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> Ragged:
    """A copy of the runs `values[start:start + length]`."""
    offsets = offsets_of(lengths)
    if offsets[-1] > LONG_RUN * len(lengths):
        runs = zip(starts.tolist(), (starts + lengths).tolist(), strict=True)
        return Ragged(np.concatenate([values[start:stop] for start, stop in runs]), offsets)
    return Ragged(values[positions_in(starts, lengths)], offsets)


def positions_in(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Each `range(start, start + length)`, end to end."""
    offsets = offsets_of(lengths)
    positions = np.repeat(starts - offsets[:-1], lengths)
    positions += np.arange(offsets[-1])
    return positions
