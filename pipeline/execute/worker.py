"""What runs on a Dask worker: the run's assignment, unpacked once, and the tasks that use it."""

import asyncio
import operator
import os
import pickle
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from distributed import Reschedule, get_worker

from pairmill.pipeline.dataset import STAGING_ADVICE
from pairmill.pipeline.errors import RunError, describe
from pairmill.pipeline.execute.assignment import Assignment
from pairmill.pipeline.execute.attempts import ContextLost
from pairmill.pipeline.execute.devices import probe_card
from pairmill.pipeline.execute.tasks import Outcome, Task

LAST_WORDS = "pairmill-exits"  # the topic under which a worker says why it is leaving
FLUSH_SECONDS = 0.2  # for those words to reach the scheduler


def unpack(pickled: bytes, paths: list[Path], worker: Any = None) -> Assignment:
    """A task of its own, so that imports do not stall the worker's event loop."""
    worker = worker or get_worker()
    # For the dashboard: heartbeats carry a card's load and memory, but not its name.
    worker.metrics = worker.metrics | {"gpu_name": operator.attrgetter("monitor.gpu_name")}
    for path in paths:
        if not os.access(path, os.R_OK):
            raise RunError(f"{label(worker.name)} cannot read {path}; {STAGING_ADVICE}")
    try:
        return pickle.loads(pickled)
    except Exception as error:
        raise RunError(f"{label(worker.name)} cannot load the job: {describe(error)}") from error


def work(assignment: Assignment, run: str, pickled_task: bytes) -> bytes:
    """Bytes in and out: Dask would search a task for futures, and send each array by itself."""
    worker = get_worker()
    own, task = worker.state.tasks[worker.get_current_task()], pickle.loads(pickled_task)
    return pickle.dumps(_work(worker, assignment, run, task, lambda: own.state != "cancelled"), 5)


async def work_at_once(parcel: Any, run: str, task: Task, dask_worker: Any) -> Outcome:
    """`unpack` and `work` as a plain call, on the thread that Dask's tasks take turns on."""

    def both() -> Outcome:
        return _work(
            dask_worker, unpack(parcel[0], parcel[1], dask_worker), run, task, lambda: True
        )

    return await asyncio.get_running_loop().run_in_executor(dask_worker.executor, both)


def _work(
    worker: Any, assignment: Assignment, run: str, task: Task, is_wanted: Callable[[], bool]
) -> Outcome:
    if assignment.workspace.device == "gpu" and (card := probe_card()).problem:
        if not card.present:
            raise RunError(f"{label(worker.name)} joined a GPU run, but {card.problem}")
        _retire(worker, run, f"its card does not work: {card.problem}")
    try:
        return assignment.perform(task, is_wanted)
    except ContextLost as error:
        if worker.nanny is None:  # nothing would restart this process
            raise
        _say_why(worker, run, str(error))
        os._exit(1)
    except OSError as error:  # the client would take it for a lost connection
        raise RunError(f"{assignment.job.name} failed: {describe(error)}") from error


def can_write_beside(marker: Path) -> bool:
    """The marker shows that this is the client's folder, not another of the same name."""
    return os.access(marker, os.R_OK) and os.access(marker.parent, os.W_OK)


def label(name: object) -> str:
    return f"worker {name}"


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
