import pickle

import numpy as np
import pytest
from sklearn import neighbors
from sklearn.base import clone
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_blobs
from sklearn.manifold import TSNE, trustworthiness
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from pairmill import InputError
from pairmill.kernels.sparse import cpu
from pairmill.sparse import KNeighborsTransformer

POINTS = make_blobs(90, 5, centers=3, random_state=0)[0]


def test_scikit_learns_own_checks():
    results = check_estimator(KNeighborsTransformer(device="cpu"), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 30


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
def test_the_graph_is_scikit_learns(device, mode):
    ours = KNeighborsTransformer(mode=mode, n_neighbors=4, device=device).fit(POINTS[:60])
    theirs = neighbors.KNeighborsTransformer(mode=mode, n_neighbors=4).fit(POINTS[:60])
    got, want = ours.transform(POINTS[40:]), theirs.transform(POINTS[40:])
    np.testing.assert_array_equal(got.indptr, want.indptr)
    np.testing.assert_array_equal(got.indices, want.indices)
    np.testing.assert_allclose(got.data, want.data)
    assert list(ours.get_feature_names_out()) == list(theirs.get_feature_names_out())


@pytest.mark.filterwarnings("error::sklearn.exceptions.EfficiencyWarning")
def test_dbscan_and_tsne_take_the_graph():
    graph = KNeighborsTransformer(n_neighbors=40, device="cpu")
    labels = make_pipeline(graph, DBSCAN(2.5, metric="precomputed")).fit_predict(POINTS)
    assert labels.tolist() == DBSCAN(2.5).fit_predict(POINTS).tolist()
    assert labels.max() == 2
    embed = TSNE(metric="precomputed", init="random", perplexity=10, max_iter=300, random_state=0)
    assert trustworthiness(POINTS, make_pipeline(graph, embed).fit_transform(POINTS)) > 0.85


def test_a_clone_shares_the_client(client):
    assert clone(KNeighborsTransformer(client=client)).client is client


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "inner_product"}, "not a distance"),
        ({"mode": "weights"}, "unknown mode"),
        ({"n_neighbors": 90}, "needs 91 fitted rows"),
    ],
)
def test_bad_parameters(options, message):
    with pytest.raises(InputError, match=message):
        KNeighborsTransformer(**options).fit_transform(POINTS)


def test_scikit_learns_arguments_and_one_index_for_all_transforms(monkeypatch):
    arguments = {"metric": "minkowski", "p": 3, "n_jobs": -1}
    ours = KNeighborsTransformer(device="cpu", **arguments).fit(POINTS)
    theirs = neighbors.KNeighborsTransformer(**arguments).fit(POINTS)
    copy = pickle.loads(pickle.dumps(ours)).set_params(p=1)
    assert copy.transform(POINTS[:1]).data[1] == pytest.approx(
        np.sort(abs(POINTS - POINTS[0]).sum(1))[1]
    )
    monkeypatch.delattr(cpu, "arrange")
    np.testing.assert_allclose(ours.transform(POINTS[:9]).data, theirs.transform(POINTS[:9]).data)
