"""Writing a result so that it appears whole or not at all."""

import io
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import IO

from pairmill.pipeline.disk.atomic import draft_name, opened
from pairmill.pipeline.errors import InputError, writing
from pairmill.workflows.files.names import STDOUT, PathLike, suffix_of

# The higher levels of xz crawl.
_LEVELS = {".gz": 6, ".bz2": 9, ".xz": 1, ".zst": 3}
# Under any other name, a table is TSV.
_NOT_TABLES = ".npy .npz .mtx .h5 .h5ad .json .xls .xlsx .arrow .feather .zip"


def check_table_name(path: PathLike | None, *, also: tuple[str, ...] = ()) -> None:
    """Refuse a name that promises some other format. The caller `also` writes these endings."""
    if suffix_of(path) in _NOT_TABLES.split() and not str(path).lower().endswith(also):
        choices = ", ".join([*also, ".tsv", ".csv"])
        raise InputError(f"cannot write {path}: choose {choices} or .parquet")


def check_text_name(path: PathLike | None, advice: str, *, also: tuple[str, ...] = ()) -> None:
    """As `check_table_name`, for text that is meant for reading."""
    suffix = suffix_of(path)
    if suffix in [*_NOT_TABLES.split(), ".csv", ".parquet", ".pq"] and suffix not in also:
        raise InputError(f"cannot write {path}: choose {' or '.join(['.txt', *also])}; {advice}")


def check_writable(path: PathLike) -> None:
    """Refuse, before any work is done, a path that could not be written after it."""
    if os.fspath(path) == STDOUT:
        return
    target = Path(path).resolve()
    if target.is_dir():
        cause = "it is a folder"
    elif not target.parent.is_dir():
        cause = f"there is no folder {target.parent}"
    elif target.exists() and not os.access(target, os.W_OK):
        cause = "it is read-only"
    elif _is_stream(Path(path)):
        return
    else:
        try:
            probe = draft_name(target)
            probe.touch()
            probe.unlink()
            return
        except OSError as error:
            cause = error.strerror or str(error)
    raise InputError(f"cannot write {os.fspath(path)}: {cause}")


def check_outputs(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None]) -> None:
    """As `check_writable`, and refuse an output that would replace an input or another output."""
    taken = {Path(name).resolve() for name in inputs if name}
    for name in outputs:
        if name is None or os.fspath(name) == STDOUT:
            continue
        check_writable(name)
        if (path := Path(name).resolve()) in taken:
            raise InputError(f"cannot write {name}: this command already reads or writes it")
        if not _is_stream(path):
            taken.add(path)


def _is_stream(path: Path) -> bool:
    """A device or a pipe, such as /dev/null, which a rename would replace."""
    return path.exists() and not path.is_file()


@contextmanager
def destination(path: PathLike | None) -> Iterator[Path | IO[bytes]]:
    """An open stream for stdout (None or "-"), a pipe or a device; otherwise the checked path."""
    to_stdout = path is None or os.fspath(path) == STDOUT
    with writing("standard output" if to_stdout else path):
        if path is None or to_stdout:
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif _is_stream(Path(path)) and not Path(path).is_dir():
            with Path(path).open("wb") as stream:
                yield stream
        else:
            check_writable(path)
            yield Path(path)


@contextmanager
def open_output(path: PathLike | None) -> Iterator[IO[bytes]]:
    """A stream, or a file that takes its name only if the block succeeds."""
    with destination(path) as target, opened(target) as file:
        yield file


@contextmanager
def open_compressing(path: PathLike | None) -> Iterator[IO[bytes]]:
    """As `open_output`, and compressed if the name asks for it."""
    with open_output(path) as file, compressing(file, path) as inner:
        yield inner


def compressing(file: IO[bytes], name: PathLike | None) -> AbstractContextManager[IO[bytes]]:
    if (suffix := Path(name or "").suffix.lower()) not in _LEVELS:
        return nullcontext(file)
    from xopen import xopen

    return xopen(file, "wb", _LEVELS[suffix], threads=0, format=suffix[1:])


def compressed(text: bytes | memoryview, name: PathLike | None) -> bytes | memoryview:
    """One part of a file. Each of these formats lets compressed parts follow one another."""
    if Path(name or "").suffix.lower() not in _LEVELS:
        return text
    packed = io.BytesIO()
    with compressing(packed, name) as file:
        file.write(text)
    return packed.getvalue()
