"""What the client asks of a worker, and what it hears back. Both are descriptions."""

from dataclasses import dataclass
from typing import NamedTuple

from pairmill.pipeline.checkpoint.packs import Record
from pairmill.pipeline.job import Result
from pairmill.pipeline.planning import Plan, Tile

Held = Result | Record
"""A result, or the place on disk where a worker has left it."""

MOST_RETURNED_BYTES = 2**26  # a task that has so much to send ends early
RESULT_OVERHEAD_BYTES = 2**12  # of Python's objects, however small the arrays


@dataclass(frozen=True)
class Groups:
    """The tiles that make each result: a whole band's where they merge, or else a single one."""

    plan: Plan
    merging: bool

    @property
    def width(self) -> int:
        return self.plan.blocks if self.merging else 1

    def __len__(self) -> int:
        return self.plan.bands * self.plan.blocks // self.width

    def span(self, group: int) -> Tile:
        return self.plan.whole_band(group) if self.merging else self.plan.tile(group)

    def member(self, group: int, place: int) -> int:
        """The tile that fills a place, counted from the left."""
        if self.plan.triangular and place < group:
            group, place = place, group
        return group * self.width + place

    def places(self, tile: int) -> set[tuple[int, int]]:
        """The (group, place) that a tile fills; a mirrored tile fills two."""
        spot = divmod(tile, self.width)
        return {spot, spot[::-1]} if self.plan.triangular else {spot}


class Gather(NamedTuple):
    """Merge a group's `parts` from place `first` onto what is merged `so_far`.

    The last gather of a group also finishes and delivers it, unless an earlier start of the run
    has left it `finished`.
    """

    group: int
    first: int
    so_far: Held | None
    parts: tuple[Held, ...]
    is_last: bool
    finished: Held | None


Step = int | Gather
"""A number means: compute that tile."""


class Task(NamedTuple):
    """Steps to take in order. After `seconds`, those that are left are handed back.

    So they are when the cache overflows, unless their order already `expects_evictions`.
    """

    number: int
    steps: list[Step]
    seconds: float
    expects_evictions: bool


class Done(NamedTuple):
    """`setbacks` say what had to be tried again, and why."""

    held: Held
    started: float
    seconds: float
    setbacks: list[str]


@dataclass(frozen=True)
class Outcome:
    """`done` answers a task's first steps. `evicted` says that its inputs outgrew the cache."""

    done: list[Done]
    evicted: bool


def bytes_in_memory(held: Held) -> int:
    if isinstance(held, Record):
        return 0
    return RESULT_OVERHEAD_BYTES + sum(array.nbytes for array in held.values())


def bytes_on_disk(held: Held) -> int:
    return held.size if isinstance(held, Record) else 0
