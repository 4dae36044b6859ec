"""Choosing where tasks run, and the simpler of the two places: this process."""

import logging
import os
import sys
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Protocol

from pairmill.pipeline.checkpoint.packs import Packs
from pairmill.pipeline.execute.assignment import Assignment
from pairmill.pipeline.execute.beside import beside
from pairmill.pipeline.execute.devices import (
    HERE,
    count_cards,
    probe_card,
    wants_card,
    workspace_here,
)
from pairmill.pipeline.execute.tasks import Outcome, Task
from pairmill.pipeline.job import Job, Workspace
from pairmill.pipeline.monitor.progress import Progress, Status
from pairmill.pipeline.options import (
    CLUSTER_VARIABLE,
    ClusterRequest,
    RunOptions,
    memory_in_bytes,
)

log = logging.getLogger("pairmill")

QUICK_SECONDS = 0.05  # a running cluster takes longer to hand out a job and to return its answer
CLUSTER_WORTH_SECONDS = 10  # a job shorter than this on one card does not repay a cluster's start


class Executor(Protocol):
    workspace: Workspace
    is_remote: bool

    @property
    def workers(self) -> Mapping[str, int]:
        """Each one's threads, as of the last `check`."""

    def label(self, worker: str) -> str:
        """What a message calls it."""

    def reaches(self, folder: Path) -> bool:
        """Whether every worker can write there."""

    def spool(self) -> AbstractContextManager[Packs | None]:
        """A place where workers leave results for each other, if they need and have one."""

    def serving(self, assignment: Assignment, progress: Progress) -> AbstractContextManager[None]:
        """Accept this assignment's tasks, and give up those in flight when the block ends."""

    def submit(self, worker: str, task: Task) -> Future[Outcome]: ...

    def withdraw(self, future: Future[Outcome]) -> None: ...

    def check(self, status: Status) -> dict[str, str]:
        """Called twice a second: raise if the run cannot go on, and say why workers were lost."""


class InProcess:
    """One thread beside the caller's, which is then free to merge, write and take a signal."""

    is_remote = False

    def __init__(self, job: Job, device: str, memory: int | None) -> None:
        self.workspace = workspace_here(device, job.rates, memory)
        self.workers = {HERE: 1}
        self._queue: SimpleQueue[tuple[Task, Future[Outcome]] | None] = SimpleQueue()
        on_card = self.workspace.device == "gpu"
        log.info("%s: in-process on %s", job.name, probe_card().name if on_card else "the CPU")

    def label(self, worker: str) -> str:
        return worker

    def reaches(self, folder: Path) -> bool:
        return True

    def spool(self) -> AbstractContextManager[None]:
        return nullcontext()

    @contextmanager
    def serving(self, assignment: Assignment, progress: Progress) -> Iterator[None]:
        over = threading.Event()
        served = beside(partial(self._serve, assignment, over), self.workspace.card())
        try:
            yield
        finally:
            over.set()
            self._queue.put(None)
            if not isinstance(sys.exception(), KeyboardInterrupt):
                served.result()

    def _serve(self, assignment: Assignment, over: threading.Event) -> None:
        while (item := self._queue.get()) and not over.is_set():
            task, future = item
            try:
                future.set_result(assignment.perform(task, lambda: not over.is_set()))
            except BaseException as error:
                future.set_exception(error)
                return

    def submit(self, worker: str, task: Task) -> Future[Outcome]:
        future: Future[Outcome] = Future()
        self._queue.put((task, future))
        return future

    def withdraw(self, future: Future[Outcome]) -> None:
        raise NotImplementedError("this process is never lost, and has no other worker")

    def check(self, status: Status) -> dict[str, str]:
        return {}


@dataclass
class _Shared:
    """Stands for the `client` option within `one_cluster`."""

    chosen: Any
    stack: ExitStack


@contextmanager
def one_cluster(options: RunOptions) -> Iterator[RunOptions]:
    """Options for several jobs in a row. A cluster that one of them starts serves the rest."""
    with ExitStack() as stack:
        yield options | RunOptions(client=_Shared(options.get("client"), stack))


@contextmanager
def open_executor(job: Job, options: RunOptions) -> Iterator[Executor]:
    device, memory = options.get("device", "auto"), memory_in_bytes(options.get("memory"))
    with ExitStack() as stack:
        if client := _client_for(job, device, options.get("client"), stack):
            from pairmill.pipeline.execute.remote import OnCluster

            yield OnCluster(job, client, device, memory)
        else:
            yield InProcess(job, device, memory)


def _client_for(job: Job, device: str, chosen: Any, stack: ExitStack) -> Any:
    """False for this process. A cluster that has to be started lasts as long as `stack`."""
    if isinstance(chosen, _Shared):
        client = _client_for(job, device, chosen.chosen, chosen.stack)
        chosen.chosen = client or chosen.chosen
        return client
    if chosen is not False and not chosen and _gains_from_a_cluster(job, device):
        chosen = active_client() or os.environ.get(CLUSTER_VARIABLE)
    if chosen and isinstance(chosen, str | os.PathLike):
        chosen = ClusterRequest(os.fspath(chosen))
    if not isinstance(chosen, ClusterRequest):
        return chosen
    name = chosen.name or _default_cluster(job, device, chosen.workers)
    return stack.enter_context(_connect(name, chosen.workers)) if name else None


@contextmanager
def open_client(chosen: Any) -> Iterator[Any]:
    """The client that the option means for work that is Dask's already; false if there is none."""
    if chosen is not False:
        chosen = chosen or active_client() or os.environ.get(CLUSTER_VARIABLE)
    named = chosen and isinstance(chosen, str | os.PathLike)
    with _connect(os.fspath(chosen), None) if named else nullcontext(chosen) as client:
        if client:
            from pairmill.pipeline.cluster.connection import wait_for_workers
            from pairmill.pipeline.execute.remote import check_client

            check_client(client)
            wait_for_workers(client)
        yield client


def _gains_from_a_cluster(job: Job, device: str) -> bool:
    """Its workers may have the card that this process lacks."""
    return not job.takes_under(QUICK_SECONDS, "cpu") or (
        device == "gpu" and probe_card().problem is not None
    )


def _connect(name: str, workers: int | None) -> Any:
    from pairmill.pipeline.cluster.connection import connect

    # Not the default client: this generator may be suspended while its caller runs other jobs.
    return connect(name, workers, as_default=False)


def active_client() -> Any:
    if "distributed" not in sys.modules:  # then there is none, and the import takes a second
        return None
    try:
        return sys.modules["distributed"].default_client()
    except ValueError:
        return None


def _default_cluster(job: Job, device: str, workers: int | None) -> str | None:
    if allocation := os.environ.get(CLUSTER_VARIABLE):
        return allocation
    if workers:
        has_card = device == "gpu" or (wants_card(device, job.rates) and count_cards())
        return "local-cuda" if has_card else "local-cpu"
    if not wants_card(device, job.rates) or count_cards() < 2:
        return None
    if not job.takes_under(CLUSTER_WORTH_SECONDS, "gpu"):
        return "local-cuda"
    # If the first card is bad, the others are reached only through workers.
    is_bad = (card := probe_card()).problem or card.is_crowded
    suits_cpu = device != "gpu" and job.takes_under(CLUSTER_WORTH_SECONDS, "cpu")
    return "local-cuda" if is_bad and not suits_cpu else None
