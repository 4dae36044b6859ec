"""Each page's `python` and `console` blocks run, in order, in an empty folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)

PRELUDE = """
import subprocess as _subprocess

def _shell(command, shown):
    shell = ["bash", "-o", "pipefail", "-c", command]
    done = _subprocess.run(shell, capture_output=True, text=True)
    assert done.returncode == 0, (command, done.stderr)
    printed = " ".join((done.stderr + done.stdout).split())
    for line in shown.splitlines():
        # The lines about the device differ from one machine to the next.
        if not line.startswith("pairmill: "):
            assert " ".join(line.split()) in printed, (command, line, done.stdout)
"""


def script_of(page):
    """One script, so that a block sees the variables and the files of those before it."""
    parts = []
    for language, body in BLOCK.findall(page.read_text()):
        commands = [f"_shell{pair!r}" for pair in COMMAND.findall(body)]
        parts += [body] if language == "python" else commands
    return "\n".join(parts)


@pytest.mark.parametrize("page", [p for p in PAGES if script_of(p)], ids=lambda page: page.name)
def test_the_examples_run_and_print_what_they_show(page, tmp_path):
    launcher = tmp_path / "bin/pairmill"
    launcher.parent.mkdir()
    launcher.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m pairmill "$@"\n')
    launcher.chmod(0o755)
    path = os.pathsep.join(
        [str(launcher.parent), str(Path(sys.executable).parent), os.environ["PATH"]]
    )
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + script_of(page)],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def is_there(page, path, anchor):
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    assert [link for link in links if not is_there(page, *link)] == []
