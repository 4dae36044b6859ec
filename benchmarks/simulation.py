"""Many cards without any: the real engine, with workers that sleep in place of the kernels."""

import asyncio
import dataclasses
import logging
import multiprocessing
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import dask
import numpy as np
from distributed import Client, Worker

import pairmill
from benchmarks.protein import SCORES_ONLY
from pairmill.kernels.ragged import offsets_of
from pairmill.pipeline.cluster.settings import DASK_CONFIG
from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.job import Rates, Workspace
from pairmill.pipeline.planning import split_count
from pairmill.pipeline.run import plan
from pairmill.workflows.protein.job import Search
from pairmill.workflows.protein.request import Request
from pairmill.workflows.protein.settings import Filters, Scheme

# P3's tiles on an H200: cells a second, and the spread of each tile's time about that rate.
MEASURED_RATE, MEASURED_SPREAD = 6.3e12, 0.02
CARD = Workspace("gpu", 56 * 2**30)
WORKERS_PER_PROCESS = 16  # they only sleep


@dataclasses.dataclass(frozen=True)
class SleepingSearch(Search):
    """The real search's staging, saving and merging, and its plan for `card`."""

    rate: float = MEASURED_RATE
    card: Workspace = CARD

    @classmethod
    def of(cls, queries: Dataset, targets: Dataset, **more) -> "SleepingSearch":
        request = Request(["MKWC"], ["MKWC"] * 10, Scheme("local", None, None, None, 11, 1))
        job = request.search(Filters(), tuple(SCORES_ONLY.split(","))).job
        return cls(**vars(job) | {"queries": queries, "targets": targets} | more)

    @property
    def rates(self) -> Rates:
        """The plan is for today's card. The workers count as CPUs."""
        return super().rates._replace(cpu=self.rate)

    def plan(self, tile_cost, workspace):
        return (
            super().plan(tile_cost, workspace) if workspace is self.card else plan(self, self.card)
        )

    def seconds(self, tile) -> float:
        wobble = hash((tile.rows.start, tile.columns.start)) % 1001 / 500 - 1
        return tile.cost / self.rate * (1 + MEASURED_SPREAD * wobble)

    def compute(self, tile, workspace):
        end = time.monotonic() + self.seconds(tile)  # the measured rate includes making the hits
        query = np.repeat(np.arange(tile.rows.start, tile.rows.stop), self.top)
        target = tile.columns.start + np.arange(len(query)) % self.top
        hits = {"query": query, "target": target, "score": (query ^ target).astype(np.int32) % 999}
        time.sleep(max(end - time.monotonic(), 0))
        return hits


def sequences_like(examples: list[str], count: int, *, with_letters: bool = True) -> Dataset:
    """With the examples' lengths, over and over."""
    lengths = np.resize(np.array([len(example) for example in examples]), count)
    offsets = offsets_of(lengths)
    codes = np.broadcast_to(np.uint8(1), offsets[-1])
    return Dataset(codes=codes.copy() if with_letters else codes, offsets=offsets, lengths=lengths)


def _host_workers(address: str, count: int, security) -> None:
    async def serve() -> None:
        workers = [Worker(address, nthreads=1, security=security, **local) for _ in range(count)]
        await asyncio.gather(*workers)
        await asyncio.gather(*(worker.finished() for worker in workers))

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": 0}
    # On a real cluster each worker has cores of its own for these.
    rarely = {"tick.interval": "1s", "system-monitor.interval": "10s"}
    with dask.config.set(DASK_CONFIG | {f"distributed.admin.{k}": v for k, v in rarely.items()}):
        sys.setswitchinterval(0.0005)  # nor does a real one wait for another's interpreter
        logging.disable(logging.ERROR)
        asyncio.run(serve())


@contextmanager
def many_workers(count: int) -> Iterator[Client]:
    """The scheduler and client of `pairmill.cluster`, TLS included, with lighter workers."""
    with pairmill.cluster("local-cpu", workers=1) as client:
        client.cluster.scale(0)
        while client.nthreads():
            time.sleep(0.1)
        spawn, address = multiprocessing.get_context("spawn"), client.scheduler.address
        hosts = [
            spawn.Process(target=_host_workers, args=(address, len(part), client.security))
            for part in split_count(count, WORKERS_PER_PROCESS)
        ]
        try:
            for host in hosts:
                host.start()
            client.wait_for_workers(count, timeout=600)
            client.run(int)  # a worker's first TLS connection is slow, and belongs to its start
            yield client
        finally:
            for host in hosts:
                host.kill()
