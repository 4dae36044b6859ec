import pytest

from pairmill.workflows.sparse import job


@pytest.fixture
def use_layout(monkeypatch):
    """Call with "postings" or "panels" to force that layout in this process."""

    def use(name):
        threshold = {"postings": 2, "panels": 0}[name]
        monkeypatch.setattr(job, "PANELS_FROM", {"gpu": threshold, "cpu": threshold})

    return use


@pytest.fixture
def upload():
    import cupy
    import cupyx.scipy.sparse

    def upload(x):
        arrays = tuple(map(cupy.asarray, (x.data, x.indices, x.indptr)))
        return cupyx.scipy.sparse.csr_matrix(arrays, shape=x.shape)

    return upload
