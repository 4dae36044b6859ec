"""What is shipped, what is public, and what importing it costs."""

import shutil
import subprocess
import sys
import zipfile
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FOLDERS = ("cluster_configs", "kernels", "pipeline", "workflows")
DOMAINS = ("edits", "extrema", "protein", "sparse", "trips")


def test_the_wheel_holds_every_tracked_file(tmp_path):
    """Setuptools leaves out an unlisted subpackage or data pattern without a word."""
    if not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    tracked = subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines()
    for name in tracked:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name, follow_symlinks=False)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation"]
    subprocess.run(build, cwd=tmp_path, check=True, capture_output=True)
    (wheel,) = (tmp_path / "dist").iterdir()
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if ".dist-info/" not in name}
    inside = {f"pairmill/{name}" for name in tracked if name.split("/")[0] in FOLDERS}
    face = {n[4:] for n in tracked if n.startswith("src/") and not (ROOT / n).is_symlink()}
    assert shipped == inside | face


def modules_loaded_by(code):
    script = f"import sys, atexit; atexit.register(lambda: print(*sys.modules)); {code}"
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    return set(output.splitlines()[-1].split())


def test_help_loads_no_heavy_library():
    loaded = modules_loaded_by(
        "sys.argv[1:] = ['--help']; import pairmill.workflows.cli as c; c.main()"
    )
    assert "click" in loaded
    assert not loaded & {"cupy", "dask", "numba", "numpy", "pandas", "pyarrow", "scipy"}


def test_importing_the_domains_loads_neither_cupy_nor_dask():
    loaded = modules_loaded_by(f"from pairmill import {', '.join(DOMAINS)}")
    assert "pairmill.protein" in loaded
    assert not loaded & {"cupy", "dask", "distributed"}


@pytest.mark.parametrize("module", ["pairmill", *(f"pairmill.{domain}" for domain in DOMAINS)])
def test_the_docs_list_every_public_name(module):
    lines = (ROOT / "docs/api.md").read_text().splitlines()
    (row,) = (line for line in lines if line.startswith(f"| `{module}` |"))
    listed = row.split("|")[2].replace("`", "").replace(",", " ").split()
    assert sorted(listed) == sorted(import_module(module).__all__)
    assert all(hasattr(import_module(module), name) for name in listed)
