"""Running tasks on a Dask cluster, whose workers may come and go."""

import asyncio
import dataclasses
import logging
import pickle
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager, suppress
from typing import Any

from distributed import Client, KilledWorker
from distributed.client import ClosedClientError

from pairmill.pipeline.checkpoint.fingerprint import datasets_of
from pairmill.pipeline.cluster.connection import settings_of
from pairmill.pipeline.errors import InputError, RunError, describe
from pairmill.pipeline.execute import worker
from pairmill.pipeline.execute.devices import choose_workspace, probe_card, wants_card
from pairmill.pipeline.execute.tasks import Outcome, Task
from pairmill.pipeline.job import Job
from pairmill.pipeline.monitor import dashboard
from pairmill.pipeline.monitor.progress import Status

log = logging.getLogger("pairmill")

TASKS_PER_WORKER = 3  # in flight: hides the scheduler's latency, bounds the client's memory
POLL_SECONDS = 0.1
FAREWELL_SECONDS = 3  # how long a run that is ending waits for a scheduler that may be gone
NO_CAUSE = "it was stopped or killed, or it crashed"


class OnCluster:
    def __init__(self, job: Job, client: Any, device: str, memory: int | None) -> None:
        if not isinstance(client, Client) or client.asynchronous:
            raise InputError(f"client must be a blocking distributed.Client, not {client!r}")
        self._job, self._client, self._settings = job, client, settings_of(client)
        self._id = uuid.uuid4().hex[:8]
        self._name = f"pairmill-{self._id}"
        self._begun = False
        self._reported: set[str] = set()
        self._in_flight: dict[Future[Outcome], Any] = {}
        self._status: Status | None = None
        self._last_cause: str | None = None
        if self._settings.device == "cpu":
            if device == "gpu":
                raise InputError("the GPU was asked for, but this cluster has CPU workers")
            device = "cpu"
        with _scheduler_errors():
            self._threads = wait_for_workers(client)
            self._names = self._worker_names()
            found = on_workers(client, probe_card) if wants_card(device, job.rates) else {}
        self._last_staffed = time.monotonic()
        cards = {self._label(address): card for address, card in found.items()}
        self.workspace = choose_workspace(device, cards, memory or self._settings.memory)
        count, kind = len(self._threads), self.workspace.device.upper()
        log.info("%s: on a cluster of %d %s worker%s", job.name, count, kind, "s" * (count != 1))

    @property
    def window(self) -> int:
        return TASKS_PER_WORKER * max(sum(self._threads.values()), 1)

    def begin(self, tiles: int) -> None:
        datasets = datasets_of(self._job)
        for dataset in datasets:
            dataset.stage(self._settings.staging)
        paths = [path for dataset in datasets for path in dataset.paths]
        try:
            assignment = worker.Assignment(self._name, self._job, self.workspace)
        except (TypeError, pickle.PicklingError) as error:
            raise InputError(f"{self._job.name} cannot be sent to workers: {error}") from error
        with _scheduler_errors():
            for address, unseen in on_workers(self._client, worker.unseen, paths).items():
                if unseen:
                    raise RunError(worker.unseen_message(self._label(address), unseen[0]))
            self._begun = True
            try:
                self._client.register_plugin(assignment)
            except OSError:  # a worker died just then, and the scheduler needs a moment to know
                time.sleep(1)
                self._client.register_plugin(assignment)
            dashboard.install(self._client)
        self._last_staffed = time.monotonic()

    def submit(self, task: Task) -> Future[Outcome]:
        stage, number = task.key
        with _scheduler_errors():
            pending = self._client.submit(
                worker.work,
                self._name,
                pickle.dumps(task),
                key=(f"{self._job.name}-{stage}-{self._id}", number),
                priority=int(stage == "finish"),  # the output is waiting for these
            )
        loop = self._client.loop.asyncio_loop
        future = asyncio.run_coroutine_threadsafe(self._fetch(task, pending), loop)
        self._in_flight[future] = pending
        future.add_done_callback(self._in_flight.pop)
        return future

    def check(self, status: Status) -> list[tuple[str, str]]:
        self._status = status
        with _scheduler_errors():
            dashboard.publish(self._client, self._id, status, "running")
            before, self._threads = self._threads, self._client.nthreads()
            if self._threads.keys() - self._names.keys():
                self._names |= self._worker_names()
            # A worker may have come and gone between two checks, leaving only these.
            parting = self._last_words(self._client.get_events(worker.LAST_WORDS))
        gone = (before.keys() - self._threads.keys() | parting.keys()) - self._reported
        self._reported |= gone
        lost = [(self._label(address), parting.get(address, NO_CAUSE)) for address in sorted(gone)]
        if lost:
            self._last_cause = lost[-1][1]
        if self._threads:
            self._last_staffed = time.monotonic()
        elif time.monotonic() - self._last_staffed > self._settings.wait:
            raise RunError(
                f"every worker has gone (the last: {self._last_cause}), "
                f"and none came in {self._settings.wait:g} s"
            )
        return lost

    def end(self, status: Status) -> None:
        self._status = dataclasses.replace(status, done=status.total)

    def close(self) -> None:
        if not self._begun or self._client.status != "running":
            return
        in_flight = self._in_flight.copy()
        for pending in in_flight.values():
            pending.release()  # which ends its `_fetch`; cancelling that would make Dask complain
        wait(in_flight, FAREWELL_SECONDS)
        with suppress(OSError, ValueError, CancelledError):
            if status := self._status:
                state = "done" if status.done == status.total else "stopped"
                dashboard.publish(self._client, self._id, status, state)
            self._client.sync(
                self._client.unregister_worker_plugin,
                self._name,
                callback_timeout=FAREWELL_SECONDS,
            )

    async def _fetch(self, task: Task, pending: Any) -> Outcome:
        try:
            with _scheduler_errors():
                return await pending
        except KilledWorker as error:
            parting = self._last_words(await self._client.get_events(worker.LAST_WORDS))
            cause = parting.get(error.last_worker.address, NO_CAUSE)
            raise RunError(
                f"{error.allowed_failures + 1} workers died while running {task.tile} of "
                f"{self._job.name} (the last: {cause})"
            ) from None
        finally:
            pending.release()

    def _last_words(self, events: Any) -> dict[str, str]:
        """Why workers left this run, by their addresses."""
        ours = [words for _, words in events if words["run"] == self._name]
        self._names |= {words["address"]: words["name"] for words in ours}
        return {words["address"]: words["cause"] for words in ours}

    def _worker_names(self) -> dict[str, str]:
        workers = self._client.scheduler_info(n_workers=-1)["workers"]
        return {address: facts["name"] for address, facts in workers.items()}

    def _label(self, address: str) -> str:
        return worker.label(self._names.get(address, address))


def wait_for_workers(client: Any) -> dict[str, int]:
    """Each worker's threads by its address, as soon as there is a worker."""
    patience, start = settings_of(client).wait, time.monotonic()
    announced = False
    while not (threads := client.nthreads()):
        waited = time.monotonic() - start
        if waited > patience:
            address = client.scheduler.address
            raise RunError(f"no worker joined the scheduler at {address} in {patience:g} s")
        if waited > 2 and not announced:
            log.info("waiting up to %g s for a worker", patience)
            announced = True
        time.sleep(POLL_SECONDS)
    return threads


def on_workers(client: Any, function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
    """Each worker's answer by its address, leaving out any that dies meanwhile."""
    while True:
        answers = client.run(function, *arguments, on_error="return")
        for address, answer in answers.items():
            if isinstance(answer, Exception) and not isinstance(answer, OSError):
                raise RunError(
                    f"the worker at {address} cannot run pairmill ({describe(answer)}); "
                    "give the workers the same environment as this process"
                )
        alive = {key: answer for key, answer in answers.items() if not isinstance(answer, OSError)}
        if alive:
            return alive
        time.sleep(POLL_SECONDS)
        if silent := answers.keys() & wait_for_workers(client).keys():
            address = min(silent)
            raise RunError(f"cannot reach the worker at {address}: {describe(answers[address])}")


@contextmanager
def _scheduler_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, CancelledError, ClosedClientError) as error:
        raise RunError(f"lost the connection to the scheduler ({describe(error)})") from error
