"""Matrices that are already on a card."""

import numpy as np
import pytest

from pairmill import InputError, sparse
from pairmill.workflows.sparse import matrices
from pairmill.workflows.sparse.request import Request
from tests.sparse import oracle
from tests.sparse.test_inputs import untidy

pytestmark = pytest.mark.gpu


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


def test_results_are_made_and_left_on_the_card(cupy, upload, monkeypatch):
    x = oracle.sample(70)
    want = [sparse.pairwise_distances(x, device="gpu"), *sparse.kneighbors(x, device="gpu")]
    graph = sparse.radius_neighbors(x, radius=3, device="gpu")
    monkeypatch.delattr(Request, "job")
    for given in (upload(x), cupy.asarray(x.toarray())):
        got = [sparse.pairwise_distances(given, x), *sparse.kneighbors(given)]
        for ours, theirs in zip(got, want, strict=True):
            np.testing.assert_array_equal(ours.get(), theirs, strict=True)
        found = sparse.radius_neighbors(given, radius=3)
        for name in ("indptr", "indices", "data"):
            np.testing.assert_array_equal(getattr(found, name).get(), getattr(graph, name))


def test_what_exceeds_the_budget_goes_through_the_engine_and_comes_back(upload):
    x = oracle.sample(200)
    found = sparse.kneighbors(upload(x), memory="100kB")[1]
    np.testing.assert_array_equal(found.get(), sparse.kneighbors(x, device="gpu")[1])
    assert sparse.radius_neighbors(upload(x), radius=np.inf, memory="1MB").nnz == 200 * 199


@pytest.mark.parametrize("repeats", [False, True])
def test_untidy_matrices_are_tidied_but_not_changed(upload, repeats):
    x = oracle.sample(30)
    messy = untidy(x, repeats=repeats)
    given = upload(messy)
    got = sparse.pairwise_distances(given, metric="jaccard").get()
    np.testing.assert_array_equal(got, sparse.pairwise_distances(x, metric="jaccard", device="gpu"))
    np.testing.assert_array_equal(given.indices.get(), messy.indices)


@pytest.mark.parametrize("index", [np.int32, np.int64])
@pytest.mark.parametrize("flaw", [None, "zero", "repeat", "descent", "unused"])
def test_only_a_flawless_matrix_skips_the_slow_checks(upload, monkeypatch, index, flaw):
    x = oracle.sample(9, 200, 0.5)
    given, at = upload(x), x.indptr[2] + 70  # in a row that fills every column
    given.indptr, given.indices = given.indptr.astype(index), given.indices.astype(index)
    if flaw is None:
        monkeypatch.delattr(matrices, "_canonical")
    elif flaw == "zero":
        given.data[at] = 0
    elif flaw == "unused":
        given.indptr[-2:] -= 1
    else:
        given.indices[at] -= 1 if flaw == "repeat" else 9
    got = Request.of(given, None, "jaccard", None).x.on_host().csr
    want = given.get()
    want.prune()
    want.sum_duplicates()
    want.eliminate_zeros()
    for ours, theirs in zip(got, (want.indptr, want.indices, want.data), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_other_formats(upload):
    x = oracle.sample(30)
    got = sparse.pairwise_distances(upload(x.T.tocsr()).T)
    np.testing.assert_array_equal(got.get(), sparse.pairwise_distances(x, device="gpu"))


@pytest.mark.parametrize(
    ("array", "at", "value", "message"),
    [
        ("data", 2, np.nan, "row 2, column 2: the value is NaN"),
        ("data", 3, -1e200, "row 3, column 3: -1e.200 is beyond"),
        ("data", 0, np.inf, "row 0, column 0: the value is infinite"),
        ("indices", 2, 4, "row 2: index 4 is outside"),
        ("indices", 2, -1, "row 2: index -1 is outside"),
        ("indptr", 2, 0, "row 1: indptr is broken"),
        ("indptr", 0, 1, "row 0: indptr is broken"),
        ("indptr", 2, -(2**30), "row 1: indptr is broken"),
        ("indptr", 2, 2**30, "row 1: indptr is broken"),
        ("indptr", 4, 5, "row 3: indptr is broken"),
    ],
)
def test_bad_input_names_the_row(upload, array, at, value, message):
    x = upload(oracle.scipy.sparse.eye_array(4, format="csr"))
    getattr(x, array)[at] = value
    with pytest.raises(InputError, match=message):
        sparse.kneighbors(x, k=1)


def test_tensors_come_back_as_tensors():
    torch = pytest.importorskip("torch")
    x = oracle.sample(30)
    with torch.cuda.stream(torch.cuda.Stream()):
        found, indices = sparse.kneighbors(torch.tensor(x.toarray(), device="cuda"))
        assert found.is_cuda
        np.testing.assert_array_equal(indices.cpu(), sparse.kneighbors(x, device="gpu")[1])
