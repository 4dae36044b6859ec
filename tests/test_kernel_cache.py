"""Numba's compiled kernels outlive the process, but not the sources that they came from."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
HELPER = """
from typing import NamedTuple
from pairmill.kernels.cores import inlined

class Pair(NamedTuple):
    value: object

@inlined
def scaled(value):
    return 2 * value
"""
KERNEL = """
from pairmill.kernels.cores import compiled
from pairmill.kernels.toy.helper import Pair, scaled

@compiled
def kernel(pair):
    return scaled(pair.value)
"""
SCRIPT = """
from pairmill.kernels.toy.cpu import Pair, kernel
print(kernel(Pair({})), "loaded" if kernel.stats.cache_hits else "compiled")
"""


@pytest.fixture
def toy(tmp_path):
    """The folder of one more domain, in a copy of the package."""
    package = tmp_path / "site/pairmill"
    shutil.copytree(ROOT / "src/pairmill", package, ignore=shutil.ignore_patterns("__pycache__"))
    (folder := package / "kernels/toy").mkdir()
    for name, source in {"__init__": "", "helper": HELPER, "cpu": KERNEL}.items():
        (folder / f"{name}.py").write_text(source)
    return folder


@pytest.fixture
def call(tmp_path):
    """Calls the toy kernel on each value, each in a process of its own, all at once."""
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment |= {"PYTHONPATH": str(tmp_path / "site"), "XDG_CACHE_HOME": str(tmp_path / "cache")}

    def run(*values):
        commands = [[sys.executable, "-B", "-c", SCRIPT.format(value)] for value in values]
        options = {"env": environment, "stdout": subprocess.PIPE, "text": True}
        started = [subprocess.Popen(command, **options) for command in commands]
        return [process.communicate()[0].strip() for process in started]

    return run


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new, 1))


def test_workers_that_start_together_fill_the_cache_of_a_read_only_package(toy, call, tmp_path):
    (toy / "__pycache__").touch()  # root ignores permissions, but makes no folder where a file is
    assert call(3, 0.5) == ["6 compiled", "1.0 compiled"]
    assert call(3, 0.5) == ["6 loaded", "1.0 loaded"]
    assert len(list((tmp_path / "cache").rglob("*.nbi"))) == 2


def test_only_a_change_that_a_kernel_can_see_compiles_it_again(toy, call):
    assert call(3) == ["6 compiled"]
    edit(toy / "../trips/cpu.py", "\n", "\n\n")
    (toy / "gpu.py").write_text("\nimport cupy\n")
    assert call(3) == ["6 loaded"]
    edit(toy / "helper.py", "2 *", "5 *")
    assert call(3) == ["15 compiled"]
    edit(toy / "../simd.py", "\n", "\n\n")
    assert call(3) == ["15 compiled"]
    assert len(list(toy.rglob("*.nbc"))) == 1


@pytest.mark.parametrize("before", ["compiled", "__import__('numba').njit(cache=True)"])
def test_an_upgrade_may_move_a_type(toy, call, before):
    edit(toy / "cpu.py", "@compiled", f"@{before}")
    assert call(3) == ["6 compiled"]
    (toy / "helper.py").rename(toy / "moved.py")
    (toy / "cpu.py").write_text(KERNEL.replace("helper", "moved"))
    assert call(3) == ["6 compiled"]
