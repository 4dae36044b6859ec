"""Private folders that end with the process, and the lock that shows a folder is in use."""

import atexit
import fcntl
import os
import shutil
import socket
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO

from pairmill.pipeline.errors import RunError

_OWNER = "owner.lock"
_homes: dict[tuple[Path, int], tuple[Path, IO[bytes] | None]] = {}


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


def _home_under(parent: Path) -> Path:
    slot = (parent, os.getpid())
    if slot not in _homes or not _homes[slot][0].is_dir():
        # By host, because some shared file systems keep their locks to one node.
        prefix = f"pairmill-{socket.gethostname()}-"
        parent.mkdir(parents=True, exist_ok=True)
        _sweep(parent, prefix)
        home = Path(tempfile.mkdtemp(prefix=prefix, dir=parent)).resolve()
        atexit.register(_leave, slot)
        _homes[slot] = home, lock(home / "claim")
        (home / "claim").rename(home / _OWNER)  # so that no sweep finds it before it is locked
    return _homes[slot][0]


def _leave(slot: tuple[Path, int]) -> None:
    if slot[1] == os.getpid() and slot in _homes:
        home, held = _homes.pop(slot)
        if held:
            held.close()
        shutil.rmtree(home, ignore_errors=True)


def _sweep(parent: Path, prefix: str) -> None:
    """Remove what this user's killed processes left behind."""
    for owner in parent.glob(f"{prefix}????????/{_OWNER}"):
        with suppress(OSError):
            if owner.parent.lstat().st_uid == os.getuid() and (held := lock(owner)):
                held.close()
                shutil.rmtree(owner.parent)
