import numpy as np
import pytest

from pairmill import InputError, trips
from tests.trips.oracle import random_stops, random_tours, trips_of, weariness

MOVES = ["relocate", "swap", "two_opt"]


@pytest.mark.parametrize(
    ("move", "i", "j", "expected"),
    [
        ("relocate", 0, 3, [2, 0, 3, 1, 4]),
        ("relocate", 3, 0, [3, 1, 2, 0, 4]),
        ("swap", 4, 1, [1, 4, 0, 3, 2]),
        ("two_opt", 3, 0, [3, 0, 2, 1, 4]),
    ],
)
def test_what_each_move_does(move, i, j, expected):
    assert trips.apply_move([1, 2, 0, 3, 4], move, i, j).tolist() == expected


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize(("length", "depot_share"), [(1, 0), (9, 0), (26, 0.2), (20, 0.5)])
def test_every_move_equals_rescoring(device, move, length, depot_share):
    stops = random_stops(30, scattered_ids=length == 20)
    problem = trips.Problem(stops, depot=(-20, 30))
    tour, at = random_tours(stops, length, depot_share), np.arange(length)
    changes = problem.cost_changes(tour, move, at[:, None], at, device=device)
    before = weariness(stops, tour, (-20, 30))
    after = [
        [weariness(stops, trips.apply_move(tour, move, i, j), (-20, 30)) for j in at] for i in at
    ]
    np.testing.assert_allclose(changes, np.array(after) - before, rtol=0, atol=1e-13 * before)
    assert not changes.diagonal().any()
    assert problem.cost_changes(tour, move, at, 0, device=device).tolist() == changes[:, 0].tolist()
    assert problem.cost_changes(tour, move, 0, length - 1, device=device) == changes[0, -1]


@pytest.mark.parametrize("move", MOVES)
def test_moves_that_overload_a_trip_can_be_ruled_out(device, move):
    stops = random_stops(24) | {"id": np.arange(1, 25), "weight": np.arange(24) % 7 + 1}
    tour = np.insert(stops["id"], [3, 4, 8, 8, 12, 17, 20], 0)
    heaviest = max(sum(stops["weight"][np.array(trip) - 1]) for trip in trips_of(tour))
    problem, at = trips.Problem(stops, capacity=heaviest), np.arange(len(tour))
    changes = problem.cost_changes(tour, move, at[:, None], at, within_capacity=True, device=device)
    fits = [[problem.check(trips.apply_move(tour, move, i, j)).feasible for j in at] for i in at]
    assert 0 < np.mean(fits) < 1
    np.testing.assert_array_equal(np.isfinite(changes), fits)


@pytest.mark.parametrize("move", MOVES)
def test_moves_in_a_real_solution(device, data, move):
    problem = trips.Problem(data / "trips/gifts.csv.gz")
    tour = trips.to_tour(data / "trips/good_submission.csv.gz")
    i, j = np.random.default_rng(0).integers(len(tour), size=(2, 12_000))
    changes = problem.cost_changes(tour, move, i, j, device=device)[::1000]
    moved = [trips.apply_move(tour, move, *pair) for pair in zip(i[::1000], j[::1000], strict=True)]
    before, *after = problem.score([tour, *moved], device="cpu")
    np.testing.assert_allclose(changes, after - before, rtol=0, atol=1e-13 * before)


@pytest.mark.parametrize(
    ("move", "i", "j", "message"),
    [
        ("3-opt", 0, 1, "unknown move"),
        ("swap", [0, 3], 1, "position 3 is outside a tour of 3"),
        ("swap", 0, -1, "position -1 is outside"),
        ("swap", [0, 1], [0, 1, 2], "do not broadcast"),
    ],
)
def test_bad_moves(move, i, j, message):
    with pytest.raises(InputError, match=message):
        trips.Problem(random_stops(3)).cost_changes([1, 2, 3], move, i, j)
