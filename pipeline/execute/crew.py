"""The workers as the client sees them: what each has in hand, and which have died or hang."""

import time
from collections import Counter
from collections.abc import Hashable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass, field

from pairmill.pipeline.execute.tasks import Gather, Outcome, Step, Task

HANG_SECONDS = 40  # beyond a task's own time; compiling a CPU kernel can take 30
HANG_STEPS = 3  # or as long as so many of the slowest step so far
HANG_BACKOFF = 8  # a step that has stalled one worker may just be long, so the next gets more time
MOST_DEATHS = 4


@dataclass(eq=False)
class Flight:
    """A task that a worker has. `recalled` says that its steps were offered to the others."""

    task: Task
    future: Future[Outcome]
    running_since: float | None = None
    recalled: bool = False


@dataclass
class Hand:
    """One worker. Its first flights, one for each thread, are running; the next is waiting."""

    name: str
    threads: int
    flights: list[Flight] = field(default_factory=list)
    idle_since: float = field(default_factory=time.monotonic)
    steals: bool = False

    @property
    def running(self) -> list[Flight]:
        return self.flights[: self.threads]

    @property
    def is_stalled(self) -> bool:
        return any(flight.recalled for flight in self.flights)

    def take(self, flight: Flight) -> None:
        self.flights.append(flight)
        self._start_clocks()

    def drop(self, flight: Flight) -> None:
        self.flights.remove(flight)
        self.idle_since = time.monotonic()
        self._start_clocks()

    def _start_clocks(self) -> None:
        for flight in self.running:
            flight.running_since = flight.running_since or time.monotonic()


class Suspects:
    """Steps that were in hand when a worker died or stalled. Each then travels alone."""

    def __init__(self) -> None:
        self._deaths: Counter[Hashable] = Counter()
        self._stalls: Counter[Hashable] = Counter()

    def __contains__(self, step: Step) -> bool:
        return _key(step) in self._deaths or _key(step) in self._stalls

    def blame_for_death(self, steps: Iterable[Step]) -> Step | None:
        """Returns a step that has now killed too many."""
        self._deaths.update(map(_key, steps))
        return next((step for step in steps if self._deaths[_key(step)] >= MOST_DEATHS), None)

    def blame_for_stall(self, steps: Iterable[Step]) -> None:
        self._stalls.update(map(_key, steps))

    def is_overdue(self, flight: Flight, slowest: float) -> bool:
        patience = max(HANG_SECONDS, HANG_STEPS * slowest) + flight.task.seconds
        patience *= HANG_BACKOFF ** self._stalls[_key(flight.task.steps[0])]
        return time.monotonic() - (flight.running_since or time.monotonic()) > patience


def _key(step: Step) -> Hashable:
    return (step.group, step.first) if isinstance(step, Gather) else step
