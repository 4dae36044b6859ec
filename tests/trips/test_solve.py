import itertools
import json
import re
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

from pairmill import InputError, trips
from pairmill.kernels.trips import exact
from pairmill.workflows.trips.solve import search
from pairmill.workflows.trips.solve.schedule import Budget
from tests.trips.oracle import least_weariness, random_stops, trips_of, weariness

PARIS = (48.86, 2.35)


def city(count, weight=None, seed=0):
    rng = np.random.default_rng(seed)
    latitudes, longitudes = rng.normal(PARIS, 0.03, (count, 2)).T
    stops = random_stops(count, scattered_ids=True, seed=seed) | {
        "lat": latitudes,
        "lon": longitudes,
    }
    return stops if weight is None else stops | {"weight": np.full(count, weight)}


def few_stops(seed):
    count = 1 + seed % 8
    stops = city(count, seed=seed) if seed % 3 else random_stops(count, seed=seed)
    settings = {"depot": PARIS, "vehicle_weight": (0, 10, 100, 1e5, 30)[seed % 5]}
    return stops, settings, (50, 90, 1000)[seed // 2 % 3]


@pytest.mark.parametrize("seed", range(16))
def test_a_few_stops_get_their_optimum_at_once(seed):
    stops, settings, capacity = few_stops(seed)
    problem = trips.Problem(stops, capacity=capacity, **settings)
    tour = problem.solve(10**6)
    assert problem.check(tour)
    assert problem.score(tour) == pytest.approx(least_weariness(stops, capacity, **settings))


def test_annealing_nearly_always_finds_that_optimum_too(device, monkeypatch):
    cases = map(few_stops, range(24))
    problems = [trips.Problem(stops, capacity=most, **settings) for stops, settings, most in cases]
    optima = np.array([problem.score(problem.solve()) for problem in problems])
    monkeypatch.setattr(exact, "MOST_STOPS", 0)
    gaps = [it.score(it.solve(steps=500, device=device)) for it in problems] / optima - 1
    assert np.count_nonzero(abs(gaps) > 1e-9) <= 2
    assert abs(gaps).max() < 0.01


def in_one_place(count):
    return city(count) | {"lat": np.full(count, 48.0), "lon": np.full(count, 2.0)}


@pytest.mark.parametrize(
    ("stops", "settings"),
    [
        pytest.param(random_stops(500), {}, id="globe"),
        pytest.param(random_stops(300), {"depot": (-90, 0), "radius": 1}, id="south pole"),
        pytest.param(city(500), {"depot": PARIS, "capacity": 300}, id="city"),
        pytest.param(city(300), {"depot": (-48.86, -177.65), "capacity": 300}, id="antipodes"),
        pytest.param(city(300, 0.1), {"depot": PARIS, "capacity": 0.3}, id="trips of 3"),
        pytest.param(city(4000, 1), {"capacity": 2000, "vehicle_weight": 1e5}, id="of 2,000"),
        pytest.param(city(300, 0), {"depot": PARIS, "capacity": 0}, id="no weight"),
        pytest.param(city(300), {"capacity": np.inf, "vehicle_weight": 1e30}, id="no limit"),
        pytest.param(city(300, 1e-30), {"vehicle_weight": 1e-29, "depot": PARIS}, id="tiny"),
    ],
)
def test_any_problem_gets_a_feasible_tour_that_improves(device, stops, settings):
    problem = trips.Problem(stops, **settings)
    first, tour = (problem.solve(steps=steps, device=device) for steps in (0, 60))
    assert problem.check(first)
    assert problem.check(tour)
    assert problem.score(tour) < problem.score(first)


@pytest.mark.parametrize("depot", [PARIS, (48, 2)])
def test_stops_at_one_place_fill_their_trips(device, depot):
    stops = in_one_place(300) | {"weight": np.full(300, 10)}
    problem = trips.Problem(stops, depot=depot, capacity=1000)
    tour = problem.solve(steps=200, device=device)
    assert problem.check(tour)
    full = np.insert(stops["id"], [100, 200], 0)
    assert problem.score(tour) == pytest.approx(problem.score(full))


def test_a_far_stop_does_not_overheat_the_rest(device):
    stops, settings = city(300), {"depot": PARIS, "capacity": 300, "vehicle_weight": 1e6}
    far = {"id": 1, "lat": -33.9, "lon": 151.2, "weight": 300}
    with_far = trips.Problem({key: np.append(stops[key], far[key]) for key in far}, **settings)
    near = trips.Problem(stops, **settings)
    alone, beside = (it.solve(steps=400, device=device) for it in (near, with_far))
    assert near.score(beside[beside != 1]) < 1.03 * near.score(alone)


def test_a_vehicle_without_weight_gives_each_stop_a_trip(device):
    problem = trips.Problem(stops := city(3000), depot=PARIS, vehicle_weight=0)
    apart = np.insert(stops["id"], np.arange(3000), 0)
    assert problem.score(problem.solve(steps=1, device=device)) == pytest.approx(
        problem.score(apart)
    )


def test_stops_on_a_circle_are_served_in_its_order(device):
    turns = 2 * np.pi * np.arange(1, 601) / 601
    stops = {"id": np.arange(1, 601), "lat": np.sin(turns) / 10, "lon": np.cos(turns) / 10}
    problem = trips.Problem(stops | {"weight": np.zeros(600)}, depot=(0, 0.1))
    tour = problem.solve(steps=1500, device=device)
    assert problem.score(tour) == pytest.approx(problem.score(stops["id"]))


@pytest.fixture(scope="module")
def problem():
    return trips.Problem(city(600), depot=PARIS, capacity=100)


def test_steps_repeat_exactly_and_seeds_differ(device, problem):
    a, b, c = (problem.solve(steps=100, seed=seed, device=device).tolist() for seed in (1, 1, 2))
    assert a == b != c


def test_a_start_is_never_made_worse(device, problem):
    good = problem.solve(steps=300, device=device)
    padded = np.concatenate([good[1:], [0, 0]])
    assert problem.solve(0, padded, device=device).tolist() == good.tolist()
    for budget in ({"steps": 2}, {"seconds": 0.05}):
        tour = problem.solve(start=trips.to_submission(good), device=device, **budget)
        assert problem.score(tour) <= problem.score(good)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"start": [1, 2, 3]}, r"the start is infeasible: overweight trips: 0 \(60\)"),
        ({"start": [1, 0, 1, 2]}, "stops missed: 3; stops repeated: 1"),
        ({"start": [1, 7]}, "no stop has the id 7"),
        ({"seconds": -1}, "seconds must be a number from 0"),
        ({"seconds": np.nan}, "seconds must be a number from 0"),
        ({"steps": 1.5}, "steps must be a whole number"),
        ({"steps": 1, "seconds": 1}, "not both"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    stops = {"id": [1, 2, 3], "lat": [1, 2, 3], "lon": [0, 0, 0], "weight": [10, 20, 30]}
    with pytest.raises(InputError, match=message):
        trips.Problem(stops, capacity=50).solve(**arguments)


def test_stops_that_no_trip_can_carry_are_named():
    stops = {"id": [7, 8, 9], "lat": [1, 2, 3], "lon": [0, 0, 0], "weight": [50.5, 50, 80]}
    with pytest.raises(InputError, match=r"capacity of 50: 7 \(50.5\), 9 \(80\)$"):
        trips.Problem(stops, capacity=50).solve()


def test_too_many_stops_are_refused(problem, monkeypatch):
    monkeypatch.setattr(search, "MOST_STOPS", 599)
    with pytest.raises(InputError, match="600 stops, and solve takes at most 599"):
        problem.solve()


def test_a_resumed_run_ends_as_an_unbroken_one(device, problem, tile_seconds, tmp_path):
    tile_seconds(1e-9)
    options = {"device": device, "run_dir": tmp_path}

    def found():
        return search.search(problem._model, Budget.of(None, 20), None, 0, options)

    broken = found()
    *_, (_, reached) = itertools.islice(broken, 16)
    broken.close()
    resumed = list(found())
    assert (len(resumed), resumed[0][1]) == (6, reached)
    assert resumed[-1][0].tolist() == problem.solve(steps=20, device=device).tolist()
    assert resumed[-1][0].tolist() == problem.solve(steps=20, **options).tolist()
    with pytest.raises(InputError, match="seed was 0 and is now 1"):
        problem.solve(steps=20, seed=1, **options)
    (tmp_path / "last-round.npz").write_bytes(b"PK\3\4")
    with pytest.raises(InputError, match=r"last-round\.npz is damaged"):
        problem.solve(steps=20, **options)


def test_a_submitted_job_keeps_one_run_directory(problem, tile_seconds, monkeypatch, tmp_path):
    tile_seconds(1e-9)
    monkeypatch.setenv("PAIRMILL_RUNS", str(tmp_path))
    problem.solve(steps=5, device="cpu")
    assert [path.name for path in tmp_path.glob("*/*.npz")].count("last-round.npz") == 1
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize("capacity", [100, 1000], ids=["regions", "rivals"])
def test_workers_share_the_search(client, tile_seconds, capacity):
    tile_seconds(0.005)
    problem = trips.Problem(city(800), depot=PARIS, capacity=capacity)
    alone, shared = (problem.solve(steps=400, device="cpu", client=it) for it in (False, client))
    assert problem.check(shared)
    assert shared.tolist() != alone.tolist()
    assert problem.score(shared) < 1.005 * problem.score(alone)


def test_the_command_writes_and_draws_a_solution(command, tmp_path):
    pytest.importorskip("matplotlib")
    pd.DataFrame(stops := city(50)).to_csv(tmp_path / "stops.csv", index=False)
    settings = "--depot", "48.86,2.35", "--capacity", 200, "--vehicle-weight", 500, "--radius", 1
    outputs = "-o", "best.csv", "--plot", "best.png", "--run-dir", "run"
    done = command("solve", "stops.csv", "--seconds", 0.3, *settings, *outputs, cwd=tmp_path)
    tour = trips.to_tour(tmp_path / "best.csv")
    assert trips.Problem(stops, capacity=200).check(tour)
    count, shown = re.search(r"(\d+) trips, weariness (\S+)", done.stderr).groups()
    assert int(count) == len(trips_of(tour))
    assert float(shown) == pytest.approx(weariness(stops, tour, PARIS, 500, 1), rel=1e-11)
    assert (tmp_path / "best.png").read_bytes().startswith(b"\x89PNG")
    assert json.loads((tmp_path / "run/manifest.json").read_text())["job"] == "solve"
    command("report", "run", cwd=tmp_path)

    again = "solve", "stops.csv", "--start", "best.csv"
    done = command(*again, "--capacity", 60, cwd=tmp_path, status=2)
    assert "the start is infeasible: overweight trips: " in done.stderr
    done = command(*again, "-o", "best.csv", cwd=tmp_path, status=2)
    assert "already reads" in done.stderr


def test_ctrl_c_writes_the_best_so_far(problem, tmp_path):
    problem.stops().to_csv(tmp_path / "stops.csv", index=False)
    words = (
        "solve stops.csv --seconds 900 --depot 48.86,2.35 --capacity 100 -o best.csv --run-dir run"
    )
    with subprocess.Popen([sys.executable, "-m", "pairmill", *words.split()], cwd=tmp_path) as run:
        while run.poll() is None and not (tmp_path / "run/last-round.npz").exists():
            time.sleep(0.05)
        run.send_signal(signal.SIGINT)
    assert run.returncode == 130
    assert problem.check(tmp_path / "best.csv")


def test_progress_shows_the_best_score(problem, monkeypatch, capsys):
    monkeypatch.setattr("pairmill.pipeline.monitor.progress.LINE_AFTER_SECONDS", 0)
    tour = problem.solve(steps=5, device="cpu")
    shown = re.search(r"solve: 100.0% of 5 steps, best (\S+),", capsys.readouterr().err)[1]
    assert float(shown.replace(",", "")) == pytest.approx(problem.score(tour), rel=1e-7)


def test_santa_is_soon_far_below_its_first_tour(device, data):
    problem = trips.Problem(data / "trips/gifts.csv.gz")
    steps, bound = {"cpu": (20, 12.50e9), "gpu": (10_000, 12.42e9)}[device]
    tour = problem.solve(steps=steps, device=device)
    assert problem.check(tour)
    assert problem.score(tour) < bound
