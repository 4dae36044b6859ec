"""The cost as the competition defines it, one leg at a time, and problems to try it on."""

import functools
import math
from itertools import combinations, groupby, permutations

import numpy as np


def distance(a, b, radius=6371):
    """Vincenty's formula for a sphere, which is well conditioned everywhere."""
    north_a, north_b, east = math.radians(a[0]), math.radians(b[0]), math.radians(b[1] - a[1])
    sin_a, cos_a, sin_b, cos_b = (f(x) for x in (north_a, north_b) for f in (math.sin, math.cos))
    across = math.hypot(cos_b * math.sin(east), cos_a * sin_b - sin_a * cos_b * math.cos(east))
    return radius * math.atan2(across, sin_a * sin_b + cos_a * cos_b * math.cos(east))


def trips_of(tour):
    return [list(trip) for is_stop, trip in groupby(map(int, tour), bool) if is_stop]


def weariness(stops, tour, depot=(90, 0), vehicle_weight=10, radius=6371):
    places = dict(zip(stops["id"], zip(stops["lat"], stops["lon"], strict=True), strict=True))
    weights = dict(zip(stops["id"], stops["weight"], strict=True))
    legs = []
    for trip in trips_of(tour):
        here, carried = depot, vehicle_weight
        for stop in reversed(trip):
            legs.append(carried * distance(places[stop], here, radius))
            here, carried = places[stop], carried + weights[stop]
        legs.append(carried * distance(depot, here, radius))
    return math.fsum(legs)


def least_weariness(stops, capacity, depot, vehicle_weight):
    """By brute force: every order of every trip, and every way to part the stops into trips."""
    places = [*zip(stops["lat"], stops["lon"], strict=True), depot]
    lengths, weights = [[distance(a, b) for b in places] for a in places], list(stops["weight"])

    def of_trip(backwards):
        cost, here, carried = 0, -1, vehicle_weight
        for stop in backwards:
            cost, here, carried = (
                cost + carried * lengths[here][stop],
                stop,
                carried + weights[stop],
            )
        return cost + carried * lengths[here][-1]

    @functools.cache
    def least(left):
        if not left:
            return 0
        return min(
            min(map(of_trip, permutations(trip))) + least(tuple(sorted({*left} - {*trip})))
            for size in range(len(left))
            for others in combinations(left[1:], size)
            if sum(weights[stop] for stop in (left[0], *others)) <= capacity
            for trip in [(left[0], *others)]
        )

    return least(tuple(range(len(weights))))


def random_stops(count, *, scattered_ids=False, seed=0):
    rng = np.random.default_rng(seed)
    ids = rng.integers(-(2**62), 2**62, count) if scattered_ids else rng.permutation(count) + 1
    return {
        "id": ids,
        "lat": np.degrees(np.arcsin(rng.uniform(-1, 1, count))),
        "lon": rng.uniform(-180, 180, count),
        "weight": rng.uniform(0, 50, count),
    }


def random_tours(stops, shape, depot_share=0.1, seed=0):
    rng = np.random.default_rng(seed)
    return rng.choice(stops["id"], shape) * (rng.random(shape) >= depot_share)
