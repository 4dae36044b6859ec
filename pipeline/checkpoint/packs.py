"""Results on disk: checksummed records, appended to files that each have one writer.

A record counts only once it is whole, so a write is atomic whenever the process dies.
docs/reliability.md specifies the layout.
"""

import logging
import os
import struct
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import xxhash

from pairmill.pipeline.checkpoint.payload import decode, encode
from pairmill.pipeline.errors import writing
from pairmill.pipeline.job import Result

log = logging.getLogger("pairmill")

Stage = Literal["compute", "finish", "merge"]

MAGIC = b"pairtile"
HEADER = struct.Struct("<8sQQ16s")  # magic, the result's number, the payload's length, checksum

_LOCKS = [threading.Lock() for _ in range(64)]  # by file: a worker may have several threads


@dataclass(frozen=True)
class Pack:
    """One file. `run_id` ties each record to its run."""

    path: Path
    stage: Stage
    run_id: str
    place: str  # what an error calls it

    def save(self, number: int, result: Result) -> "Record":
        pieces = encode(result)
        size = sum(map(len, pieces))
        header = HEADER.pack(MAGIC, number, size, self.checksum(number, pieces))
        with writing(self.place), self._appending, self.path.open("ab") as file:
            offset = file.tell()
            try:
                file.writelines([header, *pieces])
                file.flush()
            except BaseException:
                with suppress(OSError):
                    file.close()
                with suppress(OSError):
                    _cut(self.path, offset)
                raise
        return Record(self, number, offset, size)

    @property
    def _appending(self) -> "threading.Lock":
        return _LOCKS[hash(self.path) % len(_LOCKS)]

    def checksum(self, number: int, pieces: Iterable[bytes | bytearray | memoryview]) -> bytes:
        state = xxhash.xxh3_128(f"{self.run_id} {self.stage} {number}".encode())
        for piece in pieces:
            state.update(piece)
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
            file.readinto(payload := bytearray(self.size))
            if self.pack.checksum(self.number, [payload]) == checksum:
                return decode(payload)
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
