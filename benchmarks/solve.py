"""The weariness that `solve` reaches, second by second. Each case keeps its trace in traces/.

`python -m benchmarks.solve santa-gpu-120` runs one, and `python -m benchmarks --redraw` draws all.
The stops are santa or city, and the solver is gpu, cpu or, for the city, pyvrp.
"""

import argparse
import json
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import real_file
from benchmarks.publish_solve import TRACES
from benchmarks.suite import describe_machine
from pairmill import trips
from pairmill.kernels.trips.layout import unit_vectors
from pairmill.workflows.trips.solve.schedule import Budget
from pairmill.workflows.trips.solve.search import Found, search

CITY_STOPS, CITY_DEPOT, CITY_CAPACITY, DISTRICTS = 1000, (48.86, 2.35), 1000, 8
HEAVY = 1e9  # a vehicle beside which no load counts, so that weariness over this is the distance
EARTH_METRES = 6_371_000
MOST_POINTS = 120  # of a trace


@dataclass(frozen=True)
class Case:
    instance: str
    solver: str
    seconds: int

    @classmethod
    def named(cls, name: str) -> "Case":
        if not (match := re.fullmatch(r"(santa|city)-(gpu|cpu|(?<=city-)pyvrp)-([1-9]\d*)", name)):
            raise argparse.ArgumentTypeError(
                f"{name!r} is not such as santa-gpu-120 or city-pyvrp-60"
            )
        return cls(match[1], match[2], int(match[3]))

    def __str__(self) -> str:
        return f"{self.instance}-{self.solver}-{self.seconds}"


def _santa() -> trips.Problem:
    if not (path := real_file("trips/gifts.csv.gz")):
        raise SystemExit("nothing can stand in for these: the score is the competition's")
    return trips.Problem(path)


def _city() -> trips.Problem:
    """Half the stops are spread evenly over 20 km square, and half gather in districts."""
    rng, half = np.random.default_rng(0), CITY_STOPS // 2
    centres = rng.uniform(-0.8, 0.8, (DISTRICTS, 2))[rng.integers(DISTRICTS, size=half)]
    places = np.vstack([rng.uniform(-1, 1, (half, 2)), rng.normal(centres, 0.08)])
    latitudes, longitudes = (CITY_DEPOT + places * (0.09, 0.137)).T
    ids, weights = np.arange(1, CITY_STOPS + 1), rng.integers(1, 101, CITY_STOPS)
    stops = {"id": ids, "lat": latitudes, "lon": longitudes, "weight": weights}
    return trips.Problem(stops, depot=CITY_DEPOT, vehicle_weight=HEAVY, capacity=CITY_CAPACITY)


def _with_pairmill(device: Any, problem: trips.Problem, seconds: float) -> Iterator[Found]:
    """What `Problem.solve` goes through."""
    options: Any = {"device": device, "client": False}
    return search(problem._model, Budget.of(seconds, None), None, 0, options)


def _with_pyvrp(problem: trips.Problem, seconds: float) -> Iterator[Found]:
    """With its defaults, on one core, and lengths in whole metres."""
    import pyvrp

    stops = problem.stops()
    degrees = np.vstack([CITY_DEPOT, stops[["latitude", "longitude"]]])
    points = unit_vectors(degrees)
    chords = np.linalg.norm(points[:, None] - points, axis=2)
    metres = np.rint(2 * EARTH_METRES * np.arcsin(chords / 2)).astype(np.int64)
    data = pyvrp.ProblemData(
        [pyvrp.Location(east, north) for north, east in degrees],
        [pyvrp.Client(stop.id, [int(stop.weight)]) for stop in stops.itertuples()],
        [pyvrp.Depot(0)],
        [pyvrp.VehicleType(2 * int(stops.weight.sum()) // CITY_CAPACITY, [CITY_CAPACITY])],
        [metres],
        [np.zeros_like(metres)],
    )
    yield np.empty(0), np.inf  # its clock starts here, and it builds its own first tour
    routes = pyvrp.solve(data, pyvrp.stop.MaxRuntime(seconds)).best.routes()
    tour = np.array([visit.idx + 1 if visit.is_client() else 0 for it in routes for visit in it])
    yield tour, problem.score(tour)


def measure(case: Case) -> dict[str, Any]:
    problem, unit = (_santa(), 1) if case.instance == "santa" else (_city(), HEAVY)
    solve = _with_pyvrp if case.solver == "pyvrp" else partial(_with_pairmill, case.solver)
    list(solve(problem, 0.001))  # compiles the kernels
    found, trace = solve(problem, case.seconds), []
    next(found)  # the first tour
    began = time.perf_counter()
    for tour, weariness in found:  # noqa: B007 (the last is checked)
        trace.append((round(time.perf_counter() - began, 2), round(weariness / unit, 2)))
    assert problem.check(tour)
    np.testing.assert_allclose(problem.per_trip(tour)["weariness"].sum(), weariness, rtol=1e-11)
    kept = np.unique(np.geomspace(1, len(trace), MOST_POINTS).round().astype(int) - 1)
    return vars(case) | {
        "machine": describe_machine(case.solver),
        "trips": len(problem.per_trip(tour)),
        "trace": [trace[point] for point in kept],
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.solve", description=__doc__)
    parser.add_argument("cases", nargs="+", type=Case.named, metavar="STOPS-SOLVER-SECONDS")
    for case in parser.parse_args().cases:
        result = measure(case)
        (TRACES / f"{case}.json").write_text(json.dumps(result) + "\n")
        print("{}: {:,.2f} after {} s".format(case, *result["trace"][-1][::-1]), flush=True)


if __name__ == "__main__":
    main()
