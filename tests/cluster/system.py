"""What tests with real processes share."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest

ROOT = Path(__file__).parents[2]
PATIENCE = 120  # seconds; only a test that is about to fail waits so long


def unavailable(reason):
    required = os.environ.get("PAIRMILL_REQUIRE_SYSTEM_TESTS") == "1"
    (pytest.fail if required else pytest.skip)(reason)


def need_programs(*names):
    if missing := [name for name in names if not shutil.which(name)]:
        unavailable(f"needs {', '.join(missing)}; .ci/system-packages installs them")


def need_namespace(flag):
    need_programs("unshare")
    if subprocess.run(["unshare", flag, "true"], capture_output=True).returncode:
        unavailable(f"needs root, for `unshare {flag}`")


def until(condition, explain=lambda: "", patience=PATIENCE):
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting\n{explain()}"
        time.sleep(0.05)
    return value


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def environment(**variables):
    """For a process in another folder that must still import these tests' jobs."""
    given = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    path = os.pathsep.join([*(str(Path(entry).absolute()) for entry in given), str(ROOT)])
    return os.environ | {"PYTHONPATH": path} | {k: str(v) for k, v in variables.items()}


def listening(processes):
    """The addresses on which the processes listen."""
    sockets = [socket for process in processes for socket in process.net_connections("tcp")]
    return [socket.laddr for socket in sockets if socket.status == psutil.CONN_LISTEN]


def events(run_dir, kind):
    """The entries of one kind in a run directory's journal."""
    lines = filter(None, (run_dir / "journal.jsonl").read_text().split("\n"))
    return [event for event in map(json.loads, lines) if event["event"] == kind]


def fetch(url):
    with build_opener(ProxyHandler({})).open(url) as response:
        return response.read().decode()
