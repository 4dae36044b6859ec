"""What a cluster costs, and how far it scales: python -m benchmarks.scale [cpu|gpu]

On a GPU, P3 in-process and through a started LocalCUDACluster (half a minute). On a CPU, a
simulation of many cards, and the client's memory over 100,000 tiles (a quarter of an hour).
"""

import asyncio
import dataclasses
import logging
import multiprocessing
import tempfile
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import dask
import numpy as np
import psutil
from distributed import Client, Worker

import pairmill
from benchmarks.harness import Measurement, main
from benchmarks.protein import SCORES_ONLY, check_hits
from benchmarks.protein_inputs import cells, four_proteomes, proteins
from pairmill import protein
from pairmill.pipeline import run as engine
from pairmill.pipeline.cluster.settings import DASK_CONFIG
from pairmill.pipeline.job import Job, Rates, Workspace
from pairmill.pipeline.planning import grid, split_count
from pairmill.pipeline.run import plan, run
from pairmill.workflows.protein import request
from pairmill.workflows.protein.job import Search

# P3's tiles on an H200: cells a second, and the spread of each tile's time about that rate.
MEASURED_RATE, MEASURED_SPREAD = 6.3e12, 0.02
CARD = Workspace("gpu", 56 * 2**30)
SIMULATED_SECONDS = 62
WORKERS_PER_PROCESS = 16  # they only sleep


def through_a_cluster() -> Measurement:
    queries, targets = proteins("ecoli")[:1000], four_proteomes() * 32
    database = protein.Database(targets)

    def timed(**options):
        options |= {"columns": SCORES_ONLY, "device": "gpu", "quiet": True}
        protein.search(queries, targets[:20_000], **options)  # compiles every kernel
        protein.search(queries[:1], database, **options)  # stages the targets
        start = time.perf_counter()
        return protein.search(queries, database, **options), time.perf_counter() - start

    alone, alone_seconds = timed()
    with pairmill.cluster("local-cuda", workers=1) as client:
        hits, seconds = timed(client=client)
    check_hits(hits, queries, targets)
    assert hits.equals(alone)
    rate, alone_rate = (cells(queries, targets) / s / 1e12 for s in (seconds, alone_seconds))
    description = "through a started LocalCUDACluster"
    return Measurement("P3", description, "gpu", seconds, rate, "TCUPS", "in-process", alone_rate)


@dataclasses.dataclass(frozen=True)
class SleepingSearch(Search):
    """The real search's plan, staging and merging, with a sleep in place of the kernels."""

    def seconds(self, tile) -> float:
        random = np.random.default_rng([tile.rows.start, tile.columns.start])
        return tile.cost / MEASURED_RATE * max(random.normal(1, MEASURED_SPREAD), 0)

    def compute(self, tile, workspace):
        time.sleep(self.seconds(tile))
        query = np.repeat(np.arange(tile.rows.start, tile.rows.stop), self.top)
        target = tile.columns.start + np.arange(len(query)) % self.top
        return {"query": query, "target": target, "score": (query ^ target).astype(np.int32) % 999}


def _host_workers(address: str, count: int, security) -> None:
    async def serve() -> None:
        workers = [Worker(address, nthreads=1, security=security, **local) for _ in range(count)]
        await asyncio.gather(*workers)
        await asyncio.gather(*(worker.finished() for worker in workers))

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": 0}
    with dask.config.set(DASK_CONFIG | {"distributed.admin.tick.interval": "1s"}):
        logging.disable(logging.ERROR)
        asyncio.run(serve())


@contextmanager
def _many_workers(count: int) -> Iterator[Client]:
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
            yield client
        finally:
            for host in hosts:
                host.kill()


def simulated(workers: int) -> Measurement:
    targets = protein.Database(four_proteomes() * 32)
    ecoli = proteins("ecoli")
    each = cells(ecoli, four_proteomes()) * 32 / len(ecoli) / MEASURED_RATE
    count = round(SIMULATED_SECONDS * workers / each)
    queries = protein.Database((ecoli * (count // len(ecoli) + 1))[:count])
    with patch.object(request, "run", return_value=[]) as called:
        protein.search(queries, targets, columns=SCORES_ONLY)
    job = SleepingSearch(**vars(called.call_args.args[0]))
    tiles = plan(job, CARD)
    with (
        _many_workers(workers) as client,
        patch.object(engine, "plan", lambda job, _: plan(job, CARD)),
        tempfile.TemporaryDirectory() as run_dir,
    ):
        start = time.perf_counter()
        hits = sum(len(r["score"]) for _, r in run(job, {"client": client, "run_dir": run_dir}))
        seconds = time.perf_counter() - start
    assert hits == count * job.top
    efficiency = sum(map(job.seconds, tiles)) / workers / seconds
    description = f"{workers} sleeping workers, {len(tiles):,} tiles, with a run directory"
    return Measurement("Simulated scaling", description, "cpu", seconds, 100 * efficiency, "%")


@dataclasses.dataclass(frozen=True)
class Trivial(Job):
    name, unit = "trivial", "tiles"
    cost: int = 0
    rates = Rates(gpu=1, cpu=1)

    def plan(self, tile_cost, workspace):
        return grid(split_count(self.cost, 1), [range(1)], lambda *_: 1)

    def compute(self, tile, workspace):
        return {"values": np.full(1000, tile.rows.start)}


def _be_the_client(address: str, security, tiles: int) -> tuple[np.ndarray, float, int]:
    """Its own and the scheduler's megabytes at each tenth of the run, the seconds and the files."""
    processes = psutil.Process(), psutil.Process().parent()
    with Client(address, security=security) as client, tempfile.TemporaryDirectory() as run_dir:
        start, resident = time.perf_counter(), []
        results = run(Trivial(tiles), {"client": client, "run_dir": run_dir, "quiet": True})
        for number, (_, result) in enumerate(results, 1):
            assert result["values"][0] == number - 1
            if number % (tiles // 10) == 0:
                resident.append([process.memory_info().rss / 1e6 for process in processes])
        return np.array(resident), time.perf_counter() - start, len(list(Path(run_dir).rglob("*")))


def client_memory(tiles: int = 100_000) -> Iterator[Measurement]:
    """From a tenth of the run to its end. The client has a process of its own, as under Slurm."""
    spawn = multiprocessing.get_context("spawn")
    with _many_workers(4) as client, ProcessPoolExecutor(1, spawn) as pool:
        running = pool.submit(_be_the_client, client.scheduler.address, client.security, tiles)
        resident, seconds, files = running.result()
    for name, sizes in zip(("Client", "Scheduler"), resident.T, strict=True):
        description = f"{tiles:,} tiles; MB at each tenth: {' '.join(f'{mb:.0f}' for mb in sizes)}"
        growth = float(sizes[-1] - sizes[0])
        yield Measurement(f"{name}'s growth", description, "cpu", seconds, growth, "MB")
    description = f"empty tiles, kept in {files:,} files"
    yield Measurement("Tile rate", description, "cpu", seconds, tiles / seconds, "tiles/s")


def measure(device: str) -> Iterator[Measurement]:
    warnings.simplefilter("ignore", pairmill.InputWarning)
    if device == "gpu":
        yield through_a_cluster()
    else:
        yield from client_memory()  # first, or memory that the others freed would hide its growth
        yield from map(simulated, (8, 64))


if __name__ == "__main__":
    main(measure)
