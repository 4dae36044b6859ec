"""A job's large input: flat arrays that reach workers as files to map, never as messages."""

import mmap
import shutil
import uuid
import weakref
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Literal

import numpy as np

from pairmill.pipeline.disk.private_folders import private_folder
from pairmill.pipeline.errors import RunError
from pairmill.pipeline.execute.cache import forget


@dataclass(frozen=True)
class MappedFile:
    """Where an array lies in a file."""

    path: Path
    dtype: np.dtype
    shape: tuple[int, ...]
    offset: int
    order: Literal["C", "F"]

    def open(self) -> np.ndarray:
        if 0 in self.shape:  # nothing cannot be mapped
            return np.empty(self.shape, self.dtype)
        mapped = np.memmap(self.path, self.dtype, "r", self.offset, self.shape, self.order)
        return np.asarray(mapped)


class Dataset:
    """Named host arrays that do not change. Index it by name.

    What is staged or cached for a dataset lasts as long as the object does.
    """

    def __init__(self, **arrays: np.ndarray) -> None:
        self.token = uuid.uuid4().hex
        self.derived: frozenset[str] = frozenset()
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

    def stage(self, parent: Path) -> None:
        """Write each array that is not yet in a file to a private folder under `parent`."""
        missing = [name for name in self._arrays if not self._is_staged(name, parent)]
        if not missing:
            return
        folder = private_folder(parent, "inputs")
        remove = weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        try:
            files = {name: _save(folder / f"{name}.npy", self._arrays[name]) for name in missing}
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
        unstaged = {name: a for name, a in self._arrays.items() if name not in self._files}
        return vars(self) | {"_arrays": unstaged}


def _save(path: Path, array: np.ndarray) -> MappedFile:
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
    if root.mode != "r":
        root.flush()
    offset = root.offset + array.ctypes.data - root.ctypes.data
    path = Path(root.filename).resolve()
    return MappedFile(path, array.dtype, array.shape, offset, _order_of(array))
