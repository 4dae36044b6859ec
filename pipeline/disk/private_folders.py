"""Private folders that end with the process, and the lock that shows a folder is in use."""

import atexit
import fcntl
import os
import shutil
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO

from pairmill.pipeline.errors import RunError

_OWNER = "owner.lock"
_homes: dict[tuple[Path, int], Path] = {}


def lock(path: Path) -> IO[bytes] | None:
    """Lock until the file is closed or the process dies; None if the file system has no locks.

    Raises `BlockingIOError` if another has the lock.
    """
    file = path.open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        file.close()
        if isinstance(error, BlockingIOError):
            raise
        return None
    return file


def private_folder(parent: Path, purpose: str) -> Path:
    """A new folder that only its owner can enter. It is removed at exit, if not before."""
    try:
        return Path(tempfile.mkdtemp(prefix=f"{purpose}-", dir=_home_under(parent)))
    except OSError as error:
        raise RunError(f"cannot make a staging folder in {parent}: {error.strerror}") from error


@contextmanager
def claimed_folder(parent: Path, prefix: str) -> Iterator[Path]:
    """A private folder for the block. If the process is killed, the next such call removes it."""
    prefix += f"{socket.gethostname()}-"  # some shared file systems keep their locks to one node
    _sweep(parent, prefix)
    folder, process = Path(tempfile.mkdtemp(prefix=prefix, dir=parent)).resolve(), os.getpid()
    try:
        with lock(folder / "claim") or nullcontext():
            (folder / "claim").rename(folder / _OWNER)  # no sweep finds it before it is locked
            yield folder
    finally:
        if os.getpid() == process:  # a fork's exit leaves it to the parent
            shutil.rmtree(folder, ignore_errors=True)


def _home_under(parent: Path) -> Path:
    slot = (parent, os.getpid())
    if slot not in _homes or not _homes[slot].is_dir():
        parent.mkdir(parents=True, exist_ok=True)
        stack = ExitStack()
        _homes[slot] = stack.enter_context(claimed_folder(parent, "pairmill-"))
        atexit.register(stack.close)
    return _homes[slot]


def _sweep(parent: Path, prefix: str) -> None:
    """Remove what this user's killed processes left behind."""
    for owner in parent.glob(f"{prefix}????????/{_OWNER}"):
        with suppress(OSError):
            if owner.parent.lstat().st_uid == os.getuid() and (held := lock(owner)):
                held.close()
                shutil.rmtree(owner.parent)
