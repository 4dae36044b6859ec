import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pairmill import InputError, trips
from tests.trips.oracle import distance, random_stops, random_tours, trips_of, weariness

STOPS = random_stops(120)
PROBLEM = trips.Problem(STOPS)


def one_stop(place, weight=0, **settings):
    stops = {"id": [1], "lat": [place[0]], "lon": [place[1]], "weight": [weight]}
    return trips.Problem(stops, **settings)


@pytest.mark.parametrize(
    ("name", "radius", "expected"),
    [
        ("sample", 6371, 144_525_525_772.402),
        ("good", 6371, 12_422_247_382.730),
        ("sample", 6371.0088, 144_525_725_399.56),
        ("good", 6371.0088, 12_422_264_541.07),
    ],
)
def test_published_scores(device, data, name, radius, expected):
    problem = trips.Problem(data / "trips/gifts.csv.gz", radius=radius)
    score = problem.score(data / f"trips/{name}_submission.csv.gz", device=device)
    assert score == pytest.approx(expected, rel=1e-12)


def test_one_gift_on_the_equator(device):
    assert one_stop((0, 0), 5).score([0, 1, 0], device=device) == pytest.approx(
        250_188.58495, 2e-11
    )


METRE = math.degrees(0.001 / 6371)


@pytest.mark.parametrize(
    ("a", "b", "kilometres"),
    [
        ((12.3, 45.6), (12.3, 45.6), 0),
        ((90, 0), (90, 123), 0),
        ((10, 180), (10, -180), 0),
        ((12.3, 45.6), (12.3 + METRE, 45.6), 0.001),
        ((0, 180 - METRE / 2), (0, METRE / 2 - 180), 0.001),
        ((90, 0), (90 - METRE, 77), 0.001),
        ((90, 0), (-90, 0), math.pi * 6371),
        ((12.3, 45.6), (-12.3, -134.4), math.pi * 6371),
        ((12.3, 45.6), (-12.3 + METRE / 100, -134.4), math.pi * 6371 - 0.00001),
        ((0, 0), (0, 90), math.pi * 6371 / 2),
    ],
)
def test_awkward_distances(device, a, b, kilometres):
    there_and_back = one_stop(b, depot=a, vehicle_weight=0.5).score([1], device=device)
    assert there_and_back == pytest.approx(kilometres, rel=1e-14, abs=1e-11 if kilometres else 0)


PLACES = st.tuples(st.floats(-90, 90), st.floats(-360, 360))


@given(PLACES, PLACES)
def test_any_distance(device, a, b):
    found = one_stop(b, depot=a, vehicle_weight=0.5).score([1], device=device)
    assert found == pytest.approx(distance(a, b), rel=1e-14, abs=1e-10)


def test_the_depot_is_implied_and_empty_trips_are_free(device):
    tours = [[0, 1, 2, 0, 3, 0], [1, 2, 0, 3], [0, 0, 1, 2, 0, 0, 0, 3], [], [0], [0, 0]]
    expected = [weariness(STOPS, tours[0])] * 3 + [0] * 3
    np.testing.assert_allclose(PROBLEM.score(tours, device=device), expected, rtol=1e-14)
    assert PROBLEM.score([], device=device) == 0
    assert PROBLEM.score(np.zeros((0, 5), int), device=device).shape == (0,)


@pytest.mark.parametrize("scattered_ids", [False, True])
@pytest.mark.parametrize("depot_share", [0, 0.002, 0.3])
def test_ragged_batches_match_the_oracle(device, scattered_ids, depot_share):
    stops = random_stops(200, scattered_ids=scattered_ids)
    settings = {"depot": (48.1, 11.6), "vehicle_weight": 7.5, "radius": 3959}
    lengths = [1, 0, 31, 32, 33, 255, 256, 257, 479, 480, 481, 960, 2, 16_001]
    tours = [random_tours(stops, length, depot_share, length) for length in lengths]
    problem = trips.Problem(stops, **settings)
    scores = problem.score(tours, device=device)
    np.testing.assert_allclose(scores, [weariness(stops, t, **settings) for t in tours], rtol=1e-12)
    flat = problem.score(np.concatenate(tours), offsets=np.cumsum([0, *lengths]), device=device)
    assert flat.tolist() == scores.tolist()


@pytest.mark.parametrize("dtype", ["i1", "u2", ">i4", "u8", "f8"])
def test_any_type_and_layout_of_ids(device, dtype):
    tours = random_tours(STOPS, (6, 50))
    awkward = np.asfortranarray(tours.astype(dtype))
    expected = PROBLEM.score(tours, device=device)
    assert PROBLEM.score(awkward, device=device).tolist() == expected.tolist()


def test_scores_repeat_bit_for_bit_however_they_are_batched(device, tile_seconds, tmp_path):
    tours = random_tours(STOPS, (23, 1100))
    alone = [PROBLEM.score(tour, device=device) for tour in tours]
    np.save(tmp_path / "tours.npy", tours)
    tile_seconds(5e-6)
    for batch in (tours, list(tours), tmp_path / "tours.npy"):
        assert PROBLEM.score(batch, device=device).tolist() == alone
        assert PROBLEM.score(batch, device=device, memory="100kB").tolist() == alone


def test_a_cluster_and_a_run_directory_give_the_same_bits(client, tile_seconds, tmp_path):
    tours = random_tours(STOPS, (30, 400))
    expected = PROBLEM.score(tours, device="cpu").tolist()
    tile_seconds(2e-6)
    assert PROBLEM.score(list(tours), device="cpu", client=client).tolist() == expected
    for _ in range(2):
        assert PROBLEM.score(tours, device="cpu", run_dir=tmp_path / "run").tolist() == expected
    tours[25, 7] = 999
    with pytest.raises(InputError, match="tour 25, position 7: no stop has the id 999"):
        PROBLEM.score(tours, device="cpu", client=client)


def test_a_batch_that_takes_many_threads_and_copies(device):
    tours = random_tours(STOPS, (41, 14_000))
    alone = [PROBLEM.score(tours[row], device=device) for row in (0, 20, 40)]
    assert PROBLEM.score(tours, device=device)[::20].tolist() == alone


def test_a_mapped_population_needs_little_memory(with_peak, tmp_path):
    pd.DataFrame(STOPS).to_csv(tmp_path / "stops.csv")
    tours = np.lib.format.open_memmap(tmp_path / "tours.npy", "w+", np.int64, (1600, 100_000))
    tours[-1, -1] = 1
    total, peak = with_peak(
        "from pairmill import trips;"
        "print(trips.Problem('stops.csv').score('tours.npy', device='cpu').sum())",
        cwd=tmp_path,
    )
    assert float(total) == pytest.approx(weariness(STOPS, [1]))
    assert peak < 0.6 * tours.nbytes


def test_best_breaks_ties_by_position(device):
    tours = random_tours(STOPS, (10, 30))[[*range(10), *range(10)]]
    scores = PROBLEM.score(tours, device=device)
    for k in (1, 5, 20, 99):
        expected = sorted(range(20), key=scores.__getitem__)[:k]
        found_scores, found = PROBLEM.best(tours, k, device=device)
        assert found.tolist() == expected
        assert found_scores.tolist() == scores[expected].tolist()


def test_each_trip(device):
    tour = random_tours(STOPS, 90, 0.3)
    table = PROBLEM.per_trip(tour, device=device)
    weights, expected = dict(zip(STOPS["id"], STOPS["weight"], strict=True)), trips_of(tour)
    assert table["trip"].tolist() == list(range(len(expected)))
    assert table["stops"].tolist() == list(map(len, expected))
    assert table["load"].tolist() == [
        pytest.approx(sum(map(weights.get, trip)), rel=1e-14) for trip in expected
    ]
    np.testing.assert_allclose(table["weariness"], [weariness(STOPS, t) for t in expected], 1e-13)


@pytest.mark.parametrize("ids", [[1, 2, 4], [1, 2, 10**12]])
@pytest.mark.parametrize("unknown", [3, 5, 6, -1, 2**32 + 1, 2**63 - 1, -(2**63)])
def test_an_unknown_id_is_named(device, ids, unknown):
    problem = trips.Problem(random_stops(3) | {"id": ids})
    with pytest.raises(InputError, match=f"tour 1, position 2: no stop has the id {unknown}$"):
        problem.score([[1, 2], [2, 0, unknown, 1]], device=device)
    with pytest.raises(InputError, match=f"the tour, position 1: no stop has the id {unknown}$"):
        problem.per_trip([1, unknown], device=device)


@pytest.mark.parametrize(
    ("tours", "offsets", "message"),
    [
        ([1, 2.5], None, "integers, not 2.5"),
        (["1"], None, "must be integers"),
        (None, None, "must be integers"),
        (np.ones((2, 2, 2), int), None, "1 or 2 dimensions"),
        ([[1, 2], 3], None, "tour 1 must have 1 dimension"),
        ([1, 2, 3], [0, 2], "offsets must rise"),
        ([1, 2, 3], [0, 4, 3], "offsets must rise"),
        ([1, 2, 3], [], "offsets must rise"),
    ],
)
def test_bad_tours(tours, offsets, message):
    with pytest.raises(InputError, match=message):
        PROBLEM.score(tours, offsets=offsets)


@pytest.mark.parametrize(
    "settings",
    [{"depot": (91, 0)}, {"depot": 5}, {"radius": 0}, {"capacity": math.nan}, {"capacity": "9"}],
)
def test_bad_settings(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        trips.Problem(STOPS, **settings)


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_arrays_on_the_card_stay_there(library):
    xp = pytest.importorskip(library)
    place = {"device": "cuda"} if library == "torch" else {}
    host = random_tours(STOPS, (8, 700))
    card, expected = xp.asarray(host, **place), PROBLEM.score(host, device="gpu")
    offsets = xp.asarray(np.arange(9) * 700, **place)
    positions = xp.asarray(np.arange(50), **place)
    changes = PROBLEM.cost_changes(host[0], "swap", np.arange(50), 3)
    for found, wanted in [
        (PROBLEM.score(card), expected),
        (PROBLEM.score(list(card)), expected),
        (PROBLEM.score(card.ravel(), offsets=offsets), expected),
        (PROBLEM.score(card[::2, :300]), PROBLEM.score(host[::2, :300], device="gpu")),
        (PROBLEM.score(card, device="cpu"), PROBLEM.score(host, device="cpu")),
        (PROBLEM.best(card, 3)[1], expected.argsort()[:3]),
        (PROBLEM.cost_changes(card[0], "swap", positions, 3), changes),
        (trips.apply_move(card[0], "relocate", 9, 2), trips.apply_move(host[0], "relocate", 9, 2)),
    ]:
        assert type(found) is type(card)
        assert found.device == card.device
        assert found.tolist() == wanted.tolist()
    assert PROBLEM.score(card[1]) == expected[1]
    assert PROBLEM.check(card[1]) == PROBLEM.check(host[1])


def test_tours_from_a_generator_or_a_column():
    stops, tours = random_stops(3), [[1, 2, 0, 3], [3], []]
    problem, expected = trips.Problem(stops), [weariness(stops, tour) for tour in tours]
    for batch in (iter(tours), pd.Series(tours, index=[7, 8, 9]), pa.table({"t": tours})["t"]):
        assert problem.score(batch, device="cpu") == pytest.approx(expected, rel=1e-12)
    assert problem.score(reversed([3]), device="cpu") == pytest.approx(expected[1], rel=1e-12)
