"""Dask collections as files to map, which the workers that compute the chunks write.

A chunk's place is known only once all are computed, so each is saved by itself and then moved.
"""

import math
import os
import shutil
import socket
import sys
import tempfile
import uuid
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pairmill.pipeline.dataset import STAGING_ADVICE, MappedFile, save_array
from pairmill.pipeline.disk.private_folders import private_folder
from pairmill.pipeline.errors import InputError, RunError, writing
from pairmill.pipeline.execute.executors import open_client
from pairmill.pipeline.options import RunOptions

Arrays = dict[str, np.ndarray]
Flatten = Callable[[Any, str], Arrays]
"""Checks a chunk of whole rows, which messages call by the string, and gives its arrays."""

BAND_BYTES = 2**28  # a row of dense chunks is joined in one task, so a larger one is cut first
ALIGNMENT = 64


class Staged(NamedTuple):
    """`shape` is what the chunks turned out to have, whatever the collection declared."""

    arrays: Arrays
    shape: tuple[int, ...]


class _Part(NamedTuple):
    name: str
    shape: tuple[int, ...]
    files: dict[str, MappedFile]
    last_offset: int


def stage(collection: Any, name: str, flatten: Flatten, options: RunOptions) -> Staged:
    """The chunks' arrays end to end, as maps of files that last as long as the maps do.

    An array named "offsets" starts at 0 in each chunk, and runs on through the whole.
    """
    with scheduler_for(collection, name, options) as scheduler:
        folder = private_folder(_staging_of(scheduler), "chunks")
        try:
            chunks = _chunks(collection)
            save = partial(_save, flatten, folder, name, chunks.shape[1:])
            saves = [partial(save, number) for number in range(len(chunks))]
            parts = _alike(_compute("stage", saves, chunks, scheduler))
            wholes, moves = _lay_out(parts, folder / "whole")
            _compute("join", moves, np.empty((len(moves), 0)), scheduler)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
    mapped = np.memmap(folder / "whole", np.uint8, "r")
    weakref.finalize(mapped.base, shutil.rmtree, folder, ignore_errors=True)
    arrays = {
        key: np.ndarray(whole.shape, whole.dtype, mapped, whole.offset)
        for key, whole in wholes.items()
    }
    return Staged(arrays, (sum(part.shape[0] for part in parts), *parts[0].shape[1:]))


@contextmanager
def scheduler_for(collection: Any, name: str, options: RunOptions) -> Iterator[Any]:
    """What to compute a collection with. A persisted one can only be computed where it is."""
    held = sys.modules["distributed"].futures_of(collection) if "distributed" in sys.modules else []
    with open_client(held[0].client if held else options.get("client")) as client:
        try:
            yield client or ("threads" if client is False else None)
        except Exception as error:
            if not isinstance(error, InputError | RunError):
                error.add_note(f"Dask was computing the chunks of {name}")
            raise


def _staging_of(scheduler: Any) -> Path:
    if scheduler in (None, "threads"):
        return Path(tempfile.gettempdir())
    from pairmill.pipeline.cluster.connection import settings_of

    return settings_of(scheduler).staging


def _compute(verb: str, calls: list[Any], chunks: np.ndarray, scheduler: Any) -> list[Any]:
    """Each call on its row of `chunks`. A `delayed` for each would take quadratic time."""
    from dask.delayed import Delayed
    from dask.highlevelgraph import HighLevelGraph
    from dask.task_spec import List, Task, TaskRef

    name, layer = f"pairmill-{verb}-{uuid.uuid4().hex}", dict[Any, Any]()
    for number, (call, row) in enumerate(zip(calls, chunks, strict=True)):
        layer[name, number] = Task((name, number), call, *(TaskRef(it.key) for it in row.flat))
    layer[name] = Task(name, list, List(*map(TaskRef, layer)))
    graph = HighLevelGraph.from_collections(name, layer, list(chunks.flat[:1]))  # they share one
    return Delayed(name, graph).compute(scheduler=scheduler)


def _chunks(collection: Any) -> np.ndarray:
    """As `delayed` objects, in a row for each run of rows."""
    if not hasattr(collection, "numblocks"):
        return np.fromiter(collection.to_delayed(), object)[:, None]
    array = collection if collection.ndim else collection[None]
    size = max(array.chunks[0]) * math.prod(array.shape[1:]) * array.itemsize
    cuttable = isinstance(array._meta, np.ndarray) and not array.dtype.hasobject
    if cuttable and size > BAND_BYTES and array.npartitions > array.numblocks[0]:
        array = array.rechunk(("auto", *[-1] * (array.ndim - 1)), method="tasks")
    return array.to_delayed()[:, None]


def _save(
    flatten: Flatten, folder: Path, name: str, grid: tuple[int, ...], number: int, *row: Any
) -> _Part:
    from dask.array.core import concatenate3, reshapelist

    _check_reach(folder)
    chunk = row[0] if len(row) == 1 else concatenate3(reshapelist(grid, row))
    name = f"{name}, chunk {number}"
    arrays, last_offset = flatten(chunk, name), 0
    if "offsets" in arrays:
        arrays["offsets"], last_offset = arrays["offsets"][1:], int(arrays["offsets"][-1])
    with writing(f"to the staging folder {folder}"):
        files = {key: save_array(folder / f"{number}-{key}", arrays[key]) for key in arrays}
    return _Part(name, np.shape(chunk), files, last_offset)


def _check_reach(folder: Path) -> None:
    if not os.access(folder, os.W_OK):
        host = socket.gethostname()
        raise RunError(f"a worker on {host} cannot write in {folder}; {STAGING_ADVICE}")


def _alike(parts: Sequence[_Part]) -> Sequence[_Part]:
    """Without the empty ones, whose types and widths Dask often leaves wrong."""
    first, *others = parts = [part for part in parts if part.shape[0]] or parts[:1]
    for part in others:
        if part.shape[1:] != first.shape[1:]:
            shapes = f"{part.name} has the shape {part.shape}, but {first.name} has {first.shape}"
            raise InputError(f"{shapes}; they may differ only in their rows")
        if part.files.keys() != first.files.keys():
            raise InputError(f"{part.name} holds another kind of data than {first.name}")
    return parts


def _lay_out(parts: Sequence[_Part], path: Path) -> tuple[dict[str, MappedFile], list[Any]]:
    """The whole arrays' places in a blank file, and the calls that fill it."""
    wholes, moves, size = {}, [], 0
    for key in parts[0].files:
        files, runs_on = [part.files[key] for part in parts], key == "offsets"
        dtype, row = np.result_type(*{file.dtype for file in files}), files[0].shape[1:]
        rows, base, row_bytes = int(runs_on), 0, dtype.itemsize * math.prod(row)
        for part, file in zip(parts, files, strict=True):
            moves.append(partial(_move, file, dtype, base, path, size + rows * row_bytes))
            rows, base = rows + file.shape[0], base + runs_on * part.last_offset
        wholes[key] = MappedFile(path, dtype, (rows, *row), size, "C")
        size += (rows * row_bytes // ALIGNMENT + 1) * ALIGNMENT
    with writing(f"to the staging folder {path.parent}"), path.open("wb") as blank:
        blank.truncate(size)
    return wholes, moves


def _move(part: MappedFile, dtype: np.dtype, base: int, path: Path, offset: int) -> None:
    """Emptying the part frees its room, and tells a repeat of this task that it is done."""
    _check_reach(path.parent)
    with writing(f"to the staging folder {path.parent}"):
        if part.path.stat().st_size:
            array = np.ascontiguousarray(part.open(), dtype)
            with path.open("r+b") as file:
                file.seek(offset)
                file.write((array + base if base else array).reshape(-1).view(np.uint8).data)
            os.truncate(part.path, 0)
