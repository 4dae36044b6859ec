"""`pairmill submit` and `pairmill.cluster("slurm")` on a real Slurm."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import pytest
from distributed import Client, LocalCluster

from pairmill import trips
from pairmill.pipeline.checkpoint.packs import count_tiles
from pairmill.pipeline.cluster import node
from pairmill.pipeline.cluster.slurm import batch_script
from pairmill.workflows.cli.submit import slurm_settings
from tests.cluster import census, driver
from tests.cluster.slurm import Slurm
from tests.cluster.system import PATIENCE, events, need_namespace, need_programs, unavailable, until
from tests.cluster.test_directives import RIVALS
from tests.pipeline.jobs import calls
from tests.trips.oracle import random_stops

SITE = """\
extends: slurm
device: cpu
interface: lo
dashboard: null
directives:
  gpus-per-node: null
"""
ENDED = ("COMPLETED", "FAILED", "CANCELLED", "PREEMPTED", "TIMEOUT")


@pytest.fixture(scope="module")
def daemons():
    need_programs("slurmctld", "slurmd", "sbatch", "munged", "ip", "nsenter")
    need_namespace("-n")
    with tempfile.TemporaryDirectory() as home:  # short, for the sockets in it
        slurm = Slurm(Path(home))
        try:
            slurm.start()
            yield slurm
        finally:
            slurm.stop()


@pytest.fixture
def slurm(daemons):
    yield daemons
    daemons.run("scancel", "--user=root")
    until(daemons.is_idle, daemons.logs)


@pytest.fixture
def home(tmp_path, trace, monkeypatch):
    folder = tmp_path / 'it\'s my "$HOME" `id`; é'
    folder.mkdir()
    (folder / "site.yaml").write_text(SITE)
    monkeypatch.chdir(folder)
    return folder


class Job:
    def __init__(self, slurm, *arguments, around=(), **options):
        self.slurm = slurm
        submit = [sys.executable, "-m", "pairmill", "submit", "--cluster", "site.yaml"]
        done = slurm.run(*around, *submit, *arguments, **options)
        self.number = done.stdout.strip()

    def log(self):
        path = Path(f"pairmill-{self.number}.log")
        return path.read_text() if path.exists() else self.slurm.logs()

    def wait_for_tiles(self, count):
        until(lambda: sum(map(count_tiles, Path().glob("*.runs/*/tiles"))) >= count, self.log)

    def wait_for_requeue(self):
        until(lambda: self.slurm.job(self.number)["Restarts"] == "1", self.log)

    def ends(self, state="COMPLETED", clean=True):
        until(lambda: self.slurm.job(self.number)["JobState"] in ENDED, self.log)
        assert self.slurm.job(self.number)["JobState"] == state, self.log()
        until(lambda: not self.slurm.processes(), self.slurm.processes)
        assert not list(Path().glob("*.cluster.*"))
        assert not clean or "Traceback" not in self.log(), self.log()
        return self.log()


def test_a_command_gives_what_it_gives_in_process(slurm, home, data, command):
    shutil.copy(data / "protein" / "P07327.fasta", home / "a $query.fasta")
    search = ("search", "a $query.fasta", data / "protein" / "ecoli.fasta.gz", "--top", "5")
    with (home / "site.yaml").open("a") as site:
        site.write('  job-name: "it\'s #1 for $5"\nsetup: [echo set up in $SLURM_JOB_NAME]\n')
    job = Job(slurm, "--", *search, "--device", "cpu")
    assert "set up in it's #1 for $5" in job.ends()
    assert (home / f"pairmill-{job.number}.out").read_text() == command(*search).stdout != ""


def test_a_script_on_two_nodes_is_requeued_at_its_time_limit_and_resumes(slurm, home, trace):
    (trace / "hold").touch()
    (trace / "slow").touch()  # so that the first node to start leaves some tiles to the other
    job = Job(slurm, "-d", "nodes=2", "--", driver.__file__, "nearest", "-o", "the $answer")
    job.wait_for_tiles(10)
    (run_dir,) = home.glob("*.runs/*")
    until(lambda: len({event["worker"] for event in events(run_dir, "compute")}) == 2, job.log)
    (keys,) = home.glob("*.cluster.*")
    modes = [path.stat().st_mode & 0o777 for path in (keys, keys / "key.pem")]
    assert modes == [0o700, 0o600]
    assert json.loads((keys / "scheduler.json").read_text())["address"].startswith("tls://")
    # That leaves less than the two minutes at which the script asks for its signal.
    slurm.run("scontrol", "update", f"job={job.number}", "TimeLimit=2")
    job.wait_for_requeue()
    slurm.run("scontrol", "update", f"job={job.number}", "TimeLimit=60")
    assert not (home / "the $answer").exists()
    (trace / "hold").unlink()
    kept, before = count_tiles(run_dir / "tiles"), len(calls(trace))
    assert f"{kept} of 60 tiles are done" in job.ends()
    assert (home / "the $answer").read_text() == driver.answer()
    assert len(calls(trace)) == before + driver.TILES - kept
    slurm.pairmill("report", f"pairmill-{job.number}.runs", "-o", "report.html")
    assert all(f"worker node{n}" in (home / "report.html").read_text() for n in (1, 2))


def test_a_preempted_job_is_requeued_and_resumes(slurm, home, trace):
    (trace / "hold").touch()
    job = Job(slurm, "--", driver.__file__, "nearest")
    job.wait_for_tiles(10)
    slurm.run("sbatch", "-p", "urgent", "-N", "2", "--exclusive", "-o", "/dev/null", "--wrap=true")
    job.wait_for_requeue()
    (trace / "hold").unlink()
    assert "resuming from" in job.ends()
    assert (home / f"pairmill-{job.number}.out").read_text() == driver.answer()


def test_a_requeued_solver_goes_on_from_its_tour(slurm, home):
    pd.DataFrame(random_stops(300)).to_csv("stops.csv", index=False)
    job = Job(slurm, "--", "solve", "stops.csv", "--seconds", "10", "-o", "tour.csv")
    until(lambda: list(home.glob("*.runs/*/last-round.npz")), job.log)
    slurm.run("scontrol", "requeue", job.number)
    job.wait_for_requeue()
    log = job.ends()
    assert re.search(r"resuming from .*: [1-9] of \d+ rounds are done", log)
    problem, tour = trips.Problem("stops.csv"), trips.to_tour("tour.csv")
    assert problem.check(tour)
    assert f"weariness {problem.score(tour):,.15g}" in log


def test_a_cancelled_job_leaves_nothing_running(slurm, home, trace):
    (trace / "hold").touch()
    job = Job(slurm, "--", driver.__file__, "nearest", "-o", "answer")
    job.wait_for_tiles(10)
    assert len(slurm.processes()) > 4
    slurm.run("scancel", job.number)
    job.ends("CANCELLED", clean=False)  # Slurm signals all at once, which Dask may grumble at
    assert slurm.job(job.number)["Restarts"] == "0"
    assert {path.suffix for path in home.iterdir()} == {".yaml", ".log", ".runs"}


def test_workers_that_cannot_start_fail_the_job_at_once(slurm, home):
    (home / "site.yaml").write_text(SITE + "setup: ['srun() { return 1; }']\n")
    log = Job(slurm, "--", driver.__file__, "nearest").ends("FAILED")
    assert "the scheduler or all the workers have ended" in log


def test_slurms_refusal_is_passed_on(slurm, home):
    done = slurm.pairmill("submit", "-d", "partition=absent", "--", "doctor", check=False)
    assert done.returncode == 1
    assert "Slurm did not accept the job: sbatch: error: invalid partition" in done.stderr


def test_slurm_takes_each_rival_of_the_presets_directives(slurm, home):
    for given in RIVALS:
        script = batch_script(slurm_settings("slurm", given.split()), ["x.py"])
        assert "to start at" in slurm.run("sbatch", "--test-only", input=script).stderr, given


def count_workers(slurm, directives, *around, **variables):
    """Each worker by its card, which exists only for Slurm and the stand-ins."""
    pytest.importorskip("dask_cuda")
    Path("site.yaml").write_text("extends: slurm\ndashboard: null")
    options = [f"--directive={directive}" for directive in directives.split()]
    variables = census.stand_ins(**variables)
    job = Job(
        slurm, *options, "--", census.__file__, "slurm", 2, around=around, variables=variables
    )
    job.ends(clean=False)  # dask-cuda complains that it has no driver
    return json.loads(Path(f"pairmill-{job.number}.out").read_text())


def test_each_gpu_gets_a_worker_beside_it_even_from_within_an_allocation(slurm, home):
    jupyter = ["srun", "--mem-per-cpu=1G", "--gpus-per-task=1", "-n1", "-c1"]
    profile = {"SLURM_EXACT": 1, "SBATCH_GPUS_PER_NODE": 1}
    healthy = {"allocator": "pool", "worked": True}
    assert count_workers(slurm, "gres=gpu:2", *jupyter, **profile) == {
        "0": healthy | {"cores": census.CORES[:1]},
        "1": healthy | {"cores": census.CORES[-1:]},
    }


@pytest.mark.parametrize(
    "tasks", ["gpus-per-task=1 ntasks=2 cpus-per-task=1", "gpus=2 ntasks-per-gpu=1 cpus-per-gpu=1"]
)
def test_gpus_that_are_dealt_to_tasks_all_get_workers(slurm, home, tasks):
    workers = count_workers(slurm, tasks, OLD=0)
    assert {card: its["worked"] for card, its in workers.items()} == {"0": False, "1": True}


def test_a_nodes_mig_slices_get_workers():
    """Slurm names slices only if it finds real ones, so this starts the node's workers itself."""
    slices = census.stand_ins(MIG=1, CUDA_VISIBLE_DEVICES="MIG-a,MIG-b")
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        command = [sys.executable, "-m", node.__name__, cluster.scheduler_address, *local]
        with subprocess.Popen([*command, "--name", "node1"], env=slices) as workers:
            try:
                client.wait_for_workers(2, PATIENCE)
                cards = client.run(os.getenv, "CUDA_VISIBLE_DEVICES")
            finally:
                workers.terminate()
        assert sorted(cards.values()) == ["MIG-a", "MIG-b"]
        until(lambda: not client.nthreads())


def test_interactive_use_queues_its_workers_and_cancels_them(slurm, home):
    if not importlib.util.find_spec("dask_jobqueue"):
        unavailable("needs dask-jobqueue")
    command = [sys.executable, driver.__file__, "nearest", "--cluster", "site.yaml"]
    with (home / "site.yaml").open("a") as site:
        site.write("  partition: normal\n")
    done = slurm.run(*command, variables={"SBATCH_PARTITION": "absent"})
    assert done.stdout == driver.answer()
    assert "Traceback" not in done.stderr
    until(slurm.is_idle)
    assert {path.suffix for path in home.iterdir()} == {".yaml", ".log"}
