"""Threads for a stream: working on its pieces side by side, and writing behind it."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self, TypeVar

Piece = TypeVar("Piece")
Parsed = TypeVar("Parsed")

THREADS_VARIABLE = "NUMBA_NUM_THREADS"
MOST_THREADS = 8  # more would only hold memory: one thread must read for them all
BACKLOG = 4  # calls that a lane holds: more ride out a slow one, and take memory


def thread_count() -> int:
    """As `kernels.cores.core_count`. Numba is too slow to import to ask it."""
    cores = os.environ.get(THREADS_VARIABLE, "")
    return int(cores) if cores.isdigit() else len(os.sched_getaffinity(0))


def parsed_in_order(parse: Callable[[Piece], Parsed], pieces: Iterable[Piece]) -> Iterator[Parsed]:
    return mapped_in_order(parse, pieces, min(thread_count(), MOST_THREADS))


def mapped_in_order(
    parse: Callable[[Piece], Parsed], pieces: Iterable[Piece], threads: int
) -> Iterator[Parsed]:
    """`map` that reads a few pieces ahead. It pays only if `parse` frees the interpreter's lock.

    Faults come in the stream's order, whether they were met in reading or in parsing.
    """
    if threads < 2:
        yield from map(parse, pieces)
        return
    pending: deque[Future[Parsed]] = deque()
    unread, fault = iter(pieces), None
    with ThreadPoolExecutor(threads, "pairmill-parse") as pool:
        while True:
            try:
                pending.append(pool.submit(parse, next(unread)))
            except StopIteration:
                break
            except Exception as error:
                fault = error
                break
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    if fault:
        raise fault


class Lane:
    """A thread that makes calls in order. A fault is raised by a later `submit`, or by `wait`."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "pairmill-lane")
        self._pending: deque[Future[Any]] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown(cancel_futures=True)

    @property
    def is_idle(self) -> bool:
        return not self._pending or self._pending[-1].done()

    def submit(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.wait(BACKLOG - 1)
        self._pending.append(self._thread.submit(function, *arguments))

    def wait(self, leaving: int = 0) -> None:
        while len(self._pending) > leaving:
            self._pending.popleft().result()
