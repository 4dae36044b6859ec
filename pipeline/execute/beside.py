"""Threads beside the caller's, on which a long kernel cannot keep it from taking a signal.

They are daemons, unlike a `ThreadPoolExecutor`'s, so a tile in hand does not hold up the exit of a
script that was interrupted. They are reused, because a thread's first CUDA call is slow.
"""

import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar

Value = TypeVar("Value")
Inbox = SimpleQueue[tuple[Callable[[], Any], int | None, Future[Any]]]

_idle: list[Inbox] = []
os.register_at_fork(after_in_child=_idle.clear)


def beside(call: Callable[[], Value], card: int | None) -> Future[Value]:
    """Start `call` on another thread, with that card current."""
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(None, _serve, "pairmill", (inbox,), daemon=True).start()
    future: Future[Value] = Future()
    inbox.put((call, card, future))
    return future


def _serve(inbox: Inbox) -> None:
    while True:
        _answer(*inbox.get())  # in a frame of its own, which lets go of the results
        _idle.append(inbox)


def _answer(call: Callable[[], Any], card: int | None, future: Future[Any]) -> None:
    try:
        if card is not None:
            sys.modules["cupy"].cuda.Device(card).use()
        future.set_result(call())
    except BaseException as error:
        future.set_exception(error)
