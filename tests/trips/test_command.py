import json

import numpy as np
import pandas as pd
import pytest

from pairmill import InputError, trips
from pairmill.kernels.trips.layout import unit_vectors
from pairmill.workflows.trips.plot import STEP, great_circles, map_centre, map_lines
from tests.trips.oracle import random_stops, weariness

STOPS = random_stops(6)
TOURS = {
    "apart.csv": [1, 0, 2, 0, 3, 0, 4, 0, 5, 0, 6],
    "short.csv": [1],
    "$pairs$ é.csv": [1, 2, 0, 3, 4, 0, 5, 6],
}


@pytest.fixture
def folder(tmp_path):
    pd.DataFrame(STOPS).to_csv(tmp_path / "stops.csv", index=False)
    for name, tour in TOURS.items():
        trips.to_submission(tour).to_csv(tmp_path / name, index=False)
    return tmp_path


def test_json_is_in_the_order_given(command, folder):
    done = command("trips", "stops.csv", *TOURS, "--json", cwd=folder, status=1)
    assert json.loads(done.stdout) == [
        {
            "file": name,
            "weariness": pytest.approx(weariness(STOPS, tour), rel=1e-13),
            "trips": tour.count(0) + 1,
            "feasible": name != "short.csv",
        }
        for name, tour in TOURS.items()
    ]
    assert "short.csv is infeasible: stops missed: 2, 3, 4, 5, 6" in done.stderr


def test_the_table_ranks_infeasible_solutions_last(command, folder):
    settings = "--depot", "-33.9,151.2", "--vehicle-weight", 900, "--radius", 1
    done = command("trips", "stops.csv", *TOURS, *settings, cwd=folder, status=1)
    header, *rows = (line.split("\t") for line in done.stdout.splitlines())
    assert header == ["rank", "file", "weariness", "trips", "feasible"]
    assert [row[1] for row in rows] == ["$pairs$ é.csv", "apart.csv", "short.csv"]
    assert float(rows[2][2]) == pytest.approx(weariness(STOPS, [1], (-33.9, 151.2), 900, 1))


def test_a_piped_solution_is_scored_and_drawn(command, folder):
    pytest.importorskip("matplotlib")
    piped = (folder / "apart.csv").read_bytes()
    done = command("trips", "stops.csv", "-", "--plot", "map.png", cwd=folder, stdin=piped)
    assert done.stdout.splitlines()[1].startswith("1\tstandard input\t")
    assert (folder / "map.png").read_bytes().startswith(b"\x89PNG")


def test_an_unknown_id_exits_2(command, folder):
    (folder / "bad.csv").write_text("GiftId,TripId\n1,1\n\n77,1\n")
    done = command("trips", "stops.csv", "apart.csv", "bad.csv", cwd=folder, status=2)
    assert "error: bad.csv, line 4: no stop has the id 77" in done.stderr
    assert not done.stdout


def test_workers_read_the_files(client, tile_seconds, folder):
    problem, files = trips.Problem(STOPS), [folder / name for name in TOURS]
    expected = problem.rank(files, device="cpu", output="arrow")
    tile_seconds(1e-9)
    assert problem.rank(files, device="cpu", output="arrow", client=client) == expected


def test_a_run_directory_notices_a_changed_file(folder):
    problem, file = trips.Problem(STOPS), folder / "short.csv"
    problem.rank(file, run_dir=folder / "run")
    file.write_text(file.read_text().replace("1", "2"))
    with pytest.raises(InputError, match="files"):
        problem.rank(file, run_dir=folder / "run")


def lines_between(*places, centre=0.0):
    return map_lines(great_circles(unit_vectors(np.array(places, float)), STEP), centre)


def test_a_line_leaves_the_map_at_the_date_line_and_comes_back_level():
    out, back = lines_between((10, 170.3), (20, -165))
    np.testing.assert_allclose([out[0], back[-1]], [(170.3, 10), (-165, 20)])
    assert (out[-1, 0], back[0, 0]) == (180, -180)
    assert 10 < out[-1, 1] == back[0, 1] < 20


@pytest.mark.parametrize("route", [[(60, 30), (90, 0), (70, -100)], [(-60.5, 30), (-70, -150)]])
def test_lines_meet_a_pole_along_their_own_meridians(route):
    there, on = lines_between(*route)
    np.testing.assert_allclose(there[:, 0], route[0][1])
    np.testing.assert_allclose(on[:, 0], route[-1][1])
    assert there[-1, 1] == on[0, 1] == np.copysign(90, route[0][0])


def test_antipodes_and_repeated_places_can_be_drawn():
    points = np.vstack(lines_between((90, 0), (-90, 0), (5, 5), (5, 5), (-5, -175)))
    assert np.isfinite(points).all()
    np.testing.assert_allclose(points[-1], (-175, -5))


def test_a_region_on_the_date_line_is_kept_whole():
    centre = map_centre(np.array([177.0, -179, 179]))
    assert centre == 179
    assert len(lines_between((-17, 177), (-16, -179), centre=centre)) == 1
    assert map_centre(np.array([-100.0, 10, 150])) == 0


def test_the_population_example_finds_the_best(example, client, folder):
    arguments = "stops.csv", "tours.npy", "--tours", 40, "--cluster", client.scheduler.address
    printed = example("trips_population.py", *arguments, cwd=folder)
    scores = [weariness(STOPS, tour) for tour in np.load(folder / "tours.npy")]
    assert printed.startswith(f"tour {np.argmin(scores)}:")


def test_a_json_file_holds_json(command, folder):
    command("trips", "stops.csv", "apart.csv", "-o", "ranks.json", cwd=folder)
    assert [row["trips"] for row in json.loads((folder / "ranks.json").read_text())] == [6]


def test_a_few_trips_are_not_buried_under_the_other_stops(tmp_path):
    image = pytest.importorskip("matplotlib.image")
    trips.Problem(random_stops(50_000)).plot([1, 2, 3, 0, 4, 5], tmp_path / "map.png")
    colours = image.imread(tmp_path / "map.png")[..., :3]
    dark, coloured = colours.max(axis=2) < 0.5, np.ptp(colours, axis=2) > 0.2
    assert dark.mean() < 0.01
    assert coloured.sum() > 1000
