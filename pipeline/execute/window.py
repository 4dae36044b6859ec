"""The tasks in flight: enough to keep every worker busy, few enough to bound what waits."""

import logging
import time
from collections.abc import Iterator
from itertools import chain, count
from queue import Empty, SimpleQueue

from pairmill.pipeline.errors import RunError
from pairmill.pipeline.execute.assignment import Assignment
from pairmill.pipeline.execute.backlog import Backlog
from pairmill.pipeline.execute.bookkeeper import Bookkeeper
from pairmill.pipeline.execute.crew import MOST_DEATHS, Flight, Hand, Suspects
from pairmill.pipeline.execute.devices import HERE
from pairmill.pipeline.execute.executors import Executor
from pairmill.pipeline.execute.ledger import Ledger
from pairmill.pipeline.execute.pace import Pace
from pairmill.pipeline.execute.tasks import Gather, Outcome, Step, Task
from pairmill.pipeline.job import Result
from pairmill.pipeline.planning import Tile

log = logging.getLogger("pairmill")

BEAT_SECONDS = 0.1  # between looks at the workers, if no task lands sooner
PULSE_SECONDS = 0.5  # between questions to the scheduler
# A theft loads a block again, so a worker first waits so long. It waits longer where so little is
# left that the owner's next task would take it all.
STEAL_AFTER_SECONDS, LONGER_FOR_LITTLE = 1, 3
OVERRUN = 2  # a task hands the rest back once it has taken so many times too long


class Window:
    """Gives each worker its next run of steps as it ends the last, and yields the results."""

    def __init__(self, executor: Executor, assignment: Assignment, books: Bookkeeper) -> None:
        self._executor, self._assignment, self._books = executor, assignment, books
        job, groups = assignment.job, assignment.groups
        self._ledger = Ledger(groups, books.saved, books.recall)
        self._backlog = Backlog(groups.plan, books.tiles_left, books.cost_left, self._ledger.needs)
        self._pace = Pace(groups, getattr(job.rates, assignment.workspace.device))
        self._hands: dict[str, Hand] = {}
        self._suspects = Suspects()
        self._landed: SimpleQueue[tuple[Hand, int]] = SimpleQueue()
        self._numbers = count()
        self._outgrows_cache = False
        # In one process the caller's thread merges, while the other keeps the device busy.
        self._gathers_here = not executor.is_remote and not assignment.finishes_bands
        self._next_pulse = time.monotonic() + PULSE_SECONDS

    def results(self) -> Iterator[tuple[Tile, Result]]:
        self._muster()
        while not self._ledger.is_complete:
            self._dispatch()
            busy, next_beat = self._gather_here(), time.monotonic() + BEAT_SECONDS
            while time.monotonic() < next_beat and (ready := self._ledger.hand_over()):
                busy = True
                yield self._assignment.groups.span(ready[0]), ready[1]
            self._collect(wait=not busy)
            if time.monotonic() >= self._next_pulse:
                self._pulse()
        self._assignment.check_inputs()

    def _dispatch(self) -> None:
        hands = [hand for hand in self._hands.values() if not hand.is_stalled]
        threads = max(1, sum(hand.threads for hand in hands))
        bands = self._assignment.groups.plan.bands
        horizon = min(bands, self._ledger.band + self._pace.open_bands(threads))
        self._ledger.look_ahead(horizon)
        for hand in hands:
            while len(hand.flights) < hand.threads and self._feed(hand, horizon, threads):
                pass
        # One more task waits at each worker, to hide the scheduler's latency. Near the end it
        # would wait while another worker is idle.
        for hand in hands:
            if len(hand.flights) == hand.threads and self._steps_left >= threads:
                is_clear = all(f.task.steps[0] not in self._suspects for f in hand.flights)
                if is_clear:
                    self._feed(hand, horizon, threads)

    @property
    def _steps_left(self) -> int:
        return self._backlog.count + self._ledger.gathers_due

    def _feed(self, hand: Hand, horizon: int, threads: int) -> bool:
        """Give the worker a task, if there is any for it."""
        seconds = self._pace.task_seconds(self._backlog.cost, self._ledger.gathers_due, threads)
        most = self._pace.most_steps(self._steps_left, threads)
        gathers = () if self._gathers_here else self._ledger.draw()
        tiles = self._backlog.draw(hand.name, horizon, deep=self._outgrows_cache)
        steps = self._fill(chain(gathers, tiles), seconds, most)
        if not steps and self._backlog.count and (hand.steals or self._has_waited(hand)):
            steps = self._fill(self._backlog.steal(hand.name, horizon), seconds, most)
            hand.steals |= bool(steps)
        if steps:
            number, landed = next(self._numbers), self._landed
            task = Task(number, steps, max(OVERRUN * seconds, PULSE_SECONDS), self._outgrows_cache)
            future = self._executor.submit(hand.name, task)
            hand.take(Flight(task, future))
            # By number: a cycle through the flight would keep its results until a collection.
            future.add_done_callback(lambda _: landed.put((hand, number)))
        return bool(steps)

    def _has_waited(self, hand: Hand) -> bool:
        is_little = self._pace.fits_a_task(self._backlog.cost)
        patience = STEAL_AFTER_SECONDS * (LONGER_FOR_LITTLE if is_little else 1)
        return not hand.flights and time.monotonic() - hand.idle_since > patience

    def _fill(self, offered: Iterator[Step], seconds: float, most: int) -> list[Step]:
        steps: list[Step] = []
        for step in offered:
            if step in self._suspects:
                self._put_back([step] if steps else [])
                return steps or [step]
            steps.append(step)
            seconds -= self._pace.seconds(step)
            if seconds <= 0 or len(steps) >= most:
                break
        return steps

    def _put_back(self, steps: list[Step]) -> None:
        for step in filter(self._ledger.needs, steps):
            if isinstance(step, Gather):
                self._ledger.put_back(step)
            else:
                self._backlog.put_back(step)

    def _gather_here(self) -> bool:
        if self._gathers_here and (steps := self._fill(self._ledger.draw(), BEAT_SECONDS, 64)):
            task = Task(next(self._numbers), steps, BEAT_SECONDS, self._outgrows_cache)
            self._enter(HERE, task, self._assignment.perform(task, lambda: True))
            return True
        return False

    def _collect(self, wait: bool) -> None:
        while wait or not self._landed.empty():
            try:
                hand, number = self._landed.get(timeout=BEAT_SECONDS)
            except Empty:
                return
            wait = False
            for flight in [it for it in hand.flights if it.task.number == number]:
                hand.drop(flight)
                self._enter(hand.name, flight.task, flight.future.result(), flight.recalled)
                if flight.recalled:
                    self._muster()

    def _enter(self, worker: str, task: Task, outcome: Outcome, recalled: bool = False) -> None:
        self._outgrows_cache |= outcome.evicted
        taken = list(zip(task.steps, outcome.done, strict=False))
        for step, done in taken:
            self._pace.observe(step, done)
        fresh = [(step, done) for step, done in taken if self._ledger.needs(step)]
        self._books.enter(self._executor.label(worker), fresh)
        for step, done in fresh:
            self._ledger.enter(step, done.held)
        if not recalled:
            self._put_back(task.steps[len(taken) :])

    def _pulse(self) -> None:
        self._books.progress.show()
        self._assignment.check_inputs()
        for worker, cause in self._executor.check(self._books.progress.status).items():
            self._bury(worker, cause)
        self._collect(wait=False)  # a task that has landed meanwhile is not overdue
        for hand in self._hands.values() if self._executor.is_remote else ():
            overdue = [f for f in hand.running if self._suspects.is_overdue(f, self._pace.slowest)]
            if overdue and not hand.is_stalled:
                self._recall(hand, overdue[0])
        if self._executor.workers.keys() != self._hands.keys():
            self._muster()
        self._next_pulse = time.monotonic() + PULSE_SECONDS

    def _muster(self) -> None:
        """Deal the blocks among the workers that can work."""
        busy = {name: hand for name, hand in self._hands.items() if hand.flights}
        self._hands = busy | {
            name: self._hands.get(name) or Hand(name, threads)
            for name, threads in self._executor.workers.items()
        }
        self._backlog.settle([name for name, hand in self._hands.items() if not hand.is_stalled])

    def _bury(self, worker: str, cause: str) -> None:
        label = self._executor.label(worker)
        log.warning("warning: lost %s (%s); its tiles go to the others", label, cause)
        self._books.note_retry(label, f"the worker was lost: {cause}")
        if (hand := self._hands.pop(worker, None)) is None:
            return
        steps = [step for flight in hand.running for step in flight.task.steps]
        if (culprit := self._suspects.blame_for_death(steps)) is not None:
            raise RunError(
                f"{MOST_DEATHS} workers died while running {self._tile_of(culprit)} of "
                f"{self._assignment.job.name} (the last: {cause})"
            )
        self._withdraw(hand, list(hand.flights))
        self._muster()

    def _recall(self, hand: Hand, overdue: Flight) -> None:
        """The worker keeps what it is running, which may only be long. The first answer counts."""
        label, steps = self._executor.label(hand.name), overdue.task.steps
        seconds = time.monotonic() - (overdue.running_since or 0)
        more = f" and {len(steps) - 1} more" * (len(steps) > 1)
        cause = f"no answer in {seconds:.0f} s for {self._tile_of(steps[0])}{more}"
        log.warning("warning: %s may hang (%s); its tiles go to the others", label, cause)
        self._books.note_retry(label, f"the worker may hang: {cause}")
        self._suspects.blame_for_stall(steps)
        self._withdraw(hand, hand.flights[hand.threads :])
        for flight in hand.flights:
            flight.recalled = True
            self._put_back(flight.task.steps)
        self._muster()

    def _withdraw(self, hand: Hand, flights: list[Flight]) -> None:
        for flight in flights:
            hand.drop(flight)
            self._executor.withdraw(flight.future)
            if not flight.recalled:
                self._put_back(flight.task.steps)

    def _tile_of(self, step: Step) -> Tile:
        groups = self._assignment.groups
        return groups.span(step.group) if isinstance(step, Gather) else groups.plan.tile(step)
