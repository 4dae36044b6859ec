"""The worker's side of a run: computing, saving, merging, finishing and delivering."""

import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from pairmill.pipeline.checkpoint.packs import Packs, Record, Stage
from pairmill.pipeline.dataset import MappedFile
from pairmill.pipeline.execute.attempts import Attempts
from pairmill.pipeline.execute.cache import evictions
from pairmill.pipeline.execute.tasks import (
    MOST_RETURNED_BYTES,
    Done,
    Gather,
    Groups,
    Held,
    Outcome,
    Task,
    bytes_in_memory,
)
from pairmill.pipeline.job import Job, Result, Workspace
from pairmill.pipeline.planning import Tile

Deliver = Callable[[Tile, Result], Result]
"""Takes a final result where it belongs, and returns the little that the client must know."""


@dataclass(frozen=True)
class Assignment:
    """All that a worker needs to know of a run. It is sent once.

    Results that wait for their merge go to `kept`, which is the run directory's, or else to
    `spool`. With neither, they go back to the client. `began` orders the starts of a run.
    """

    job: Job
    groups: Groups
    workspace: Workspace
    inputs: Sequence[MappedFile]
    kept: Packs | None
    spool: Packs | None
    deliver: Deliver | None
    began: int

    @property
    def finishes_bands(self) -> bool:
        """Otherwise a tile is finished at once, if at all, and is saved so."""
        return self.groups.merging and self.job.finishes

    def perform(self, task: Task, is_wanted: Callable[[], bool]) -> Outcome:
        steps, done, returned, evicted = _Steps(self, task, is_wanted), [], 0, False
        deadline, evictions_before = time.monotonic() + task.seconds, evictions.total()
        for step in task.steps:
            started = time.time()
            held = steps.gather(step) if isinstance(step, Gather) else steps.compute(step)
            done.append(Done(held, started, time.time() - started, steps.take_setbacks()))
            returned += bytes_in_memory(held)
            evicted = evictions.total() > evictions_before
            is_enough = returned > MOST_RETURNED_BYTES or time.monotonic() > deadline
            if is_enough or (evicted and not task.expects_evictions) or not is_wanted():
                break
        return Outcome(done, evicted)

    def check_inputs(self) -> None:
        for file in self.inputs:
            file.check_unchanged()

    def keep(self, packs: Packs, stage: Stage, number: int, result: Result) -> Record:
        """Save a result in a file of this process's own: NFS cannot share an append."""
        return packs.named(stage, self._own_name).save(number, result)

    @cached_property
    def _own_name(self) -> str:
        return f"{self.began:016x}-{uuid.uuid4().hex[:8]}"


class _Steps:
    """One task's. Whatever was saved and cannot be loaded is computed again on the spot."""

    def __init__(self, assignment: Assignment, task: Task, is_wanted: Callable[[], bool]) -> None:
        self._assignment, self._is_wanted = assignment, is_wanted
        self._job, self._groups = assignment.job, assignment.groups
        self._attempts = Attempts(assignment.job)
        self._spooled = assignment.spool and assignment.spool.named("merge", str(task.number))

    def take_setbacks(self) -> list[str]:
        setbacks, self._attempts.retries = self._attempts.retries, []
        return setbacks

    def compute(self, number: int) -> Held:
        result, record = self._computed(number)
        if not self._groups.merging:
            return self._delivered(number, result)
        return record or self._parked(number, result)

    def gather(self, step: Gather) -> Held:
        group, assignment = step.group, self._assignment
        if step.finished is not None and (finished := self._load(step.finished)) is not None:
            return self._delivered(group, finished)
        parts = []
        if step.so_far is not None and (so_far := self._load(step.so_far)) is not None:
            parts.append(so_far)
        else:
            parts += [self._part(group, place, None) for place in range(step.first)]
        parts += [self._part(group, *part) for part in enumerate(step.parts, step.first)]
        merged = self._job.merge(parts) if self._groups.merging else parts[0]
        if not step.is_last:
            return self._parked(group, merged)
        if assignment.finishes_bands:
            merged = self._attempts.finish(self._groups.span(group), merged, assignment.workspace)
            self._keep("finish", group, merged)
        return self._delivered(group, merged)

    def _computed(self, number: int) -> tuple[Result, Record | None]:
        tile, workspace = self._groups.plan.tile(number), self._assignment.workspace
        self._assignment.check_inputs()  # to read past the end of a shrunken file is fatal
        if self._groups.merging:
            result = self._attempts.compute(tile, workspace)
        else:
            result = self._attempts.compute_and_finish(tile, workspace)
        return result, self._keep("compute", number, result)

    def _part(self, group: int, place: int, held: Held | None) -> Result:
        number = self._groups.member(group, place)
        result = None if held is None else self._load(held)
        if result is None:
            result, _ = self._computed(number)
        if self._groups.plan.triangular and place != group:
            return self._job.share(result, self._groups.span(group).rows)
        return result

    def _load(self, held: Held) -> Result | None:
        if not isinstance(held, Record):
            return held
        if (result := held.load()) is None:
            self._attempts.retries.append(f"result {held.number}: {held.pack.path} is damaged")
        return result

    def _keep(self, stage: Stage, number: int, result: Result) -> Record | None:
        self._assignment.check_inputs()
        # Once the run has stopped, its directory is no longer locked.
        if (kept := self._assignment.kept) and self._is_wanted():
            return self._assignment.keep(kept, stage, number, result)
        return None

    def _parked(self, number: int, result: Result) -> Held:
        return self._spooled.save(number, result) if self._spooled else result

    def _delivered(self, group: int, result: Result) -> Result:
        deliver = self._assignment.deliver
        return deliver(self._groups.span(group), result) if deliver else result
