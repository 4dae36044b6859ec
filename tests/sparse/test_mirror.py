"""A large matrix against itself, where a card sums each pair's product once."""

import numpy as np
import pytest
import scipy.sparse

from pairmill import sparse
from pairmill.kernels.interop import to_host
from pairmill.kernels.sparse.metrics import METRICS
from tests.sparse import oracle
from tests.sparse.test_neighbours import assert_same

pytestmark = pytest.mark.gpu


@pytest.fixture
def gpu():
    return pytest.importorskip("pairmill.kernels.sparse.gpu")


@pytest.fixture
def rows(gpu):
    """Makes a matrix just tall enough to be mirrored, with many ties, duplicates and empty rows."""

    def rows(dtype=np.float32, signed=True):
        height = gpu.MIRRORED_FROM * gpu.range_size(np.dtype(dtype)) + 77
        random = np.random.default_rng(0)
        x = scipy.sparse.random_array((height, 300), density=0.015, dtype=dtype, rng=random).tocsr()
        x.data = np.ceil(x.data * 8) * random.choice([-0.1 if signed else 0.1, 0.3], x.nnz)
        return x.astype(dtype)[random.integers(height, size=height)]

    return rows


@pytest.fixture
def check(gpu, upload, monkeypatch):
    """Holds a search to one that does not mirror, bit for bit."""

    def check(x, *, mirrored=True, twice=False, place=upload, **options):
        given, outcomes, mirror = [place(x)] * (1 + twice), [], gpu._mirror

        def watched(*arguments):
            outcomes.append(mirror(*arguments))
            return outcomes[-1]

        def search(mirror):
            monkeypatch.setattr(gpu, "_mirror", mirror)
            return list(map(to_host, sparse.kneighbors(*given, device="gpu", **options)))

        got, want = search(watched), search(lambda *_: False)
        assert outcomes == [mirrored]
        assert_same(got, want)
        return got

    return check


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_metric(rows, check, metric, dtype):
    x = rows(dtype, signed=oracle.allows_negatives(metric))
    found, indices = check(
        x, twice=True, mirrored=not METRICS[metric].walk, **oracle.choose(metric)
    )
    some = slice(0, None, x.shape[0] // 3)
    full = oracle.distances(x[some], x, metric)
    oracle.assert_neighbours(found[some], indices[some], full, metric, alone=False)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("k", [3, 31, 32])
def test_a_row_leaves_out_itself(rows, check, k, metric):
    indices = check(rows(), k=k, metric=metric)[1]
    assert not (indices == np.arange(len(indices))[:, None]).any()


def test_rows_from_the_host(rows, check):
    check(rows(), place=lambda x: x)


def test_mirroring_is_given_up_where_each_row_is_nearer_than_the_last(rows, check):
    height = rows().shape[0]
    x = scipy.sparse.diags_array(np.linspace(2, 1, height, dtype=np.float32), format="csr")
    assert check(x, k=5, mirrored=False)[1][0].tolist() == list(range(height - 1, height - 6, -1))


def test_mirroring_is_given_up_where_most_rows_are_duplicates(rows, check):
    x = rows()
    check(x[np.arange(x.shape[0]) % 7], mirrored=False)


def test_inboxes_stay_within_the_budget(rows, check):
    x = rows()
    check(x, memory=800 * x.shape[0], mirrored=False)  # enough for the index alone
