"""What this process keeps on its devices for later tiles and later calls."""

import threading
from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Protocol, TypeVar


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


Value = TypeVar("Value", bound=Sized)

evictions: Counter[str] = Counter()
"""How many of each dataset's values have had to make room, by its token."""

_values: OrderedDict[tuple[str, Hashable], Any] = OrderedDict()
_lock = threading.RLock()


def fetch(token: str, key: Hashable, build: Callable[[], Value], nbytes: int, limit: int) -> Value:
    """The least recently used values go first, to keep the total within `limit` bytes."""
    slot = (token, key)
    with _lock:
        if slot in _values:
            _values.move_to_end(slot)
            value = _values[slot]
        else:
            _shrink_to(limit - nbytes)
            value = _values[slot] = build()
        _shrink_to(limit)
        return value


def holds(token: str, key: Hashable) -> bool:
    return (token, key) in _values


def _shrink_to(limit: int) -> None:
    held = sum(value.nbytes for value in list(_values.values()))
    while _values and held > limit:
        (token, _), value = _values.popitem(last=False)
        held -= value.nbytes
        evictions[token] += 1


def forget(token: str | None = None) -> None:
    """Drop what this process has cached for one dataset, or for all."""
    with _lock:
        evictions.pop(token or "", None)
        for slot in [slot for slot in list(_values) if token in (None, slot[0])]:
            _values.pop(slot, None)
