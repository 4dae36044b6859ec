"""A small job with a plain oracle, and with a hook through which tests make it fail."""

import os
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.job import Job, Rates
from pairmill.pipeline.planning import grid, split_count


@dataclass(frozen=True)
class Nearest(Job):
    """For each number of `rows`, the first of the nearest numbers of `columns`."""

    name = "nearest"
    unit = "pairs"

    rows: Dataset
    columns: Dataset
    shape: tuple[int, int]
    with_finish: bool = False
    before: Callable | None = None

    @property
    def cost(self):
        return len(self.rows["x"]) * len(self.columns["x"])

    @property
    def rates(self):
        return Rates(gpu=1, cpu=1)

    def plan(self, tile_cost, workspace):
        rows = split_count(len(self.rows["x"]), self.shape[0])
        columns = split_count(len(self.columns["x"]), self.shape[1])
        return grid(rows, columns)

    def compute(self, tile, workspace):
        if self.before:
            self.before(tile)
        gaps = abs(self.rows["x"][tile.rows, None] - self.columns["x"][tile.columns])
        return {"gap": gaps.min(axis=1), "index": gaps.argmin(axis=1) + tile.columns.start}

    @property
    def merges(self):
        return True

    def merge(self, parts):
        best = np.argmin([part["gap"] for part in parts], axis=0)
        return {k: np.array([part[k] for part in parts])[best, range(len(best))] for k in parts[0]}

    @property
    def finishes(self):
        return self.with_finish

    def finish(self, tile, merged, workspace):
        return merged | {"value": self.columns["x"][merged["index"]]}


def nearest(rows=40, columns=30, shape=(4, 10), seed=0, dtype=np.int64, **fields):
    numbers = np.random.default_rng(seed).integers(0, 50, rows + columns).astype(dtype)
    return Nearest(Dataset(x=numbers[:rows]), Dataset(x=numbers[rows:]), shape, **fields)


def expected(job):
    columns = job.columns["x"].tolist()
    best = [min((abs(x - y), n) for n, y in enumerate(columns)) for x in job.rows["x"].tolist()]
    answer = {"gap": [gap for gap, _ in best], "index": [n for _, n in best]}
    return answer | ({"value": [columns[n] for _, n in best]} if job.with_finish else {})


def as_lists(result):
    return {name: array.tolist() for name, array in result.items()}


def record(tile):
    """Log the tile and its process in the folder `$TRACE`, and obey the files there.

    All that is outside the job, so runs with different faults share a run directory.
    """
    folder = Path(os.environ["TRACE"])
    with (folder / "calls").open("a") as calls:
        calls.write(f"{os.getpid()} {tile.rows.start} {tile.columns.start}\n")
    if (folder / "slow").exists():
        time.sleep(0.1)
    if (tile.rows.start, tile.columns.start) == (20, 10):
        if (folder / "raise").exists():
            raise ArithmeticError("this tile is cursed")
        if (folder / "crash").exists():
            os.kill(os.getpid(), signal.SIGKILL)
        while (folder / "hold").exists():
            time.sleep(0.02)


def calls(folder):
    """(process, first row, first column) of each tile that `record` has seen."""
    lines = (folder / "calls").read_text().splitlines() if (folder / "calls").exists() else []
    return [tuple(map(int, line.split())) for line in lines]
