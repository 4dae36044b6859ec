"""Starting a cluster, or joining one."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from pairmill.pipeline.devices import count_cards
from pairmill.pipeline.errors import InputError, RunError, check_choice

if TYPE_CHECKING:
    from distributed import Client

LOOPBACK = "127.0.0.1"
PRESETS = ("local-cuda", "local-cpu")


@contextmanager
def cluster(name: str = "local-cuda", *, workers: int | None = None) -> Iterator["Client"]:
    """An ordinary `distributed.Client` on a preset cluster, or on a scheduler's address."""
    import dask
    from distributed import Client

    with ExitStack() as stack:
        if "://" in name:
            target = name
        else:
            check_choice("cluster", name, PRESETS)
            stack.enter_context(dask.config.set({"distributed.scheduler.worker-saturation": 1.0}))
            target = stack.enter_context(_start(name, workers))
        try:
            client = stack.enter_context(Client(target))
        except OSError as error:
            raise RunError(f"cannot reach the scheduler at {name}: {error}") from error
        yield client


def _start(name: str, workers: int | None) -> Any:
    # The dashboard ignores `host`, and would bind every interface.
    common = {"host": LOOPBACK, "dashboard_address": f"{LOOPBACK}:0", "threads_per_worker": 1}
    if name == "local-cpu":
        from distributed import LocalCluster

        cores = len(os.sched_getaffinity(0))
        workers = workers or min(cores, 4)
        threads = {"NUMBA_NUM_THREADS": str(max(1, cores // workers))}
        return LocalCluster(n_workers=workers, env=threads, **common)
    if not count_cards():
        raise InputError("local-cuda needs a card and pairmill[cuda12] or pairmill[cuda13]")
    from dask_cuda import LocalCUDACluster

    return LocalCUDACluster(n_workers=workers, **common)
