import numpy as np
import pytest


@pytest.fixture(scope="session")
def xp(device):
    """The array library whose arrays live on `device`."""
    if device == "cpu":
        return np
    import cupy

    return cupy


@pytest.fixture
def files(tmp_path):
    """Writes each text or bytes to a file, and gives the paths."""

    def write(*contents, suffix=".txt"):
        paths = [tmp_path / f"{name}{suffix}" for name in ("ref", "hyp", "third")[: len(contents)]]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return paths

    return write
