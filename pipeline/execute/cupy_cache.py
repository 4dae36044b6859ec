"""Importing CuPy so that a home folder that is read-only or full costs only a compilation.

CuPy makes its cache's folder as it is imported, and lets any error of the cache end a launch.
"""

import functools
import logging
import os
import sys
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

log = logging.getLogger("pairmill")

FOLDER_VARIABLE, DEFAULT_FOLDER = "CUPY_CACHE_DIR", "~/.cupy/kernel_cache"
# CuPy wants a folder that exists even when it uses none. Workers inherit both variables.
IN_MEMORY = {"CUPY_CACHE_IN_MEMORY": "1", FOLDER_VARIABLE: os.sep}


@functools.cache
def import_cupy() -> Any:
    if "cupy" not in sys.modules and find_spec("cupy"):
        folder = os.environ.get(FOLDER_VARIABLE, os.path.expanduser(DEFAULT_FOLDER))  # noqa: PTH111
        try:
            os.makedirs(folder, exist_ok=True)  # noqa: PTH103 (CuPy's own calls)
        except OSError as error:
            os.environ.update(IN_MEMORY)
            _warn(error)
    import cupy

    compiler = cupy.cuda.compiler
    if hasattr(compiler, "_set_kernel_cache_backend"):  # CuPy calls this hook experimental
        compiler._set_kernel_cache_backend(_Optional(compiler._kernel_cache_backend))
    return cupy


class _Optional:
    """A cache that misses where it cannot read, and stops saving once it cannot write."""

    def __init__(self, cache: Any) -> None:
        self._cache, self._saves = cache, True

    def load(self, name: str) -> bytes | None:
        with suppress(OSError):
            return self._cache.load(name)
        return None

    def save(self, name: str, cubin: bytes, source: str) -> None:
        try:
            if self._saves:
                self._cache.save(name, cubin, source)
        except OSError as error:
            self._saves = False
            _warn(error)


def _warn(error: OSError) -> None:
    message = "warning: compiled kernels cannot be kept (%s); set %s to a folder with room"
    log.warning(message, error, FOLDER_VARIABLE)
