import dataclasses
import functools
import io
import json
import re
import subprocess
import sys
from contextlib import closing
from itertools import islice

import numpy as np
import pytest

from pairmill import InputError
from pairmill.pipeline.checkpoint import packs
from pairmill.pipeline.checkpoint.fingerprint import fingerprint
from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.execute import executors
from pairmill.pipeline.job import Workspace
from pairmill.pipeline.run import concatenate, run
from tests.pipeline.jobs import Nearest, as_lists, calls, expected, nearest, record

TILES = 30


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "runs" / "first run"


@pytest.fixture
def computed(trace, folder):
    """Runs a job in `folder`, checks its answer, and counts the tiles that it had to compute."""

    def count(job=None, **options):
        job, before = job or nearest(before=record), len(calls(trace))
        assert as_lists(concatenate(run(job, {"run_dir": folder} | options))) == expected(job)
        return len(calls(trace)) - before

    return count


def begin(job, folder, bands=4):
    with closing(run(job, {"run_dir": folder})) as results:
        list(islice(results, bands))


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_finished_run_computes_nothing_again(computed):
    assert [computed(), computed()] == [TILES, 0]


def test_a_stopped_run_computes_only_what_is_missing(computed, folder, caplog):
    begin(nearest(before=record), folder)
    kept = len(list(folder.glob("tiles/compute-*")))
    assert 12 <= kept < TILES
    assert f"{kept} of 30 tiles are kept in {folder}; run the same command again" in caplog.text
    assert computed() == TILES - kept


def test_finished_rows_are_kept_too(folder):
    class Spent(Nearest):
        def finish(self, tile, merged, workspace):
            raise AssertionError

    job = nearest(with_finish=True)
    list(run(job, {"run_dir": folder}))
    again = Spent(job.rows, job.columns, job.shape, True)
    assert as_lists(concatenate(run(again, {"run_dir": folder}))) == expected(job)


def test_a_run_resumes_on_a_cluster_and_with_another_budget(folder, client):
    class ByBudget(Nearest):
        def plan(self, tile_cost, workspace):
            shape = (4, 10) if workspace.memory > 2**20 else (3, 7)
            return Nearest.plan(dataclasses.replace(self, shape=shape), tile_cost, workspace)

    plain = nearest(with_finish=True)
    job = ByBudget(plain.rows, plain.columns, plain.shape, True)
    begin(job, folder)
    results = list(run(job, {"run_dir": folder, "client": client, "memory": "1MB"}))
    assert {len(tile.rows) for tile, _ in results} == {4}
    assert as_lists(concatenate(results)) == expected(job)


def pretend_it_began_on_a_card(job, folder, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(executors, "workspace_here", lambda *_: Workspace("gpu", 2**30))
        patch.setattr(executors.InProcess, "begin", lambda *_: None)
        begin(job, folder)


def test_integer_results_resume_on_another_device(computed, folder, monkeypatch):
    pretend_it_began_on_a_card(nearest(before=record), folder, monkeypatch)
    assert 0 < computed(device="cpu") < TILES


def test_float_results_do_not(computed, folder, monkeypatch):
    job = nearest(dtype=float)
    pretend_it_began_on_a_card(job, folder, monkeypatch)
    with pytest.raises(InputError, match=r"begun on the GPU.*resume with --device gpu"):
        computed(job, device="cpu")


def flip(position):
    return lambda data: data[:position] + bytes([data[position] ^ 1]) + data[position:][1:]


@pytest.mark.parametrize(
    "damage",
    [lambda data: bytes(len(data))]
    + [lambda data, end=end: data[:end] for end in (0, 20, -1)]
    + [flip(position) for position in (0, 8, 16, 17, 23, 24, 40, 230, -1)],
)
def test_a_damaged_tile_is_recomputed_with_a_warning(computed, folder, caplog, damage):
    computed()
    path = folder / "tiles" / "compute-0007.pack"
    path.write_bytes(damage(path.read_bytes()))
    assert computed() == 1
    assert f"warning: {path} is" in caplog.text
    caplog.clear()
    assert computed() == 0
    assert not caplog.text


def test_a_tile_from_another_run_is_not_trusted(computed, folder, tmp_path):
    computed()
    list(run(nearest(seed=1), {"run_dir": tmp_path / "other"}))
    (tmp_path / "other/tiles/compute-0003.pack").replace(folder / "tiles/compute-0003.pack")
    assert computed() == 1


def test_many_tiles_share_few_files_and_are_damaged_one_at_a_time(computed, folder):
    job = nearest(2100, 2, (1, 1), before=record)
    assert computed(job) == 4200
    assert len(list(folder.rglob("*"))) <= packs.MOST_FILES
    path = folder / "tiles" / "compute-0100.pack"
    path.write_bytes(flip(100)(path.read_bytes()))
    assert computed(job) == 1


def test_a_record_is_laid_out_as_documented(computed, folder):
    computed(nearest(shape=(4, 30)))
    data = (folder / "tiles" / "compute-0002.pack").read_bytes()
    assert data[:8] == b"pairtile"
    assert np.frombuffer(data[8:24], "<u8").tolist() == [2, len(data) - 40]
    assert np.load(io.BytesIO(data[40:]))["gap"].tolist() == expected(nearest())["gap"][8:12]
    assert np.load(folder / "plan.npy")[2]["rows"].tolist() == [8, 12]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "the input rows has changed, the input columns has changed"),
        ({"dtype": np.int32}, "the input rows has changed"),
        ({"with_finish": True}, "with_finish was False and is now True"),
        ({"shape": (4, 11)}, r"shape was \[4, 10\] and is now \[4, 11\]"),
    ],
)
def test_another_job_is_refused_and_overwrites_nothing(computed, folder, change, message):
    computed(nearest())
    before = snapshot(folder)
    with pytest.raises(InputError, match=f"belongs to a different run: {message}"):
        computed(nearest(**change))
    assert snapshot(folder) == before


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda manifest: {"format": 2}, "has format 2, and this pairmill reads format 1"),
        (lambda manifest: manifest | {"job": "knn"}, "the job was knn and is now nearest"),
        (lambda manifest: manifest | {"plan": None}, "manifest.json is damaged"),
        (lambda manifest: [1], "manifest.json is damaged"),
    ],
)
def test_another_manifest_is_refused(computed, folder, edit, message):
    computed()
    path = folder / "manifest.json"
    path.write_text(json.dumps(edit(json.loads(path.read_text()))))
    before = snapshot(folder)
    with pytest.raises(InputError, match=message):
        computed()
    assert snapshot(folder) == before


def test_a_damaged_plan_is_refused(computed, folder):
    computed()
    (folder / "plan.npy").write_bytes(flip(200)((folder / "plan.npy").read_bytes()))
    with pytest.raises(InputError, match=r"plan\.npy is missing or damaged"):
        computed()


def test_a_second_run_in_the_same_directory_is_refused(computed, folder):
    with closing(run(nearest(before=record), {"run_dir": folder})) as first:
        next(first)
        with pytest.raises(InputError, match="another run is using"):
            computed()
    assert computed() < TILES


def test_somebody_elses_files_are_left_alone(computed, folder):
    folder.mkdir(parents=True)
    (folder / "plan.npy").write_text("mine")
    with pytest.raises(InputError, match="holds files that a run would replace"):
        computed()
    with pytest.raises(InputError, match="it is a file"):
        computed(run_dir=folder / "plan.npy")
    assert (folder / "plan.npy").read_text() == "mine"


def test_under_submit_each_call_gets_a_directory_of_its_own(computed, tmp_path, monkeypatch):
    monkeypatch.setenv("PAIRMILL_RUNS", str(tmp_path / "all"))
    jobs = [nearest(seed=seed, before=record) for seed in (0, 1, 0)]
    assert [computed(job, run_dir=None) for job in jobs] == [TILES, TILES, 0]


def parameter(value):
    return fingerprint(nearest(before=value))["parameters"]["before"]


def scaled(factor):
    return lambda x: x * factor


def test_functions_are_told_apart_by_code_and_by_what_they_refer_to():
    large = np.zeros(5000)
    values = [scaled(2), scaled(3), lambda x: x + 1, lambda x: x + 2, lambda x, n=1: x + 1]
    values += [functools.partial(pow, 2), functools.partial(pow, 3), np.add, np.subtract]
    values += [re.compile("a").match, re.compile("b").match]
    values += [scaled(large), scaled(np.where(np.arange(5000) == 2500, 1.0, large))]
    values += [eval("lambda x: x * N", {"N": n}) for n in (1, 2)]
    assert len(set(map(parameter, values))) == len(values)
    assert parameter(scaled(2)) == parameter(scaled(2))


def test_cupy_kernels_are_told_apart_by_their_source():
    cupy = pytest.importorskip("cupy")

    def kernels():
        found = [cupy.RawKernel(code, "k") for code in "ab"]
        found += [cupy.ElementwiseKernel(x, "T y", y) for x in ("T x", "int8 x") for y in "ab"]
        found += [cupy.ReductionKernel("T x", "T y", x, "a + b", "y = a", "0") for x in "ab"]
        return [parameter(kernel) for kernel in found]

    assert kernels() == kernels()
    assert len(set(kernels())) == 8


def test_a_fingerprint_is_the_same_in_every_process():
    value = "functools.partial(scaled({'a', 'b', 'c'}), np.random.default_rng(1), record)"
    script = f"from tests.pipeline.test_run_dir import *; print(parameter({value}))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == parameter(
        eval(value)
    )


def test_an_inputs_digest_covers_its_values_but_not_its_strides():
    def digest(array):
        return fingerprint(Nearest(Dataset(x=array), Dataset(), (1, 1)))["inputs"]["rows.x"]

    square = np.arange(16).reshape(4, 4)
    assert digest(square[::2]) == digest(square[::2].copy())
    assert len({digest(square), digest(square.T), digest(square.reshape(2, 8))}) == 3


def test_a_later_version_resumes(computed, monkeypatch, caplog):
    computed()
    monkeypatch.setattr("pairmill.__version__", "99.0")
    with caplog.at_level("INFO", "pairmill"):
        computed()
    assert "resuming from" in caplog.text
