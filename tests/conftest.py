import logging
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from pairmill.pipeline import run
from pairmill.pipeline.execute.devices import probe_card

EXAMPLES = Path(__file__).parents[1] / "examples"
# `getrusage` would count the parent's peak in.
REPORT_PEAK = """import atexit
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
"""

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (problem := probe_card().problem):
        # Whoever asks for the GPU tests must not see them pass by being skipped.
        asked = item.config.getoption("markexpr").startswith("gpu")
        (pytest.fail if asked else pytest.skip)(f"needs a GPU: {problem}")


@pytest.fixture(scope="session", params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    """Runs a test on both back ends."""
    return request.param


@pytest.fixture(scope="session")
def data():
    """The folder of real inputs that CONTRIBUTING.md describes."""
    folder = os.environ.get("PAIRMILL_TEST_DATA")
    if not folder:
        pytest.skip("PAIRMILL_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def client():
    """Two CPU workers. Not the active client: pass it explicitly."""
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def tile_seconds(monkeypatch):
    """Call with a tiny number to cut a small job into many tiles."""
    return lambda seconds: monkeypatch.setattr(run, "TILE_SECONDS", seconds)


@pytest.fixture
def trace(tmp_path, monkeypatch):
    """The folder in which `pipeline/jobs.py`'s `record` logs tiles and finds its orders."""
    folder = tmp_path / "trace"
    folder.mkdir()
    monkeypatch.setenv("TRACE", str(folder))
    return folder


@pytest.fixture(scope="session")
def command():
    """Runs `pairmill ARGUMENTS...` as a process, and checks its exit status."""

    def run_command(*arguments, status=0, stdin=b"", **options):
        done = subprocess.run(
            [sys.executable, "-m", "pairmill", *map(str, arguments)],
            input=stdin,
            capture_output=True,
            **options,
        )
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run_command


def _output_of_python(*arguments, **options):
    return subprocess.check_output([sys.executable, *map(str, arguments)], text=True, **options)


@pytest.fixture(scope="session")
def example():
    """Runs a script of `examples/` with arguments, and gives what it prints."""
    return lambda name, *words, **options: _output_of_python(EXAMPLES / name, *words, **options)


@pytest.fixture(scope="session")
def with_peak():
    """Runs code in a new process, and gives what it prints and the most bytes that it held."""

    def run_code(code, *arguments, **options):
        lines = _output_of_python("-c", REPORT_PEAK + code, *arguments, **options).splitlines()
        return "\n".join(lines[:-1]), 1024 * int(lines[-1])

    return run_code


@pytest.fixture(autouse=True)
def restored_log_level():
    """A command that runs in this process sets it, and later tests read the log."""
    log = logging.getLogger("pairmill")
    level = log.level
    yield
    log.setLevel(level)
