"""Objects that a release pickled still load, and answer as new ones do."""

import pickle
from pathlib import Path

import pytest

from tests.released.calls import OBJECTS, assert_same

STORED = Path(__file__).with_name("stored") / "pickles"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", OBJECTS)
def test_a_stored_pickle_answers_as_a_new_object(name):
    make, ask = OBJECTS[name]
    loaded = pickle.loads((STORED / f"{name}.pickle").read_bytes())
    assert_same(ask(loaded, device="cpu"), ask(make(), device="cpu"))
