"""`pairmill solve`."""

import logging
from contextlib import closing
from typing import Any

import click

from pairmill.pipeline.options import RunOptions
from pairmill.workflows.cli.options import job_options
from pairmill.workflows.files.names import STDOUT
from pairmill.workflows.files.output import check_outputs, check_table_name
from pairmill.workflows.trips.command import problem_options

log = logging.getLogger("pairmill")


@click.command(short_help="Find a good solution of load-dependent routing.")
@click.argument("stops")
@click.option("--seconds", type=float, help="How long to search.  [default: 60]")
@click.option("--steps", type=int, help="Instead of --seconds, for a run that repeats exactly.")
@click.option("--start", metavar="FILE", help="A feasible solution to improve on.")
@click.option("--seed", default=0, show_default=True)
@problem_options
@click.option("--plot", metavar="FILE", help="Draw the solution, as .png, .svg or .pdf.")
@job_options
def solve(
    stops: str,
    seconds: float | None,
    steps: int | None,
    start: str | None,
    seed: int,
    plot: str | None,
    output: str | None,
    options: RunOptions,
    **settings: Any,
) -> None:
    """Find trips that serve every stop within the capacity, with little weariness.

    STOPS has columns for id, latitude, longitude and weight, as CSV or Parquet. The solution has
    the columns GiftId and TripId. Ctrl-C writes the best one so far.
    """
    from pairmill.workflows.trips.plot import check_plot, plot_tour
    from pairmill.workflows.trips.read.stops import build_model
    from pairmill.workflows.trips.solve.schedule import Budget
    from pairmill.workflows.trips.solve.search import search
    from pairmill.workflows.trips.write import write_submission

    budget = Budget.of(seconds, steps)
    check_table_name(output)
    if plot is not None:
        check_plot(plot)
    check_outputs([plot, output or STDOUT], [stops, start])
    model = build_model(stops, **settings)
    with closing(search(model, budget, start, seed, options)) as found:
        tour, weariness = next(found)
        try:
            for tour, weariness in found:  # noqa: B007 (the last counts)
                pass
        finally:  # whatever ends the search, what it has found is kept
            write_submission(tour, output)
            title = f"{(tour == 0).sum() - 1:,} trips, weariness {weariness:,.15g}"
            log.info("%s", title)
    if plot is not None:
        plot_tour(model, tour, plot, title)


COMMANDS = [solve]
