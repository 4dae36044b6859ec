"""Compiled functions on disk, named by the sources that they were compiled from.

Numba's own cache looks only at a function's own file, and unpickles its index before it does. So it
misses a change in a helper, and fails once a type has moved. It also numbers a function's files,
and two processes that compile different signatures at once may take the same number.
"""

import functools
import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile

SHARED = Path(__file__).parent


class SourceCache(FunctionCache):
    """Raises `RuntimeError` if neither the package's folder nor the user's cache can be written."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        sources = _digest_of_sources(Path(function.__code__.co_filename).parent)
        self._cache_file = _Files(self.cache_path, self._impl.filename_base, sources)


class _Files:
    """An index for each signature and processor, so that no two writers share one."""

    def __init__(self, folder: str, function: str, sources: str) -> None:
        self._folder, self._function, self._sources = folder, function, sources

    def load(self, key: object) -> Any:
        return self._index(key).load(key)

    def save(self, key: object, data: object) -> None:
        self._index(key).save(key, data)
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
