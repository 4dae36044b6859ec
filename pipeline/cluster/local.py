"""Clusters on this machine: one worker process for each card, or a few that share the cores."""

import asyncio
import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any

from distributed import LocalCluster, Nanny, Status, Worker

from pairmill.pipeline.cluster.cards import WITHOUT_NVML, chosen_cards, nvml_answers_for
from pairmill.pipeline.cluster.settings import LOOPBACK, Settings
from pairmill.pipeline.errors import InputError
from pairmill.pipeline.execute.devices import VISIBLE_VARIABLE, count_cards

CPU_WORKERS = 4  # each spreads a tile over its share of the cores
CLOSING_SECONDS = 1.5  # then a worker is killed: nothing that it holds is worth waiting for


class QuietNanny(Nanny):
    """Starts workers that neither run the user's script again nor react to its terminal."""

    async def instantiate(self) -> Any:
        # Children inherit the mask. The tracker's start unblocks SIGINT, so that comes after it.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGHUP})
        resource_tracker.ensure_running()
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        with _main_module_hidden():
            return await super().instantiate()

    async def kill(self, timeout: float = CLOSING_SECONDS, reason: str = "nanny-kill") -> None:
        with suppress(TimeoutError):  # it has had its SIGKILL, but a busy machine is slow to act
            if self.process is not None and self.process.status == Status.starting:
                # Dask would wait for the start to end. It never does if the worker before this
                # one died while starting: that one's watcher swallows this one's greeting.
                await self.process.process.kill()
                await asyncio.wait_for(self.process.stopped.wait(), CLOSING_SECONDS)
            else:
                await super().kill(min(timeout, CLOSING_SECONDS), reason)


class CardWorker(Worker):
    """dask-cuda's worker, less its import of cuDF, which would replace CuPy's memory pool."""

    def __init__(self, *arguments: Any, plugins: Any = (), **options: Any) -> None:
        from dask_cuda.plugins import CUDFSetup

        wanted = tuple(plugin for plugin in plugins if not isinstance(plugin, CUDFSetup))
        super().__init__(*arguments, plugins=wanted, **options)


class CardNanny(QuietNanny):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, worker_class=CardWorker, **options)


_specs: list[ModuleSpec | None] = []  # a stack, since nannies start side by side


@contextmanager
def _main_module_hidden() -> Iterator[None]:
    """A spawned process imports the main script, and hangs if that starts a cluster unguarded.

    It skips a main module of this name. Dask sends the script's functions by value anyway.
    """
    main = sys.modules["__main__"]
    _specs.append(getattr(main, "__spec__", None))
    main.__spec__ = ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = _specs.pop()


def start_local(settings: Settings, workers: int | None, folder: Path, security: Any) -> Any:
    options = {
        "protocol": f"{settings.protocol}://",
        "security": security,
        "threads_per_worker": 1,
        "memory_limit": settings.host_memory,
        "local_directory": str(folder),
        "worker_class": QuietNanny,
        "silence_logs": logging.CRITICAL,
        # Dask serves HTTP even without a dashboard, and on every interface unless told otherwise.
        "dashboard_address": settings.dashboard,
        "scheduler_kwargs": {"dashboard_address": settings.dashboard or f"{LOOPBACK}:0"},
    }
    if settings.interface:
        options |= {"interface": settings.interface, "worker_dashboard_address": f"{LOOPBACK}:0"}
    else:
        options["host"] = LOOPBACK
    if settings.device == "cpu":
        return _on_cores(workers, options)
    return _on_cards(settings.devices, workers, options)


def _on_cores(workers: int | None, options: dict[str, Any]) -> Any:
    cores = len(os.sched_getaffinity(0))
    workers = workers or min(cores, CPU_WORKERS)
    threads = {"NUMBA_NUM_THREADS": str(max(1, cores // workers))}
    return LocalCluster(n_workers=workers, env=threads, **options)


def _on_cards(devices: tuple[str, ...] | None, workers: int | None, options: dict[str, Any]) -> Any:
    try:
        from dask_cuda import LocalCUDACluster
    except ImportError as error:
        raise InputError(
            f"local-cuda needs dask-cuda ({error}); install pairmill[cuda12] or pairmill[cuda13]"
        ) from error
    cards = chosen_cards(devices) if count_cards() else []
    if not cards:
        raise InputError("local-cuda found no card; `pairmill doctor` says why")
    if (workers or 0) > len(cards):
        raise InputError(f"{workers} workers need a card each, and there are {len(cards)}")
    mixed = len({card.isdecimal() for card in cards}) > 1  # dask-cuda cannot sort their names
    if mixed or not all(map(nvml_answers_for, cards)):
        return _without_dask_cuda(cards[:workers], options)
    return LocalCUDACluster(
        CUDA_VISIBLE_DEVICES=cards,
        n_workers=workers,
        device_memory_limit=None,  # it spills only tasks' results, and ours are on the host
        **options | {"worker_class": CardNanny},
    )


def _without_dask_cuda(cards: list[str], options: dict[str, Any]) -> Any:
    """Dask's own workers, each of which sees one card."""
    started = LocalCluster(n_workers=0, **options)
    for card in cards:
        own = started.new_spec["options"] | {
            "env": {VISIBLE_VARIABLE: card},
            "config": WITHOUT_NVML,
        }
        started.worker_spec[card] = started.new_spec | {"options": own}
    try:
        started.sync(started._correct_state)
    except BaseException:
        started.close()
        raise
    return started
