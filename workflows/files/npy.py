"""Arrays in `.npy` files, which are mapped and so may be larger than memory."""

import mmap
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from tokenize import TokenError
from types import SimpleNamespace
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.lib.array_utils import byte_bounds

from pairmill.pipeline.errors import InputError
from pairmill.workflows.files.names import STDIN, PathLike, name_of
from pairmill.workflows.files.reading import open_bytes

_DAMAGE = (ValueError, TypeError, IndexError, OverflowError, SyntaxError, SystemError, TokenError)


def open_npy(path: PathLike) -> np.ndarray:
    """The array in a `.npy` file: mapped, unless it is compressed or piped. Never a pickle."""
    name = name_of(path)
    with open_bytes(path) as file:
        head = file.peek(2)[:2]  # type: ignore[attr-defined]
        if head == b"PK":
            raise InputError(f"{name}: a .npz archive, not a .npy file; unzip it first")
        if head != npy.MAGIC_PREFIX[:2]:  # NumPy would take it for a pickle, and advise loading it
            raise InputError(f"{name}: not a .npy file" if head else f"{name}: the file is empty")
        if os.fspath(path) == STDIN or not file.seekable():
            return read_npy(file, name)
        with _naming_damage(name):
            array = np.load(path, mmap_mode="r")
        file.seek(array.offset + array.nbytes)
        _refuse_more(file, name)
        return array


def read_npy(file: IO[bytes], name: str) -> np.ndarray:
    """The array in a stream, such as a pipe or a member of an archive."""
    with _naming_damage(name):
        array = npy.read_array(SimpleNamespace(read=file.read))  # NumPy would seek in a real file
    _refuse_more(file, name)
    return array


def _refuse_more(file: IO[bytes], name: str) -> None:
    """`np.save` in a loop, or `cat`, leaves arrays of which `np.load` gives just the first."""
    if file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX:
        raise InputError(f"{name} holds several arrays, one after another; save them as one")


@contextmanager
def _naming_damage(name: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # of headers written by Python 2
            yield
    except InputError:
        raise
    except _DAMAGE as error:
        cause = "the .npy file is damaged or cut short"
        if re.search("Object arrays|Python objects", str(error)):
            cause = "an object array, which is a pickle; those are never loaded"
        raise InputError(f"{name}: {cause}") from error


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
