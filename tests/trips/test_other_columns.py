"""Columns beside the wanted ones, which order the stops or put the choice in doubt."""

import gzip

import numpy as np
import pandas as pd
import pytest

from pairmill import InputError, InputWarning, trips

STOPS = {"id": [1, 2, 3, 4], "lat": [0, 9, 20, 5], "lon": [1, 50, 3, 7], "weight": [1, 2, 3, 4]}
ROWS = {"stop_id": [1, 4, 3, 2], "trip_id": ["T", "A", "T", "T"]}
BY_ROW, BY_COLUMN = [0, 1, 3, 2, 0, 4, 0], [0, 2, 1, 3, 0, 4, 0]


@pytest.fixture(params=["dict", "csv", "parquet"])
def table(request, tmp_path):
    def save(columns):
        if request.param == "dict":
            return columns
        getattr(pd.DataFrame(columns), f"to_{request.param}")(tmp_path / "table", index=False)
        return tmp_path / "table"

    return save


@pytest.mark.parametrize(
    ("extra", "tour"),
    [
        ({"stop_sequence": [9, 1, 10, 2]}, BY_COLUMN),
        ({"Visit order": [1.5, 0, 1.5, 1]}, BY_COLUMN),
        ({"position": [1, 0, 2, 0]}, BY_COLUMN),
        ({"Order": [2, 1, 3, 1]}, BY_COLUMN),
        ({"Order": [5002, 5004, 5003, 5001]}, BY_ROW),
        ({"sequence": [None] * 4}, BY_ROW),
        ({"position": ["rear", "top", "top", "front"]}, BY_ROW),
        ({"route_id": ["R"] * 4, "vehicle": ["van", "bike", None, None]}, BY_ROW),
        ({"id": [0, 1, 2, 3], "stop": [1, 1, 2, 3]}, BY_ROW),
    ],
    ids=range(9),
)
def test_a_column_may_order_the_stops(table, extra, tour):
    assert trips.to_tour(table(ROWS | extra)).tolist() == tour


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (ROWS | {"Seq No": [1, 1, None, 2]}, "the Seq No is missing"),
        (ROWS | {"Vehicle": [1, 1, 2, 2]}, "'Vehicle' changes within one 'trip_id'"),
        (
            {"stop": [1, 2], "vehicle_id": [1, 1], "trip": [1, 2]},
            "'trip' changes within one 'vehicle_id'",
        ),
        ({"id": [1, 2], "node": [2, 1], "route": [0, 0]}, "may be 'id' or 'node'"),
    ],
    ids=range(4),
)
def test_an_unclear_solution_is_refused(table, columns, message):
    with pytest.raises(InputError, match=message):
        trips.Problem(STOPS).check(table(columns))


@pytest.mark.parametrize("customers", [["Ash", "Elm"], [5001, 5002], [2, 1]])
def test_a_column_that_names_no_other_stops_is_no_rival(customers):
    solution = {"id": [2, 1], "customer": customers, "route": [0, 0]}
    assert trips.Problem(STOPS).check(solution).missed == [3, 4]


def test_stops_say_which_of_two_numberings_they_go_by():
    with pytest.warns(InputWarning, match="go by the column 'id'; if solutions go by 'node'"):
        assert trips.Problem(STOPS | {"node": [5, 4, 3, 2]}).stops()["id"].tolist() == STOPS["id"]


def test_radians_are_not_taken_for_degrees():
    with pytest.raises(InputError, match=r"'Lat \(rad\)' must be in degrees"):
        trips.Problem({"id": [1], "Lat (rad)": [0.8], "lon": [0.1], "weight": [1]})


def test_what_lies_under_a_mask_is_not_scored():
    with pytest.raises(InputError, match="must not be masked"):
        trips.Problem(STOPS).score(np.ma.masked_equal([[1, 2, 3], [3, 1, 4]], 4))


def test_a_long_file_of_another_kind_is_refused_by_its_head(tmp_path):
    (tmp_path / "reads").write_bytes(gzip.compress(b"ACGT\n" * 2**20) + b"never reached")
    with pytest.raises(InputError, match="line 1: no stop id column"):
        trips.Problem(tmp_path / "reads")
