"""Compiled functions on disk, named by the sources that they were compiled from.

Numba's own cache looks only at a function's own file, and unpickles its index before it does. So it
misses a change in a helper, and fails once a type has moved. It also numbers a function's files,
and two processes that compile different signatures at once may take the same number.
"""

import functools
import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile

log = logging.getLogger("pairmill")

SHARED = Path(__file__).parent


class SourceCache(FunctionCache):
    """Raises `RuntimeError` if neither the package's folder nor the user's cache can be written."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        sources = _digest_of_sources(Path(function.__code__.co_filename).parent)
        self._cache_file = _Files(self.cache_path, self._impl.filename_base, sources)

    def save_overload(self, signature: Any, data: Any) -> None:
        try:
            super().save_overload(signature, data)
        except OSError as error:  # a full disk or quota lets Numba make its empty test file
            _warn_once(error.strerror)


@functools.cache
def _warn_once(cause: str | None) -> None:
    message = "warning: compiled kernels cannot be kept (%s); set %s to a folder with room"
    log.warning(message, cause, "NUMBA_CACHE_DIR")


class _Files:
    """An index for each signature and processor, so that no two writers share one."""

    def __init__(self, folder: str, function: str, sources: str) -> None:
        self._folder, self._function, self._sources = folder, function, sources

    def load(self, key: object) -> Any:
        with suppress(Exception):  # another user's, or cut short: unpickling raises many kinds
            return self._index(key).load(key)
        return None

    def save(self, key: object, data: object) -> None:
        index = self._index(key)
        index.flush()  # saving would first read one that is damaged
        index.save(key, data)
        for path in Path(self._folder).glob("*.nb[ic]"):
            if self._sources not in path.name:
                with suppress(OSError):  # another process was first, or it is another user's
                    path.unlink()

    def _index(self, key: object) -> IndexDataCacheFile:
        name = f"{self._function}.{self._sources}.{_digest(repr(key).encode())}"
        return IndexDataCacheFile(self._folder, name, self._sources)


@functools.cache
def _digest_of_sources(domain: Path) -> str:
    """All that a domain's CPU twin can import: its folder and the shared one, less the GPU's."""
    sources = (
        path.read_bytes() for folder in (SHARED, domain) for path in sorted(folder.glob("*.py"))
    )
    return _digest(b"\0".join(source for source in sources if b"\nimport cupy" not in source))


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
