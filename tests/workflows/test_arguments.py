"""The checks that every domain shares."""

import sys
import types

import numpy as np
import pandas as pd
import pytest

import pairmill
from pairmill import InputError, edits, extrema, protein, sparse, trips

PROBLEM = trips.Problem({"id": [1], "latitude": [0], "longitude": [0], "weight": [1]})
COUNTS = {
    "protein top": lambda n: protein.search(["MKWC"], ["MKWC"], top=n, device="cpu"),
    "sparse k": lambda n: sparse.kneighbors(np.eye(3), k=n, device="cpu"),
    "edits k": lambda n: edits.nearest(["a"], ["b"], k=n, device="cpu"),
    "confusions top": lambda n: edits.wer("a", "b", device="cpu").confusions(top=n),
    "trips k": lambda n: PROBLEM.best([[1], [1]], n, device="cpu"),
    "tile_rows": lambda n: pairmill.map_tiles(abs, [1], tile_rows=n, device="cpu"),
}


@pytest.mark.parametrize("call", COUNTS.values(), ids=COUNTS)
def test_a_count_is_any_kind_of_integer_and_nothing_else(call):
    assert repr(call(np.uint8(1))) == repr(call(1))
    for wrong in (True, 1.5, "1", -1):
        with pytest.raises(InputError, match=f"must be a whole number of . or more, not {wrong!r}"):
            call(wrong)


def test_a_matrix_of_scores_larger_than_the_machine_is_refused_at_once():
    with pytest.raises(InputError, match=r"need 16,000\.0 GB.*use search"):
        protein.scores(["M"] * 2_000_000)


class CudfSeries:
    """A stand-in, which like cuDF's can be neither iterated nor made an array."""

    __module__, ndim = "cudf.core.series", 1

    def __init__(self, values):
        self.to_pandas = lambda: pd.Series(values)

    def __iter__(self, *arguments, **options):
        raise TypeError("Implicit conversion to the host is not allowed")

    __array__ = __iter__


STOPS = {"id": [1, 2], "latitude": [0, 9], "longitude": [0, 50], "weight": [1, 7]}
WITH_SERIES = {
    "sequences": lambda of: protein.scores(of(["MKWC", "HH"]), targets=of(["MKW"]), device="cpu"),
    "strings": lambda of: edits.nearest(of(["ab"]), of(["b", "ab"]), device="cpu"),
    "a tour": lambda of: trips.Problem(STOPS).score(of([2, 1]), device="cpu"),
    "tours as cells": lambda of: trips.Problem(STOPS).score(of([[2, 1], [1]]), device="cpu"),
    "a list of tours": lambda of: trips.Problem(STOPS).score([of([2]), of([1, 2])], device="cpu"),
    "columns": lambda of: trips.Problem(STOPS | {"weight": of([3, 4])}).stops(),
    "numbers": lambda of: extrema.argmax(of([1, 5, 2]), device="cpu"),
}


@pytest.mark.parametrize("call", WITH_SERIES.values(), ids=WITH_SERIES)
def test_a_cudf_series_counts_as_its_values(monkeypatch, call):
    expected = repr(call(list))
    cudf = types.SimpleNamespace(Series=CudfSeries, DataFrame=(), Index=())
    monkeypatch.setitem(sys.modules, "cudf", cudf)
    assert repr(call(CudfSeries)) == expected
