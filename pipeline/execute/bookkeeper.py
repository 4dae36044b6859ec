"""What the client does with each finished step: progress, warnings, the journal, tidying up."""

import logging
import weakref
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

from pairmill.pipeline.checkpoint.packs import Record, Stage
from pairmill.pipeline.execute.assignment import Assignment
from pairmill.pipeline.execute.tasks import Done, Gather, Held, Step
from pairmill.pipeline.job import Result
from pairmill.pipeline.monitor.progress import Progress

if TYPE_CHECKING:
    from pairmill.pipeline.checkpoint.run_dir import RunDirectory

log = logging.getLogger("pairmill")

RETRIES_LOGGED = 5  # the run directory's journal has them all


def report_retries(causes: list[str], reported: int) -> None:
    for cause in causes[: max(RETRIES_LOGGED - reported, 0)]:
        log.warning("warning: retried %s", cause)


class Bookkeeper:
    """Where the workers cannot reach the run directory, it also saves and loads for them."""

    def __init__(
        self, assignment: Assignment, directory: "RunDirectory | None", quiet: bool
    ) -> None:
        self._assignment, self._directory, self._retries = assignment, directory, 0
        self.saved: Mapping[Stage, Mapping[int, Record]] = directory.saved if directory else {}
        plan, tiles = assignment.groups.plan, self.saved.get("compute", {})
        resumed = sum(map(plan.cost_of, tiles))
        self.tiles_left, self.cost_left = len(plan) - len(tiles), plan.cost - resumed
        self.progress = Progress(assignment.job, plan.cost, resumed, quiet)

    def recall(self, record: Record) -> Held:
        """A worker that cannot load a record computes it again."""
        return record if self._assignment.kept else record.load() or record

    def enter(self, worker: str, finished: Sequence[tuple[Step, Done]]) -> None:
        events: list[dict[str, Any]] = []
        for step, done in finished:
            report_retries(done.setbacks, self._retries)
            self._retries += len(done.setbacks)
            events += [{"event": "retry", "worker": worker, "cause": it} for it in done.setbacks]
            if event := self._enter(step, done.held):
                times = {"time": round(done.started, 4), "seconds": round(done.seconds, 4)}
                events.append(event | times | {"worker": worker})
        self._remove_when_merged([done.held for _, done in finished])
        if self._directory:
            self._directory.note_all(events)

    def note_retry(self, worker: str, cause: str) -> None:
        if self._directory:
            self._directory.note("retry", worker=worker, cause=cause)

    def _enter(self, step: Step, held: Held) -> dict[str, Any] | None:
        assignment = self._assignment
        stage: Stage
        if not isinstance(step, Gather):
            stage, number, cost = "compute", step, assignment.groups.plan.cost_of(step)
            self.progress.advance(cost)
        elif step.is_last and assignment.finishes_bands and step.finished is None:
            stage, number, cost = "finish", step.group, assignment.groups.span(step.group).cost
        else:
            return None
        if self._directory and not assignment.kept:
            assignment.keep(self._directory.packs, stage, number, cast(Result, held))
        return {"event": stage, "tile": number, "cost": cost}

    def _remove_when_merged(self, results: list[Held]) -> None:
        """A task's spooled results share one pack, which goes with the last reference to them."""
        for held in results:
            if isinstance(held, Record) and held.pack.stage == "merge":
                weakref.finalize(held.pack, held.pack.path.unlink, missing_ok=True)
                return
