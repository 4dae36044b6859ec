"""Compiled kernels outlive the process, but not their sources. A cache that fails costs time."""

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


def test_a_damaged_cache_is_written_anew(toy, call):
    assert call(3) == ["6 compiled"]
    for suffix, kept in (("nbi", 0), ("nbi", 40), ("nbc", 900)):
        (file,) = toy.rglob(f"*.{suffix}")
        os.truncate(file, kept)
        assert call(3) == ["6 compiled"]
    assert call(3) == ["6 loaded"]


def test_a_kernel_runs_where_its_cache_has_no_room_or_no_folder(toy, call, tmp_path, capfd):
    quota = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))"
    (toy / "__init__.py").write_text(quota)
    assert call(3) == ["6 compiled"]
    assert "compiled kernels cannot be kept (File too large)" in capfd.readouterr().err
    shutil.rmtree(toy / "__pycache__")
    for folder in (toy / "__pycache__", tmp_path / "cache"):
        folder.touch()
    assert call(3) == ["6 compiled"]


CUPY_SCRIPT = """
import resource
from pairmill.pipeline.execute.cupy_cache import import_cupy
cache = import_cupy().cuda.compiler._kernel_cache_backend
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
for name, size in (("small", 1), ("large", 200), ("later", 1)):
    cache.save(name, b"x" * size, "")
print(*map(cache.load, ("small", "large", "later", "..")))
"""


def with_cupy(script, **variables):
    pytest.importorskip("cupy")
    environment = {name: value for name, value in os.environ.items() if name != "CUPY_CACHE_DIR"}
    options = {"env": environment | variables, "capture_output": True, "text": True}
    done = subprocess.run([sys.executable, "-c", script], **options)
    assert done.stderr.count("compiled kernels cannot be kept") == 1, done.stderr
    return done.stdout


def test_cupys_cache_may_fill_up_or_be_unreadable(tmp_path):
    assert with_cupy(CUPY_SCRIPT, HOME=tmp_path) == "b'x' None None None\n"


def test_cupy_needs_no_home_here_or_in_a_worker(tmp_path):
    (tmp_path / ".cupy").touch()
    script = (
        "from pairmill.pipeline.execute.cupy_cache import import_cupy; import_cupy();"
        "import subprocess, sys; print(subprocess.call([sys.executable, '-c', 'import cupy']))"
    )
    assert with_cupy(script, HOME=tmp_path) == "0\n"


@pytest.mark.gpu
@pytest.mark.parametrize("folder", [f"{os.devnull}/cannot-be-made", "/proc"])
def test_a_card_works_without_a_cache(folder):
    script = "from pairmill.pipeline.execute.devices import probe_card; print(probe_card().problem)"
    assert with_cupy(script, CUPY_CACHE_DIR=folder) == "None\n"
