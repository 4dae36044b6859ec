"""Parsing the pieces of a stream side by side."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Piece = TypeVar("Piece")
Parsed = TypeVar("Parsed")

MOST_THREADS = 8  # more would only hold memory: one thread must read for them all


def parsed_in_order(parse: Callable[[Piece], Parsed], pieces: Iterable[Piece]) -> Iterator[Parsed]:
    """`map` that reads a few pieces ahead. It pays only if `parse` frees the interpreter's lock.

    Faults come in the stream's order, whether they were met in reading or in parsing.
    """
    cores = os.environ.get("NUMBA_NUM_THREADS", "")  # Numba is too slow to import to ask it
    threads = min(int(cores) if cores.isdigit() else len(os.sched_getaffinity(0)), MOST_THREADS)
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
