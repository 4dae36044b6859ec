"""A run directory belongs to a job's inputs and parameters, not to its circumstances."""

import numpy as np
import pytest

from pairmill import InputError, edits, sparse, trips
from pairmill.kernels.trips import layout
from pairmill.workflows.sparse import job as sparse_job

STOPS = {"id": [1, 2], "latitude": [48.9, 52.5], "longitude": [2.4, 13.4], "weight": [20, 5]}
SOLUTION = b"GiftId,TripId\n1,0\n2,0\n"


@pytest.fixture
def kept(tmp_path, caplog):
    caplog.set_level("INFO", "pairmill")
    return {"run_dir": tmp_path / "run", "device": "cpu"}


def off_by_one_digit(monkeypatch, owner, name):
    """As another machine's mathematics library may have it."""
    real = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: np.nextafter(real(*arguments), 2))


def test_solutions_may_be_piped_or_renamed_but_not_changed(command, tmp_path):
    (tmp_path / "stops.csv").write_text("id,lat,lon,weight\n1,48.9,2.4,20\n2,52.5,13.4,5\n")
    (tmp_path / "saved.csv").write_bytes(SOLUTION)

    def rank(name, **options):
        return command("trips", "stops.csv", name, "--run-dir", "run", cwd=tmp_path, **options)

    first = rank("-", stdin=SOLUTION).stdout
    for name, shown in (("-", "standard input"), ("saved.csv", "saved.csv")):
        again = rank(name, stdin=SOLUTION)
        assert "1 of 1 tiles are done" in again.stderr
        assert again.stdout == first.replace("standard input", shown)
    assert "different run" in rank("-", stdin=SOLUTION.replace(b"2,0", b"2,1"), status=2).stderr


def test_a_population_resumes_under_another_name_and_other_sines(
    tmp_path, kept, monkeypatch, caplog
):
    np.save(tmp_path / "a.npy", [[1, 2, 0], [1, 0, 2]])
    first = trips.Problem(STOPS).score(tmp_path / "a.npy", **kept)
    renamed = (tmp_path / "a.npy").rename(tmp_path / "b.npy")
    off_by_one_digit(monkeypatch, layout, "unit_vectors")
    assert trips.Problem(STOPS).score(renamed, **kept).tolist() == first.tolist()
    assert "resuming from" in caplog.text
    with pytest.raises(InputError, match=r"model\.stops has changed"):
        trips.Problem(STOPS | {"latitude": [48.9, 52.6]}).score(renamed, **kept)
    with pytest.raises(InputError, match=r"model\.depot was"):
        trips.Problem(STOPS, depot=(0, 0)).score(renamed, **kept)


def test_risks_resume_with_other_exponentials(kept, monkeypatch, caplog):
    nbest, scores = [["a b", "a c", "d c"]], [[-1.0, -1.5, -2.0]]
    first = edits.mbr(nbest, scores, **kept)
    off_by_one_digit(monkeypatch, np, "exp")
    assert edits.mbr(nbest, scores, **kept)["risk"][0] == pytest.approx(first["risk"][0], rel=1e-14)
    assert "resuming from" in caplog.text
    with pytest.raises(InputError, match="the input lists has changed"):
        edits.mbr(nbest, scores, scale=2, **kept)


def test_neighbours_resume_with_other_estimates(kept, monkeypatch, caplog):
    x = np.random.default_rng(0).poisson(0.3, (30, 20))
    first = sparse.kneighbors(x, k=2, **kept)
    monkeypatch.setattr(sparse_job, "SAMPLED_ENTRIES", 100)
    monkeypatch.setattr(sparse_job, "PANEL", 256)
    np.testing.assert_array_equal(sparse.kneighbors(x, k=2, **kept), first)
    assert "resuming from" in caplog.text
