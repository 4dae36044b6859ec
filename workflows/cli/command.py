"""`pairmill demo`, `doctor`, `submit` and `report`."""

import logging
import os
from contextlib import suppress
from pathlib import Path

import click

from pairmill.pipeline.errors import InputError, RunError, first_few
from pairmill.pipeline.options import RunOptions
from pairmill.workflows.cli.options import job_options
from pairmill.workflows.files.output import (
    check_format,
    check_outputs,
    check_text_name,
    open_compressing,
    open_output,
)

log = logging.getLogger("pairmill")


def _print(text: object, end: str = "\n") -> None:
    """Goes on after a pipe's reader has left, so that the exit status still tells the verdict."""
    with suppress(BrokenPipeError), open_output(None) as file:
        file.write(os.fsencode(f"{text}{end}"))


@click.command()
@click.option(
    "--cluster", metavar="PRESET|FILE.yaml|ADDRESS", help="Also check every worker of this cluster."
)
@click.option("--workers", type=click.IntRange(min=1), help="How many workers to start.")
def doctor(cluster: str | None, workers: int | None) -> None:
    """Check the GPU stack and the staging folder, and say how to mend them."""
    from pairmill.workflows.cli.doctor import examine

    problems = 0
    for place, findings in examine(cluster, workers):
        _print(place)
        for finding in findings:
            _print(finding)
            problems += finding.state == "problem"
    if problems:
        raise RunError(f"found {problems} problem{'s' * (problems > 1)}")


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--cluster",
    metavar="slurm|FILE.yaml",
    default="slurm",
    show_default=True,
    help="The preset, or a file that extends it.",
)
@click.option(
    "-d",
    "--directive",
    "directives",
    metavar="NAME[=VALUE]",
    multiple=True,
    help="Set an sbatch option, such as nodes=4. NAME= drops it. May be repeated.",
)
@click.option("--dry-run", is_flag=True, help="Print the script and submit nothing.")
@click.argument("job", nargs=-1, required=True, type=click.UNPROCESSED)
def submit(cluster: str, directives: tuple[str, ...], dry_run: bool, job: tuple[str, ...]) -> None:
    """Run a job on Slurm, on all GPUs of one allocation.

    JOB is a pairmill command or a Python script, with its arguments:

    \b
      pairmill submit -d nodes=4 -- search queries.fasta db.fasta -o hits.tsv
      pairmill submit --cluster site.yaml -- workflow.py

    Near its time limit, or when pre-empted, the job requeues itself and resumes. Prints its id.
    """
    from pairmill.pipeline.cluster.slurm import batch_script, check_can_submit, sbatch
    from pairmill.workflows.cli.submit import python_arguments, slurm_settings

    settings = slurm_settings(cluster, directives)
    script = batch_script(settings, python_arguments(job, click.get_current_context().find_root()))
    if dry_run:
        _print(script, end="")
        return
    check_can_submit(settings)
    number = sbatch(script, settings)
    name = str(settings.directives.get("output", "slurm-%j.out")).replace("%j", number)
    log.info("submitted job %s; its log will be %s", number, name)
    _print(number)


@click.command()
@click.argument("run_dir", type=click.Path(path_type=Path))
@click.option("-o", "--output", metavar="FILE", help="Instead of RUN_DIR/report.html; - is stdout.")
def report(run_dir: Path, output: str | None) -> None:
    """Write a run's timeline, throughput and retries as one HTML file.

    Where RUN_DIR holds several runs, such as the rounds of a search, each gets its own.
    """
    from pairmill.pipeline.checkpoint.run_dir import MANIFEST

    inside = sorted(manifest.parent for manifest in run_dir.glob(f"*/{MANIFEST}"))
    runs = [run_dir] if (run_dir / MANIFEST).exists() or not inside else inside
    if output and len(runs) > 1:
        raise InputError(f"{run_dir} holds several runs; drop -o, or name one of {first_few(runs)}")
    for run in runs:
        _write_report(run, output or str(run / "report.html"))


def _write_report(run_dir: Path, output: str) -> None:
    from pairmill.pipeline.monitor.report import report_html

    check_format(output, [".html", ".htm"])
    check_outputs([output], run_dir.glob("tiles/*"))
    page = report_html(run_dir)
    with open_compressing(output) as file:
        file.write(page.encode(errors="backslashreplace"))
    if output != "-":
        log.info("wrote %s", output)


@click.command()
@job_options
def demo(output: str | None, options: RunOptions) -> None:
    """Search generated proteins on a cluster, check the answer, and print the speed."""
    from pairmill.workflows.cli.demo import run_demo

    check_text_name(output, "the demo prints a summary")
    with open_compressing(output) as file:
        file.write(run_demo(options).encode())


COMMANDS = [demo, doctor, submit, report]
