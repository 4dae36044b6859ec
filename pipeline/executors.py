"""The two places where tasks run: a thread of this process, or a Dask cluster."""

import asyncio
import dataclasses
import logging
import sys
import uuid
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from pairmill.pipeline.clusters import cluster
from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.devices import choose_workspace, count_cards, probe_card, wants_card
from pairmill.pipeline.errors import RunError
from pairmill.pipeline.job import Job, Result, Tile
from pairmill.pipeline.options import ClusterRequest, RunOptions, memory_in_bytes
from pairmill.pipeline.workspace import Workspace

log = logging.getLogger("pairmill")

TASKS_PER_WORKER = 4  # in flight: hides the scheduler's latency, bounds the client's memory
CLUSTER_WORTH_SECONDS = 10  # a job shorter than this on one card does not repay a cluster's start


@dataclass(frozen=True)
class Task:
    """Compute a tile (`merged` is None), finish it, or both."""

    tile: Tile
    finish: bool
    merged: Result | None = None


def perform(job: Job, task: Task, workspace: Workspace) -> Result:
    result = job.compute(task.tile, workspace) if task.merged is None else task.merged
    return job.finish(task.tile, result, workspace) if task.finish else result


class Executor(Protocol):
    workspace: Workspace

    @property
    def window(self) -> int:
        """How many tasks to keep submitted."""

    def submit(self, task: Task) -> Future[Result]: ...

    def close(self) -> None: ...


class InProcess:
    """One thread beside the caller's, so that merging and writing overlap with the kernels."""

    window = 2

    def __init__(self, job: Job, device: str, memory: int | None) -> None:
        cards = {"this process": probe_card()} if wants_card(device, job.rates) else {}
        self.workspace = choose_workspace(device, cards, memory)
        self._job = job
        adopt_card = None
        if self.workspace.device == "gpu":
            import cupy

            adopt_card = cupy.cuda.Device().use  # the current card is per thread
        self._thread = ThreadPoolExecutor(1, "pairmill", initializer=adopt_card)
        on_card = self.workspace.device == "gpu"
        log.info("%s: in-process on %s", job.name, probe_card().name if on_card else "the CPU")

    def submit(self, task: Task) -> Future[Result]:
        return self._thread.submit(perform, self._job, task, self.workspace)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)


class OnCluster:
    def __init__(self, job: Job, client: Any, device: str, memory: int | None) -> None:
        self._job, self._client, self._run = job, client, uuid.uuid4().hex[:8]
        client.wait_for_workers(1, timeout=120)
        cards = client.run(probe_card) if wants_card(device, job.rates) else {}
        self.workspace = choose_workspace(device, cards, memory)
        self.window = TASKS_PER_WORKER * len(client.nthreads())
        self._stage()
        kind = self.workspace.device.upper()
        log.info("%s: on a cluster of %d %s workers", job.name, len(client.nthreads()), kind)

    def _stage(self) -> None:
        datasets = list(datasets_of(self._job))
        for dataset in datasets:
            dataset.stage(None)
        paths = [path for dataset in datasets for path in dataset.paths]
        for worker, unseen in self._client.run(_unseen, paths).items():
            if unseen:
                raise RunError(f"worker {worker} cannot see {unseen[0]}")

    def submit(self, task: Task) -> Future[Result]:
        stage = "compute" if task.merged is None else "finish"
        place = f"{self._run}-{task.tile.rows.start}-{task.tile.columns.start}"
        key = (f"{self._job.name}-{stage}", place)
        pending = self._client.submit(perform, self._job, task, self.workspace, key=key)
        return asyncio.run_coroutine_threadsafe(_fetch(pending), self._client.loop.asyncio_loop)

    def close(self) -> None:
        pass


async def _fetch(pending: Any) -> Result:
    try:
        return await pending
    finally:
        pending.release()


def _unseen(paths: list[Path]) -> list[Path]:
    return [path for path in paths if not path.is_file()]


def datasets_of(value: object) -> Iterator[Dataset]:
    if isinstance(value, Dataset):
        yield value
    elif dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            yield from datasets_of(getattr(value, field.name))


@contextmanager
def open_executor(job: Job, options: RunOptions) -> Iterator[Executor]:
    device, memory = options.get("device", "auto"), memory_in_bytes(options.get("memory"))
    with ExitStack() as stack:
        client = options.get("client") or _active_client()
        if isinstance(client, str):
            client = ClusterRequest(client)
        if isinstance(client, ClusterRequest):
            name = client.name or _default_cluster(job, device, client.workers)
            client = stack.enter_context(cluster(name, workers=client.workers)) if name else None
        executor: Executor
        if client is None:
            executor = InProcess(job, device, memory)
        else:
            executor = OnCluster(job, client, device, memory)
        stack.callback(executor.close)
        yield executor


def _active_client() -> Any:
    if "distributed" not in sys.modules:  # then there is none, and the import takes a second
        return None
    try:
        return sys.modules["distributed"].default_client()
    except ValueError:
        return None


def _default_cluster(job: Job, device: str, workers: int | None) -> str | None:
    cards = count_cards() if wants_card(device, job.rates) else 0
    if workers:
        return "local-cuda" if cards or device == "gpu" else "local-cpu"
    return "local-cuda" if cards > 1 and job.cost / job.rates.gpu > CLUSTER_WORTH_SECONDS else None
