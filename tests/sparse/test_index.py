"""An index gives what the functions give, without building anything again."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from pairmill import InputError, sparse
from pairmill.kernels import back_end
from pairmill.workflows.sparse import index as indexing
from pairmill.workflows.sparse.request import Request
from tests.sparse import oracle
from tests.sparse.test_neighbours import MANY, assert_same

X, Y = oracle.sample(9, seed=1), oracle.sample(MANY)
FEW = Y[:200]


def answers(kneighbors, radius_neighbors, *given, **options):
    graphs = [radius_neighbors(*given, radius=0.9, k=k, **options) for k in (None, 3)]
    found = [array for k in (5, 40) for array in kneighbors(*given, k=k, **options)]
    return found + [array for it in graphs for array in (it.indptr, it.indices, it.data)]


def of_index(index, *given, **options):
    return answers(index.kneighbors, index.radius_neighbors, *given, **options)


def of_functions(*given, **options):
    return answers(sparse.kneighbors, sparse.radius_neighbors, *given, **options)


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "minkowski"])
def test_searches_build_nothing_and_change_no_bit(device, monkeypatch, metric):
    options = oracle.choose(metric) | {"device": device}
    want, index = of_functions(X, Y, **options), sparse.Index(Y, **options)
    one = of_functions(X[[4]], Y, **options)
    monkeypatch.delattr(back_end("sparse", device), "arrange")
    monkeypatch.delattr(Request, "job")
    assert_same(of_index(index, X), want)
    assert_same(of_index(index, X[[4]]), one)


def test_without_queries_a_row_leaves_out_itself(device):
    index = sparse.Index(FEW, device=device)
    assert_same(of_index(index), of_functions(FEW, device=device))
    assert_same(of_index(index, FEW), of_functions(FEW, FEW, device=device))


def test_long_searches_share_what_the_engine_built(device, monkeypatch):
    monkeypatch.setattr(indexing, "DIRECT_SECONDS", 0)
    monkeypatch.delattr(indexing, "reduce_whole")
    index, want = sparse.Index(Y, device=device), of_functions(X, Y, device=device)
    index.kneighbors(X)
    monkeypatch.delattr(back_end("sparse", device), "arrange")
    assert_same(of_index(index, X), want)


def test_a_cluster_or_a_run_directory_serves_it(client, tmp_path):
    want = sparse.kneighbors(X, FEW, device="cpu")
    assert_same(sparse.Index(FEW, device="cpu", client=client).kneighbors(X), want)
    assert_same(sparse.Index(FEW, device="cpu").kneighbors(X, run_dir=tmp_path / "run"), want)
    assert any((tmp_path / "run").iterdir())


def test_either_side_may_be_in_dask():
    x, y = (da.from_array(side.toarray(), chunks=(50, -1)) for side in (X, FEW))
    assert_same(
        sparse.Index(y, device="cpu").kneighbors(x), sparse.kneighbors(X, FEW, device="cpu")
    )


def test_rows_beyond_the_budget_or_32_bits_are_searched_in_parts(caplog):
    index = sparse.Index(Y, device="cpu", memory=2**18)
    assert "too large to keep whole" in caplog.text
    assert_same(index.kneighbors(X), sparse.kneighbors(X, Y, device="cpu"))
    wide = scipy.sparse.csr_array(([1.0, 1, 1], [5, 2**33, 2**33], [0, 1, 2, 3]), (3, 2**40))
    assert sparse.Index(wide, device="cpu").kneighbors(wide[[2]], k=3)[1].tolist() == [[1, 2, 0]]


@pytest.mark.parametrize(("own", "asked"), [("f4", "f8"), ("f8", "f4")])
@pytest.mark.parametrize("dtype", [None, "float32"])
def test_types_mix_as_in_the_functions(own, asked, dtype):
    x, y, options = X.astype(asked), FEW.astype(own), {"dtype": dtype, "device": "cpu"}
    assert_same(sparse.Index(y, **options).kneighbors(x), sparse.kneighbors(x, y, **options))


def test_it_outlives_changes_to_its_rows_and_a_pickle(device):
    y, want = FEW.copy(), of_functions(X, FEW, device=device)
    index = sparse.Index(y, device=device)
    y.data[:] = 1
    assert_same(of_index(index, X), want)
    assert_same(of_index(pickle.loads(pickle.dumps(index)), X), want)


def test_threads_can_share_it(device):
    index = sparse.Index(Y, device=device)
    with ThreadPoolExecutor(3) as threads:
        found = list(threads.map(lambda row: index.kneighbors(X[[row]])[1], range(9)))
    np.testing.assert_array_equal(np.vstack(found), index.kneighbors(X)[1])


def test_a_frames_columns_are_paired_by_name():
    index = sparse.Index(pd.DataFrame({"a": [1, 0], "b": [0, 1]}), device="cpu")
    assert index.kneighbors(pd.DataFrame({"b": [1], "a": [0]}), k=1)[1].tolist() == [[1]]


def test_no_rows_on_either_side(device):
    assert sparse.Index(FEW, device=device).kneighbors(X[:0])[1].shape == (0, 10)
    assert sparse.Index(Y[:0], device=device).radius_neighbors(X, radius=1).shape == (9, 0)


def test_bad_questions():
    index = sparse.Index(X, metric="hellinger", device="cpu")
    assert repr(index) == "<sparse.Index of 9 × 60, by hellinger>"
    for given, k, message in [
        (X[:, :5], 1, "X has 5 and Y has 60"),
        (-X, 1, "X, row 0, column .* is negative"),
        (X, 10, "k is 10, but Y has only 9"),
    ]:
        with pytest.raises(InputError, match=message):
            index.kneighbors(given, k=k)
    with pytest.raises(InputError, match="give run_dir to that search"):
        sparse.Index(X, run_dir="run")


@pytest.mark.gpu
@pytest.mark.parametrize("place", ["gpu", "cpu"])
def test_results_are_on_the_card_if_either_side_is(upload, place):
    want = of_functions(X, FEW, device=place)
    for x, y in [(upload(X), FEW), (X, upload(FEW)), (upload(X), upload(FEW))]:
        for ours, theirs in zip(of_index(sparse.Index(y, device=place), x), want, strict=True):
            np.testing.assert_array_equal(ours.get(), theirs)


@pytest.mark.gpu
def test_an_index_of_a_tensor_gives_tensors():
    torch = pytest.importorskip("torch")
    found = sparse.Index(torch.tensor(FEW.toarray(), device="cuda")).kneighbors(X)[1]
    np.testing.assert_array_equal(found.cpu(), sparse.kneighbors(X, FEW, device="gpu")[1])
