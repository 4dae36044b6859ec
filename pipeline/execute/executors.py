"""Choosing where tasks run, and the simpler of the two places: this process."""

import logging
import os
import sys
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from typing import Any, Protocol

from pairmill.pipeline.execute.devices import (
    HERE,
    count_cards,
    probe_card,
    wants_card,
    workspace_here,
)
from pairmill.pipeline.execute.tasks import Outcome, Task, perform
from pairmill.pipeline.job import Job, Workspace
from pairmill.pipeline.monitor.progress import Status
from pairmill.pipeline.options import (
    CLUSTER_VARIABLE,
    ClusterRequest,
    RunOptions,
    memory_in_bytes,
)

log = logging.getLogger("pairmill")

CLUSTER_WORTH_SECONDS = 10  # a job shorter than this on one card does not repay a cluster's start


class Executor(Protocol):
    workspace: Workspace

    @property
    def window(self) -> int:
        """How many tasks to keep submitted."""

    def begin(self, tiles: int) -> None:
        """Get ready for a plan of so many tiles."""

    def submit(self, task: Task) -> Future[Outcome]: ...

    def check(self, status: Status) -> list[tuple[str, str]]:
        """Called twice a second: raise if the run cannot go on, and list the workers lost."""

    def end(self, status: Status) -> None:
        """The run has succeeded."""

    def close(self) -> None:
        """Give up the tasks that are still in flight."""


class InProcess:
    """One thread beside the caller's, so that merging and writing overlap with the kernels."""

    window = 2

    def __init__(self, job: Job, device: str, memory: int | None) -> None:
        self.workspace = workspace_here(device, job.rates, memory)
        self._job = job
        self._thread: ThreadPoolExecutor | None = None
        on_card = self.workspace.device == "gpu"
        log.info("%s: in-process on %s", job.name, probe_card().name if on_card else "the CPU")

    def begin(self, tiles: int) -> None:
        if tiles < 2:  # nothing to overlap with
            return
        adopt_card = None
        if self.workspace.device == "gpu":
            import cupy

            adopt_card = cupy.cuda.Device().use  # the current card is per thread
        self._thread = ThreadPoolExecutor(1, "pairmill", initializer=adopt_card)

    def submit(self, task: Task) -> Future[Outcome]:
        if self._thread:
            return self._thread.submit(perform, self._job, task, self.workspace, HERE)
        done: Future[Outcome] = Future()
        done.set_result(perform(self._job, task, self.workspace, HERE))
        return done

    def check(self, status: Status) -> list[tuple[str, str]]:
        return []

    def end(self, status: Status) -> None:
        pass

    def close(self) -> None:
        if self._thread:
            interrupted = isinstance(sys.exception(), KeyboardInterrupt)
            self._thread.shutdown(wait=not interrupted, cancel_futures=True)


@contextmanager
def open_executor(job: Job, options: RunOptions) -> Iterator[Executor]:
    device, memory = options.get("device", "auto"), memory_in_bytes(options.get("memory"))
    with ExitStack() as stack:
        client = options.get("client") or _active_client() or os.environ.get(CLUSTER_VARIABLE)
        if client and isinstance(client, str | os.PathLike):
            client = ClusterRequest(os.fspath(client))
        if isinstance(client, ClusterRequest):
            name = client.name or _default_cluster(job, device, client.workers)
            client = stack.enter_context(_connect(name, client.workers)) if name else None
        executor: Executor
        if not client:
            executor = InProcess(job, device, memory)
        else:
            from pairmill.pipeline.execute.remote import OnCluster

            executor = OnCluster(job, client, device, memory)
        yield stack.enter_context(closing(executor))


def _connect(name: str, workers: int | None) -> Any:
    from pairmill.pipeline.cluster.connection import connect

    # Not the default client: this generator may be suspended while its caller runs other jobs.
    return connect(name, workers, as_default=False)


def _active_client() -> Any:
    if "distributed" not in sys.modules:  # then there is none, and the import takes a second
        return None
    try:
        return sys.modules["distributed"].default_client()
    except ValueError:
        return None


def _default_cluster(job: Job, device: str, workers: int | None) -> str | None:
    if allocation := os.environ.get(CLUSTER_VARIABLE):
        return allocation
    if not workers and job.cost < job.rates.gpu * CLUSTER_WORTH_SECONDS:
        return None
    cards = count_cards() if wants_card(device, job.rates) else 0
    if workers:
        return "local-cuda" if cards or device == "gpu" else "local-cpu"
    return "local-cuda" if cards > 1 else None
