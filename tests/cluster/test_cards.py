"""What only a real card can show."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from functools import partial

import numpy as np
import pytest
from distributed import Client, LocalCluster

from pairmill import map_tiles, protein, trips
from pairmill.pipeline.cluster import cards, connection, local, node
from pairmill.pipeline.execute import devices
from pairmill.workflows.cli.doctor import _examine_workers
from pairmill.workflows.protein.synthetic import random_proteins
from tests.cluster.system import PATIENCE, environment, events, fetch, until
from tests.trips.oracle import random_stops

pytestmark = pytest.mark.gpu

VALUES = np.arange(8)
WILD_WRITE = 'extern "C" __global__ void wild() { *(volatile int*)8 = 1; }'


def search(**options):
    random = np.random.default_rng(0)
    queries, targets = (random_proteins(random.integers(30, 300, n), random) for n in (40, 400))
    return protein.search(queries, targets, top=5, device="gpu", **options)


def test_a_local_cuda_cluster(tile_seconds, tmp_path):
    """One test, since each start of a cluster costs seconds."""
    import cupy

    def wild_once(part):
        if not (tmp_path / "done").exists():
            (tmp_path / "done").touch()
            cupy.RawKernel(WILD_WRITE, "wild")((1,), (1,), ())
        return part * 2

    whole = search()
    tile_seconds(1e-6)
    with connection.connect("local-cuda", 1, as_default=False) as client:
        assert type(client.cluster).__name__ == "LocalCUDACluster"
        assert client.scheduler.address.startswith("tls://127.0.0.1:")
        assert search(client=client).equals(whole)
        assert search(client=client, iterations=2).equals(search(iterations=2))
        solve = partial(trips.Problem(random_stops(500)).solve, steps=3, device="gpu")
        assert solve(client=client).tolist() == solve().tolist()

        ((_, findings),) = _examine_workers(client)
        assert {finding.state for finding in findings} == {"ok"}, findings
        card = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
        link = client.dashboard_link.replace("status", "pairmill")
        row = until(lambda: fetch(link).partition(card)[2], patience=5)
        assert re.search(r"\d%.* of \d+ GiB", row, re.DOTALL)

        before = client.nthreads()
        doubled = map_tiles(wild_once, VALUES, tile_rows=2, client=client, run_dir=tmp_path / "run")
        assert doubled.tolist() == (VALUES * 2).tolist()
        assert client.nthreads().keys().isdisjoint(before)
        assert "illegal memory access" in events(tmp_path / "run", "retry")[0]["cause"]


def test_two_workers_on_one_card_give_the_table_of_one(tile_seconds, tmp_path):
    tile_seconds(1e-6)
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with ExitStack() as stack:
        scheduler = stack.enter_context(LocalCluster(n_workers=0, **loopback))
        client = stack.enter_context(Client(scheduler, set_as_default=False))
        worker = [sys.executable, "-m", node.__name__, scheduler.scheduler_address]
        worker += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        processes = []
        for name, variables in (("one", {"CUPY_CACHE_DIR": f"{os.devnull}/none"}), ("other", {})):
            variables = environment(CUDA_VISIBLE_DEVICES=0, **variables)
            processes.append(subprocess.Popen([*worker, "--name", name], env=variables))
            stack.enter_context(processes[-1])
            stack.callback(processes[-1].terminate)
        whole = search()
        client.wait_for_workers(2, PATIENCE)
        assert search(client=client, run_dir=tmp_path).equals(whole)
        assert len({event["worker"] for event in events(tmp_path, "compute")}) == 2
        processes[0].terminate()
        until(lambda: len(client.nthreads()) == 1)
        assert search(client=client).equals(whole)


def test_nvml_knows_a_card_by_its_number_and_its_uuid(monkeypatch):
    listing = ["nvidia-smi", "--id=0", "--query-gpu=uuid", "--format=csv,noheader"]
    uuid = subprocess.check_output(listing, text=True).strip()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    assert cards.chosen_cards([uuid]) == ["0"]
    assert list(map(cards.nvml_answers_for, ("0", uuid, "999"))) == [True, True, False]


def test_a_card_works_without_dask_cuda_as_a_mig_slice_must(monkeypatch):
    monkeypatch.setattr(local, "nvml_answers_for", lambda card: False)
    with connection.connect("local-cuda", 1, as_default=False) as client:
        assert type(client.cluster) is LocalCluster
        doubled = map_tiles(lambda part: part.get() * 2, VALUES, client=client, device="gpu")
    assert doubled.tolist() == list(VALUES * 2)


def test_a_card_is_crowded_by_what_is_free_of_it(monkeypatch):
    card = devices.probe_card()
    monkeypatch.setattr(devices, "LEAST_FREE", card.memory)
    assert (card.is_crowded, devices.probe_card.__wrapped__().is_crowded) == (False, True)


def test_a_tile_too_large_for_the_card_is_split(tmp_path):
    import cupy

    def greedy(part):
        if len(part) > 2:
            cupy.empty(2 * cupy.cuda.Device().mem_info[1], "uint8")
        return part * 2

    assert map_tiles(greedy, VALUES, device="gpu", run_dir=tmp_path).tolist() == list(VALUES * 2)
    causes = [event["cause"] for event in events(tmp_path, "retry")]
    assert ["OutOfMemoryError" in cause for cause in causes] == [True] * 3


def test_a_sticky_error_in_process_names_its_cause():
    script = (
        f"import cupy, pairmill; wild = cupy.RawKernel({WILD_WRITE!r}, 'wild');"
        "pairmill.map_tiles(lambda part: wild((1,), (1,), ()) or part, [1], device='gpu')"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "ContextLost: map_tiles failed on rows 0:1, columns 0:1" in done.stderr
    assert "illegal memory access" in done.stderr


def test_doctor_finds_the_card(command):
    assert "passed on" in command("doctor").stdout
