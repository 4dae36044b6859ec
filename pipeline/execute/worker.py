"""What runs on a Dask worker: the run's job, sent once, and the tasks that refer to it."""

import functools
import operator
import os
import pickle
import time
from pathlib import Path
from typing import Any, NoReturn

import cloudpickle
from distributed import Reschedule, WorkerPlugin, get_worker

from pairmill.pipeline.checkpoint.fingerprint import datasets_of
from pairmill.pipeline.errors import RunError, describe
from pairmill.pipeline.execute.devices import probe_card
from pairmill.pipeline.execute.tasks import ContextLost, Outcome, Task, perform
from pairmill.pipeline.job import Job, Workspace

LAST_WORDS = "pairmill-exits"  # the topic under which a worker says why it is leaving
FLUSH_SECONDS = 0.2  # for those words to reach the scheduler


class Assignment(WorkerPlugin):
    """A run's job. The scheduler hands a plugin to every worker, also to one that joins later."""

    def __init__(self, name: str, job: Job, workspace: Workspace) -> None:
        self.name, self.workspace = name, workspace
        self._pickled = cloudpickle.dumps(job)

    def setup(self, worker: Any) -> None:
        # For the dashboard: heartbeats carry a card's load and memory, but not its name.
        worker.metrics["gpu_name"] = operator.attrgetter("monitor.gpu_name")

    @functools.cached_property
    def job(self) -> Job:
        """Unpacked by the first task, so that imports do not stall the worker's event loop."""
        place = label(get_worker().name)
        try:
            job = pickle.loads(self._pickled)
        except Exception as error:
            raise RunError(f"{place} cannot load the job: {describe(error)}") from error
        for path in unseen([path for dataset in datasets_of(job) for path in dataset.paths]):
            raise RunError(unseen_message(place, path))
        return job


def work(assignment_name: str, pickled_task: bytes) -> Outcome:
    """The task comes as bytes, because Dask would search it for futures and rebuild it."""
    worker = get_worker()
    assignment: Assignment = worker.plugins[assignment_name]
    task: Task = pickle.loads(pickled_task)
    if assignment.workspace.device == "gpu" and (card := probe_card()).problem:
        if not card.present:
            raise RunError(f"{label(worker.name)} joined a GPU run, but {card.problem}")
        _retire(worker, assignment_name, f"its card does not work: {card.problem}")
    try:
        return perform(assignment.job, task, assignment.workspace, label(worker.name))
    except ContextLost as error:
        if worker.nanny is None:  # nothing would restart this process
            raise
        _say_why(worker, assignment_name, str(error))
        os._exit(1)


def label(name: object) -> str:
    return f"worker {name}"


def unseen(paths: list[Path]) -> list[Path]:
    return [path for path in paths if not os.access(path, os.R_OK)]


def unseen_message(place: str, path: Path) -> str:
    return (
        f"{place} cannot read {path}; keep the inputs in a folder that all nodes share, and name "
        "one as `staging` in the cluster's file, or as TMPDIR"
    )


def _retire(worker: Any, run: str, cause: str) -> NoReturn:
    """Leave for good: a worker whose card is gone would fail every tile that it is given."""
    _say_why(worker, run, cause)
    worker.loop.add_callback(worker.close, executor_wait=False, reason="pairmill-lost-card")
    time.sleep(FLUSH_SECONDS)
    raise Reschedule


def _say_why(worker: Any, run: str, cause: str) -> None:
    words = {"run": run, "address": worker.address, "name": str(worker.name), "cause": cause}
    worker.log_event(LAST_WORDS, words)
    time.sleep(FLUSH_SECONDS)
