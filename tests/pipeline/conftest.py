import pytest


@pytest.fixture
def trace(tmp_path, monkeypatch):
    """The folder in which `jobs.record` logs tiles and finds its orders."""
    folder = tmp_path / "trace"
    folder.mkdir()
    monkeypatch.setenv("TRACE", str(folder))
    return folder
