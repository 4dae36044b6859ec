"""Knowing a Parquet file, and opening one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from pairmill.pipeline.errors import InputError
from pairmill.workflows.files.names import STDIN, PathLike

# Text may begin with "PAR1" too. A page and the footer both open with the byte that follows here.
PARQUET_START = b"PAR1\x15"


def is_parquet(path: PathLike) -> bool:
    try:
        if os.fspath(path) == STDIN or not Path(path).is_file():
            return False
        with Path(path).open("rb") as file:
            return file.read(len(PARQUET_START)) == PARQUET_START
    except OSError:
        return False  # the text reader reports it


@contextmanager
def open_parquet(source: PathLike | IO[bytes], name: str) -> Iterator[Any]:
    """A `ParquetFile`. Damage that shows within the block is blamed on it."""
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(source) as file:
            yield file
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(f"{name}: not a readable Parquet file ({error})") from error
