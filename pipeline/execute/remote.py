"""Running tasks on a Dask cluster, whose workers may come and go.

Each task is pinned to the worker that the window chose, because Dask knows nothing of what a
worker has on its card. Dask carries the tasks, notices deaths and replaces workers.
"""

import asyncio
import io
import logging
import pickle
import shutil
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import cloudpickle
from distributed import Client, KilledWorker, Reschedule
from distributed.client import ClosedClientError

from pairmill.pipeline.checkpoint.packs import Packs
from pairmill.pipeline.cluster.connection import settings_of, settled_workers, wait_for_workers
from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.disk.private_folders import private_folder
from pairmill.pipeline.errors import InputError, RunError, describe, writing
from pairmill.pipeline.execute import crew, worker
from pairmill.pipeline.execute.assignment import Assignment
from pairmill.pipeline.execute.devices import (
    Card,
    choose_workspace,
    probe_card,
    unfit_cards,
    wants_card,
)
from pairmill.pipeline.execute.tasks import Outcome, Task
from pairmill.pipeline.job import Job
from pairmill.pipeline.monitor import dashboard
from pairmill.pipeline.monitor.progress import Progress, Status

log = logging.getLogger("pairmill")

# The scheduler batches its messages, so a task takes 25 ms to go and come back, where a plain call
# takes 3. A job that should take less than this is sent by calls.
BRIEF_SECONDS = 0.1
RETRY_SECONDS = 0.1
FAREWELL_SECONDS = 3  # how long a run that is ending waits for a scheduler that may be gone
NO_CAUSE = "it was stopped or killed, or it crashed"


def check_client(client: Any) -> None:
    if not isinstance(client, Client) or client.asynchronous:
        raise InputError(f"client must be a blocking distributed.Client, not {client!r}")


class OnCluster:
    is_remote = True

    def __init__(self, job: Job, client: Any, device: str, memory: int | None) -> None:
        check_client(client)
        self._job, self._client, self._settings = job, client, settings_of(client)
        self._names: dict[str, str] = {}
        self._shunned: set[str] = set()  # still listed, but they leave, hang or have a bad card
        self._mourned: set[str] = set()
        self._assigned: dict[str, Any] = {}
        self._in_flight: dict[Future[Outcome], tuple[str, Callable[[], Any]]] = {}  # to withdraw
        self._last_cause = "it does not answer"
        if self._settings.device == "cpu":
            if device == "gpu":
                raise InputError("the GPU was asked for, but this cluster has CPU workers")
            device = "cpu"
        with _scheduler_errors():
            self.workers = wait_for_workers(client)
            self._look_at_workers()
        cards = self._enlist_cards() if wants_card(device, job.rates) else {}
        self.workspace = choose_workspace(device, cards, memory or self._settings.memory)
        count, kind = len(self.workers), self.workspace.device.upper()
        log.info("%s: on a cluster of %d %s worker%s", job.name, count, kind, "s" * (count != 1))

    def label(self, address: str) -> str:
        return worker.label(self._names.get(address, address))

    def reaches(self, folder: Path) -> bool:
        with writing(f"in {folder}"), tempfile.NamedTemporaryFile(dir=folder) as marker:
            return all(self._ask(worker.can_write_beside, Path(marker.name)).values())

    @contextmanager
    def spool(self) -> Iterator[Packs | None]:
        if self._job.takes_under(BRIEF_SECONDS, self.workspace.device):
            yield None  # its few results are sooner sent than a folder is tried
            return
        folder = private_folder(self._settings.staging, "merges")
        place = f"to the staging folder {self._settings.staging}"
        try:
            yield Packs(folder, folder.name, place) if self.reaches(folder) else None
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    @contextmanager
    def serving(self, assignment: Assignment, progress: Progress) -> Iterator[None]:
        self._job, self._id = assignment.job, uuid.uuid4().hex[:8]
        self._parcel = _Parcel(self._settings.staging).of(assignment)
        is_brief = self._job.takes_under(BRIEF_SECONDS, self.workspace.device)
        # A call cannot be told to stop saving.
        self._is_brief = is_brief and assignment.kept is None
        self._last_staffed, state = time.monotonic(), "stopped"
        with _scheduler_errors():
            dashboard.install(self._client)
        try:
            yield
            state = "done"
        finally:
            self._leave(progress.status, state)

    def submit(self, address: str, task: Task) -> Future[Outcome]:
        loop = self._client.loop.asyncio_loop
        if self._is_brief:
            future = asyncio.run_coroutine_threadsafe(self._call(address, task), loop)
            self._in_flight[future] = address, future.cancel
        else:
            pending = self._pin(address, task)
            future = asyncio.run_coroutine_threadsafe(self._fetch(pending), loop)
            # Releasing ends the fetch; cancelling that would make Dask complain.
            self._in_flight[future] = address, pending.release
        future.add_done_callback(self._in_flight.pop)
        return future

    def withdraw(self, future: Future[Outcome]) -> None:
        if flight := self._in_flight.get(future):
            flight[1]()

    def check(self, status: Status) -> dict[str, str]:
        with _scheduler_errors():
            dashboard.publish(self._client, self._id, status, "running")
            before, now = self.workers, self._client.nthreads()
            # A worker may have come and gone between two checks, leaving only these.
            parting = self._last_words(self._client.get_events(worker.LAST_WORDS))
            leaving = parting.keys() - self._mourned
            gone = before.keys() - now.keys() | leaving
            self._mourned |= gone
            self._shunned = (self._shunned | leaving) & now.keys()
            self.workers = {name: count for name, count in now.items() if name not in self._shunned}
            if self.workers.keys() - self._names.keys():
                self._look_at_workers()
        lost = {address: parting.get(address, NO_CAUSE) for address in sorted(gone)}
        for address, cause in lost.items():
            self._last_cause = cause
            self._assigned.pop(address, None)
        if self.workers:
            self._last_staffed = time.monotonic()
        elif time.monotonic() - self._last_staffed > self._settings.wait:
            raise RunError(
                f"every worker has gone (the last: {self._last_cause}), "
                f"and none came in {self._settings.wait:g} s"
            )
        return lost

    def _enlist_cards(self) -> dict[str, Card]:
        """The workers' cards by their labels. Those whose cards are unfit get no tiles."""
        cards = self._ask(probe_card)
        if self._settings.preset == "slurm" and all(card.problem for card in cards.values()):
            with _scheduler_errors():  # the first to join may be the only one whose card is bad
                self.workers = settled_workers(self._client)
                self._look_at_workers()
            cards = self._ask(probe_card)
        for address, cause in unfit_cards(cards).items():
            message = "warning: %s cannot use its card (%s); it gets no tiles"
            log.warning(message, self.label(address), cause)
            self._shunned.add(address)
            del self.workers[address]
        return {self.label(address): card for address, card in cards.items()}

    def _leave(self, status: Status, state: str) -> None:
        in_flight, assigned, self._assigned = self._in_flight.copy(), self._assigned, {}
        # Whoever still has a task hangs, and must not get the joining of the output.
        stalled = {address for address, _ in in_flight.values()}
        if others := {name: n for name, n in self.workers.items() if name not in stalled}:
            self.workers, self._shunned = others, self._shunned | stalled
        if self._client.status != "running":
            return
        for future in in_flight:
            self.withdraw(future)
        for unpacked in assigned.values():
            unpacked.release()
        wait([future for future in in_flight if not future.done()], FAREWELL_SECONDS)
        with suppress(OSError, ValueError, CancelledError):
            dashboard.publish(self._client, self._id, status, state)

    async def _call(self, address: str, task: Task) -> Outcome:
        with _scheduler_errors():
            asked = worker.work_at_once, self._parcel, self._id, task
            answer = (await self._client.run(*asked, workers=[address], on_error="return"))[address]
        if isinstance(answer, OSError | Reschedule):  # the worker has gone, as `check` will find
            await asyncio.Event().wait()
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _pin(self, address: str, task: Task) -> Any:
        # Without `fifo_timeout`, a worker might take its tasks in another order.
        pinned = {"workers": [address], "fifo_timeout": "0 ms"}
        with _scheduler_errors():
            if address not in self._assigned:
                key = (f"{self._job.name}-assignment-{self._id}", task.number)
                unpacking = self._client.submit(worker.unpack, *self._parcel, key=key, **pinned)
                self._assigned[address] = unpacking
            arguments = self._assigned[address], self._id, pickle.dumps(task)
            key = (f"{self._job.name}-tiles-{self._id}", task.number)
            return self._client.submit(worker.work, *arguments, key=key, **pinned)

    async def _fetch(self, pending: Any) -> Outcome:
        try:
            with _scheduler_errors():
                return pickle.loads(await pending)
        except KilledWorker as error:  # one that comes back at the same address is never missed
            raise RunError(f"{self._job.name} failed: {describe(error)}") from None
        finally:
            pending.release()

    def _last_words(self, events: Any) -> dict[str, str]:
        """Why workers left this run, by their addresses."""
        ours = [words for _, words in events if words["run"] == self._id]
        self._names |= {words["address"]: words["name"] for words in ours}
        return {words["address"]: words["cause"] for words in ours}

    def _look_at_workers(self) -> None:
        """Learn their names, and leave out any whose heartbeats stopped long before the others'."""
        facts = self._client.scheduler_info(n_workers=-1)["workers"]
        self._names |= {address: its["name"] for address, its in facts.items()}
        latest = max((its["last_seen"] for its in facts.values()), default=0)
        busy = {address for address, _ in list(self._in_flight.values())}
        for address in facts.keys() & self.workers.keys() - busy:
            if (silence := latest - facts[address]["last_seen"]) > crew.HANG_SECONDS * 0.75:
                message = "warning: %s may hang (no sign of it in %.0f s); it gets no tiles"
                log.warning(message, self.label(address), silence)
                self._shunned.add(address)
                del self.workers[address]

    def _ask(self, function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
        """Each worker's answer by its address, leaving out any that dies or hangs meanwhile."""
        with _scheduler_errors():
            while not (alive := self._ask_once(function, arguments)):
                time.sleep(RETRY_SECONDS)
                present = wait_for_workers(self._client)
                self.workers = {name: present[name] for name in present.keys() - self._shunned}
                self._look_at_workers()
        return alive

    def _ask_once(self, function: Callable[..., Any], arguments: Any) -> dict[str, Any]:
        asked = {"workers": list(self.workers), "callback_timeout": crew.HANG_SECONDS}
        try:
            answers = self._client.run(function, *arguments, on_error="return", **asked)
        except TimeoutError:
            return {}
        for address, answer in answers.items():
            if isinstance(answer, Exception) and not isinstance(answer, OSError):
                raise RunError(
                    f"the worker at {address} cannot run pairmill ({describe(answer)}); "
                    "give the workers the same environment as this process"
                )
        alive = {key: answer for key, answer in answers.items() if not isinstance(answer, OSError)}
        if not alive:
            time.sleep(RETRY_SECONDS)  # for the scheduler to learn of a death
            for address in sorted(answers.keys() & self._client.nthreads().keys()):
                raise RunError(
                    f"cannot reach the worker at {address}: {describe(answers[address])}"
                )
        return alive


class _Parcel(cloudpickle.Pickler):
    """Stages every dataset that it meets, and pickles the files' names in its place."""

    def __init__(self, staging: Path) -> None:
        self._staging, self._file = staging, io.BytesIO()
        self._paths: list[Path] = []
        super().__init__(self._file)

    def of(self, assignment: Assignment) -> tuple[bytes, list[Path]]:
        try:
            self.dump(assignment)
        except (TypeError, pickle.PicklingError) as error:
            raise InputError(f"{assignment.job.name} cannot be sent to workers: {error}") from error
        return self._file.getvalue(), self._paths

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, Dataset):
            return super().reducer_override(value)
        reference = value.for_workers(self._staging)
        self._paths += value.paths
        return reference


@contextmanager
def _scheduler_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, CancelledError, ClosedClientError) as error:
        raise RunError(f"lost the connection to the scheduler ({describe(error)})") from error
