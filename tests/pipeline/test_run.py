import contextlib
import dataclasses
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pairmill import InputError, RunError
from pairmill.pipeline import run as engine
from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.execute import executors, pace, remote, tasks
from pairmill.pipeline.job import Job, Rates, Workspace
from pairmill.pipeline.options import for_step
from pairmill.pipeline.planning import grid, split_count
from pairmill.pipeline.run import concatenate, run
from tests.cluster.system import until
from tests.pipeline.jobs import Nearest, as_lists, expected, nearest

sizes = st.integers(1, 12)


def answer(job, **options):
    return as_lists(concatenate(run(job, options)))


@given(sizes, sizes, st.tuples(sizes, sizes), st.booleans())
def test_any_tiling_gives_the_oracles_answer(rows, columns, shape, with_finish):
    job = nearest(rows, columns, shape, with_finish=with_finish)
    assert answer(job) == expected(job)


@pytest.mark.parametrize("shape", [(40, 30), (3, 30), (40, 4), (7, 7)])
@pytest.mark.parametrize("with_finish", [False, True])
def test_a_cluster_gives_the_same_answer(client, shape, with_finish):
    job = nearest(shape=shape, with_finish=with_finish)
    assert answer(job, client=client) == expected(job)


def test_jobs_in_a_row_share_one_cluster_and_have_a_folder_each(client, monkeypatch, tmp_path):
    events = []

    @contextlib.contextmanager
    def connect(name, workers):
        events.append(f"start {name}")
        yield client
        events.append("stop")

    monkeypatch.setattr(executors, "_connect", connect)
    with engine.one_cluster({"client": "local-cpu", "run_dir": tmp_path}) as options:
        for seed in range(2):
            job = nearest(seed=seed)
            assert answer(job, **for_step(options, f"step-{seed}")) == expected(job)
        assert events == ["start local-cpu"]
    assert events == ["start local-cpu", "stop"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["step-0", "step-1"]


def test_a_scheduler_may_be_given_by_its_address(client):
    job = nearest()
    assert answer(job, client=client.scheduler.address) == expected(job)


def test_merged_tiles_span_all_columns_in_row_order():
    tiles = [tile for tile, _ in run(nearest(8, 30), {})]
    assert [(t.rows, t.columns, t.cost) for t in tiles] == [
        (range(4), range(30), 120),
        (range(4, 8), range(30), 120),
    ]


def test_a_job_without_rows_yields_nothing(client, tmp_path):
    assert answer(nearest(rows=0), client=client, run_dir=tmp_path) == answer(nearest(rows=0)) == {}


@pytest.mark.parametrize(("rate", "is_instant"), [(1e9, True), (1e3, False)])
def test_only_an_instant_tile_runs_on_the_callers_thread(rate, is_instant, monkeypatch):
    threads = []
    monkeypatch.setattr(Nearest, "rates", Rates(rate, rate))
    answer(nearest(shape=(40, 30), before=lambda tile: threads.append(threading.current_thread())))
    assert (threads == [threading.current_thread()]) == is_instant


def test_a_short_job_imports_nothing_heavy():
    script = (
        "import sys; from tests.pipeline.jobs import nearest;"
        "from pairmill.pipeline.run import run;"
        "list(run(nearest(), {}));"
        "print(*{'dask', 'distributed', 'tqdm', 'yaml', 'jinja2', 'asyncio'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []


def test_a_slow_reader_holds_the_work_back(monkeypatch):
    monkeypatch.setattr(pace, "MOST_HELD_BYTES", 50 * tasks.RESULT_OVERHEAD_BYTES)
    seen = []
    results = run(nearest(1000, 1, (1, 1), before=seen.append), {})
    next(results)
    time.sleep(0.2)
    results.close()
    assert len(seen) < 100


def stall_first_tile_until(folder, count, patience):
    def before(tile):
        (folder / str(tile.rows.start)).touch()
        deadline = time.monotonic() + patience
        while tile.rows.start == 0 and time.monotonic() < deadline:
            if len(list(folder.iterdir())) >= count:
                break
            time.sleep(0.02)
        if tile.rows.start == 0:
            (folder.parent / "overtaken").write_text(str(len(list(folder.iterdir()))))

    folder.mkdir()
    return before


def test_workers_run_on_past_a_slow_tile(client, tmp_path):
    job = nearest(60, 5, (1, 5), before=stall_first_tile_until(tmp_path / "seen", 40, 60))
    assert answer(job, client=client) == expected(job)
    assert int((tmp_path / "overtaken").read_text()) >= 40


def test_but_not_further_than_the_client_may_hold(client, tmp_path, monkeypatch):
    monkeypatch.setattr(pace, "MOST_HELD_BYTES", 5 * tasks.RESULT_OVERHEAD_BYTES)
    job = nearest(
        60, 5, (1, 5), with_finish=True, before=stall_first_tile_until(tmp_path / "s", 40, 2)
    )
    assert answer(job, client=client) == expected(job)
    assert int((tmp_path / "overtaken").read_text()) < 20


def test_finishing_goes_on_when_no_result_may_wait(monkeypatch):
    monkeypatch.setattr(pace, "MOST_HELD_BYTES", 1)
    job = nearest(with_finish=True)
    assert answer(job) == expected(job)


def test_each_worker_unpacks_the_job_once_and_drops_it_afterwards(client, tmp_path):
    class Counted:
        def __reduce__(self):
            return unpack, ()

    def unpack():
        with (tmp_path / "unpacked").open("a") as file:
            file.write("x")

    job = nearest(before=Counted())
    job = Nearest(job.rows, job.columns, job.shape, before=lambda tile, spy=job.before: None)
    answer(job, client=client)
    assert 1 <= len((tmp_path / "unpacked").read_text()) <= 2
    until(lambda: not any(client.run(lambda dask_worker: len(dask_worker.data)).values()))


def test_tasks_have_readable_names(client):
    from dask.utils import key_split
    from distributed import get_task_stream

    with get_task_stream(client) as stream:
        answer(nearest(with_finish=True), client=client)
    assert {key_split(task["key"]) for task in stream.data} == {
        "nearest-assignment",
        "nearest-tiles",
    }


@pytest.mark.parametrize("fits", [(1, 30), (40, 1), (1, 1), (6, 9)])
@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("CUDA_ERROR: out of memory")])
def test_a_tile_is_halved_until_it_fits(fits, error, caplog):
    def before(tile):
        if len(tile.rows) > fits[0] or len(tile.columns) > fits[1]:
            raise error

    job = nearest(shape=(40, 30), with_finish=True, before=before)
    assert answer(job) == expected(job)
    assert "retried rows 0:40, columns 0:30" in caplog.text


def test_the_budget_shrinks_where_the_tile_cannot():
    class Cramped(Nearest):
        def compute(self, tile, workspace):
            self.before(workspace)
            return Nearest.compute(dataclasses.replace(self, before=None), tile, workspace)

        def finish(self, tile, merged, workspace):
            self.before(workspace)
            return super().finish(tile, merged, workspace)

    def fit(workspace):
        if workspace.memory > 2**26:
            raise MemoryError

    job = nearest(3, 2, with_finish=True)
    assert answer(Cramped(job.rows, job.columns, (1, 1), True, fit)) == expected(job)


def test_a_pair_that_never_fits_is_an_error():
    def before(tile):
        raise MemoryError("no room")

    with pytest.raises(RunError, match="rows 0:1, columns 0:1: MemoryError: no room"):
        answer(nearest(before=before))


def test_a_tile_that_fails_once_is_retried():
    failures = [OSError("stale file handle")]

    def before(tile):
        if failures:
            raise failures.pop()

    job = nearest(before=before)
    assert answer(job) == expected(job)


@pytest.mark.parametrize("where", ["in-process", "cluster", "brief"])
@pytest.mark.parametrize(
    ("raised", "caught", "message"),
    [
        (InputError("record 3 is odd"), InputError, "^record 3 is odd$"),
        (OSError("bad block"), RunError, "^nearest failed on rows 8:12, .*OSError: bad block$"),
    ],
)
def test_a_tile_that_always_fails_names_its_cause(
    client, monkeypatch, where, raised, caught, message
):
    monkeypatch.setattr(remote, "BRIEF_SECONDS", 1e9 if where == "brief" else 0)

    def before(tile):
        if tile.rows.start == 8:
            raise raised

    with pytest.raises(caught, match=message):
        answer(nearest(before=before), client=where != "in-process" and client)


def test_workers_that_cannot_see_the_inputs_are_found_before_any_work(client, tmp_path):
    np.save(tmp_path / "x.npy", np.arange(5))
    mapped = Dataset(x=np.load(tmp_path / "x.npy", mmap_mode="r"))
    job = Nearest(mapped, mapped, (1, 1), before=lambda tile: (tmp_path / "ran").touch())
    client.run(hide, str(tmp_path))
    try:
        with pytest.raises(RunError, match=r"worker \d cannot read .*x.npy.*`staging`"):
            answer(job, client=client)
    finally:
        client.run(hide, None)
    assert not (tmp_path / "ran").exists()


def hide(folder):
    """Make this worker as blind to `folder` as one on another node."""
    import os
    import posix

    def access(path, mode, **options):
        return not str(path).startswith(folder) and posix.access(path, mode, **options)

    os.access = access if folder else posix.access


@dataclasses.dataclass(frozen=True)
class Even(Job):
    name, unit = "even", "items"
    cost: float = 0
    rates: Rates = Rates(gpu=1000, cpu=1000)  # noqa: RUF009

    def plan(self, tile_cost, workspace):
        return grid(split_count(self.cost, tile_cost))

    def compute(self, tile, workspace):
        return {}


@pytest.mark.parametrize(("seconds", "tile"), [(10, 0.25), (500, 0.5), (10**4, 1), (10**6, 10)])
def test_tiles_grow_with_the_job(seconds, tile):
    plan = engine.plan(Even(seconds * 1000), Workspace("cpu", 2**30))
    assert set(plan.band_weights / 1000) == {tile}


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"devise": "cpu"}, TypeError, "devise"),
        ({"device": "tpu"}, InputError, "unknown device 'tpu'"),
        ({"memory": "lots"}, InputError, "not a size"),
        ({"memory": 10}, InputError, "the least is"),
        ({"run_dir": ""}, InputError, "empty"),
        ({"client": 3}, InputError, "distributed.Client"),
        ({"client": "local-cpus"}, InputError, "did you mean 'local-cpu'"),
    ],
)
def test_bad_options_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        answer(nearest(), **options)
