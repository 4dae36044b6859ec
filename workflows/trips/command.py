"""`pairmill trips`."""

import logging
from contextlib import suppress
from typing import Any

import click

from pairmill.pipeline.options import RunOptions
from pairmill.workflows.cli.options import job_options, stacked
from pairmill.workflows.files.names import STDOUT, suffix_of
from pairmill.workflows.files.output import check_outputs, check_table_name, check_text_name

log = logging.getLogger("pairmill")

INFEASIBLE = 1


def _parse_depot(context: click.Context, option: click.Parameter, text: str) -> tuple[float, float]:
    try:
        latitude, longitude = map(float, text.split(","))
    except ValueError as error:
        raise click.BadParameter(f"{text!r} is not LAT,LON in degrees, as 48.85,2.35") from error
    return latitude, longitude


problem_options = stacked(
    [
        click.option(
            "--depot", default="90,0", show_default=True, metavar="LAT,LON", callback=_parse_depot
        ),
        click.option(
            "--vehicle-weight", default=10.0, show_default=True, help="Carried on every leg."
        ),
        click.option("--capacity", default=1000.0, show_default=True, help="Without the vehicle."),
        click.option(
            "--radius", default=6371.0, show_default=True, help="Sets the unit of length."
        ),
    ]
)


@click.command(short_help="Score and rank solutions of load-dependent routing.")
@click.argument("stops")
@click.argument("solutions", nargs=-1, required=True, metavar="SOLUTION...")
@problem_options
@click.option("--json", "as_json", is_flag=True, help="Print a list, in the order given.")
@click.option("--plot", metavar="FILE", help="Draw the best solution, as .png, .svg or .pdf.")
@job_options
def trips(
    stops: str,
    solutions: tuple[str, ...],
    as_json: bool,
    plot: str | None,
    output: str | None,
    options: RunOptions,
    **settings: Any,
) -> None:
    """Rank solutions by weariness: each leg's length times the weight carried along it.

    STOPS has columns for id, latitude, longitude and weight; each SOLUTION has columns for stop id
    and trip id. Both are CSV or Parquet. An infeasible solution is scored and ranked last, its
    faults are named on stderr, and the exit status is 1.
    """
    from pairmill.workflows.trips.plot import check_plot, plot_tour
    from pairmill.workflows.trips.ranking import rank_files, solution_files
    from pairmill.workflows.trips.read.solutions import read_solution
    from pairmill.workflows.trips.read.stops import build_model
    from pairmill.workflows.trips.write import write_json, write_ranking

    if plot is not None:
        check_plot(plot)
        check_outputs([plot, output or STDOUT], [stops, *solutions])
    as_json = as_json or suffix_of(output) == ".json"
    if as_json:
        check_text_name(output, "or drop --json", also=(".json",))
    else:
        check_table_name(output, also=(".json",))
    model = build_model(stops, **settings)
    with solution_files(solutions) as files:
        table = rank_files(model, files, options)
        rows = table.to_pylist()
        if plot is not None:
            best = table["rank"].index(1).as_py()
            title = "{file}: {trips:,} trips, weariness {weariness:,.0f}".format(**rows[best])
            plot_tour(model, read_solution(files[best].path, model).tour, plot, title)
    infeasible = [row for row in rows if not row["feasible"]]
    for row in infeasible:
        log.warning("%s is infeasible: %s", row["file"], row["faults"])
    with suppress(BrokenPipeError):  # the exit status still tells the verdict
        (write_json if as_json else write_ranking)(table, output)
    if infeasible:
        raise click.exceptions.Exit(INFEASIBLE)


COMMANDS = [trips]
