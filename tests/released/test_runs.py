"""Run directories that earlier releases left half finished still resume."""

import shutil
from pathlib import Path

import pytest

from tests.released.calls import CALLS, assert_same

STORED = Path(__file__).with_name("stored")


def each(pattern):
    found = sorted(STORED.glob(pattern))
    return pytest.mark.parametrize(
        "stored", found, ids=[f"{p.parent.name}-{p.name}" for p in found]
    )


@each("format-?/*")
def test_a_stored_run_resumes_to_the_same_answer(command, tmp_path, stored):
    folder = shutil.copytree(stored, tmp_path / "job")
    arguments = [*(folder / "command.txt").read_text().split(), "--device", "cpu"]
    output = folder / arguments[arguments.index("-o") + 1]
    command(*arguments, cwd=folder)
    fresh = output.read_bytes()
    output.unlink()

    messages = command(*arguments, "--run-dir", "run", cwd=folder).stderr
    assert "resuming from run: 3 of" in messages
    assert "warning" not in messages
    assert output.read_bytes() == fresh


@each("format-?-calls/*")
@pytest.mark.parametrize("where", ["in-process", "cluster"])
def test_a_stored_call_resumes_to_the_same_answer(client, tmp_path, caplog, stored, where):
    caplog.set_level("INFO", "pairmill")
    folder, call = shutil.copytree(stored, tmp_path / "run"), CALLS[stored.name]
    kept = len(list(folder.glob("tiles/compute-*")))
    options = {"run_dir": folder, "device": "cpu", "client": client if where == "cluster" else None}
    for done in (f"{kept} of", ""):
        assert_same(call(**options), call(device="cpu"))
        assert f"resuming from {folder}: {done}" in caplog.text
    assert "warning" not in caplog.text
