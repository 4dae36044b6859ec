"""Writing a result so that it appears whole or not at all."""

import bz2
import gzip
import lzma
import os
import shutil
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from pathlib import Path
from typing import IO, Any

from pairmill.pipeline.errors import InputError, RunError
from pairmill.workflows.files.names import STDOUT, PathLike, suffix_of

_COMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": lambda file: gzip.GzipFile("", "wb", 6, file, mtime=0),  # the same bytes every time
    ".bz2": lambda file: bz2.BZ2File(file, "wb"),
    ".xz": lambda file: lzma.LZMAFile(file, "wb", preset=1),  # noqa: SIM115 (higher ones crawl)
    ".zst": lambda file: import_module("xopen").xopen(file, "wb", threads=0, format="zst"),
}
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
            probe = _partial_name(target)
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


def _partial_name(target: Path) -> Path:
    return target.with_name(f".{target.name[:40]}.{uuid.uuid4().hex[:8]}.partial")


@contextmanager
def open_output(path: PathLike | None) -> Iterator[IO[bytes]]:
    """Stdout for None or "-"; otherwise a file that takes its name only if the block succeeds."""
    to_stdout = path is None or os.fspath(path) == STDOUT
    try:
        if path is None or to_stdout:
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif _is_stream(Path(path)) and not Path(path).is_dir():
            with Path(path).open("wb") as stream:
                yield stream
        else:
            check_writable(path)
            with _replacing(Path(path).resolve()) as file:
                yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        place = "standard output" if to_stdout else path
        raise RunError(f"cannot write {place}: {error.strerror or error}") from error


@contextmanager
def open_compressing(path: PathLike | None) -> Iterator[IO[bytes]]:
    """As `open_output`, and compressed if the name ends in .gz, .bz2, .xz or .zst."""
    compress = _COMPRESSORS.get(Path(path or "").suffix.lower(), nullcontext)
    with open_output(path) as file, compress(file) as compressing:
        yield compressing


@contextmanager
def _replacing(target: Path) -> Iterator[IO[bytes]]:
    partial = _partial_name(target)
    try:
        unnamed = _open_unnamed(target.parent)
        with unnamed or partial.open("x+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
            if unnamed:  # Python follows the link in /proc only if it is given some `dir_fd`
                os.link(f"/proc/self/fd/{file.fileno()}", partial, src_dir_fd=file.fileno())
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _open_unnamed(folder: Path) -> IO[bytes] | None:
    """A file that even kill -9 cannot leave behind, where the file system has such a thing."""
    if not Path("/proc/self/fd").is_dir():
        return None
    try:
        return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666), "r+b")
    except OSError:
        return None
