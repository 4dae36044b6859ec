"""Replacing a file, so that it appears whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import IO


@contextmanager
def replacing(target: Path) -> Iterator[IO[bytes]]:
    """A file that takes the target's name only if the block succeeds."""
    draft = draft_name(target)
    try:
        unnamed = _open_unnamed(target.parent)
        with unnamed or draft.open("x+b") as file:
            yield file
            file.flush()
            if unnamed:  # Python follows the link in /proc only if it is given some `dir_fd`
                os.fsync(file.fileno())  # the long wait, while a kill still leaves nothing
                os.link(f"/proc/self/fd/{file.fileno()}", draft, src_dir_fd=file.fileno())
        commit(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def opened(target: Path | IO[bytes]) -> AbstractContextManager[IO[bytes]]:
    """A file to replace the path, or the stream as it is."""
    return replacing(target.resolve()) if isinstance(target, Path) else nullcontext(target)


def commit(draft: Path, target: Path) -> None:
    """Give a finished file the target's name, and its permissions if it has any yet."""
    with draft.open("rb") as file:
        os.fsync(file.fileno())
    if target.exists():
        shutil.copymode(target, draft)
    draft.replace(target)


def draft_name(target: Path) -> Path:
    return target.with_name(f".{target.name[:40]}.{uuid.uuid4().hex[:8]}.partial")


def _open_unnamed(folder: Path) -> IO[bytes] | None:
    """A file that even kill -9 cannot leave behind, where the file system has such a thing."""
    if not Path("/proc/self/fd").is_dir():
        return None
    try:
        return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666), "r+b")
    except OSError:
        return None
