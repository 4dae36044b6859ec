"""Improve a solution with relocate, swap and 2-opt moves, priced a batch at a time.

python trips_local_search.py gifts.csv [submission.csv] -o improved.csv
"""

import argparse

import numpy as np

from pairmill import trips

CAPACITY = 1000
REACH = 150  # positions: far enough to reach into the neighbouring trips


def sweep(problem: trips.Problem) -> np.ndarray:
    """A first solution: fill one vehicle after another, from west to east."""
    tour, load = [], 0.0
    for stop in problem.stops().sort_values("longitude").itertuples():
        if load + stop.weight > CAPACITY:
            tour.append(0)
            load = 0.0
        tour.append(stop.id)
        load += stop.weight
    return np.array(tour)


def improve(
    problem: trips.Problem, tour: np.ndarray, move: str, rng: np.random.Generator
) -> np.ndarray:
    """Try moves from every position, and make the best of those that share no trip."""
    i = np.arange(len(tour)).repeat(4)
    j = (i + rng.integers(-REACH, REACH + 1, len(i))) % len(tour)
    changes = problem.cost_changes(tour, move, i, j, within_capacity=True)
    trip_at = np.append(0, np.cumsum(tour == 0))  # of the gap before each position
    taken = np.zeros(trip_at[-1] + 1, bool)
    gains = np.flatnonzero(changes < -1e-6)
    for best in gains[changes[gains].argsort()]:
        low, high = sorted((i[best], j[best]))
        touched = slice(trip_at[low], trip_at[high + 1] + 1)
        if not taken[touched].any():
            taken[touched] = True
            span = tour[low : high + 1]
            span[:] = trips.apply_move(span, move, i[best] - low, j[best] - low)
    return tour


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stops")
    parser.add_argument("solution", nargs="?")
    parser.add_argument("-o", "--output", default="improved.csv")
    parser.add_argument("--rounds", type=int, default=20)
    arguments = parser.parse_args()

    problem = trips.Problem(arguments.stops, capacity=CAPACITY)
    tour = trips.to_tour(arguments.solution) if arguments.solution else sweep(problem)
    before, rng = problem.score(tour), np.random.default_rng(0)
    for move in ("relocate", "swap", "two_opt") * arguments.rounds:
        tour = improve(problem, tour, move, rng)
    print(f"weariness {before:,.2f} -> {problem.score(tour):,.2f}; {problem.check(tour)}")
    trips.to_submission(tour).to_csv(arguments.output, index=False)


if __name__ == "__main__":
    main()
