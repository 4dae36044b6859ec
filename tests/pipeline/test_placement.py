"""Which worker gets which tile: homes, long tasks, and workers that hang."""

import dataclasses
import os
import signal
import time
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pairmill
from pairmill.pipeline.execute import crew, pace, remote, window
from pairmill.pipeline.execute.backlog import deal
from pairmill.pipeline.job import Rates
from pairmill.pipeline.run import concatenate, run
from tests.cluster.system import until
from tests.pipeline.jobs import Nearest, as_lists, expected, nearest

BLOCK_BYTES = 2**16


def answer(job, **options):
    return as_lists(concatenate(run(job, options)))


@given(st.lists(st.integers(0, 9), min_size=1, max_size=60), st.integers(1, 20))
def test_every_block_has_a_home_and_few_have_two(weights, workers):
    homes = deal(np.array(weights, float), workers)
    assert set().union(*homes) == set(range(len(weights)))
    assert all(homes)
    assert sum(map(len, homes)) < len(weights) + workers


def test_equal_blocks_are_dealt_in_turn():
    assert deal(np.ones(6), 3) == [[0, 3], [1, 4], [2, 5]]


@dataclasses.dataclass(frozen=True)
class Loading(Nearest):
    """Writes to `log` each block of columns that it has to load."""

    log: object = None

    def compute(self, tile, workspace):
        def load():
            with self.log.open("a") as log:
                log.write(f"{tile.columns.start}\n")
            return np.zeros(BLOCK_BYTES, np.uint8)

        workspace.cached(self.columns, tile.columns, load, nbytes=BLOCK_BYTES)
        return super().compute(tile, workspace)


def loads_of(job, blocks_in_cache, **options):
    job.log.write_text("")
    assert answer(job, memory=2 * blocks_in_cache * BLOCK_BYTES, **options) == expected(job)
    return Counter(job.log.read_text().split())


def test_two_workers_cache_twice_as_much_and_keep_it(client, tmp_path, monkeypatch):
    monkeypatch.setattr(window, "STEAL_AFTER_SECONDS", 60)  # the machine may be busy
    job = Loading(**vars(nearest(60, 80, (2, 10))), log=tmp_path / "log")
    assert list(loads_of(job, 4, client=client).values()) == [1] * 8
    assert not loads_of(job, 4, client=client)


def test_blocks_that_outgrow_the_cache_are_not_loaded_for_every_band(tmp_path):
    job = Loading(**vars(nearest(200, 80, (1, 10))), log=tmp_path / "log")
    assert loads_of(job, 2).total() < 200 * 8 / 10


def test_an_idle_worker_steals_from_a_slow_one(client, tmp_path, monkeypatch):
    monkeypatch.setattr(window, "STEAL_AFTER_SECONDS", 0)
    monkeypatch.setattr(pace, "MOST_STEPS", 1)  # or one task might hold the whole block

    def before(tile):
        (tmp_path / f"{tile.columns.start}-{os.getpid()}").touch()
        time.sleep(0.3 if tile.columns.start == 0 else 0)

    job = nearest(30, 2, (1, 1), before=before)
    assert answer(job, client=client) == expected(job)
    assert len(list(tmp_path.glob("0-*"))) == 2


def test_many_quick_tiles_take_few_tasks(client):
    from distributed import get_task_stream

    job = nearest(3000, 1, (1, 1))
    with get_task_stream(client) as stream:
        assert answer(job, client=client) == expected(job)
    assert len(stream.data) < 300


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(crew, "HANG_SECONDS", 3)


@pytest.fixture
def own_cluster():
    with pairmill.cluster("local-cpu", workers=2) as client:
        assert answer(nearest()) == expected(nearest())  # imports take their time
        yield client


@pytest.mark.parametrize("fault", ["never returns", "SIGSTOP"])
def test_a_hung_worker_is_named_and_its_tiles_go_to_the_other(
    own_cluster, impatient, fault, tmp_path, caplog
):
    def before(tile):
        if (tile.rows.start, tile.columns.start) == (20, 10) and not (tmp_path / "pid").exists():
            (tmp_path / "pid").write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGSTOP) if fault == "SIGSTOP" else time.sleep(3600)

    pids = own_cluster.run(lambda dask_worker: (os.getpid(), dask_worker.name))
    job = nearest(with_finish=True, before=before)
    assert answer(job, run_dir=tmp_path / "run") == expected(job)
    name = dict(pids.values())[int((tmp_path / "pid").read_text())]
    assert f"warning: worker {name} may hang" in caplog.text
    caplog.clear()
    assert answer(job) == expected(job)  # it is still there for the next run
    assert f"warning: worker {name} may hang" in caplog.text


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["dies", "hangs"])
def test_a_brief_job_survives_its_worker_too(own_cluster, impatient, monkeypatch, tmp_path, fault):
    def before(tile):
        if (tile.rows.start, tile.columns.start) == (20, 10) and not (tmp_path / "done").exists():
            (tmp_path / "done").touch()
            os.kill(os.getpid(), fault)

    monkeypatch.setattr(remote, "BRIEF_SECONDS", 1e9)
    job = nearest(with_finish=True, before=before)
    assert answer(job) == expected(job)
    assert (tmp_path / "done").exists()


def test_a_hung_worker_does_not_get_the_output_to_join(own_cluster, impatient, tmp_path, caplog):
    first = min(own_cluster.nthreads())  # which a job of one tile would go to

    def fn(part):
        from distributed import get_worker

        time.sleep(3600 if get_worker().address == first else 0)
        return part

    found = pairmill.map_tiles(fn, np.arange(8), tile_rows=1, out=tmp_path / "out.npy")
    assert found.tolist() == list(range(8))
    assert caplog.text.count("may hang") == 1


def test_a_tile_that_is_only_long_still_ends(client, impatient, tmp_path, caplog):
    def before(tile):
        until(lambda: (tmp_path / "warned").exists())

    def note(record):
        if "may hang" in record.getMessage():
            (tmp_path / "warned").touch()
        return True

    caplog.handler.addFilter(note)
    job = nearest(shape=(20, 30), before=before)
    try:
        assert answer(job, client=client) == expected(job)
    finally:
        caplog.handler.removeFilter(note)


@pytest.mark.parametrize(
    ("rate", "options", "is_here"),
    [(1e9, {}, True), (1, {}, False), (1, {"client": False}, True), (1e9, {"client": ...}, False)],
    ids=["quick", "long", "opted out", "asked for"],
)
def test_an_open_client_takes_only_what_gains_from_it(
    client, monkeypatch, tmp_path, rate, options, is_here
):
    monkeypatch.setattr(Nearest, "rates", Rates(rate, rate))
    monkeypatch.setattr("distributed.default_client", lambda: client)
    job = nearest(before=lambda tile: (tmp_path / str(os.getpid())).touch())
    answer(job, **{name: client if value is ... else value for name, value in options.items()})
    assert (tmp_path / str(os.getpid())).exists() == is_here
