"""The real `pairmill` command, with one more subcommand whose job can be made to fail."""

import click

from pairmill.pipeline.run import run
from pairmill.workflows.cli.frame import cli, main
from pairmill.workflows.cli.options import job_options
from pairmill.workflows.files.output import open_output
from tests.pipeline import jobs

ROWS = 80
TILES = 60


def lines(result):
    return "".join(f"{a}\t{b}\n" for a, b in zip(result["gap"], result["value"], strict=True))


def answer():
    return lines(jobs.expected(jobs.nearest(ROWS, with_finish=True)))


@click.command()
@click.option("--seed", default=0)
@job_options
def nearest(seed, output, options):
    job = jobs.nearest(ROWS, seed=seed, with_finish=True, before=jobs.record)
    with open_output(output) as file:
        for _, result in run(job, options):
            file.write(lines(result).encode())
            file.flush()


if __name__ == "__main__":
    cli.add_command(nearest)
    main()
