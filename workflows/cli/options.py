"""The options that every job's command shares.

`pairmill --help` imports each domain's `command.py`, so those import their work lazily.
"""

import functools
import logging
from collections.abc import Callable, Iterator
from typing import Any

import click

from pairmill.pipeline.options import DEVICES, ClusterRequest, RunOptions, check_options
from pairmill.workflows.files.names import STDOUT
from pairmill.workflows.files.output import check_outputs

_OPTIONS = [
    click.option("-o", "--output", metavar="FILE", help="Write here instead of to stdout."),
    click.option(
        "--device",
        type=click.Choice(DEVICES, case_sensitive=False),
        default="auto",
        show_default=True,
        help="gpu never falls back to the CPU.",
    ),
    click.option(
        "--cluster",
        metavar="PRESET|FILE.yaml|ADDRESS",
        help="local-cuda, local-cpu, slurm, a settings file, or a scheduler's address.",
    ),
    click.option("--workers", type=click.IntRange(min=1), help="How many workers to start."),
    click.option("--memory", metavar="SIZE", help="Each worker's budget on its device, as 4GB."),
    click.option(
        "--run-dir", metavar="DIR", help="Keep finished tiles here, and resume from them."
    ),
    click.option("-q", "--quiet", is_flag=True, help="Print only warnings and errors on stderr."),
]


def stacked(options: list[Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Several click options as one decorator, for commands to share."""
    return lambda command: functools.reduce(lambda f, add: add(f), reversed(options), command)


def _arguments(values: dict[str, Any]) -> Iterator[Any]:
    """The running command's positional arguments, which are its input files."""
    for parameter in click.get_current_context().command.params:
        if isinstance(parameter, click.Argument):
            value = values[parameter.name or ""]
            yield from value if isinstance(value, tuple) else [value]


def job_options(command: Callable[..., Any], *, checks_output: bool = True) -> Callable[..., Any]:
    """Add the shared options. The command receives them as `output` and `options`.

    A command whose output may be a folder checks that itself.
    """

    @functools.wraps(command)
    def with_options(
        *,
        output: str | None,
        device: Any,
        cluster: str | None,
        workers: int | None,
        memory: str | None,
        run_dir: str | None,
        quiet: bool,
        **own: Any,
    ) -> Any:
        logging.getLogger("pairmill").setLevel(logging.WARNING if quiet else logging.INFO)
        options = RunOptions(
            device=device,
            client=ClusterRequest(cluster, workers),
            run_dir=run_dir,
            memory=memory,
            quiet=quiet,
        )
        check_options(options)
        if checks_output:
            check_outputs([STDOUT if output is None else output], _arguments(own))
        return command(output=output, options=options, **own)

    return stacked(_OPTIONS)(with_options)
