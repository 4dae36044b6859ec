"""A job that goes in rounds, each of which starts from what the one before it left."""

import logging
import time
import zipfile
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from pairmill.pipeline.disk.atomic import replacing
from pairmill.pipeline.errors import InputError, writing
from pairmill.pipeline.execute.executors import Executor
from pairmill.pipeline.job import Job, Result
from pairmill.pipeline.monitor.progress import Progress
from pairmill.pipeline.planning import Plan, Tile

if TYPE_CHECKING:
    from pairmill.pipeline.checkpoint.run_dir import RunDirectory

log = logging.getLogger("pairmill")

LAST_ROUND = "last-round.npz"


class Rounds:
    """The rounds are the job's tiles. The caller makes a job of each, and passes it to `run`.

    A run directory keeps only what the last round left, which is `resumed` at the next start.
    Iterating gives the rounds that are `left` after it.
    """

    def __init__(
        self,
        job: Job,
        plan: Plan,
        executor: Executor,
        directory: "RunDirectory | None",
        run: Callable[[Job], list[Result]],
        quiet: bool,
    ) -> None:
        self.run, self._executor, self._directory = run, executor, directory
        self.resumed = self._load()
        done = int(self.resumed.pop("rows")) if self.resumed else 0
        self.left = [tile for tile in map(plan.tile, range(len(plan))) if tile.rows.stop > done]
        self._number, self._began = len(plan) - len(self.left), time.time()
        if directory and self.resumed:
            log.info(
                "resuming from %s: %s of %s rounds are done",
                directory.path,
                self._number,
                len(plan),
            )
        self.progress = Progress(job, plan.cost, sum(map(plan.cost_of, range(self._number))), quiet)

    def __iter__(self) -> Iterator[Tile]:
        self.progress.began, self._began = time.monotonic(), time.time()  # not with the preparing
        return iter(self.left)

    @property
    def workers(self) -> int:
        """How many tiles can be computed at once, as of the last round."""
        return max(1, sum(self._executor.workers.values()))

    def finish(self, tile: Tile, state: Result, remark: str) -> None:
        """End a round. Progress shows `remark` in place of a speed."""
        self.progress.advance(tile.cost)
        self.progress.remark = remark
        self.progress.show()
        if self._directory:
            path, now = self._directory.path / LAST_ROUND, time.time()
            with writing(path), replacing(path) as file:
                np.savez(file, rows=tile.rows.stop, **cast(Any, state))
            times = {"time": round(self._began, 4), "seconds": round(now - self._began, 4)}
            self._directory.note(
                "compute", tile=self._number, cost=tile.cost, worker="all", **times
            )
            self._number, self._began = self._number + 1, now

    def _load(self) -> Result:
        if not (self._directory and (path := self._directory.path / LAST_ROUND).exists()):
            return {}
        try:
            with path.open("rb") as file:
                return dict(np.load(file))
        except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} is damaged; delete it to start again") from error
