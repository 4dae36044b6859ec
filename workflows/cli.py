"""The `pairmill` command: its subcommands, its messages and its exit statuses."""

import logging
import os
import sys
import warnings
from importlib import import_module
from typing import NoReturn

import click

import pairmill
from pairmill.pipeline.errors import InputError, InputWarning, RunError

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130

# Each lists its click commands in `COMMANDS`.
COMMAND_MODULES: list[str] = []


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(pairmill.__version__, prog_name="pairmill")
def cli() -> None:
    """Compare very many things with very many others, exactly, on every GPU you have."""


for module in COMMAND_MODULES:
    for command in import_module(module).COMMANDS:
        cli.add_command(command)


def main() -> NoReturn:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("pairmill: %(message)s"))
    log = logging.getLogger("pairmill")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    warnings.simplefilter("always", InputWarning)
    warnings.showwarning = lambda message, *_, **__: log.warning("warning: %s", message)
    try:
        # Not `cli.main`, which would turn a closed pipe into status 1.
        with cli.make_context("pairmill", sys.argv[1:]) as context:
            cli.invoke(context)
        sys.stdout.flush()
    except click.exceptions.Exit as stop:
        sys.exit(stop.exit_code)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except (InputError, RunError, MemoryError) as error:
        log.error("error: %s", str(error) or "out of memory")
        sys.exit(BAD_INPUT if isinstance(error, InputError) else FAILED)
    except BrokenPipeError:  # the reader, `head` for one, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        log.error("interrupted")
        sys.exit(INTERRUPTED)
    sys.exit(0)
