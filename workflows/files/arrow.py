"""Arrow arrays made straight from buffers, for readers and writers alike."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pairmill.kernels.ragged import Ragged, offsets_of
from pairmill.pipeline.dataset import Dataset


def number_array(values: np.ndarray, missing: np.ndarray | None = None) -> pa.Array:
    """As `pyarrow.array`, which would import pandas and so double a small command's time."""
    valid = None
    if missing is not None and missing.any():
        valid = pa.py_buffer(np.packbits(~missing, bitorder="little"))
    data = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [valid, data])


def text_array(utf8: np.ndarray, offsets: np.ndarray) -> pa.Array:
    """String i is `utf8[offsets[i]:offsets[i + 1]]`."""
    buffers = [None, pa.py_buffer(offsets.astype(np.int64, copy=False)), pa.py_buffer(utf8)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def text_bytes(strings: pa.Array) -> Ragged:
    """The reverse of `text_array`, without a copy of the text."""
    _, offsets, utf8 = strings.buffers()
    whole = Ragged(np.frombuffer(utf8 or b"", np.uint8), np.frombuffer(offsets, np.int64))
    return whole.part(range(strings.offset, strings.offset + len(strings)))


def string_array(strings: Iterable[str]) -> pa.Array:
    encoded = [string.encode() for string in strings]
    offsets = offsets_of(np.fromiter(map(len, encoded), np.int64))
    return text_array(np.frombuffer(b"".join(encoded), np.uint8), offsets)


@dataclass(frozen=True)
class Strings:
    """Strings that reach workers as a file to map, and of which only those taken are read."""

    data: Dataset

    @classmethod
    def of(cls, strings: pa.Array) -> "Strings":
        text = text_bytes(strings.cast(pa.large_string()))
        return cls(Dataset(utf8=text.values, offsets=text.offsets))

    def take(self, indices: np.ndarray) -> pa.Array:
        return text_array(self.data["utf8"], self.data["offsets"]).take(number_array(indices))
