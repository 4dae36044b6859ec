"""The checks that every domain shares."""

import numpy as np
import pytest

import pairmill
from pairmill import InputError, edits, protein, sparse, trips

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
