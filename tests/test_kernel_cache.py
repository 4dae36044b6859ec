"""Numba's compiled kernels outlive the process, wherever the package is installed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
SCRIPT = """
import numpy as np
from pairmill.kernels.protein.cpu_scan import transpose

assert transpose(np.ones(3, np.uint8), np.array([0, 3]), np.array([0]), 0)[2, 0] == 1
print("loaded" if transpose.stats.cache_hits else "compiled")
"""


def test_workers_that_start_together_fill_the_cache_of_a_read_only_package(tmp_path):
    package = tmp_path / "site/pairmill"
    shutil.copytree(ROOT / "src/pairmill", package, ignore=shutil.ignore_patterns("__pycache__"))
    # Root ignores permissions, but cannot make a folder where a file is.
    (package / "kernels/protein/__pycache__").touch()
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment |= {"PYTHONPATH": str(package.parent), "XDG_CACHE_HOME": str(tmp_path / "cache")}

    def start():
        command = [sys.executable, "-c", SCRIPT]
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)

    first = [worker.communicate()[0] for worker in [start() for _ in range(3)]]
    assert "compiled\n" in first
    assert set(first) <= {"compiled\n", "loaded\n"}
    assert start().communicate()[0] == "loaded\n"
    assert list((tmp_path / "cache").rglob("*.nbc"))
