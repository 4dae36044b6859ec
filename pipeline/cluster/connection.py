"""Starting a cluster, or joining one."""

import functools
import json
import logging
import os
import shutil
import socket
import sys
import time
import warnings
import weakref
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any

import dask
from distributed import Client
from distributed.utils import silence_logging_cmgr

from pairmill.pipeline.cluster import tls
from pairmill.pipeline.cluster.cards import WITHOUT_NVML, nvml_answers_here
from pairmill.pipeline.cluster.jobqueue import check_can_queue, start_jobs
from pairmill.pipeline.cluster.local import start_local
from pairmill.pipeline.cluster.settings import (
    DASK_CONFIG,
    SCHEDULER_FILE,
    SETTINGS_FILE,
    Settings,
    load_settings,
    warn_if_exposed,
)
from pairmill.pipeline.disk.private_folders import private_folder
from pairmill.pipeline.errors import InputError, RunError, check_number, describe
from pairmill.pipeline.monitor import dashboard
from pairmill.pipeline.options import CLUSTER_VARIABLE

log = logging.getLogger("pairmill")

POLL_SECONDS = 0.1
SETTLING_SECONDS = 5  # queued workers are taken to be all there once none has joined for so long

_settings: weakref.WeakKeyDictionary[Any, Settings] = weakref.WeakKeyDictionary()


def cluster(
    name: str | os.PathLike[str] = "local-cuda", *, workers: int | None = None
) -> AbstractContextManager["Client"]:
    """An ordinary `distributed.Client`, which jobs inside the `with` block use by default.

    `name` is "local-cuda", "local-cpu", "slurm", a YAML file that extends one of those, or the
    address of a running scheduler. A cluster that this starts uses TLS, and ends with the block.
    Under `pairmill submit`, "slurm" and the files that extend it mean the job's own allocation.
    """
    return connect(os.fspath(name), workers, as_default=True)


@contextmanager
def connect(name: str, workers: int | None, *, as_default: bool) -> Iterator["Client"]:
    if workers is not None:
        check_number("workers", workers, 1)
    with ExitStack() as stack:
        # What matters reaches the user as a message of ours, not as Dask's tracebacks.
        stack.enter_context(silence_logging_cmgr(logging.CRITICAL))
        if "://" in name:
            if workers:
                raise InputError(f"the number of workers at {name} is not pairmill's to set")
            settings, target = Settings(), {"address": name}
        else:
            settings, target = _find_or_start(name, workers, stack)
        try:
            client = stack.enter_context(Client(**target, set_as_default=as_default))
        except (OSError, RuntimeError, TypeError, ValueError) as error:
            raise RunError(f"cannot reach the scheduler at {name}: {describe(error)}") from error
        _settings[client] = settings
        if settings.dashboard:
            _announce_dashboard(client, settings.dashboard)
        yield client


def settings_of(client: Any) -> Settings:
    return _settings.get(client) or Settings()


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


def settled_workers(client: Any) -> dict[str, int]:
    """As `wait_for_workers`, but gives Slurm's workers, which come one by one, time to join."""
    seen = None
    while (present := wait_for_workers(client)) != seen and settings_of(client).preset == "slurm":
        seen = present
        time.sleep(SETTLING_SECONDS)
    return present


def _find_or_start(
    name: str, workers: int | None, stack: ExitStack
) -> tuple[Settings, dict[str, Any]]:
    """The cluster's settings, and the arguments with which a client reaches it."""
    if _is_running(name):
        return _join(Path(name))
    settings = load_settings(name)
    if settings.preset == "slurm":
        if _is_running(own := os.environ.get(CLUSTER_VARIABLE, "")):
            return _join(Path(own))
        check_can_queue(settings)
    warn_if_exposed(settings)
    folder = private_folder(settings.staging, "cluster")
    stack.callback(shutil.rmtree, folder, ignore_errors=True)
    stack.enter_context(dask.config.set(DASK_CONFIG))
    if not nvml_answers_here():  # even a scheduler would ask
        stack.enter_context(dask.config.set(WITHOUT_NVML))
    # On a thread, which Ctrl-C does not reach: a cluster that is half started cannot be closed.
    with ThreadPoolExecutor(1) as thread:
        starting = thread.submit(lambda: stack.enter_context(_start(settings, workers, folder)))
        try:
            started = starting.result()
        except (InputError, RunError):
            raise
        except Exception as error:
            cause: BaseException = error
            while cause.__cause__:  # Dask wraps it in errors of its own
                cause = cause.__cause__
            raise RunError(f"the cluster {name} did not start: {describe(cause)}") from error
    return settings, {"address": started, "security": _security(folder)}


def _start(settings: Settings, workers: int | None, folder: Path) -> Any:
    if settings.protocol == "tls":
        tls.write_keys(folder)
    start = start_jobs if settings.preset == "slurm" else start_local
    with dask.config.set({"temporary-directory": str(folder)}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Port \d+ is already in use")  # the log names the other
        return start(settings, workers or settings.workers, folder, _security(folder))


def _is_running(name: str) -> bool:
    return bool(name) and os.access(Path(name, SETTINGS_FILE), os.R_OK)


def _join(folder: Path) -> tuple[Settings, dict[str, Any]]:
    settings = Settings(**json.loads((folder / SETTINGS_FILE).read_text()), staging=folder)
    deadline = time.monotonic() + settings.wait
    while True:
        try:
            address = json.loads((folder / SCHEDULER_FILE).read_text())["address"]
            return settings, {"address": address, "security": _security(folder)}
        except (OSError, ValueError) as error:  # not there yet, or half written
            if time.monotonic() > deadline:
                raise RunError(f"the scheduler did not start in {settings.wait:g} s") from error
            time.sleep(POLL_SECONDS)


def _security(folder: Path) -> Any:
    return tls.security(folder) if (folder / tls.KEY).exists() else None


def _announce_dashboard(client: Any, address: str) -> None:
    port = client.scheduler_info()["services"].get("dashboard")
    if port and dashboard.install(client):
        tunnel = f"ssh -L {port}:{address.split(':')[0]}:{port} {socket.gethostname()}"
        line = f"dashboard: http://localhost:{port}/{dashboard.PAGE}; from elsewhere, `{tunnel}`"
        (log.info if log.hasHandlers() else _print_once)(line)


@functools.cache  # in an allocation, each call of a script joins the same cluster
def _print_once(line: str) -> None:
    print(f"pairmill: {line}", file=sys.stderr)
