"""The search from the caller's side: where it starts, and what each round leaves to the next."""

import time
from collections.abc import Generator
from functools import partial
from typing import Any

import numpy as np

from pairmill.kernels.interop import to_host
from pairmill.kernels.trips import exact
from pairmill.kernels.trips.first_tour import first_tour, survey, with_heats
from pairmill.kernels.trips.layout import DEPOT, unit_vectors
from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.errors import InputError, check_number, first_few
from pairmill.pipeline.job import Result
from pairmill.pipeline.options import RunOptions, check_options
from pairmill.pipeline.run import Rounds, in_rounds, local_workspace
from pairmill.workflows.trips.feasibility import check_solution
from pairmill.workflows.trips.job import LEG_RATES
from pairmill.workflows.trips.model import LOAD_TOLERANCE, Model
from pairmill.workflows.trips.read.solutions import number_trips
from pairmill.workflows.trips.solve.job import RoundJob, SolveJob, cost_of
from pairmill.workflows.trips.solve.regions import join_tours, split_tour
from pairmill.workflows.trips.solve.schedule import Budget
from pairmill.workflows.trips.tours import as_solution

MOST_STOPS = 5_000_000

Found = tuple[np.ndarray, float]
"""A feasible tour of ids, and its weariness."""


def search(
    model: Model, budget: Budget, start: Any, seed: int, options: RunOptions
) -> Generator[Found, None, None]:
    """Yield the best tour so far: before the clock starts, and after each round."""
    check_options(options)
    check_number("seed", seed, 0)
    _check_stops(model)
    starts = [] if start is None else [_checked_start(model, start)]
    cost = partial(cost_of, model, workspace=local_workspace({"device": "cpu"}, LEG_RATES))
    points = unit_vectors(np.vstack([model.depot, model.stops["degrees"]]))
    # Half the tolerance is left for the rounding of sums in another order.
    capacity = model.capacity * (1 + LOAD_TOLERANCE / 2)
    instance = points, np.append(0, model.stops["weights"]), model.vehicle_weight, capacity
    if len(points) - 1 <= exact.MOST_STOPS:
        best = min([*starts, np.array(exact.best_tour(*instance))], key=cost)
        yield model.ids_of(best), cost(best)
        return

    given = Dataset(tour=starts[0] if starts else np.empty(0, np.int32))
    job = SolveJob(model, given, budget, int(seed))
    with in_rounds(job, options) as rounds:
        ground = survey(*instance)
        first = first_tour(ground, points)
        best = min([*starts, first], key=cost)
        tables = Dataset(**with_heats(ground, first).arrays)
        annealer = _Annealer(job, rounds, tables, has_start=best is not first)
        tour, best = rounds.resumed.get("tour", best), rounds.resumed.get("best", best)
        yield model.ids_of(best), (least := cost(best))
        annealer.warm_up(tour)
        for tile in rounds:
            tour, passed = annealer.advance(tour, tile.rows)
            if (weariness := cost(passed)) < least:
                best, least = passed, weariness
            rounds.finish(tile, {"tour": tour, "best": best}, f"best {least:,.{_digits(least)}f}")
            yield model.ids_of(best), least


def _digits(weariness: float) -> int:
    return max(0, 8 - len(str(int(weariness))))


def _check_stops(model: Model) -> None:
    ids, weights = model.stops["ids"], model.stops["weights"]
    if len(ids) > MOST_STOPS:
        raise InputError(f"there are {len(ids):,} stops, and solve takes at most {MOST_STOPS:,}")
    if len(heavy := np.flatnonzero(weights > model.heaviest_load)):
        named = [f"{ids[row]} ({weights[row]:.12g})" for row in heavy[:5]]
        raise InputError(
            f"stops that weigh more than the capacity of {model.capacity:.12g}: "
            f"{first_few(named, total=len(heavy))}"
        )


def _checked_start(model: Model, start: Any) -> np.ndarray:
    solution = as_solution(start, model)
    if not (verdict := check_solution(model, solution)):
        raise InputError(f"the start is infeasible: {verdict}")
    stops, trips = number_trips(to_host(solution.tour))
    tour = np.full(len(stops) + trips[-1] + 2, DEPOT, np.int32)
    tour[np.arange(len(stops)) + trips + 1] = model.rows_of(stops) + 1
    return tour


class _Annealer:
    """Runs the rounds on the workers. A timed one ends by a clock that `warm_up` starts."""

    def __init__(self, job: SolveJob, rounds: Rounds, ground: Dataset, has_start: bool) -> None:
        self._job, self._rounds, self._ground, self._has_start = job, rounds, ground, has_start
        self._zero, self._pace = 0.0, 0.0

    def warm_up(self, tour: np.ndarray) -> None:
        """Have the workers compile and load what they need."""
        if self._rounds.left:
            self._anneal(tour, range(1), None)
            self._zero = time.monotonic() - self._rounds.left[0].rows.start / 1000

    def advance(self, tour: np.ndarray, ticks: range) -> tuple[np.ndarray, np.ndarray]:
        """The tour after these ticks, and the best that was passed on the way."""
        if not self._job.budget.is_timed:
            return self._anneal(tour, ticks, None)
        seconds = self._zero + ticks.stop / 1000 - time.monotonic()
        return self._anneal(tour, ticks, seconds) if seconds > 0 else (tour, tour)

    def _anneal(
        self, tour: np.ndarray, ticks: range, seconds: float | None
    ) -> tuple[np.ndarray, np.ndarray]:
        job, workers = self._job, self._rounds.workers
        seed = job.seed, ticks.start
        turn = np.random.default_rng(seed).random()
        regions = split_tour(tour, self._ground["bearing_ranks"], workers, turn)
        inputs = job.model, self._ground, Dataset(values=regions.values, offsets=regions.offsets)
        shares = ticks.start / job.budget.ticks, ticks.stop / job.budget.ticks
        steps = len(ticks) if seconds is None else 1 + int(self._pace * seconds)
        results = self._rounds.run(
            RoundJob(*inputs, workers, self._has_start, shares, seconds, steps, seed)
        )
        if seconds:
            self._pace = min(result["steps"][0] for result in results) / seconds
        rivals = [results[region :: len(regions)] for region in range(len(regions))]
        return _cheapest(rivals, "last", 0), _cheapest(rivals, "best", 1)


def _cheapest(rivals: list[list[Result]], name: str, column: int) -> np.ndarray:
    """The whole tour, of each region's cheapest."""
    return join_tours([min(its, key=lambda it: it["costs"][column])[name] for its in rivals])
