import gzip
import random
import sys
import types

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pairmill import InputError, trips
from pairmill.workflows.files import columns
from pairmill.workflows.trips import job

CLEAN = "GiftId,Latitude,Longitude,Weight\n7,16.25,-6.5,1.5\n2,-12.125,28.75,1250.5\n30,0,180,8\n"
STOPS = {
    "id": [2, 7, 30],
    "latitude": [-12.125, 16.25, 0],
    "longitude": [28.75, -6.5, 180],
    "weight": [1250.5, 1.5, 8],
}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN.encode(),
    "decimal commas": EUROPEAN.encode(),
    "thousands": EUROPEAN.replace("1250", "1.250").encode(),
    "thousands by spaces": EUROPEAN.replace("1250", "1\N{NO-BREAK SPACE}250").encode("cp1252"),
    "quoted thousands": CLEAN.replace("1250.5", '"1,250.5"').encode(),
    "BOM and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16 and tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "gzip": gzip.compress(CLEAN.upper().encode()),
    "title": ('sep=;\nStops, by "latitude\n;;;\n' + EUROPEAN).encode(),
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n").encode(),
    "spaces": CLEAN.replace(",", " , ").replace("\n", " \n  \n").encode(),
    "aligned by spaces": (
        "The id, lat, lon and weight of gifts\n " + CLEAN.replace(",", "   ").replace("\n", " \n ")
    ).encode(),
    "trailing commas": CLEAN.replace("\n", ",\n").replace("t,\n", "t\n").encode(),
    "spelled numbers": CLEAN.replace("7,", "7.0,")
    .replace("-", "−")
    .replace(",8", ",+8e0")
    .encode(),
    "other names and order": (
        'Demand (kg),Note,LNG,lat,Stop ID\n1.5,"Café, ""x""\ny",-6.5,16.25,7\n'
        "1250.5,,28.75,-12.125,2\n8,,180,0,30"
    ).encode(),
}


def read(tmp_path, content):
    path = tmp_path / "stops.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return trips.Problem(path).stops(output="arrow").to_pydict()


@pytest.mark.parametrize("name", SAVED)
def test_files_as_people_save_them(tmp_path, name):
    assert read(tmp_path, SAVED[name]) == STOPS


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("30,", "7,", "line 4: the id 7 is repeated from line 2"),
        ("30,", "0,", "line 4: the id 0 stands for the depot"),
        ("30,", "x30,", "line 4: the stop id 'x30' is not a whole number"),
        ("30,", "3.000,", "line 4: the stop id '3.000' is not a whole number"),
        ("30,", "9" * 19 + ",", "line 4: .* is beyond 64 bits"),
        ("30,0", "\n\n30,-90.5", "line 6: the latitude -90.5 is beyond ±90"),
        (",180", ",400", "line 4: the longitude 400.0 is beyond"),
        ("1.5", "", "line 2: the weight is missing"),
        (",1.5", "", "line 2: the weight is missing"),
        ("1.5", "NaN", "line 2: the weight 'NaN' is not a number"),
        ("1.5", "-1", "line 2: the weight -1.0 is negative"),
        ("1.5", "1e999", "line 2: the weight inf is over"),
        ("1.5", '"1,500"', "line 2: the weight '1,500' could be a fraction or over a thousand"),
        ("1.5", "1,5", "line 2: 5 fields where 4 were expected"),
        ("1.5", '"1.5', "line 2: a quote is out of place or not closed"),
        ("1.5", "\0", "line 2: binary data"),
        ("Weight", "Colour", "line 1: no weight column among .*'Colour'"),
        ("Weight", "Weight,weight", "line 1: more than one column is named 'Weight'"),
        (CLEAN[32:], "", "there are no stops"),
        (CLEAN, "\n", "is empty"),
    ],
)
def test_bad_stops_name_their_line(tmp_path, old, new, message):
    with pytest.raises(InputError, match=rf"stops\.csv.* {message}"):
        read(tmp_path, CLEAN.replace(old, new))


def test_input_past_the_limits_is_refused(tmp_path, monkeypatch):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.write(CLEAN.encode())
        file.truncate(2**33)
    with pytest.raises(InputError, match="the limit of 2,147,483,647 bytes"):
        trips.Problem(tmp_path / "huge.csv")
    monkeypatch.setattr(columns, "MOST_ROWS", 2)
    pd.DataFrame(STOPS).to_parquet(tmp_path / "stops.parquet")
    with pytest.raises(InputError, match="has 3 rows; the limit is 2"):
        trips.Problem(tmp_path / "stops.parquet")
    with pytest.raises(InputError, match="has 399 rows; the limit is 2"):
        read(tmp_path, gzip.compress(CLEAN.encode() * 100))


@pytest.mark.parametrize("kind", ["stops", "solution", "parquet"])
def test_damaged_files_give_a_result_or_a_clear_error(tmp_path, kind):
    rng, problem, refused = random.Random(0), trips.Problem(STOPS), 0
    samples = {
        "stops": list(SAVED.values()),
        "solution": [b"GiftId,TripId\n7,1\n2,0\n30,1\n", b'gift;route\n"7";a\n2;b\n'],
        "parquet": [pd.DataFrame(STOPS).to_parquet()],
    }[kind]
    for _ in range(400):
        content = bytearray(rng.choice(samples))
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(content))
            content[at : at + rng.randint(0, 2)] = rng.choices(b'019.,;"e+- \n\r\t\0\xe9\xff', k=1)
        (path := tmp_path / "damaged").write_bytes(content)
        try:
            if kind == "solution":
                assert problem.score(path, device="cpu") >= 0
            else:
                assert np.isfinite(trips.Problem(path).stops().to_numpy()).all()
        except InputError:
            refused += 1
    assert 0 < refused < 400


@pytest.mark.parametrize("output", ["pandas", "polars", "arrow"])
def test_tables_of_each_library(output):
    pytest.importorskip("pyarrow" if output == "arrow" else output)
    table = trips.Problem(STOPS).stops(output=output)
    assert trips.Problem(table).stops(output="arrow").to_pydict() == STOPS
    submission = trips.to_submission([7, 0, 0, 30, 2], output=output)
    assert type(submission) is type(table)
    as_lists = nw.from_native(submission).to_dict(as_series=False)
    assert as_lists == {"GiftId": [7, 30, 2], "TripId": [0, 1, 1]}
    assert trips.to_tour(submission).tolist() == [0, 7, 0, 30, 2, 0]


def test_untidy_data_frames():
    frame = pd.DataFrame(STOPS).assign(weight=[1250.5, "1.5", 8], other=[{}, 1, None])
    assert trips.Problem(frame.set_index("id")).stops(output="arrow").to_pydict() == STOPS
    with pytest.raises(InputError, match=r"the stops, row 1 \(from 0\): the weight is missing"):
        trips.Problem(frame.assign(weight=[1, np.nan, 2]))
    with pytest.raises(InputError, match="must be a table"):
        trips.Problem([[1, 2, 3, 4]])


@pytest.mark.parametrize("names", [[9, 1, 9, 5, 1], ["z", "a", "z", "m", "a"]])
def test_interleaved_trips_keep_their_order(names):
    submission = pa.table({"TripId": names, "GiftId": [5, 4, 3, 2, 1]})
    assert trips.to_tour(submission).tolist() == [0, 5, 3, 0, 4, 1, 0, 2, 0]


def test_an_empty_solution():
    assert trips.to_tour(trips.to_submission([])).tolist() == [0]
    assert trips.Problem(STOPS).check([]).missed == [2, 7, 30]


def test_faults_are_named():
    problem = trips.Problem(STOPS, capacity=1252)
    assert problem.check([2, 7, 0, 30])  # the vehicle does not count
    verdict = problem.check({"stop": [30, 2, 30], "route": ["north", "south", "south"]})
    assert not verdict
    assert verdict == trips.Feasibility({"south": 1258.5}, [7], [30])
    assert str(verdict) == "overweight trips: south (1258.5); stops missed: 7; stops repeated: 30"
    assert problem.check([0, 7, 0, 0, 2, 30]).overweight == {1: 1258.5}


def test_rounding_does_not_overload_a_trip():
    stops = STOPS | {"weight": [0.1, 0.2, 0]}
    assert trips.Problem(stops, capacity=0.3).check([2, 7, 30])
    assert not trips.Problem(stops, capacity=0.3 - 1e-11).check([2, 7, 30])


@pytest.mark.gpu
def test_the_cudf_path_with_pandas_standing_in(tmp_path, monkeypatch):
    """Checks our side of the bargain only: the real cuDF is never imported."""
    import cupy

    grouped = []

    class Frame:
        def __init__(self, frame):
            self._frame, self.columns = frame, frame.columns

        def __len__(self):
            return len(self._frame)

        def __getitem__(self, name):
            series = self._frame[name]

            def to_cupy():
                grouped.append(name)
                return cupy.asarray(series.to_numpy())

            return types.SimpleNamespace(
                has_nulls=series.hasnans, dtype=series.dtype, to_cupy=to_cupy
            )

    files = [tmp_path / name for name in ("a.csv", "b.parquet", "c.csv")]
    files[0].write_text("GiftId,TripId\n7,4\n2,0\n30,4\n")
    pd.read_csv(files[0]).to_parquet(files[1])
    files[2].write_text("A title\nGiftId;TripId\n7;4\n2;0\n30;4\n")
    problem = trips.Problem(STOPS)
    expected = problem.rank(files, device="gpu", output="arrow")
    cudf = types.SimpleNamespace(
        DataFrame=Frame,
        read_csv=lambda path: Frame(pd.read_csv(path)),
        read_parquet=lambda path: Frame(pd.read_parquet(path)),
    )
    monkeypatch.setitem(sys.modules, "cudf", cudf)
    monkeypatch.setattr(job, "has_cudf", lambda: True)
    assert problem.rank(files, device="gpu", output="arrow") == expected
    assert grouped == ["GiftId", "TripId"] * 2
