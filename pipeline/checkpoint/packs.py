"""Finished tiles on disk: checksummed records, appended to a bounded number of files.

A record counts only once it is whole, so a write is atomic whenever the process dies.
docs/reliability.md specifies the layout.
"""

import io
import logging
import os
import struct
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numpy as np
import xxhash

from pairmill.pipeline.job import Result

log = logging.getLogger("pairmill")

MOST_FILES = 2048  # for each stage; shared file systems suffer from many small files
MAGIC = b"pairtile"
HEADER = struct.Struct("<8sQQ16s")  # magic, tile number, length of the payload, checksum
ABSENT = -1


class Packs:
    """The results of tasks 0 to `count` - 1 of one stage. `run_id` ties each record to its run."""

    def __init__(self, folder: Path, stage: str, count: int, run_id: str) -> None:
        self._folder, self._stage, self._run_id = folder, stage, run_id
        self._per_file = max(1, -(-count // MOST_FILES))
        self._offsets = np.full(count, ABSENT, np.int64)
        present = set(folder.iterdir())
        for first in range(0, count, self._per_file):
            if self._path(first) in present:
                self._scan(first)

    def __contains__(self, number: int) -> bool:
        return bool(self._offsets[number] != ABSENT)

    def __len__(self) -> int:
        return int(np.count_nonzero(self._offsets != ABSENT))

    def save(self, number: int, result: Result) -> None:
        archive = io.BytesIO()
        np.savez(archive, **cast(Any, result))
        payload, path = archive.getvalue(), self._path(number)
        offset = path.stat().st_size if path.exists() else 0
        try:
            with path.open("ab") as file:
                file.write(HEADER.pack(MAGIC, number, len(payload), self._sum(number, payload)))
                file.write(payload)
        except BaseException:
            with suppress(OSError):
                _cut(path, offset)
            raise
        self._offsets[number] = offset

    def load(self, number: int) -> Result | None:
        """The saved result, or None with a warning if it has been damaged."""
        path = self._path(number)
        with suppress(OSError, struct.error), path.open("rb") as file:
            file.seek(self._offsets[number])
            _, _, length, checksum = HEADER.unpack(file.read(HEADER.size))
            payload = file.read(length)
            if self._sum(number, payload) == checksum:
                with np.load(io.BytesIO(payload), allow_pickle=False) as archive:
                    return dict(archive)
        log.warning("warning: %s is damaged; computing tile %d again", path, number)
        self._offsets[number] = ABSENT
        return None

    def _scan(self, first: int) -> None:
        """Index one file by its headers. Payloads are checked when they are needed."""
        path, numbers = self._path(first), range(len(self._offsets))[first:][: self._per_file]
        size, offset = path.stat().st_size, 0
        with path.open("rb") as file:
            while len(header := file.read(HEADER.size)) == HEADER.size:
                magic, number, length, _ = HEADER.unpack(header)
                if magic != MAGIC or number not in numbers or file.tell() + length > size:
                    break
                self._offsets[number] = offset  # a later record replaces a damaged one
                offset = file.seek(length, os.SEEK_CUR)
        if offset < size or not size:
            log.warning("warning: %s is cut short or damaged; computing what it lacks again", path)
            _cut(path, offset)

    def _path(self, number: int) -> Path:
        return self._folder / f"{self._stage}-{number // self._per_file:04}.pack"

    def _sum(self, number: int, payload: bytes) -> bytes:
        state = xxhash.xxh3_128(f"{self._run_id} {self._stage} {number}".encode())
        state.update(payload)
        return state.digest()


def _cut(path: Path, length: int) -> None:
    if length:
        os.truncate(path, length)
    else:
        path.unlink()
