"""Which results exist, which merges are due, and which result is the next to hand over.

A group is merged from its first place to its last, whichever tile finished first, so that even a
floating-point sum does not depend on the workers.
"""

import heapq
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import cast

from pairmill.pipeline.checkpoint.packs import Record, Stage
from pairmill.pipeline.execute.tasks import (
    Gather,
    Groups,
    Held,
    Step,
    bytes_in_memory,
    bytes_on_disk,
)
from pairmill.pipeline.job import Result

# A wide band is merged in instalments, once so many parts wait or they are so large.
PARTS_PER_GATHER, BYTES_PER_GATHER = 16, 2**26


@dataclass
class _Group:
    """The places before `merged` are in `so_far`. Those up to `filled` are here, with no gap."""

    waiting: dict[int, Held] = field(default_factory=dict)
    so_far: Held | None = None
    merged: int = 0
    filled: int = 0
    gathering: Gather | None = None
    result: Result | None = None


class Ledger:
    """`saved` is what earlier starts have left, and `recall` makes that fit to send."""

    def __init__(
        self,
        groups: Groups,
        saved: Mapping[Stage, Mapping[int, Record]],
        recall: Callable[[Record], Held],
    ) -> None:
        self._groups, self._recall = groups, recall
        self._saved_tiles, self._saved_bands = saved.get("compute", {}), saved.get("finish", {})
        self._open: dict[int, _Group] = {}
        self._due: list[int] = []  # a heap of the groups whose gather no worker has
        self._handed_over = self._looked_at = 0
        # In a triangle, all the bands are under way at once.
        self._enough_parts = PARTS_PER_GATHER // (4 if groups.plan.triangular else 1)
        self._per_band = groups.plan.blocks // max(groups.width, 1)

    @property
    def is_complete(self) -> bool:
        return self._handed_over == len(self._groups)

    @property
    def band(self) -> int:
        """The first that is not wholly handed over."""
        return self._handed_over // self._per_band

    @property
    def gathers_due(self) -> int:
        return len(self._due)

    def look_ahead(self, horizon: int) -> None:
        """Take stock of what is saved for the bands before `horizon`."""
        stop = min(horizon * self._per_band, len(self._groups)) if self._saved_tiles else 0
        for group in range(max(self._looked_at, self._handed_over), stop):
            self._group(group)
        self._looked_at = max(self._looked_at, stop)

    def needs(self, step: Step) -> bool:
        """False if it is done: a step that a stalled worker had may be taken twice."""
        if isinstance(step, Gather):
            return step.group in self._open and self._open[step.group].gathering is step
        group, place = divmod(step, self._groups.width)
        if step in self._saved_tiles or group < self._handed_over:
            return False
        state = self._open.get(group)
        return state is None or (place >= state.filled and place not in state.waiting)

    def draw(self) -> Iterator[Gather]:
        """The gathers that are due, earliest first. Each that is drawn must be used."""
        while self._due:
            state = self._open.get(heapq.heappop(self._due))
            if state and state.gathering:
                yield state.gathering

    def put_back(self, step: Gather) -> None:
        heapq.heappush(self._due, step.group)

    def enter(self, step: Step, held: Held) -> None:
        if isinstance(step, Gather):
            state = self._open[step.group]
            state.gathering, state.merged = None, step.first + len(step.parts)
            if step.is_last:
                state.so_far, state.result = None, cast(Result, held)
            else:
                state.so_far = held
                self._review(step.group, state)
        elif not self._groups.merging:
            self._open[step] = _Group(merged=1, filled=1, result=cast(Result, held))
        else:
            for group, place in self._groups.places(step):
                state = self._group(group)
                state.waiting[place] = held
                self._review(group, state)

    def hand_over(self) -> tuple[int, Result] | None:
        """The next group and its result, if that is there."""
        group = self._handed_over
        if group not in self._open or (result := self._open[group].result) is None:
            return None
        del self._open[group]
        self._handed_over += 1
        return group, result

    def _group(self, group: int) -> _Group:
        if group not in self._open:
            state = self._open[group] = _Group()
            for place in range(self._groups.width if self._saved_tiles else 0):
                if record := self._saved_tiles.get(self._groups.member(group, place)):
                    state.waiting[place] = self._recall(record)
            self._review(group, state)
        return self._open[group]

    def _review(self, group: int, state: _Group) -> None:
        """Make the group's next gather due, if it is worth a step."""
        while state.filled in state.waiting:
            state.filled += 1
        ready = range(state.merged, state.filled)
        if state.gathering or not ready:
            return
        finished = None
        if state.filled == self._groups.width:
            record = self._saved_bands.get(group)
            finished = record and self._recall(record)
        elif len(ready) < self._enough_parts:
            sizes = (_size(state.waiting[place]) for place in ready)
            if state.filled < 2 or sum(sizes) < BYTES_PER_GATHER:
                return
        if finished is None:
            ready = ready[: self._parts_at_once(state, ready)]
        parts = tuple(state.waiting.pop(place) for place in ready)
        is_last = ready.stop == self._groups.width
        state.gathering = Gather(group, ready.start, state.so_far, parts, is_last, finished)
        heapq.heappush(self._due, group)

    def _parts_at_once(self, state: _Group, ready: range) -> int:
        """A gather loads all its parts at once."""
        size = 0
        for count, place in enumerate(ready, 1):
            size += bytes_on_disk(state.waiting[place])
            if size >= BYTES_PER_GATHER:
                return count
        return len(ready)


def _size(held: Held) -> int:
    return bytes_in_memory(held) + bytes_on_disk(held)
