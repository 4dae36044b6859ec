"""Outputs that are written in place: pipes, devices, and files that the caller has opened."""

import fcntl
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from pairmill.workflows.files.names import STDOUT, PathLike

MOST_LINKS = 40  # as many as Linux follows


def is_stream(path: PathLike) -> bool:
    """Whether a rename would destroy what the name stands for: /dev/null, or a shell's `>> log`."""
    if os.fspath(path) == STDOUT or _descriptor_entry(path):
        return True
    try:
        return stat.S_IFMT(Path(path).stat().st_mode) not in (stat.S_IFREG, stat.S_IFDIR)
    except OSError:
        return False


def is_open(path: PathLike) -> bool:
    """Whether a stream can be written."""
    if _is_stdout(path):
        return sys.stdout is not None
    if (descriptor := _own_descriptor(path)) is None:
        return os.access(path, os.W_OK)
    try:
        return fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY
    except (OSError, OverflowError):
        return False


@contextmanager
def open_stream(path: PathLike) -> Iterator[IO[bytes]]:
    if _is_stdout(path):
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif (descriptor := _own_descriptor(path)) is not None:
        # Opened anew, a file would lose the position that it shares with the shell.
        with os.fdopen(descriptor, "wb", closefd=False) as stream:
            yield stream
    else:
        with Path(path).open("ab") as stream:
            yield stream


def hold_standard_streams() -> None:
    """Fill those that were closed, or the next file to be opened would receive their text."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    if sys.stderr is None:  # `print` would fall back on stdout
        sys.stderr = os.fdopen(2, "w", errors="backslashreplace")


def _is_stdout(path: PathLike) -> bool:
    return os.fspath(path) == STDOUT or _own_descriptor(path) == 1


def _own_descriptor(path: PathLike) -> int | None:
    entry = _descriptor_entry(path)
    is_own = entry is not None and entry.is_relative_to(os.path.realpath("/proc/self"))
    return int(entry.name) if entry and is_own else None


def _descriptor_entry(path: PathLike) -> Path | None:
    """The /proc/PID/fd/N to which a name such as /dev/stdout leads."""
    link = Path(path)
    for _ in range(MOST_LINKS):
        link = Path(os.path.realpath(link.parent), link.name)
        if link.is_relative_to("/proc") and link.parent.name == "fd" and link.name.isdecimal():
            return link
        try:
            link = link.parent / link.readlink()
        except OSError:
            break
    return None
