"""Find the best tours of a population that is too large for one card, on a cluster.

python trips_population.py gifts.csv tours.npy --tours 500000 --cluster local-cuda

With Kaggle's gifts that is 200 GB. The file is made if it is absent. Every worker maps it and
reads only its own tiles, so it must lie where all of them can see it.
"""

import argparse
from pathlib import Path

import numpy as np

import pairmill
from pairmill import trips

STOPS_PER_TRIP = 70


def write_population(path: Path, ids: np.ndarray, count: int) -> None:
    """Random tours, one at a time. An optimiser would write its candidates here."""
    tour = np.append(ids, np.zeros(len(ids) // STOPS_PER_TRIP, ids.dtype))
    dtype = np.int32 if abs(ids).max() < 2**31 else np.int64  # half the bytes, twice the speed
    population = np.lib.format.open_memmap(path, "w+", dtype, (count, len(tour)))
    rng = np.random.default_rng(0)
    for row in population:
        row[:] = rng.permutation(tour)
    population.flush()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stops")
    parser.add_argument("population", type=Path)
    parser.add_argument("--tours", type=int, default=1000)
    parser.add_argument("--cluster", default="local-cuda")
    parser.add_argument("--run-dir", help="resume from here after an interruption")
    arguments = parser.parse_args()

    problem = trips.Problem(arguments.stops)
    if not arguments.population.exists():
        write_population(arguments.population, problem.stops()["id"].to_numpy(), arguments.tours)
    with pairmill.cluster(arguments.cluster) as client:
        best = problem.best(arguments.population, 5, client=client, run_dir=arguments.run_dir)
    for score, index in zip(*best, strict=True):
        print(f"tour {index}: {score:,.2f}")


if __name__ == "__main__":  # workers import this file
    main()
