"""The `pairmill` command: its subcommands, its messages and its exit statuses."""

import atexit
import gc
import logging
import os
import signal
import sys
import warnings
from importlib import import_module
from types import FrameType
from typing import Any, NoReturn

import click

import pairmill
from pairmill.pipeline.errors import InputError, InputWarning, RunError
from pairmill.pipeline.options import RUNS_VARIABLE
from pairmill.workflows.files.streams import hold_standard_streams

log = logging.getLogger("pairmill")

FAILED, BAD_INPUT, SIGNALLED = 1, 2, 128  # the shell adds a signal's number to the last
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

# Under each heading of the help, the modules that list its commands in `COMMANDS`.
COMMAND_MODULES = {
    "Proteins": ["protein.command"],
    "Proteins, with BLAST's command lines": ["protein.blast.command"],
    "Sparse rows": ["sparse.command"],
    "Transcripts and names": ["edits.command"],
    "Trips": ["trips.command", "trips.solve.command"],
    "Large arrays": ["extrema.command"],
    "Machines and runs": ["cli.command"],
}
_COMMANDS: dict[str, list[click.Command]] = {
    heading: [
        command
        for module in modules
        for command in import_module(f"pairmill.workflows.{module}").COMMANDS
    ]
    for heading, modules in COMMAND_MODULES.items()
}


class _GroupedByJob(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for heading, commands in _COMMANDS.items():
            with formatter.section(heading):
                formatter.write_dl(
                    [(f"{one.name:<{width}}", one.get_short_help_str(200)) for one in commands]
                )


@click.group(
    cls=_GroupedByJob,
    commands=[command for commands in _COMMANDS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(pairmill.__version__, prog_name="pairmill")
def cli() -> None:
    """Compare very many things with very many others, on every GPU you have.

    `pairmill COMMAND --help` describes a command.
    """


def main() -> NoReturn:
    hold_standard_streams()
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("pairmill: %(message)s"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    warnings.simplefilter("always", InputWarning)
    warnings.showwarning = lambda message, *_, **__: log.warning("warning: %s", message)
    _on_stop_signals(_interrupt)
    if status := _invoke():
        gc.collect()  # closes a run that the error left suspended, and with it its cluster
    if status > SIGNALLED:  # an ordinary exit would wait for the tile in hand
        atexit._run_exitfuncs()
        os._exit(status)
    _drop_unwritten_output()
    gc.freeze()  # or the exit spends a tenth or more of a small job collecting Numba's modules
    sys.exit(status)


def _invoke() -> int:
    try:
        # Not `cli.main`, which would turn a closed pipe into status 1.
        with cli.make_context("pairmill", sys.argv[1:]) as context:
            cli.invoke(context)
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except (InputError, RunError) as error:
        log.error("error: %s", error)
        return BAD_INPUT if isinstance(error, InputError) else FAILED
    except MemoryError as error:
        log.error("error: out of memory%s", f" ({error})" if str(error) else "")
        return FAILED
    except BrokenPipeError:  # the reader, `head` for one, has seen enough
        pass
    except KeyboardInterrupt as stop:
        kept = RUNS_VARIABLE in os.environ or any(a.startswith("--run-dir") for a in sys.argv)
        advice = "its run directory lets it resume" if kept else "with --run-dir, a run can resume"
        log.error("interrupted; %s", advice)
        return SIGNALLED + (stop.args[0] if stop.args else signal.SIGINT)
    return 0


def _drop_unwritten_output() -> None:
    """Python would try once more at exit, and complain. `open_output` has dealt with the cause."""
    try:
        if sys.stdout is not None:
            sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _interrupt(number: int, frame: FrameType | None) -> NoReturn:
    _on_stop_signals(signal.SIG_DFL)  # a second signal does not wait for the cleaning up
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # but a closing terminal sends two of these
    raise KeyboardInterrupt(number)


def _on_stop_signals(handler: Any) -> None:
    for number in STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, handler)
