"""`pairmill submit` and `pairmill.cluster("slurm")` on a real Slurm."""

import importlib.util
import json
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from pairmill.pipeline.checkpoint.packs import count_tiles
from tests.cluster import driver
from tests.cluster.slurm import Slurm
from tests.cluster.system import events, need_namespace, need_programs, unavailable, until
from tests.pipeline.jobs import calls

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
    def __init__(self, slurm, *arguments, **options):
        self.slurm = slurm
        done = slurm.pairmill("submit", "--cluster", "site.yaml", *arguments, **options)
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


def test_each_gpu_gets_a_dask_cuda_worker(slurm, home):
    """The GPUs exist only for Slurm, and dask-cuda is told not to touch them."""
    if not importlib.util.find_spec("dask_cuda"):
        pytest.skip("needs dask-cuda")
    (home / "site.yaml").write_text("extends: slurm\n")
    (home / "cards.py").write_text(
        "import os, pairmill\n"
        "with pairmill.cluster('slurm') as client:\n"
        "    client.wait_for_workers(2)\n"
        "    print(sorted(client.run(os.getenv, 'CUDA_VISIBLE_DEVICES').values()))\n"
    )
    variables = {"DASK_CUDA_TEST_DISABLE_DEVICE_SPECIFIC": 1, "DASK_CUDA_TEST_SINGLE_GPU": 1}
    job = Job(slurm, "-d", "gpus-per-node=2", "--", "cards.py", variables=variables)
    job.ends(clean=False)  # dask-cuda complains that it has no driver
    assert (home / f"pairmill-{job.number}.out").read_text() == "['0,1', '1,0']\n"


def test_interactive_use_queues_its_workers_and_cancels_them(slurm, home):
    if not importlib.util.find_spec("dask_jobqueue"):
        unavailable("needs dask-jobqueue")
    done = slurm.run(sys.executable, driver.__file__, "nearest", "--cluster", "site.yaml")
    assert done.stdout == driver.answer()
    assert "Traceback" not in done.stderr
    until(slurm.is_idle)
    assert {path.suffix for path in home.iterdir()} == {".yaml", ".log"}
