"""Checking a submission now, rather than after hours in the queue."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import click

from pairmill.pipeline.cluster.directives import overlaid
from pairmill.pipeline.cluster.settings import Settings, load_settings, warn_if_exposed
from pairmill.pipeline.errors import InputError, check_choice
from pairmill.pipeline.options import memory_in_bytes
from pairmill.workflows.files.output import check_writable


def slurm_settings(cluster: str, directives: Sequence[str]) -> Settings:
    settings = load_settings(cluster)
    if settings.preset != "slurm":
        raise InputError(f"submit needs slurm or a file that extends it, not {settings.preset}")
    given: dict[str, str | bool | None] = {}
    for directive in directives:
        name, equals, value = directive.removeprefix("--").partition("=")
        given[name] = (value or None) if equals else True
    changed = overlaid(settings.directives, given, "--directive")
    warn_if_exposed(settings)
    return dataclasses.replace(settings, directives=changed)


def python_arguments(job: Sequence[str], root: click.Context) -> list[str]:
    """What follows `python` in the batch script."""
    name, *arguments = job[1:] if job[0] == "pairmill" and len(job) > 1 else job
    assert isinstance(root.command, click.Group)
    commands = {key: value for key, value in root.command.commands.items() if key != "submit"}
    if name not in commands and (name.endswith(".py") or "/" in name):
        if not Path(name).is_file():
            raise InputError(f"there is no script {name}")
        return [str(Path(name).absolute()), *arguments]
    check_choice("command", name, sorted(commands))
    given = commands[name].make_context(name, list(arguments), parent=root).params
    for option in ("cluster", "workers"):
        if given.get(option):
            raise InputError(f"leave --{option} out of the job: it runs on its whole allocation")
    memory_in_bytes(given.get("memory"))
    if given.get("output"):
        _check_output(given["output"], given.get("layout"))
    return ["-m", "pairmill", name, *arguments]


def _check_output(output: str, layout: str | None) -> None:
    if layout == "a3m":
        from pairmill.workflows.protein import a3m

        if a3m.names_folder(output):
            return a3m.check_folder(output)
    return check_writable(output)
