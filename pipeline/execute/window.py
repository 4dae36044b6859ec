"""The tasks in flight: enough to keep every worker busy, few enough to bound the client."""

import logging
import time
from collections.abc import Iterator
from concurrent.futures import Future
from itertools import islice
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from pairmill.pipeline.execute.executors import Executor
from pairmill.pipeline.execute.tasks import Key, Outcome, Task
from pairmill.pipeline.job import Result
from pairmill.pipeline.monitor.progress import Progress

if TYPE_CHECKING:
    from pairmill.pipeline.checkpoint.run_dir import RunDirectory

log = logging.getLogger("pairmill")

# Workers run ahead of a slow tile until this much waits for its turn.
MOST_HELD_BYTES = 2**28
RESULT_OVERHEAD_BYTES = 2**12
PULSE_SECONDS = 0.5
RETRIES_LOGGED = 5  # the run directory's journal has them all


class Window:
    """Submits `upcoming` in order as room appears, and hands over any task's result on demand."""

    def __init__(
        self,
        executor: Executor,
        upcoming: Iterator[Task],
        progress: Progress,
        directory: "RunDirectory | None",
    ) -> None:
        self._executor, self._progress, self._directory = executor, progress, directory
        self._upcoming = (task for task in upcoming if not self._is_saved(task))
        self._running: dict[Key, tuple[Task, Future[Outcome]]] = {}
        self._landed: SimpleQueue[Key] = SimpleQueue()
        self._held: dict[Key, Result] = {}
        self._held_bytes = self._retries = 0
        self._next_pulse = time.monotonic() + PULSE_SECONDS

    def add(self, task: Task) -> None:
        """Submit a task that is not among `upcoming`."""
        if not self._is_saved(task):
            self._submit(task)

    def is_ready(self, task: Task) -> bool:
        return task.key not in self._running

    def take(self, task: Task) -> Result:
        """Wait for the task's result, keeping the workers fed meanwhile."""
        self._collect(wait=False)
        if task.key not in self._held and self._directory and task.key in self._directory:
            self._top_up()
            if (saved := self._directory.load(task.key)) is not None:
                return saved
            self._progress.advance(-task.tile.cost if task.merged is None else 0)
            self._submit(task)
        while task.key not in self._held:
            self._top_up(starving=True)
            self._collect(wait=True)
        result = self._held.pop(task.key)
        self._held_bytes -= _size(result)
        self._top_up()
        return result

    def _is_saved(self, task: Task) -> bool:
        return self._directory is not None and task.key in self._directory

    def _top_up(self, starving: bool = False) -> None:
        room = self._executor.window - len(self._running)
        if self._held_bytes > MOST_HELD_BYTES:
            room = 1 if starving and not self._running else 0
        batch = islice(self._upcoming, max(room, 0))
        for task in sorted(batch, key=lambda task: -task.tile.cost):
            self._submit(task)

    def _submit(self, task: Task) -> None:
        future, landed, key = self._executor.submit(task), self._landed, task.key
        self._running[key] = task, future
        future.add_done_callback(lambda _: landed.put(key))

    def _collect(self, wait: bool) -> None:
        while wait or not self._landed.empty():
            try:
                key = self._landed.get(timeout=PULSE_SECONDS)
            except Empty:
                break
            task, future = self._running.pop(key)
            self._receive(task, future.result())  # a failure surfaces now, not in its turn
            wait = False
        if time.monotonic() >= self._next_pulse:
            self._pulse()

    def _receive(self, task: Task, outcome: Outcome) -> None:
        if self._directory:
            self._directory.save(task, outcome)
        for cause in outcome.retries:
            self._retries += 1
            if self._retries <= RETRIES_LOGGED:
                log.warning("warning: retried %s", cause)
        self._held[task.key] = outcome.result
        if task.merged is None:
            self._progress.advance(task.tile.cost)
        self._held_bytes += _size(outcome.result)

    def _pulse(self) -> None:
        self._progress.show()
        for worker, cause in self._executor.check(self._progress.status):
            log.warning("warning: lost %s (%s); its tiles go to the others", worker, cause)
            if self._directory:
                self._directory.note("retry", worker=worker, cause=f"the worker was lost: {cause}")
        self._next_pulse = time.monotonic() + PULSE_SECONDS


def _size(result: Result) -> int:
    return RESULT_OVERHEAD_BYTES + sum(array.nbytes for array in result.values())
