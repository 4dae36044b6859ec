"""Run directories that earlier releases left half finished still resume."""

import shutil
from pathlib import Path

import pytest

STORED = sorted(Path(__file__).with_name("stored").glob("*/*"))


@pytest.mark.parametrize("stored", STORED, ids=lambda path: f"{path.parent.name}-{path.name}")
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
