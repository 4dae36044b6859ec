"""The table of docs/reliability.md, with real processes."""

import os
import pty
import re
import signal
import subprocess
import sys
import termios
import time
from contextlib import suppress

import psutil
import pytest

from pairmill.pipeline.checkpoint.packs import count_tiles
from tests.cluster import driver
from tests.cluster.system import PATIENCE, environment, is_alive, need_namespace, until
from tests.pipeline.jobs import calls

CLUSTER = ("--cluster", "two.yaml")
KEPT = ("--run-dir", "run")


def heed_signals():
    """Background jobs ignore Ctrl-C, `nohup` ignores hang-ups, and their children would too."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


class Driver:
    """`pairmill nearest -o out/answer.tsv`, as the leader of its own process group."""

    def __init__(self, home, arguments, prefix, stderr):
        self.home, self.log = home, home / f"log-{time.monotonic_ns()}"
        command = [sys.executable, driver.__file__, "nearest", "-o", "out/answer.tsv", *arguments]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [*prefix, *command],
                cwd=home,
                env=environment(TMPDIR=home / "tmp"),
                stderr=stderr or log,
                start_new_session=True,
                preexec_fn=heed_signals,
            )

    def wait_for_tiles(self, count):
        until(lambda: count_tiles(self.home / "run/tiles") >= count, self.log.read_text)

    def family(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def ends(self, status=0):
        assert self.process.wait(PATIENCE) == status, self.log.read_text()
        assert "Traceback" not in self.log.read_text()
        written = {path.name: path.read_text() for path in (self.home / "out").iterdir()}
        assert written == ({"answer.tsv": driver.answer()} if status == 0 else {})
        if status >= 0:
            assert not list((self.home / "tmp").iterdir())
        return self.log.read_text()


@pytest.fixture
def start(tmp_path, trace):
    (tmp_path / "out").mkdir()
    (tmp_path / "tmp").mkdir()
    (tmp_path / "two.yaml").write_text("extends: local-cpu\nworkers: 2\ndashboard: null\n")
    started = []

    def start(*arguments, prefix=(), stderr=None):
        started.append(Driver(tmp_path, arguments, prefix, stderr))
        return started[-1]

    yield start
    for run in started:
        if run.process.poll() is None:
            os.killpg(run.process.pid, signal.SIGKILL)
            run.process.wait()


@pytest.mark.parametrize("victims", [1, 2])
def test_killed_workers_change_nothing(start, trace, victims):
    (trace / "hold").touch()
    run = start(*CLUSTER, *KEPT)
    run.wait_for_tiles(8)
    until(lambda: (20, 10) in [call[1:] for call in calls(trace)])
    holder = next(pid for pid, *tile in calls(trace) if tile == [20, 10])
    others = {pid for pid, *_ in calls(trace)} - {holder}
    for pid in [holder, *others][:victims]:
        os.kill(pid, signal.SIGKILL)
    until(lambda: run.log.read_text().count("warning: lost worker") == victims, run.log.read_text)
    (trace / "hold").unlink()
    run.ends()
    assert "the worker was lost" in (run.home / "run" / "journal.jsonl").read_text()


def test_a_driver_killed_again_and_again_leaves_nothing_and_resumes(start, trace):
    (trace / "slow").touch()
    for arguments, tiles in [(CLUSTER, 0), ((), 3), (CLUSTER, 15), ((), 40)]:
        run = start(*arguments, *KEPT)
        run.wait_for_tiles(tiles)
        if arguments:  # with no tiles yet, this is while the workers start
            until(lambda run=run: len(run.family()) >= 2)
        family = run.family()
        run.process.kill()
        run.ends(-signal.SIGKILL)
        until(lambda family=family: not any(map(is_alive, family)))
    (trace / "slow").unlink()
    before = len(calls(trace))
    assert "resuming from run" in start(*CLUSTER, *KEPT).ends()  # and sweeps the staging folder
    assert len(calls(trace)) - before <= driver.TILES - 39


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "SIGTERM"])
@pytest.mark.parametrize("where", [(), CLUSTER], ids=["in-process", "cluster"])
def test_a_signal_stops_the_run_cleanly(start, trace, number, where):
    (trace / "hold").touch()  # a tile that is under way must not hold up the end
    run = start(*where, *KEPT)
    run.wait_for_tiles(8)
    until(lambda: (20, 10) in [call[1:] for call in calls(trace)])
    time.sleep(0.3)
    family = run.family()
    (os.killpg if number == signal.SIGINT else os.kill)(run.process.pid, number)
    log = run.ends(128 + number)
    assert re.search(r"\d+ of 60 tiles are kept in run; run the same command again to resume", log)
    assert all(line.startswith("pairmill: ") for line in log.splitlines()), log
    until(lambda: not any(map(is_alive, family)))
    (trace / "hold").unlink()
    start(*KEPT).ends()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "SIGTERM"])
def test_a_signal_stops_a_run_of_one_long_tile(command, tmp_path, number):
    for name, length in (("short.fasta", 50), ("long.fasta", 2_000_000)):
        (tmp_path / name).write_text(f">s\n{'MKWCAHDEFY' * (length // 10)}\n")
    command("search", "short.fasta", "short.fasta", "--device", "cpu", cwd=tmp_path)  # compiles
    line = [sys.executable, "-m", "pairmill", "search", "long.fasta", "long.fasta", "--device=cpu"]
    options = {"cwd": tmp_path, "stderr": subprocess.PIPE, "preexec_fn": heed_signals}
    with subprocess.Popen(line, env=environment(), **options) as search:
        try:
            assert b"in-process" in search.stderr.readline()
            begun = psutil.Process(search.pid).cpu_times().user
            until(lambda: psutil.Process(search.pid).cpu_times().user > begun + 2)
            search.send_signal(number)
            assert search.wait(PATIENCE) == 128 + number
        finally:
            search.kill()


@pytest.mark.parametrize("where", [(), CLUSTER], ids=["in-process", "cluster"])
def test_a_closing_terminal_prints_no_traceback(start, trace, where):
    (trace / "hold").touch()
    run = start(*where, *KEPT)
    run.wait_for_tiles(8)
    family = run.family()
    for _ in range(2):  # the shell's, and then the kernel's
        os.killpg(run.process.pid, signal.SIGHUP)
        time.sleep(0.05)
    run.ends(128 + signal.SIGHUP)
    until(lambda: not any(map(is_alive, family)))
    assert all(line.startswith("pairmill: ") for line in run.log.read_text().splitlines())


def test_ctrl_c_while_the_cluster_starts(start):
    run = start(*CLUSTER)
    family = until(lambda: len(run.family()) >= 3 and run.family())
    os.killpg(run.process.pid, signal.SIGINT)
    assert "with --run-dir, a run can resume" in run.ends(130)
    until(lambda: not any(map(is_alive, family)))


def test_a_second_run_and_a_changed_input_exit_with_2(start, trace):
    (trace / "hold").touch()
    first = start(*KEPT)
    first.wait_for_tiles(5)
    assert "another run is using run" in start(*KEPT).ends(2)
    first.process.kill()
    first.process.wait()
    assert "the input rows has changed" in start(*KEPT, "--seed", "1").ends(2)


def test_a_tile_that_always_raises(start, trace):
    (trace / "raise").touch()
    log = start(*CLUSTER).ends(1)
    assert "failed on rows 20:24, columns 10:20: ArithmeticError: this tile is cursed" in log


def test_a_tile_that_always_kills_its_worker(start, trace):
    (trace / "crash").touch()
    assert "4 workers died while running rows 20:24, columns 10:20" in start(*CLUSTER).ends(1)


def test_an_unwritable_output_is_found_before_any_work(start, trace):
    assert "there is no folder" in start("-o", "absent/answer.tsv", *KEPT).ends(2)
    assert not calls(trace)


def on_a_small_disk(folder, size, before="true", after="true"):
    """A command prefix that mounts a disk of `size` on `folder`, for that command alone."""
    need_namespace("-m")
    script = f'mount -t tmpfs -o size={size} x {folder} && {before} && "$@"; s=$?; {after}; exit $s'
    return ("unshare", "-m", "sh", "-c", script, "sh")


def test_a_full_run_directory_keeps_its_finished_tiles(start, trace, tmp_path):
    (tmp_path / "run").mkdir()
    log = start(*KEPT, prefix=on_a_small_disk("run", "20k", after="cp -r run rescued")).ends(1)
    assert "cannot write to the run directory run: No space left on device" in log
    kept, before = int(re.search(r"(\d+) of 60 tiles are kept", log)[1]), len(calls(trace))
    assert "warning" not in start("--run-dir", "rescued").ends()
    assert len(calls(trace)) - before == driver.TILES - kept < driver.TILES


def test_a_full_output_disk_keeps_the_finished_tiles(start):
    full = on_a_small_disk("out", "4k", before="echo filler > out/filler")
    log = start(*KEPT, prefix=full).ends(1)
    assert "cannot write out/answer.tsv: No space left on device" in log
    assert "tiles are kept in run" in log


def test_a_full_staging_disk_is_a_clear_error(start, trace):
    log = start(*CLUSTER, prefix=on_a_small_disk("tmp", "12k")).ends(1)
    assert re.search("cannot stage inputs in .*tmp: No space left on device", log)
    assert not calls(trace)


def test_a_terminal_shows_a_bar_with_rate_and_time_left(start, trace):
    (trace / "slow").touch()
    terminal, device = pty.openpty()
    termios.tcsetwinsize(device, (24, 80))
    run, shown = start(stderr=device), b""
    os.close(device)
    with suppress(OSError):  # how a terminal says that its other end has closed
        while chunk := os.read(terminal, 4096):
            shown += chunk
    os.close(terminal)
    run.ends()
    assert re.search(r"\rnearest: +\d+%\|.*\|, \d+ pairs/s, 0:00:\d\d left", shown.decode())
