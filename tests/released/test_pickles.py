"""Objects that a release pickled still load, and answer as new ones do."""

import gc
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from pairmill import InputError
from tests.released.calls import OBJECTS, assert_same

STORED = Path(__file__).with_name("stored") / "pickles"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", OBJECTS)
def test_a_stored_pickle_answers_as_a_new_object(name):
    make, ask = OBJECTS[name]
    loaded = pickle.loads((STORED / f"{name}.pickle").read_bytes())
    assert_same(ask(loaded, device="cpu"), ask(make(), device="cpu"))


def test_a_released_database_that_had_been_on_a_cluster_loads_too():
    make, ask = OBJECTS["database"]
    loaded = pickle.loads((STORED / "database.staged.pickle").read_bytes())
    assert_same(ask(loaded, device="cpu"), ask(make(), device="cpu"))


def test_a_released_problem_that_had_been_on_a_cluster_says_what_it_lacks():
    with pytest.raises(InputError, match="was pickled without its stops"):
        pickle.loads((STORED / "problem.staged.pickle").read_bytes())


@pytest.mark.parametrize("name", ["database", "profiles", "problem"])
def test_an_object_pickled_after_a_cluster_run_loads_in_another_process(name, client, tmp_path):
    make, ask = OBJECTS[name]
    made = make()
    ask(made, client=client, device="cpu")
    (tmp_path / "it.pickle").write_bytes(pickle.dumps(made))
    del made  # and with it the staged files
    gc.collect()
    script = f"""if True:
        import pickle, sys
        from tests.released.calls import OBJECTS, assert_same
        make, ask = OBJECTS[{name!r}]
        loaded = pickle.load(open(sys.argv[1], "rb"))
        assert_same(ask(loaded, device="cpu"), ask(make(), device="cpu"))
    """
    subprocess.run([sys.executable, "-c", script, tmp_path / "it.pickle"], check=True)
