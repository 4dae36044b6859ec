"""What this process keeps on its devices for later tiles and later calls.

`forget` is every dataset's finalizer, so the garbage collector may run it on any thread, even one
that a build is waiting for. It therefore takes no lock, and a value may vanish at any moment.
"""

import threading
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any, Protocol, TypeVar


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


Value = TypeVar("Value", bound=Sized)

evictions: Counter[str] = Counter()
"""How many of each dataset's values have had to make room, by its token."""

_values: dict[tuple[str, Hashable], Any] = {}  # the most recently used is the last
_fetching = threading.RLock()


def fetch(token: str, key: Hashable, build: Callable[[], Value], nbytes: int, limit: int) -> Value:
    """The least recently used values go first, to keep the total within `limit` bytes."""
    slot = (token, key)
    with _fetching:
        if (value := _values.pop(slot, None)) is None:
            _shrink_to(limit - nbytes)
            value = build()
        _values[slot] = value
        _shrink_to(limit)
        return value


def holds(token: str, key: Hashable) -> bool:
    return (token, key) in _values


def _shrink_to(limit: int) -> None:
    values = _values.copy()
    held = sum(value.nbytes for value in values.values())
    for slot, value in values.items():
        if held <= limit:
            break
        held -= value.nbytes
        if _values.pop(slot, None) is not None:
            evictions[slot[0]] += 1


def forget(token: str | None = None) -> None:
    """Drop what this process has cached for one dataset, or for all."""
    evictions.pop(token or "", None)
    for slot in _values.copy():
        if token in (None, slot[0]):
            _values.pop(slot, None)
