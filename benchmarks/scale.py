"""What a cluster costs, and how far it scales: python -m benchmarks.scale [cpu|gpu]

On a GPU, P3 in-process and through a started LocalCUDACluster (half a minute). On a CPU, the
engine's own limits and a simulation of many cards (ten minutes).
"""

import dataclasses
import multiprocessing
import os
import tempfile
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import psutil
from distributed import Client

import pairmill
from benchmarks.harness import Measurement, main, median_seconds, peak_bytes
from benchmarks.protein import SCORES_ONLY, check_hits
from benchmarks.protein_inputs import cells, four_proteomes, proteins, random_set, write_fasta
from benchmarks.simulation import CARD, MEASURED_RATE, SleepingSearch, many_workers, sequences_like
from pairmill import protein, sparse
from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.job import Job, Rates, Workspace
from pairmill.pipeline.planning import grid, split_count
from pairmill.pipeline.run import plan, run
from pairmill.workflows.protein.hit_columns import STANDARD
from pairmill.workflows.protein.makedb import prepare
from pairmill.workflows.protein.read.prepared import open_prepared
from pairmill.workflows.protein.request import Request
from pairmill.workflows.protein.settings import Filters, Scheme
from pairmill.workflows.protein.write import table_writer

SIMULATED_SECONDS = 62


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


def _searched(job: SleepingSearch, **options) -> float:
    """Its seconds, with the staging and the digests of inputs that need them."""
    start = time.perf_counter()
    hits = sum(len(result["score"]) for _, result in run(job, {"quiet": True} | options))
    assert hits == len(job.queries["lengths"]) * job.top
    return time.perf_counter() - start


def simulations() -> Iterator[Measurement]:
    """A card ten times as quick gets ten times the targets, in tiles that take a tenth as long."""
    for speed_up in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            fasta, prepared = Path(folder, "fasta"), Path(folder, "db")
            prepare([write_fasta(fasta, four_proteomes() * 32)] * speed_up, prepared)
            targets = open_prepared(prepared).data
            yield from (
                simulated(workers, MEASURED_RATE * speed_up, targets) for workers in (64, 256)
            )


def simulated(workers: int, rate: float, targets: Dataset) -> Measurement:
    ecoli, residues = proteins("ecoli"), SIMULATED_SECONDS * workers * rate / len(targets["codes"])
    queries = sequences_like(ecoli, round(residues / np.mean([len(it) for it in ecoli])))
    job = SleepingSearch.of(queries, targets, rate=rate)
    with many_workers(workers) as client, tempfile.TemporaryDirectory() as run_dir:
        os.sync()  # or the disk would still be busy with the database
        seconds = _searched(job, client=client, run_dir=run_dir)
    tiles = plan(job, CARD)
    slept = sum(job.seconds(tiles.tile(number)) for number in range(len(tiles)))
    description = f"{workers} sleeping workers at {rate / 1e12:g} TCUPS, {len(tiles):,} tiles"
    efficiency = 100 * slept / workers / seconds
    return Measurement("Simulated scaling", description, "cpu", seconds, efficiency, "%")


@dataclasses.dataclass(frozen=True)
class LoadingSearch(SleepingSearch):
    """Holds its blocks in the real cache, and adds a byte to `log` for each that it loads."""

    log: Path = Path()

    def compute(self, tile, workspace):
        def load():
            with self.log.open("ab") as log:
                log.write(b".")
            return self.targets["codes"][first:last].copy()

        first, last = self.targets["offsets"][[tile.columns.start, tile.columns.stop]]
        workspace.cached(self.targets, tile.columns, load, nbytes=last - first)
        return super().compute(tile, workspace)


def block_loads(workers: int = 8) -> Iterator[Measurement]:
    targets = sequences_like(four_proteomes(), len(four_proteomes()) * 32)
    queries, memory = sequences_like(proteins("ecoli"), 8000), len(targets["codes"]) // 2
    with (
        pairmill.cluster("local-cpu", workers=workers) as client,
        tempfile.NamedTemporaryFile() as log,
    ):
        card = Workspace("gpu", memory)
        job = LoadingSearch.of(queries, targets, card=card, log=Path(log.name))
        client.run(plan, dataclasses.replace(job, targets=queries), card)  # imports
        blocks = plan(job, card).blocks
        for search in ("first", "second"):
            seconds = _searched(job, client=client, memory=memory)
            description = f"{blocks} blocks, 4 times one cache, {workers} workers: {search} search"
            loads = len(log.read()) / blocks
            yield Measurement("Loads", description, "cpu", seconds, loads, "a block")


def planning() -> Measurement:
    counts = (300_000, 60_000_000)
    job = SleepingSearch.of(
        *(sequences_like(proteins("ecoli"), n, with_letters=False) for n in counts)
    )
    seconds = median_seconds(lambda: plan(job, CARD))
    peak = peak_bytes(lambda: plan(job, CARD), "cpu")
    description = f"300,000 × 60 million proteins, {len(plan(job, CARD)):,} tiles"
    return Measurement("Planning", description, "cpu", seconds, peak / 1e6, "MB")


@dataclasses.dataclass(frozen=True)
class Trivial(Job):
    name, unit = "trivial", "tiles"
    cost: int = 0
    rates = Rates(gpu=1, cpu=1)

    def plan(self, tile_cost, workspace):
        return grid(split_count(self.cost, 1))

    def compute(self, tile, workspace):
        return {"values": np.full(1000, tile.rows.start)}


def _as_a_client(task, *arguments):
    """In a process of its own, as under Slurm: a local cluster's scheduler is in this one."""
    spawn = multiprocessing.get_context("spawn")
    with many_workers(4) as client, ProcessPoolExecutor(1, spawn) as pool:
        reach = client.scheduler.address, client.security
        return pool.submit(_connected, *reach, task, *arguments).result()


def _connected(address: str, security, task, *arguments):
    with Client(address, security=security) as client, tempfile.TemporaryDirectory() as folder:
        options = {"client": client, "run_dir": Path(folder, "run"), "device": "cpu", "quiet": True}
        return task(Path(folder), options, *arguments)


def _run_empty_tiles(folder: Path, options: dict, tiles: int) -> tuple[np.ndarray, float]:
    """The client's and the scheduler's megabytes at each tenth of the run, and the seconds."""
    processes, resident = (psutil.Process(), psutil.Process().parent()), []
    start = time.perf_counter()
    for number, (_, result) in enumerate(run(Trivial(tiles), options), 1):
        assert result["values"][0] == number - 1
        if number % (tiles // 10) == 0:
            resident.append([process.memory_info().rss / 1e6 for process in processes])
    return np.array(resident), time.perf_counter() - start


def empty_tiles(tiles: int = 100_000) -> Iterator[Measurement]:
    resident, seconds = _as_a_client(_run_empty_tiles, tiles)
    description = f"{tiles:,} empty tiles on 4 workers"
    yield Measurement("Tile rate", description, "cpu", seconds, tiles / seconds, "tiles/s")
    for name, sizes in zip(("Client", "Scheduler"), resident.T, strict=True):
        growth = float(sizes[-1] - sizes[0])
        span = f"the same run, from its first tenth, at {sizes[0]:.0f} MB"
        yield Measurement(f"{name}'s growth", span, "cpu", seconds, growth, "MB")


def _save_matrix(path: Path, options: dict, side: int) -> None:
    points = np.random.default_rng(0).random((side, 8), np.float32)
    matrix = sparse.pairwise_distances(points, out=path, **options)
    np.testing.assert_allclose(matrix[-1], np.linalg.norm(points - points[-1], axis=1), atol=1e-3)


def _save_hits(path: Path, options: dict, side: int) -> None:
    peptides = [f"W{peptide}" for peptide in random_set(side, 15, seed=0)]  # every pair is a hit
    request = Request(peptides, peptides, Scheme("local", None, None, None, 11, 1))
    question = request.search(Filters(top=0), STANDARD)
    question.save(lambda table: table_writer(table, path, header=False), path, options)


def _count_bytes(folder: Path, options: dict, save, side: int) -> tuple[int, int, int, float]:
    """What the client reads and writes, in files and through TLS, and the output's size."""

    def moved() -> int:
        counters = psutil.Process().io_counters()
        return counters.read_chars + counters.write_chars

    save(folder / "out", options | {"run_dir": folder / "warm-up"}, 100)
    before, start = moved(), time.perf_counter()
    save(folder / "out", options, side)
    crossed, seconds = moved() - before, time.perf_counter() - start
    before = moved()
    options["client"].submit(bytes, 10**7).result()
    assert moved() - before > 10**7  # the counters do see the connection
    with (folder / "out").open("rb") as file:
        lines = sum(chunk.count(b"\n") for chunk in iter(lambda: file.read(2**24), b""))
    return crossed, (folder / "out").stat().st_size, lines, seconds


def client_traffic() -> Iterator[Measurement]:
    for save, side in ((_save_matrix, 16_000), (_save_hits, 3_200)):
        crossed, size, lines, seconds = _as_a_client(_count_bytes, save, side)
        assert save is _save_matrix or lines == side**2
        what = "distances" if save is _save_matrix else "hits"
        description = f"{side**2:,} {what} to a file of {size / 1e6:,.0f} MB, on 4 workers"
        yield Measurement(
            "Through the client", description, "cpu", seconds, 100 * crossed / size, "%"
        )


def measure(device: str) -> Iterator[Measurement]:
    warnings.simplefilter("ignore", pairmill.InputWarning)
    if device == "gpu":
        yield through_a_cluster()
        return
    yield from empty_tiles()  # first, or memory that the others freed would hide its growth
    yield from client_traffic()
    yield from block_loads()
    yield planning()
    yield from simulations()


if __name__ == "__main__":
    main(measure)
