"""Writing a job's results as one `.npy` file, which may be larger than memory."""

import io
import math
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from pairmill.pipeline.errors import InputError
from pairmill.pipeline.job import Result, Writer
from pairmill.pipeline.planning import Tile
from pairmill.workflows.files.names import COMPRESSED
from pairmill.workflows.files.output import check_format
from pairmill.workflows.files.streams import is_stream


def check_out(out: object) -> None:
    if out is not None and (not isinstance(out, str | os.PathLike) or is_stream(out)):
        raise InputError("out must be the name of a .npy file")
    check_format(out, [".npy"])
    if Path(out or "").suffix.lower() in COMPRESSED:
        raise InputError(f"cannot write {out}: the array is mapped, so it cannot be compressed")


@dataclass(frozen=True)
class MatrixWriter(Writer):
    """For results whose array `field` has an entry for each of a tile's pairs."""

    in_place = True

    field: str
    shape: tuple[int, int]
    dtype: np.dtype

    def check_room(self, path: Path) -> None:
        size = math.prod(self.shape) * self.dtype.itemsize
        if size > (free := shutil.disk_usage(path.resolve().parent).free):
            raise InputError(
                f"cannot write {path}: {self.shape[0]:,} × {self.shape[1]:,} {self.field} "
                f"need {size / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are free"
            )

    def head(self) -> bytes:
        return _header(self.dtype, self.shape)

    def render(self, tile: Tile, result: Result) -> Iterator[memoryview]:
        yield _bytes_of(result[self.field])

    def place(self, tile: Tile, result: Result, descriptor: int) -> None:
        block, start = result[self.field], len(self.head())
        runs = [block] if len(tile.columns) == self.shape[1] else block
        for row, run in zip(tile.rows, runs, strict=False):
            offset = start + (row * self.shape[1] + tile.columns.start) * self.dtype.itemsize
            left = _bytes_of(run)
            while left:
                written = os.pwrite(descriptor, left, offset)
                left, offset = left[written:], offset + written


@dataclass(frozen=True)
class RowsWriter(Writer):
    """For an array of `height` rows whose type and other sides only the first result tells."""

    field: str
    height: int

    def render(self, tile: Tile, result: Result) -> Iterator[memoryview]:
        if self.field not in result:
            raise InputError("out takes a single array, not a tuple of them")
        part = io.BytesIO()
        np.save(part, result[self.field])
        yield part.getbuffer()

    def join(self, parts: Iterator[bytes | memoryview], file: IO[bytes]) -> None:
        arrays = (np.load(io.BytesIO(part)) for part in parts)
        first = next(arrays)
        file.write(_header(first.dtype, (self.height, *first.shape[1:])))
        for array in chain([first], arrays):
            if (array.dtype, array.shape[1:]) != (first.dtype, first.shape[1:]):
                kinds = [f"{it.dtype}{list(it.shape[1:])}" for it in (first, array)]
                raise InputError(f"out needs rows of one kind, not {' and '.join(kinds)}")
            file.write(_bytes_of(array))


def _header(dtype: np.dtype, shape: tuple[int, ...]) -> bytes:
    file, facts = io.BytesIO(), {"descr": npy.dtype_to_descr(dtype), "fortran_order": False}
    npy.write_array_header_1_0(file, facts | {"shape": shape})
    return file.getvalue()


def _bytes_of(array: np.ndarray) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
