"""Arrays in `.npy` files, which are mapped and so may be larger than memory."""

import math
import mmap
import os
import warnings
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.lib.array_utils import byte_bounds

from pairmill.pipeline.errors import InputError
from pairmill.workflows.files.names import STDIN, PathLike, name_of
from pairmill.workflows.files.reading import open_bytes

MOST_UNMAPPED_BYTES = 2**34  # of a compressed or piped array, which has to fit in memory
MOST_HEADER_BYTES = 10_000


def open_npy(path: PathLike) -> np.ndarray:
    """The array in a `.npy` file: mapped, unless it is compressed or piped. Never a pickle."""
    name = name_of(path)
    with open_bytes(path) as file:
        if os.fspath(path) != STDIN and hasattr(file, "raw") and file.seekable():
            shape, order, dtype = _read_header(file, name)
            size = math.prod(shape) * dtype.itemsize
            _check_whole(name, size, os.fstat(file.fileno()).st_size - file.tell())
            if size:
                return np.memmap(path, dtype, "r", file.tell(), shape, order)
            file.seek(0)
        return read_npy(file, name)


def read_npy(file: IO[bytes], name: str) -> np.ndarray:
    """The array in a stream, such as a pipe or a member of an archive."""
    shape, order, dtype = _read_header(file, name)
    size = math.prod(shape) * dtype.itemsize
    if size > MOST_UNMAPPED_BYTES:
        raise InputError(
            f"{name}: its header claims {size:,} bytes, and the limit for an array that is read "
            f"whole, as a compressed or piped one is, is {MOST_UNMAPPED_BYTES:,}"
        )
    data = bytearray()  # grows with what arrives, not with what the header claims
    while len(data) < size and (piece := file.read(min(2**24, size - len(data)))):
        data += piece
    _check_whole(name, size, len(data))
    try:
        return np.ndarray(shape, dtype, data, order=order)
    except ValueError as error:
        raise InputError(f"{name}: the shape {shape} is impossible") from error


def _check_whole(name: str, claimed: int, held: int) -> None:
    if held < claimed:
        raise InputError(f"{name}: cut short: its header claims {claimed:,} bytes, not {held:,}")


def _read_header(file: IO[bytes], name: str) -> tuple[tuple[int, ...], Any, np.dtype]:
    magic = file.read(npy.MAGIC_LEN)
    if magic.startswith(b"PK"):
        raise InputError(f"{name}: a .npz archive, not a .npy file; unzip it first")
    if not magic.startswith(npy.MAGIC_PREFIX):
        raise InputError(f"{name}: not a .npy file" if magic else f"{name}: the file is empty")
    read = npy.read_array_header_1_0 if magic[-2] == 1 else npy.read_array_header_2_0
    try:
        with warnings.catch_warnings(action="ignore"):  # of headers written by Python 2
            shape, fortran, dtype = read(_Capped(file))  # type: ignore[arg-type]
    except (ValueError, TypeError, IndexError, SyntaxError, SystemError, TokenError) as error:
        raise InputError(f"{name}: the .npy header is damaged") from error
    if dtype.hasobject:
        raise InputError(f"{name}: an object array, which is a pickle; those are never loaded")
    if min(shape, default=0) < 0 or dtype.subdtype or len(shape) > 64:
        raise InputError(f"{name}: the .npy header is damaged")
    return tuple(map(int, shape)), "F" if fortran else "C", dtype


class _Capped:
    """NumPy allocates the length that a header claims for itself before it checks that."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def read(self, size: int) -> bytes:
        return self._file.read(size) if size <= MOST_HEADER_BYTES else b""


def release_pages(view: np.ndarray) -> None:
    """Drop a mapped view from this process's resident memory. Other arrays are left alone."""
    root: Any = view
    while isinstance(root.base, np.ndarray):
        root = root.base
    mapping = root.base
    # A copy-on-write map would lose its changes.
    if view.size and isinstance(mapping, mmap.mmap) and getattr(root, "mode", "c") != "c":
        origin = root.ctypes.data - root.offset % mmap.ALLOCATIONGRANULARITY
        low, high = (address - origin for address in byte_bounds(view))
        low -= low % mmap.PAGESIZE
        mapping.madvise(mmap.MADV_DONTNEED, low, high - low)
