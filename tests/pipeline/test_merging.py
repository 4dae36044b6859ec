"""Merging on the workers: in order, in instalments, and across the diagonal."""

import dataclasses
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from pairmill import map_tiles
from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.execute import ledger, pace
from pairmill.pipeline.job import Job, Rates
from pairmill.pipeline.planning import grid, split_count
from pairmill.pipeline.run import concatenate, run
from tests.pipeline.test_run_dir import begin


@pytest.fixture(params=["in-process", "cluster"])
def where(request, client):
    return {"client": client if request.param == "cluster" else False, "device": "cpu"}


def test_a_wide_band_is_merged_strictly_from_left_to_right(where):
    def merge(left, right):  # neither commutative nor associative
        return (3 * left + right) % 1009

    wanted = 0
    for column in range(100):
        wanted = merge(wanted, column)
    sides = np.zeros(3, int), np.arange(100)
    found = map_tiles(np.add, *sides, merge=merge, tile_rows=1, tile_columns=1, **where)
    assert found.tolist() == [wanted] * 3


def test_a_wide_band_is_never_held_whole(monkeypatch):
    monkeypatch.setattr(ledger, "BYTES_PER_GATHER", 2**22)
    monkeypatch.setattr(pace, "MOST_RETURNED_BYTES", 2**22)
    sides, options = (np.zeros(2**17), np.ones(400)), {"tile_columns": 1, "device": "cpu"}
    tracemalloc.start()
    try:
        assert set(map_tiles(np.add, *sides, merge="sum", tile_rows=2**17, **options)) == {400}
        assert tracemalloc.get_traced_memory()[1] < 400 * 2**20 / 4
    finally:
        tracemalloc.stop()


def test_what_waits_for_a_merge_is_removed_once_merged(client):
    def spooled():
        return len(list(Path(tempfile.gettempdir()).glob("pairmill-*/merges-*/*.pack")))

    before, results = spooled(), run(Close.of(60, 3, triangular=False), {"client": client})
    for _ in range(20):
        next(results)
    assert spooled() <= before + 2  # the last tasks' own


@dataclasses.dataclass(frozen=True)
class Close(Job):
    """Every (row, column) whose numbers differ by less than 5."""

    name, unit, merges, rates = "close", "pairs", True, Rates(1, 1)

    numbers: Dataset
    side: int
    triangular: bool
    most_pairs: float

    @classmethod
    def of(cls, count, side, triangular=True, most_pairs=np.inf):
        numbers = np.random.default_rng(0).integers(0, 30, count)
        return cls(Dataset(x=numbers), side, triangular, most_pairs)

    @property
    def cost(self):
        return len(self.numbers["x"]) ** 2

    def plan(self, tile_cost, workspace):
        cuts = split_count(len(self.numbers["x"]), self.side)
        return grid(cuts, cuts, triangular=self.triangular)

    def compute(self, tile, workspace):
        if len(tile.rows) * len(tile.columns) > self.most_pairs:
            raise MemoryError
        x = self.numbers["x"]
        pairs = np.argwhere(abs(x[tile.rows, None] - x[tile.columns]) < 5)
        pairs += tile.rows.start, tile.columns.start
        return {"pairs": np.vstack([pairs, pairs[:, ::-1]]) if tile.mirrored else pairs}

    def share(self, result, rows):
        return {"pairs": result["pairs"][np.isin(result["pairs"][:, 0], rows)]}

    def merge(self, parts):
        pairs = np.vstack([part["pairs"] for part in parts])
        return {"pairs": pairs[np.lexsort(pairs.T[::-1])]}

    def expected(self):
        return np.argwhere(abs(self.numbers["x"][:, None] - self.numbers["x"]) < 5).tolist()


@pytest.mark.parametrize(("side", "most_pairs"), [(40, np.inf), (13, np.inf), (1, 1), (13, 20)])
def test_a_triangular_plan_gives_the_whole_square(where, side, most_pairs):
    job = Close.of(40, side, most_pairs=most_pairs)
    assert concatenate(run(job, where))["pairs"].tolist() == job.expected()


def test_a_triangular_run_computes_each_pair_once_and_resumes(where, tmp_path, caplog):
    caplog.set_level("INFO", "pairmill")
    job = Close.of(40, 5)
    begin(job, tmp_path, tiles=20)
    assert concatenate(run(job, where | {"run_dir": tmp_path}))["pairs"].tolist() == job.expected()
    assert "20 of 36 tiles are done" in caplog.text
