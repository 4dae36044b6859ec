"""A job's large input: flat arrays that reach workers as files to map, never as messages."""

import mmap
import os
import shutil
import socket
import sys
import uuid
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple

import numpy as np
import xxhash

from pairmill.pipeline.disk.private_folders import private_folder
from pairmill.pipeline.errors import RunError
from pairmill.pipeline.execute.cache import forget

STAGING_ADVICE = (
    "keep the inputs in a folder that all nodes share, and name one as `staging` in the cluster's "
    "file, or as TMPDIR"
)


class Stamp(NamedTuple):
    """What changes when a file is replaced or rewritten."""

    size: int
    modified: int
    inode: int
    host: str

    @classmethod
    def of(cls, path: Path) -> "Stamp":
        facts = path.stat()
        return cls(facts.st_size, facts.st_mtime_ns, facts.st_ino, socket.gethostname())

    def matches(self, other: "Stamp") -> bool:
        # Some shared file systems number a file differently on each node.
        same_file = self.inode == other.inode or self.host != other.host
        return same_file and (self.size, self.modified) == (other.size, other.modified)


@dataclass(frozen=True)
class MappedFile:
    """Where an array lies in a file. A user's own file has a `stamp`; a staged one needs none."""

    path: Path
    dtype: np.dtype
    shape: tuple[int, ...]
    offset: int
    order: Literal["C", "F"]
    stamp: Stamp | None = None

    def open(self) -> np.ndarray:
        if 0 in self.shape:  # nothing cannot be mapped
            return np.empty(self.shape, self.dtype)
        self.check_unchanged()
        mapped = np.memmap(self.path, self.dtype, "r", self.offset, self.shape, self.order)
        return np.asarray(mapped)

    def check_unchanged(self) -> None:
        with suppress(FileNotFoundError):
            if self.stamp is None or self.stamp.matches(Stamp.of(self.path)):
                return
        raise RunError(f"{self.path} was replaced, rewritten or removed while it was in use")


def digest_text(dtype: np.dtype, shape: Iterable[int], state: Any, by_columns: bool = False) -> str:
    """How a run directory knows an array. `state` is an `xxh3_128` that has had all its bytes."""
    return f"{dtype}{list(shape)}{' by columns' * by_columns} {state.hexdigest()}"


class Dataset:
    """Named host arrays that do not change. Index it by name.

    What is staged or cached for a dataset lasts as long as the object does. An ordinary pickle
    holds the arrays; `for_workers` gives one that holds their places.
    """

    def __init__(self, **arrays: np.ndarray) -> None:
        self._adopt(arrays)

    @classmethod
    def stored(cls, files: dict[str, MappedFile], digests: dict[str, str]) -> "Dataset":
        """Arrays whose file records their `digest_text`. Nothing is read, staged or digested.

        What is cached for them outlasts the object, and serves any process that opens the same
        file. A file that was written again starts afresh, as it may replace a damaged one.
        """
        written = {(file.path, file.stamp and file.stamp.modified) for file in files.values()}
        token = xxhash.xxh3_128_hexdigest(
            ascii([sorted(digests.items()), sorted(written)]).encode()
        )
        return _by_reference(token, frozenset(), files, digests)

    def _adopt(self, arrays: dict[str, np.ndarray]) -> None:
        self.token = uuid.uuid4().hex
        self.derived: frozenset[str] = frozenset()
        self.digests: dict[str, str] = {}
        self._arrays = arrays
        self._files = {name: file for name in arrays if (file := _file_of(arrays[name]))}
        self._staged_under: dict[str, Path] = {}
        weakref.finalize(self, forget, self.token)

    def with_derived(self, **arrays: np.ndarray) -> "Dataset":
        """These arrays, and more that follow from the job's inputs.

        A run directory does not compare those: a sine's last digit may differ on the next node.
        """
        whole = Dataset(**{name: self[name] for name in self.names}, **arrays)
        whole.derived = self.derived.union(arrays)
        return whole

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._arrays:
            self._arrays[name] = self._files[name].open()
        return np.asarray(self._arrays[name])

    @property
    def names(self) -> list[str]:
        return sorted({*self._arrays, *self._files})

    @property
    def paths(self) -> list[Path]:
        return [file.path for file in self._files.values()]

    @property
    def mapped(self) -> list[MappedFile]:
        """The files that are the user's own."""
        return [file for file in self._files.values() if file.stamp]

    def for_workers(self, staging: Path) -> tuple[Callable[..., "Dataset"], tuple[Any, ...]]:
        """As `__reduce__`, after writing to `staging` the arrays that are not yet in a file."""
        if missing := [name for name in self._arrays if not self._is_staged(name, staging)]:
            self._stage(missing, staging)
        return _by_reference, (self.token, self.derived, self._files, self.digests)

    def _stage(self, names: list[str], parent: Path) -> None:
        folder = private_folder(parent, "inputs")
        remove = weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        try:
            files = {name: save_array(folder / f"{name}.npy", self._arrays[name]) for name in names}
        except OSError as error:
            remove()
            raise RunError(f"cannot stage inputs in {parent}: {error.strerror or error}") from error
        self._files |= files
        self._staged_under |= dict.fromkeys(files, parent)

    def _is_staged(self, name: str, parent: Path) -> bool:
        # One cluster's workers may not see the folder that served another's.
        in_reach = self._staged_under.get(name, parent) == parent
        return in_reach and name in self._files and self._files[name].path.is_file()

    def __getstate__(self) -> dict[str, Any]:
        return {"_arrays": {name: self[name] for name in self.names}, "derived": self.derived}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The first release's pickles name the files of staged arrays in place of the arrays.
        files = state.get("_files", {})
        found = {name: np.array(file.open()) for name, file in files.items() if file.path.exists()}
        self._adopt(state["_arrays"] | found)
        self.derived = state["derived"]


def is_dask(value: object) -> bool:
    """Whether it is a Dask array, data frame or series."""
    arrays, frames = sys.modules.get("dask.array"), sys.modules.get("dask.dataframe")
    if arrays and isinstance(value, arrays.Array):
        return True
    return frames is not None and isinstance(value, frames.DataFrame | frames.Series)


def _by_reference(
    token: str, derived: frozenset[str], files: dict[str, MappedFile], digests: dict[str, str]
) -> Dataset:
    """With no finalizer: what a worker has cached outlasts the run."""
    dataset = Dataset.__new__(Dataset)
    vars(dataset).update(token=token, derived=derived, digests=digests)
    vars(dataset).update(_arrays={}, _files=files, _staged_under={})
    return dataset


def save_array(path: Path, array: np.ndarray) -> MappedFile:
    with path.open("wb") as file:
        # Given the file itself, NumPy would report a full disk without naming the cause.
        np.lib.format.write_array(SimpleNamespace(write=file.write), array, allow_pickle=False)
    offset = path.stat().st_size - array.nbytes
    return MappedFile(path, array.dtype, array.shape, offset, _order_of(array))


def _order_of(array: np.ndarray) -> Literal["C", "F"]:
    return "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"


def _file_of(array: np.ndarray) -> MappedFile | None:
    """The file behind a contiguous view of a memory map, which then needs no staging."""
    root = array
    while isinstance(root.base, np.ndarray):
        root = root.base
    if not (isinstance(root, np.memmap) and isinstance(root.base, mmap.mmap)):
        return None
    # A copy-on-write map may differ from its file.
    if root.mode == "c" or root.filename is None or not array.flags.forc:
        return None
    path = Path(root.filename).resolve()
    if not _is_mapped_from(root.ctypes.data, path):
        return None
    if root.mode != "r":
        root.flush()
    offset = root.offset + array.ctypes.data - root.ctypes.data
    return MappedFile(path, array.dtype, array.shape, offset, _order_of(array), Stamp.of(path))


def _is_mapped_from(address: int, path: Path) -> bool:
    """False if another file has taken the name since it was mapped."""
    ending = b" " + os.fsencode(path)
    lines = Path("/proc/self/maps").read_bytes().splitlines()
    spans = (line.split()[0].split(b"-") for line in lines if line.endswith(ending))
    return any(int(low, 16) <= address < int(high, 16) for low, high in spans)
