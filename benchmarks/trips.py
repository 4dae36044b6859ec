"""T1: tours of 100,000 gifts in about 1,450 trips, beside the same sum in NumPy."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import (
    Measurement,
    array_library,
    main,
    median_seconds,
    peak_bytes,
    real_file,
)
from pairmill import trips

GIFTS, TRIPS = 100_000, 1_450
TOURS = {"gpu": 2048, "cpu": 128}
MOVES = 2**22


def _problem() -> trips.Problem:
    if path := real_file("trips/gifts.csv.gz"):
        return trips.Problem(path)
    low, high = (-90, -180, 1), (90, 180, 50)
    latitudes, longitudes, weights = np.random.default_rng(0).uniform(low, high, (GIFTS, 3)).T
    ids = np.arange(1, GIFTS + 1)
    return trips.Problem({"id": ids, "lat": latitudes, "lon": longitudes, "weight": weights})


def _population(count: int, device: str) -> Any:
    """Each tour is a different random order, so every visit is a random read."""
    tour = np.append(np.arange(1, GIFTS + 1), np.zeros(TRIPS - 1)).astype(np.int32)
    rng = np.random.default_rng(0)
    first, second = (np.array([rng.permutation(len(tour)) for _ in range(n)]) for n in (128, 160))
    xp = array_library(device)
    orders, second = xp.asarray(tour[first]), xp.asarray(second)
    population = xp.empty((count, len(tour)), np.int32)
    for number, start in enumerate(range(0, count, len(orders))):
        population[start : start + len(orders)] = orders[:, second[number]]
    return population


def _with_numpy(stops: np.ndarray, tour: np.ndarray) -> float:
    """`stops` has a row of latitude, longitude and weight for each id, the depot's first."""
    tour = np.pad(tour, 1)
    north, east, weights = stops[tour].T
    level = np.cos(north[:-1]) * np.cos(north[1:])
    haversine = np.sin(np.diff(north) / 2) ** 2 + level * np.sin(np.diff(east) / 2) ** 2
    delivered, at_depot = weights.cumsum(), tour == 0
    aboard = (delivered[at_depot][at_depot.cumsum()[:-1]] - delivered[:-1]) + 10
    return 2 * 6371 * (np.arcsin(np.sqrt(haversine.clip(max=1))) * aboard).sum()


def _scoring(name: str, note: str, problem: trips.Problem, tours: Any, device: str) -> Measurement:
    table = problem.stops()[["latitude", "longitude", "weight"]].to_numpy()
    stops = np.vstack([(90, 0, 0), table]) * (np.pi / 180, np.pi / 180, 1)
    score = partial(problem.score, tours, device=device, quiet=True)
    peer = partial(_with_numpy, stops, np.array(tours[-1].tolist()))
    np.testing.assert_allclose(float(score()[-1]), peer(), rtol=1e-9)
    seconds, legs = median_seconds(score, 5), (tours.shape[1] + 1) / 1e9
    figures = seconds, len(tours) * legs / seconds, "G legs/s"
    description = f"{len(tours):,} × {GIFTS:,} gifts, {note}"
    peer_rate = legs / median_seconds(peer)
    return Measurement(name, description, device, *figures, "NumPy, one core", peer_rate)


def _moves(problem: trips.Problem, tour: Any, device: str) -> Measurement:
    xp = array_library(device)
    i, j = xp.asarray(np.random.default_rng(0).integers(len(tour), size=(2, MOVES)))
    price = partial(problem.cost_changes, tour, "two_opt", i, j, device=device)
    moved = trips.apply_move(tour, "two_opt", int(i[0]), int(j[0]))
    before, after = problem.score([tour, moved], device=device).tolist()
    np.testing.assert_allclose(before + float(price()[0]), after, rtol=1e-13)
    seconds = median_seconds(price)
    description = f"{MOVES:,} random 2-opt moves in one tour"
    return Measurement("T1 moves", description, device, seconds, MOVES / seconds / 1e6, "M moves/s")


def measure(device: str) -> Iterator[Measurement]:
    problem, tours = _problem(), _population(TOURS[device], device)
    yield _scoring("T1", "resident", problem, tours, device)
    yield _scoring("T1 one tour", "resident", problem, tours[:1], device)
    if device == "gpu":
        host = tours.get()
        yield _scoring("T1 host", "int32 from host memory", problem, host, device)
        yield _scoring("T1 host int64", "from host memory", problem, host.astype(np.int64), device)
    yield _moves(problem, tours[0], device)


def tenfold(device: str) -> Iterator[Measurement]:
    problem, tours = _problem(), _population(10 * TOURS[device], device)
    problem.score(tours[0], device=device)
    peak = peak_bytes(partial(problem.score, tours, device=device), device)
    note = f"resident, peak {peak / 1e6:.0f} MB beyond the input's {tours.nbytes / 1e6:,.0f}"
    yield _scoring("T1 ×10", note, problem, tours, device)


if __name__ == "__main__":
    main(measure, tenfold)
