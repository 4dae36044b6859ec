"""Results on disk: checksummed records, appended to files that each have one writer.

A record counts only once it is whole, so a write is atomic whenever the process dies.
docs/reliability.md specifies the layout.
"""

import io
import logging
import os
import struct
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, cast

import numpy as np
import xxhash

from pairmill.pipeline.errors import writing
from pairmill.pipeline.job import Result

log = logging.getLogger("pairmill")

Stage = Literal["compute", "finish", "merge"]

MAGIC = b"pairtile"
HEADER = struct.Struct("<8sQQ16s")  # magic, the result's number, the payload's length, checksum

_appending = threading.Lock()  # a worker may have several threads


@dataclass(frozen=True)
class Pack:
    """One file. `run_id` ties each record to its run."""

    path: Path
    stage: Stage
    run_id: str
    place: str  # what an error calls it

    def save(self, number: int, result: Result) -> "Record":
        archive = io.BytesIO()
        np.savez(archive, **cast(Any, result))
        payload = archive.getbuffer()
        header = HEADER.pack(MAGIC, number, len(payload), self.checksum(number, payload))
        with writing(self.place), _appending:
            offset = self.path.stat().st_size if self.path.exists() else 0
            try:
                with self.path.open("ab") as file:
                    file.writelines((header, payload))
            except BaseException:
                with suppress(OSError):
                    _cut(self.path, offset)
                raise
        return Record(self, number, offset, len(payload))

    def checksum(self, number: int, payload: bytes | memoryview) -> bytes:
        state = xxhash.xxh3_128(f"{self.run_id} {self.stage} {number}".encode())
        state.update(payload)
        return state.digest()


class Record(NamedTuple):
    """Where a result lies. This is what travels in its place."""

    pack: Pack
    number: int
    offset: int
    size: int

    def load(self) -> Result | None:
        """None if it has been damaged or lost."""
        with suppress(OSError, struct.error), self.pack.path.open("rb") as file:
            file.seek(self.offset)
            *_, checksum = HEADER.unpack(file.read(HEADER.size))
            payload = file.read(self.size)
            if self.pack.checksum(self.number, payload) == checksum:
                with np.load(io.BytesIO(payload), allow_pickle=False) as archive:
                    return dict(archive)
        return None


@dataclass(frozen=True)
class Packs:
    """A folder of them."""

    folder: Path
    run_id: str
    place: str

    def named(self, stage: Stage, name: str) -> Pack:
        return Pack(self.folder / f"{stage}-{name}.pack", stage, self.run_id, self.place)

    def recover(self, stage: Stage, count: int) -> dict[int, Record]:
        """The records numbered below `count`, by their headers. Payloads are checked on loading.

        Files sort by age, so a later record replaces a damaged one.
        """
        records = {}
        for path in sorted(self.folder.glob(f"{stage}-*.pack")):
            pack, end = Pack(path, stage, self.run_id, self.place), 0
            for number, offset, size in _headers(path):
                if number >= count:
                    break
                records[number] = Record(pack, number, offset, size)
                end = offset + HEADER.size + size
            if not end or end < path.stat().st_size:
                message = "warning: %s is cut short or damaged; computing what it lacks again"
                log.warning(message, path)
                _cut(path, end)
        return records


def count_tiles(folder: Path) -> int:
    """How many tiles are saved there. A run may be adding to them."""
    numbers: set[int] = set()
    for path in folder.glob("compute-*.pack"):
        with suppress(OSError):
            numbers.update(number for number, _, _ in _headers(path))
    return len(numbers)


def _headers(path: Path) -> Iterator[tuple[int, int, int]]:
    """The number, offset and size of each record, up to the first that is not whole."""
    length, offset = path.stat().st_size, 0
    with path.open("rb") as file:
        while len(header := file.read(HEADER.size)) == HEADER.size:
            magic, number, size, _ = HEADER.unpack(header)
            if magic != MAGIC or offset + HEADER.size + size > length:
                return
            yield number, offset, size
            offset = file.seek(size, os.SEEK_CUR)


def _cut(path: Path, length: int) -> None:
    if length:
        os.truncate(path, length)
    else:
        path.unlink()
