"""The best tour of a few stops, by dynamic programming over their subsets."""

import math

import numpy as np

from pairmill.kernels.trips.layout import DEPOT

MOST_STOPS = 12  # each one more takes three times as long


def best_tour(
    points: np.ndarray, weights: np.ndarray, vehicle: float, capacity: float
) -> list[int]:
    """`points` are unit vectors. They and `weights` start with the depot's."""
    chords = (np.linalg.norm(points[:, None] + sign * points, axis=2) for sign in (-1, 1))
    arcs = np.arctan2(*chords).tolist()
    # By a set of stops, as bits: the cheapest way to serve it and come home from each place, and
    # the cheapest tour of it. Each is a cost and a list of stops.
    onwards = {0: [(vehicle * row[DEPOT], [DEPOT]) for row in arcs]}
    tours: list[tuple[float, list[int]]] = [(0.0, [DEPOT])]
    for served in range(1, 2 ** (len(points) - 1)):
        members = [stop for stop in range(1, len(points)) if served >> stop - 1 & 1]
        if (load := math.fsum(weights[members])) <= capacity:
            rests = [(stop, *onwards[served ^ 1 << stop - 1][stop]) for stop in members]
            ways = [(stop, cost, [stop, *way]) for stop, cost, way in rests]
            onwards[served] = [
                min((cost + (vehicle + load) * row[stop], way) for stop, cost, way in ways)
                for row in arcs
            ]
        cost, trip = min(
            (tours[served ^ trip][0] + onwards[trip][DEPOT][0], trip)
            for trip in _with_lowest_bit(served)
            if trip in onwards
        )
        tours.append((cost, tours[served ^ trip][1] + onwards[trip][DEPOT][1]))
    return tours[-1][1]


def _with_lowest_bit(bits: int) -> list[int]:
    """The subsets of `bits` that hold its lowest."""
    subsets = [bits & -bits]
    while bits := bits & bits - 1:
        subsets += [subset | bits & -bits for subset in subsets]
    return subsets
