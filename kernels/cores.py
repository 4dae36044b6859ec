"""Compiling the CPU twins with Numba, and spreading them over the cores.

Numba's own `parallel=True` is avoided: its default threading layer aborts the process when two
threads enter it at once, as they do on a Dask worker or in a web service.
"""

import functools
import os
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

import numba
import numpy as np

from pairmill.kernels.numba_cache import SourceCache

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

PARTS_PER_CORE = 4  # evens out parts of unequal cost


def compiled(function: Callable[..., Any]) -> Any:
    """`numba.njit`, free of the interpreter's lock and cached on disk where that is possible."""
    dispatcher = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):
        dispatcher._cache = SourceCache(function)  # where `cache=True` puts Numba's own
    return dispatcher


def inlined(function: Callable[..., Any]) -> Any:
    """A helper of a `compiled` hot loop, which may not allocate or return arrays.

    An ordinary call counts references to each array that it passes, and stops vectorisation.
    """
    return numba.njit(forceinline=True, error_model="numpy", _nrt=False)(function)


def read_only(array: np.ndarray) -> np.ndarray:
    """Mapped inputs are read-only, and Numba would compile once more for those that are not."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def core_count() -> int:
    """The cores that this process may use, or `NUMBA_NUM_THREADS` if that is set."""
    return numba.config.NUMBA_NUM_THREADS


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(core_count(), "pairmill-core")  # by process: forks lose threads


def on_all_cores(function: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
    """`map` over a shared pool of threads. `function` must not call this again.

    Each thread is woken once, and helps itself to items: a wake costs as much as a small item.
    """
    numbered = list(enumerate(items))
    waiting, outcomes = iter(numbered), dict[int, Outcome]()

    def work() -> None:
        for number, item in waiting:
            outcomes[number] = function(item)

    if (threads := min(len(numbered), core_count())) < 2:
        work()
    else:
        tasks = [_pool(os.getpid()).submit(work) for _ in range(threads)]
        try:
            for task in tasks:
                task.result()
        finally:
            deque(waiting, 0)  # after an error or a signal, no further item is begun
    return [outcomes[number] for number in range(len(numbered))]


def over_ranges(
    function: Callable[[int, int], Outcome], count: int, least: int = 1
) -> list[Outcome]:
    """Call `function(start, stop)` on all cores, for parts of `range(count)` of `least` or more."""
    parts = max(1, min(count // max(least, 1), core_count() * PARTS_PER_CORE))
    return on_all_cores(
        lambda part: function(count * part // parts, count * (part + 1) // parts), range(parts)
    )
