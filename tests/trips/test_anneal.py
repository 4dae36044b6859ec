"""The annealing kernels by themselves, without the search's keeping of the best tour."""

import numpy as np
import pytest

from pairmill.kernels import back_end
from pairmill.kernels.cores import read_only
from pairmill.kernels.trips.first_tour import survey, with_heats
from pairmill.kernels.trips.layout import unit_vectors
from pairmill.kernels.trips.pieces import LONGEST, cut, join
from pairmill.workflows.trips.solve.regions import LEAST_TRIPS, join_tours, split_tour
from tests.trips.oracle import random_stops, trips_of, weariness

DEPOT = (20, 30)


def bouts(device, count, trip_stops, capacity, vehicle, heat, steps, spread=1):
    """Yields the weariness and the trips' loads: of a random tour, and after each of 12 bouts."""
    stops = random_stops(count) | {"id": np.arange(count) + 1}
    stops["lat"], stops["lon"] = spread * stops["lat"], spread * stops["lon"]
    points = unit_vectors(np.vstack([DEPOT, np.column_stack([stops["lat"], stops["lon"]])]))
    weights = np.append(0, stops["weight"])
    ground, kernels = (
        survey(points, weights, vehicle, capacity),
        back_end("trips", f"{device}_anneal"),
    )
    tour = np.insert(stops["id"], [*range(0, count, trip_stops), count], 0).astype(np.int32)
    resident = kernels.load_ground(with_heats(ground, tour))
    for seed in range(13):
        assert sorted(tour[tour != 0]) == stops["id"].tolist()
        loads = [weights[trip].sum() for trip in trips_of(tour)]
        yield weariness(stops, tour, DEPOT, vehicle), loads
        pieces = cut(ground, read_only(tour), seed)
        tour = join(kernels.anneal(resident, pieces, np.full(steps, float(heat)), seed))


@pytest.mark.parametrize("vehicle", [0, 10, 1e6])
@pytest.mark.parametrize(("count", "trip_stops"), [(14, 2), (60, 30), (400, 20), (900, 1)])
def test_without_heat_no_step_costs_anything(device, count, trip_stops, vehicle):
    costs = np.array([cost for cost, _ in bouts(device, count, trip_stops, 1500, vehicle, 0, 1)])
    assert (np.diff(costs) <= 1e-6 * costs[1:]).all()
    assert vehicle == 0 or costs[-1] < 0.9 * costs[0]


@pytest.mark.parametrize(("trip_stops", "capacity"), [(2, 100), (18, 700), (2 * LONGEST, 12_000)])
def test_however_hot_no_trip_is_overweight(device, trip_stops, capacity):
    passed = bouts(device, 2000, trip_stops, capacity, 1e7, 1, 3, spread=1e-3)
    heaviest = [max(loads) for _, loads in passed]
    assert 0.96 * capacity < max(heaviest[1:]) <= capacity


def test_trips_are_added_and_removed(device):
    *_, (_, light) = bouts(device, 100, 100, 1e4, 0, 0, 5)
    *_, (_, heavy) = bouts(device, 100, 1, 1e4, 1e6, 0, 5)
    assert len(light) > 5 > len(heavy)


@pytest.mark.parametrize("most", [1, 2, 3, 50])
def test_regions_share_out_whole_trips(most):
    rng = np.random.default_rng(most)
    stops = rng.permutation(3000) + 1
    tour = np.insert(stops, [0, *np.sort(rng.choice(2999, 400, replace=False) + 1), 3000], 0)
    regions = split_tour(tour, rng.permutation(3001), most, 0.3)
    assert len(regions) == min(most, 401 // LEAST_TRIPS)
    assert np.ptp(regions.lengths) < 100
    joined = join_tours([regions[region] for region in range(len(regions))])
    assert len(joined) == len(tour)
    assert sorted(trips_of(joined)) == sorted(trips_of(tour))
