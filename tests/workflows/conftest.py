import pytest


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "q.fasta").write_text(">q\nMKWCHHEYWWCPLI\n")
    (tmp_path / "said.txt").write_text("u1 a b\n")
    (tmp_path / "stops.csv").write_text("id,lat,lon,weight\n1,48.9,2.4,20\n2,52.5,13.4,5\n")
    (tmp_path / "half.csv").write_text("GiftId,TripId\n1,0\n")
    return tmp_path
