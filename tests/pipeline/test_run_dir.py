import dataclasses
import functools
import itertools
import json
import re
import subprocess
import sys
from contextlib import closing
from unittest.mock import patch

import numpy as np
import pytest

from pairmill import InputError
from pairmill.pipeline.checkpoint import packs, payload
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


def begin(job, folder, tiles=13):
    """Stop the run, as Ctrl-C would, once it has saved so many tiles."""
    real, saved = packs.Pack.save, itertools.count()

    def save(*arguments):
        if next(saved) >= tiles:
            raise KeyboardInterrupt
        return real(*arguments)

    with patch.object(packs.Pack, "save", save), pytest.raises(KeyboardInterrupt):
        list(run(job, {"run_dir": folder}))


def only_pack(folder):
    (path,) = folder.glob("tiles/compute-*")
    return path


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_finished_run_computes_nothing_again(computed):
    assert [computed(), computed()] == [TILES, 0]


def test_a_stopped_run_computes_only_what_is_missing(computed, folder, caplog):
    begin(nearest(before=record), folder)
    assert f"13 of 30 tiles are kept in {folder}; run the same command again" in caplog.text
    assert computed() == TILES - 13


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
    with monkeypatch.context() as card:
        card.setattr(executors, "workspace_here", lambda *_: Workspace("gpu", 2**30))
        card.setattr(Workspace, "card", lambda _: None)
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
    + [lambda data, end=end: data[:end] for end in (20, -1)]
    + [flip(position) for position in (0, 9, 16, 17, 23, 24, 40, 120, -1)],
)
@pytest.mark.parametrize("shape", [(4, 10), (4, 30)], ids=["merged", "one block"])
def test_a_damaged_tile_is_recomputed_with_a_warning(computed, folder, caplog, damage, shape):
    job = nearest(shape=shape, before=record)
    computed(job)
    path = only_pack(folder)
    data = path.read_bytes()
    last = data.rindex(packs.MAGIC)
    path.write_bytes(data[:last] + damage(data[last:]))
    assert computed(job) == 1
    assert f"{path} is" in caplog.text
    computed(job)
    caplog.clear()
    assert computed(job) == 0
    assert not caplog.text


def test_a_damaged_finish_is_made_again_from_its_tiles(computed, folder):
    job = nearest(with_finish=True, before=record)
    computed(job)
    (path,) = folder.glob("tiles/finish-*")
    path.write_bytes(flip(100)(path.read_bytes()))
    assert computed(job) == 0


def test_tiles_from_another_run_are_not_trusted(computed, folder, tmp_path):
    computed()
    list(run(nearest(seed=1), {"run_dir": tmp_path / "other"}))
    only_pack(tmp_path / "other").replace(only_pack(folder))
    assert computed() == TILES


def test_many_tiles_share_a_file_and_are_damaged_one_at_a_time(computed, folder):
    job = nearest(300, 2, (1, 1), before=record)
    assert computed(job) == 600
    only_pack(folder).write_bytes(flip(100)(only_pack(folder).read_bytes()))
    assert computed(job) == 1


def test_a_record_is_laid_out_as_documented(computed, folder):
    computed(nearest(shape=(4, 30)))
    data = only_pack(folder).read_bytes().split(b"pairtile")[3]
    assert np.frombuffer(data[:16], "<u8").tolist() == [2, len(data) - 32]
    line = data[32:].partition(b"\n")[0]
    assert json.loads(line) == [["gap", "<i8", [4]], ["index", "<i8", [4]]]
    start = 32 + (len(line) // 16 + 1) * 16
    assert np.frombuffer(data, "<i8", 4, start).tolist() == expected(nearest())["gap"][8:12]
    assert np.load(folder / "plan.npz")["row_cuts"][2:4].tolist() == [8, 12]


@pytest.mark.parametrize("dtype", ["?", ">f4", "U3", "M8[s]", "c16", "i1,f8"])
@pytest.mark.parametrize("shape", [(), (0, 2), (3,), (2, 5)])
def test_any_array_is_saved_as_it_is(dtype, shape):
    array = np.arange(np.prod(shape, dtype=int)).reshape(shape[::-1]).T.astype(dtype)
    result = {"odd": np.ones(3, np.uint8), "it": array, "last": np.arange(2)}
    loaded = payload.decode(bytearray(b"".join(payload.encode(result))))
    assert list(loaded) == list(result)
    for name, values in loaded.items():
        np.testing.assert_array_equal(values, result[name], strict=True)
        assert values.flags.aligned
        assert values.flags.writeable


@dataclasses.dataclass(frozen=True)
class WithNewOptions(Nearest):
    fast: bool = False
    rounds: tuple = dataclasses.field(default_factory=tuple)


@pytest.mark.parametrize("under_submit", [False, True])
def test_a_new_option_at_its_default_resumes_an_older_run(
    computed, folder, monkeypatch, under_submit
):
    monkeypatch.setenv("PAIRMILL_RUNS", str(folder))
    old, where = nearest(before=record), {"run_dir": None} if under_submit else {}
    assert [computed(old, **where), computed(WithNewOptions(**vars(old)), **where)] == [TILES, 0]


def test_a_new_option_that_is_used_does_not(computed):
    computed(nearest())
    with pytest.raises(InputError, match="fast was unset and is now True"):
        computed(WithNewOptions(**vars(nearest()), fast=True))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "the input rows has changed, the input columns has changed"),
        ({"dtype": np.int32}, "the input rows has changed"),
        ({"with_finish": True}, "with_finish was unset and is now True"),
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
        (lambda manifest: {"format": 3}, "has format 3, and this pairmill reads format 2"),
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
    (folder / "plan.npz").write_bytes(flip(200)((folder / "plan.npz").read_bytes()))
    with pytest.raises(InputError, match=r"plan\.npz is missing or damaged"):
        computed()


def test_a_second_run_in_the_same_directory_is_refused(computed, folder):
    with closing(run(nearest(before=record), {"run_dir": folder})) as first:
        next(first)
        with pytest.raises(InputError, match="another run is using"):
            computed()
    assert computed() < TILES


def test_somebody_elses_files_are_left_alone(computed, folder):
    folder.mkdir(parents=True)
    (folder / "plan.npz").write_text("mine")
    with pytest.raises(InputError, match="holds files that a run would replace"):
        computed()
    with pytest.raises(InputError, match="it is a file"):
        computed(run_dir=folder / "plan.npz")
    assert (folder / "plan.npz").read_text() == "mine"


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
