"""What workers read and write for themselves: mapped inputs, outputs and the run directory."""

import gzip
import os

import numpy as np
import pandas as pd
import pytest

from pairmill import InputError, RunError, map_tiles, sparse
from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.execute import window
from pairmill.pipeline.execute.tasks import bytes_in_memory
from pairmill.pipeline.run import concatenate, run
from tests.cluster.system import environment
from tests.pipeline.jobs import Nearest, as_lists, expected, nearest
from tests.pipeline.test_run import hide
from tests.pipeline.test_run_dir import begin
from tests.released.calls import strings


@pytest.fixture(params=["in-process", "cluster"])
def where(request, client):
    return {"client": client if request.param == "cluster" else False, "device": "cpu"}


def replace(path):
    np.save(path.with_name("new.npy"), np.arange(100, 140))
    path.with_name("new.npy").replace(path)


def rewrite(path):
    with path.open("r+b") as file:
        file.seek(-8, os.SEEK_END)
        file.write(b"\1" * 8)
    os.utime(path, ns=(0, path.stat().st_mtime_ns + 1))  # a clock's tick can be long


@pytest.mark.parametrize("change", [replace, rewrite, os.unlink])
def test_an_input_that_changes_during_a_run_is_an_error(where, tmp_path, change):
    path, kept = tmp_path / "x.npy", {"run_dir": tmp_path / "run"}

    def before(tile):
        if tile.rows.start == 8 and (tmp_path / "armed").exists():
            (tmp_path / "armed").unlink()
            change(path)

    def job():
        np.save(path, np.arange(40))
        return Nearest(
            Dataset(x=np.load(path, "r")), Dataset(x=np.arange(9)), (4, 9), before=before
        )

    (tmp_path / "armed").touch()
    with pytest.raises(RunError, match=r"x\.npy was replaced, rewritten or removed"):
        list(run(job(), where | kept))
    again = job()  # nothing of the other file was saved
    assert as_lists(concatenate(run(again, where | kept))) == expected(again)


def test_a_map_whose_name_another_file_has_taken_keeps_its_own_values(where, tmp_path):
    np.save(tmp_path / "x.npy", np.arange(40))
    mapped = np.load(tmp_path / "x.npy", "r")
    replace(tmp_path / "x.npy")
    assert map_tiles(np.negative, mapped, **where).tolist() == list(range(0, -40, -1))


@pytest.fixture
def crossed(monkeypatch):
    """The sizes of the results that have come to the client."""
    sizes, real = [], window.Window._enter

    def enter(self, worker, task, outcome, *rest):
        sizes.extend(bytes_in_memory(done.held) for done in outcome.done)
        real(self, worker, task, outcome, *rest)

    monkeypatch.setattr(window.Window, "_enter", enter)
    monkeypatch.setattr("pairmill.pipeline.execute.tasks.RESULT_OVERHEAD_BYTES", 0)
    return sizes


POINTS = np.random.default_rng(0).poisson(0.5, (300, 12)).astype(np.float32)
TO_A_FILE = {
    "matrix": lambda **options: sparse.pairwise_distances(POINTS, **options),
    "map_tiles": lambda **options: map_tiles(
        np.inner, POINTS, POINTS, tile_rows=70, tile_columns=70, **options
    ),
}


@pytest.mark.parametrize("kept", [False, True], ids=["plain", "with a run directory"])
@pytest.mark.parametrize("call", TO_A_FILE.values(), ids=TO_A_FILE)
def test_workers_write_a_matrix_themselves(client, tile_seconds, crossed, tmp_path, call, kept):
    whole = call(device="cpu")
    tile_seconds(1e-5)
    crossed.clear()
    options = {"client": client, "device": "cpu", "run_dir": tmp_path / "run" if kept else None}
    np.testing.assert_array_equal(call(out=tmp_path / "out.npy", **options), whole)
    assert len(crossed) > 4
    assert sum(crossed) < whole.nbytes / 100
    assert {path.name for path in tmp_path.iterdir()} <= {"out.npy", "run"}


@pytest.mark.parametrize("name", ["hits.tsv", "hits.csv.gz", "hits.parquet", "hits.txt"])
def test_workers_write_the_table_that_one_process_does(client, command, tmp_path, name):
    for side, count in (("q", 30), ("t", 200)):
        records = (f">{side}{n} title\n{s}\n" for n, s in enumerate(strings(count, 300, count)))
        (tmp_path / f"{side}.fasta").write_text("".join(records))
    read = {"parquet": pd.read_parquet, "gz": lambda path: gzip.decompress(path.read_bytes())}

    def search(*more):
        line = ["search", "q.fasta", "t.fasta", "-o", name, "--device", "cpu", *more]
        line += ["--format", "pairwise"] if name.endswith("txt") else []
        command(*line, cwd=tmp_path, env=environment())
        found = read.get(name.rpartition(".")[2], type(tmp_path).read_bytes)(tmp_path / name)
        return found.to_dict() if name.endswith("parquet") else found

    assert search() == search("--cluster", client.scheduler.address, "--memory", "64KiB")
    assert len(list(tmp_path.iterdir())) == 3


def test_a_failed_run_leaves_the_old_output(where, tmp_path):
    def fn(part, rows):
        return part.astype(float) if rows.start else part

    (tmp_path / "out.npy").write_text("old")
    with pytest.raises(InputError, match=r"rows of one kind, not int64\[\] and float64"):
        map_tiles(fn, np.arange(8), tile_rows=4, out=tmp_path / "out.npy", **where)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out.npy": "old"}


@pytest.fixture
def blind(client, tmp_path):
    """A cluster whose workers cannot see `tmp_path`."""
    client.run(hide, str(tmp_path))
    yield client
    client.run(hide, None)


def test_the_client_writes_where_the_workers_cannot(blind, crossed, tmp_path):
    found = TO_A_FILE["matrix"](out=tmp_path / "out.npy", client=blind, device="cpu")
    assert sum(crossed) == found.nbytes
    np.testing.assert_array_equal(found, TO_A_FILE["matrix"](device="cpu"))


def test_the_client_saves_where_the_workers_cannot(blind, tmp_path, caplog):
    caplog.set_level("INFO", "pairmill")
    job = nearest(with_finish=True)
    begin(job, tmp_path)
    for done in (13, 30):
        found = concatenate(run(job, {"client": blind, "run_dir": tmp_path}))
        assert as_lists(found) == expected(job)
        assert f"{done} of 30 tiles are done" in caplog.text
    assert len(list(tmp_path.glob("tiles/compute-*"))) == 2
