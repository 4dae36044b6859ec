"""Where a tile is computed: the device, its memory budget, and this process's cache on it."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeVar

Device = Literal["gpu", "cpu"]


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


class Owner(Protocol):
    @property
    def token(self) -> str: ...


Value = TypeVar("Value", bound=Sized)

_cache: OrderedDict[tuple[str, Hashable], Any] = OrderedDict()
_cache_lock = threading.RLock()


@dataclass(frozen=True)
class Workspace:
    """`memory` is the budget of one worker in bytes: half for scratch, half for the cache."""

    device: Device
    memory: int

    @property
    def scratch_bytes(self) -> int:
        return self.memory // 2

    @property
    def cache_bytes(self) -> int:
        return self.memory - self.scratch_bytes

    def cached(
        self, owner: Owner, key: Hashable, build: Callable[[], Value], *, nbytes: int = 0
    ) -> Value:
        """What `build` derives from the dataset `owner`, kept for later tiles and later calls.

        The least recently used values go first. Pass an estimate as `nbytes` to make room before
        building. A value larger than the whole cache is returned but not kept.
        """
        slot = (owner.token, (self.device, self._card(), key))
        with _cache_lock:
            if slot in _cache:
                _cache.move_to_end(slot)
                value = _cache[slot]
            else:
                _shrink_to(self.cache_bytes - nbytes)
                value = _cache[slot] = build()
            _shrink_to(self.cache_bytes)
            return value

    def _card(self) -> int | None:
        if self.device == "cpu":
            return None
        import cupy

        return cupy.cuda.Device().id


def _shrink_to(limit: int) -> None:
    held = sum(value.nbytes for value in list(_cache.values()))
    while _cache and held > limit:
        held -= _cache.popitem(last=False)[1].nbytes


def forget(token: str | None = None) -> None:
    """Drop what this process has cached for one dataset, or for all."""
    with _cache_lock:
        for slot in [slot for slot in list(_cache) if token in (None, slot[0])]:
            _cache.pop(slot, None)
