"""Machines with several cards, simulated: dask-cuda is real, and CuPy, cuDF and NVML stand-ins."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from pairmill import InputError
from pairmill.pipeline.cluster import cards
from pairmill.pipeline.cluster.settings import Settings
from pairmill.pipeline.execute import devices, executors, remote
from pairmill.pipeline.execute.devices import Card, choose_workspace, unfit_cards
from pairmill.pipeline.job import Rates
from tests.cluster import census
from tests.cluster.stand_ins import pynvml
from tests.cluster.system import environment
from tests.pipeline.jobs import Nearest, nearest

GOOD = Card("A card", 2**34)
OLD, CROWDED = Card(problem="too old"), replace(GOOD, is_crowded=True)
ABSENT = Card(problem="no card was found", present=False)


def local_cuda(folder, settings, workers, **variables):
    pytest.importorskip("dask_cuda")
    (folder / "site.yaml").write_text(f"extends: local-cuda\ndashboard: null\n{settings}")
    command = [sys.executable, census.__file__, folder / "site.yaml", str(workers)]
    variables = census.stand_ins(**variables)
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), done.stderr


def test_the_good_cards_do_the_job_without_the_bad(tmp_path, trace):
    faults = {"CUDA_VISIBLE_DEVICES": "1,0,2,3", "FULL": 1, "CROWDED": 2}
    workers, log = local_cuda(tmp_path, "devices: [0, 2, 3]", 3, **faults)
    assert {card: its["worked"] for card, its in workers.items()} == {
        "1": False,
        "2": False,
        "3": True,
    }
    assert "worker 1 cannot use its card (cudaErrorMemoryAllocation" in log
    assert "worker 2 cannot use its card (its memory is nearly full)" in log
    assert [workers[card]["cores"] for card in "23"] == [census.CORES[:1], census.CORES[-1:]]
    assert {its["allocator"] for its in workers.values()} == {"pool"}


def test_a_bad_card_that_joins_first_does_not_decide_for_slurms_others(client, monkeypatch):
    (first, process), (second, _) = client.run(os.getpid).items()
    monkeypatch.setattr(remote, "settings_of", lambda _: Settings("slurm"))
    monkeypatch.setattr(remote, "wait_for_workers", lambda _: {first: 1})
    monkeypatch.setattr(remote, "probe_card", lambda: OLD if os.getpid() == process else GOOD)
    executor = remote.OnCluster(nearest(), client, "gpu", None)
    assert (executor.workspace.device, list(executor.workers)) == ("gpu", [second])


def test_each_mig_slice_gets_a_worker(tmp_path, trace):
    workers, _ = local_cuda(tmp_path, "", 2, MIG=1, CUDA_VISIBLE_DEVICES="MIG-a,MIG-b")
    assert {card: its["worked"] for card, its in workers.items()} == {"MIG-a": True, "MIG-b": True}


@pytest.mark.parametrize(
    ("found", "unfit", "device"),
    [
        ([GOOD, GOOD], [], "gpu"),
        ([OLD, GOOD, CROWDED], ["0", "2"], "gpu"),
        ([OLD, CROWDED], ["0"], "gpu"),
        ([CROWDED, CROWDED], [], "gpu"),
        ([OLD, OLD], [], "cpu"),
        ([GOOD, ABSENT], [], "cpu"),
    ],
)
def test_only_a_card_that_has_a_better_is_left_out(found, unfit, device):
    found = {str(number): card for number, card in enumerate(found)}
    assert sorted(unfit_cards(found)) == unfit
    assert choose_workspace("auto", found, None).device == device


@pytest.mark.parametrize(
    ("first", "count", "rows", "device", "cluster"),
    [
        (GOOD, 2, 5000, "auto", "local-cuda"),
        (GOOD, 1, 5000, "auto", None),
        (GOOD, 2, 500, "auto", None),
        (OLD, 2, 500, "auto", "local-cuda"),
        (CROWDED, 2, 500, "auto", "local-cuda"),
        (OLD, 2, 5, "auto", None),
        (OLD, 2, 5, "gpu", "local-cuda"),
        (OLD, 2, 5000, "cpu", None),
    ],
)
def test_a_command_reaches_past_a_bad_first_card(monkeypatch, first, count, rows, device, cluster):
    monkeypatch.setattr(Nearest, "rates", Rates(gpu=100, cpu=1))
    monkeypatch.setattr(executors, "probe_card", lambda: first)
    monkeypatch.setattr(executors, "count_cards", lambda: count)
    assert executors._default_cluster(nearest(rows, 1), device, None) == cluster


def test_a_call_in_process_says_how_to_reach_the_other_cards(monkeypatch):
    monkeypatch.setattr(devices, "count_cards", lambda: 8)
    with pytest.raises(InputError, match="too old; choose another card with CUDA_VISIBLE_DEVICES"):
        choose_workspace("gpu", {devices.HERE: OLD}, None)


@pytest.fixture
def visible(monkeypatch):
    def visible(names):
        monkeypatch.setitem(sys.modules, "pynvml", pynvml)
        monkeypatch.setattr(cards, "count_cards", lambda: 4)
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", names or "")
        if names is None:
            monkeypatch.delenv("CUDA_VISIBLE_DEVICES")

    return visible


@pytest.mark.parametrize(
    ("names", "asked", "chosen"),
    [
        (None, "", "0 1 2 3"),
        (None, "3 MIG-a", "3 MIG-a"),
        ("2,3", "0", "2"),
        ("3,2", "1 0", "2 3"),
        ("2,3", "3", "3"),  # which can only be the machine's number
        ("2, 3,", "", "2 3"),
        ("2,-1,3", "", "2"),
        ("NoDevFiles", "", ""),
        ("2,3", "GPU-dddd", "3"),
        ("GPU-cc,GPU-dd", "GPU-dddd 0", "GPU-dd GPU-cc"),
        ("MIG-GPU-aaaa/1/0,MIG-b", "0", "MIG-GPU-aaaa/1/0"),
    ],
)
def test_devices_are_among_the_visible_cards(visible, names, asked, chosen):
    visible(names)
    assert cards.chosen_cards(asked.split()) == chosen.split()


@pytest.mark.parametrize(
    ("names", "asked", "message"),
    [
        (None, "4", "card 4 is not visible; the cards here have the numbers 0 to 3"),
        ("2,3", "0 2", "card 0 is not visible; CUDA_VISIBLE_DEVICES is 2,3"),
        ("2,3", "GPU-aaaa", "card GPU-aaaa is not visible"),
        ("MIG-a", "MIG-b", "card MIG-b is not visible"),
        ("2,3", "0 GPU-cccc", "named twice"),
    ],
)
def test_someone_elses_card_is_refused(visible, names, asked, message):
    visible(names)
    with pytest.raises(InputError, match=message):
        cards.chosen_cards(asked.split())


def test_nvml_is_not_asked_what_it_would_refuse(visible, monkeypatch):
    names = [None, "", "1", "GPU-bbbb", "GPU-bb", "-1", "NoDevFiles", "MIG-a"]
    answers = [name for name in names if visible(name) or cards.nvml_answers_here()]
    assert answers == names[:4]
    visible(None)
    monkeypatch.setenv("MIG", "1")  # as in a container that was given a slice
    assert not cards.nvml_answers_here()


def test_reading_with_cudf_leaves_the_real_cupy_its_pool(tmp_path):
    pytest.importorskip("cupy")
    shutil.copy(Path(pynvml.__file__).with_name("cudf.py"), tmp_path)
    script = (
        "from pairmill.kernels.cuda import import_cudf; cupy = import_cudf().cupy;"
        "assert cupy.cuda.get_allocator() == cupy.get_default_memory_pool().malloc"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment(), check=True)
