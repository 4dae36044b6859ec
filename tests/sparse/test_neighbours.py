"""The reductions, and that their answers do not depend on how the work is cut."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse

from pairmill import sparse
from pairmill.kernels.sparse.metrics import METRICS
from pairmill.pipeline.job import Rates, Workspace
from pairmill.workflows.sparse.job import SparseJob
from pairmill.workflows.sparse.request import Request
from tests.sparse import oracle

MANY = 4500  # more than one range of targets on either back end


@pytest.fixture
def tile_pairs(tile_seconds, monkeypatch):
    """Call with the number of pairs that a tile should have."""

    def cut(pairs):
        monkeypatch.setattr(SparseJob, "rates", Rates(gpu=1, cpu=1))
        tile_seconds(pairs)

    return cut


def everything(x, y=None, *, metric="euclidean", radius=3.0, **options):
    graph = sparse.radius_neighbors(x, y, radius=radius, metric=metric, **options)
    capped = sparse.radius_neighbors(x, y, radius=radius, k=4, metric=metric, **options)
    return [
        *(capped.indptr, capped.indices, capped.data),
        sparse.pairwise_distances(x, y, metric=metric, **options),
        *sparse.kneighbors(x, y, k=7, metric=metric, **options),
        *sparse.kneighbors(x, y, k=45, metric=metric, **options),
        *(graph.indptr, graph.indices, graph.data),
    ]


def assert_same(got, want):
    for ours, theirs in zip(got, want, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_the_neighbour_check_allows_only_swaps_of_near_equals():
    full = np.array([[1.0, 1.00001, 2.0]])

    def check(found, indices):
        oracle.assert_neighbours(np.float32([found]), np.array([indices]), full, "", alone=False)

    check([1.0, 1.00001], [1, 0])
    for wrong in [([1, 2], [0, 2]), ([1, 1], [0, 0]), ([1, 1], [0, 2]), ([1, 1], [1, 0])]:
        with pytest.raises(AssertionError):
            check(*wrong)


@pytest.mark.parametrize("metric", METRICS)
def test_neighbours_match_the_oracle(device, metric):
    signed = oracle.allows_negatives(metric)
    x, y = (oracle.sample(n, 400, 0.03, seed=n, signed=signed) for n in (12, MANY))
    found, indices = sparse.kneighbors(x, y, k=10, device=device, **oracle.choose(metric))
    assert (found.dtype, indices.dtype, indices.shape) == (np.float32, np.int64, (12, 10))
    oracle.assert_neighbours(found, indices, oracle.distances(x, y, metric), metric, alone=False)


@pytest.mark.parametrize("k", [1, 32, 33, 97, 700, MANY])
def test_any_k_is_the_start_of_the_sorted_row(device, k):
    x, y = oracle.sample(3, seed=1, density=0.05), oracle.sample(MANY, density=0.05)
    full = sparse.pairwise_distances(x, y, device=device)
    order = np.argsort(full, axis=1, kind="stable")[:, :k]
    got = sparse.kneighbors(x, y, k=k, device=device)
    assert_same(got, [np.take_along_axis(full, order, 1), order])


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("layout", ["postings", "panels"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_cpu_skips_only_panels_without_a_neighbour(use_layout, metric, layout, dtype):
    """The full matrix skips none. Rows drift, so that panels' sizes and means differ."""
    use_layout(layout)
    signed = oracle.allows_negatives(metric)
    y = oracle.sample(MANY, 24, 0.3, dtype=dtype, signed=signed).toarray()
    y[:, :2] += np.linspace(-9 * signed, 9, MANY, dtype=dtype)[:, None]
    y[1000:1400, 2] += 1e4  # here the sums cancel
    x, options = y[::37], oracle.choose(metric) | {"device": "cpu"}
    full = sparse.pairwise_distances(x, y, **options)
    sign = METRICS[metric].sign
    order = np.argsort(sign * full, axis=1, kind="stable")[:, :3]
    nearest = np.take_along_axis(full, order, 1)
    assert_same(sparse.kneighbors(x, y, k=3, **options), [nearest, order])
    radius = np.sort(nearest[:, -1])[len(x) // 2]
    graph = sparse.radius_neighbors(x, y, radius=float(radius), **options)
    assert np.diff(graph.indptr).tolist() == (sign * full <= sign * radius).sum(axis=1).tolist()


@pytest.mark.parametrize("metric", ["cosine", "inner_product", "russellrao"])
@pytest.mark.parametrize("k", [1, 6, 30])
def test_the_first_limit_loses_no_tie_and_does_not_count_the_row_itself(metric, k):
    x = oracle.sample(MANY, 40, signed=True).rint()
    keys = METRICS[metric].sign * sparse.pairwise_distances(x[:300], x, metric=metric, device="cpu")
    np.fill_diagonal(keys, np.inf)
    indices = sparse.kneighbors(x, k=k, metric=metric, device="cpu")[1]
    np.testing.assert_array_equal(indices[:300], np.argsort(keys, axis=1, kind="stable")[:, :k])


@pytest.mark.parametrize("k", [4, 59])
def test_a_row_leaves_out_itself_but_not_its_duplicates(device, k):
    x = oracle.sample(60, density=0.3, dtype=np.float64)
    found, indices = sparse.kneighbors(x, k=k, device=device)
    oracle.assert_neighbours(found, indices, oracle.distances(x, None, "euclidean"), "", alone=True)
    assert indices[[0, 3, 58], :2].tolist() == [[3, 58], [0, 58], [0, 3]]


def test_a_row_finds_itself_when_given_twice(device):
    assert sparse.kneighbors(x := np.eye(3), x, k=1, device=device)[1].tolist() == [[0], [1], [2]]


def test_more_duplicates_than_k_give_the_lowest_indices(device):
    y = np.tile(np.float32([[0.3, 0, 0.9], [0, 0, 0]]), (MANY, 1))
    found, indices = sparse.kneighbors(y[:2], y, k=3, metric="cosine", device=device)
    assert not found.any()
    assert indices.tolist() == [[0, 2, 4], [1, 3, 5]]


@pytest.mark.parametrize("metric", ["euclidean", "correlation"])
def test_a_neighbour_need_share_no_column(device, metric):
    y = np.float32([[-50, 9, 0, 0], [0, 0, 0.1, 0], [-9, 0, 0, 9]])
    indices = sparse.kneighbors(np.float32([[1, 0, 0, 0]]), y, k=1, metric=metric, device=device)[1]
    assert indices.tolist() == [[1]]


def test_neighbours_among_rows_with_a_large_common_part(device):
    x = oracle.sample(200, 30).toarray()
    x[:, :3] += 1e5
    found, indices = sparse.kneighbors(x, k=5, device=device)
    oracle.assert_neighbours(found, indices, oracle.distances(x, None, "euclidean"), "", alone=True)


@pytest.mark.parametrize(
    ("metric", "radius"),
    [("euclidean", r) for r in (0, 3, np.inf)]
    + [("jaccard", 0.9), ("inner_product", 0), ("minkowski", 2.5), ("chebyshev", 2)]
    + [("kl_divergence", r) for r in (1e38, np.inf)],
)
@pytest.mark.parametrize("k", [None, 6, 1000])
def test_radius_keeps_exactly_the_matrix_entries_within_it(device, metric, radius, k):
    x = oracle.sample(300, 40, signed=oracle.allows_negatives(metric))
    sign, options = METRICS[metric].sign, oracle.choose(metric) | {"device": device}
    keys = sign * sparse.pairwise_distances(x, **options)
    graph = sparse.radius_neighbors(x, radius=radius, k=k, **options)
    assert (graph.format, graph.shape) == ("csr", (300, 300))
    assert graph.nnz > 0
    for row, line in enumerate(keys):
        order = np.argsort(line, kind="stable")
        want = order[(line[order] <= sign * radius) & (order != row)][:k]
        entries = slice(*graph.indptr[row : row + 2])
        assert_same(
            [graph.indices[entries].astype(int), graph.data[entries]], [want, sign * line[want]]
        )


def test_radius_spans_ranges_of_targets(device):
    x, y = oracle.sample(4, seed=2), oracle.sample(MANY)
    full = sparse.pairwise_distances(x, y, device=device)
    graph = sparse.radius_neighbors(x, y, radius=4, device=device)
    np.testing.assert_array_equal(graph.toarray(), np.where(full <= 4, full, 0))


def test_no_rows_and_no_pairs(device):
    none, some = np.zeros((0, 3)), np.eye(3)
    assert sparse.pairwise_distances(none, some, device=device).shape == (0, 3)
    assert sparse.pairwise_distances(some, none, device=device).shape == (3, 0)
    assert sparse.kneighbors(none, some, k=2, device=device)[1].shape == (0, 2)
    assert sparse.radius_neighbors(some, none, radius=1, device=device).shape == (3, 0)
    assert sparse.radius_neighbors(some, radius=1, device=device).nnz == 0


@pytest.mark.parametrize(("metric", "dtype"), [("euclidean", "float32"), ("manhattan", "float64")])
def test_panels_give_the_bits_that_postings_give(device, use_layout, metric, dtype):
    x, y = (oracle.sample(n, 21, 0.5, seed=n, dtype=dtype, signed=True) for n in (140, 270))
    results = []
    for layout, memory in [("postings", None), ("panels", None), ("panels", "1MB")]:
        use_layout(layout)
        results.append(everything(x, y, metric=metric, radius=7, device=device, memory=memory))
    assert_same(results[1], results[0])
    assert_same(results[2], results[0])


@pytest.mark.parametrize("metric", ["manhattan", "chebyshev"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_empty_columns_change_no_bit_on_a_cpu(use_layout, metric, dtype):
    """A narrow matrix is indexed by counting, and a wide one by sorting."""
    use_layout("postings")
    narrow = [oracle.sample(n, 40, 0.2, seed=n).astype(dtype) for n in (300, MANY)]
    wide = [
        scipy.sparse.csr_array((m.data, m.indices, m.indptr), (m.shape[0], 2**20)) for m in narrow
    ]
    assert_same(*(everything(*pair, metric=metric, device="cpu") for pair in (narrow, wide)))


@pytest.mark.parametrize("metric", ["euclidean", "inner_product", "chebyshev", "kl_divergence"])
def test_tiling_changes_no_bit(device, tile_pairs, metric):
    x = oracle.sample(100, signed=oracle.allows_negatives(metric))
    whole = everything(x, metric=metric, device=device)
    tile_pairs(1200)
    assert_same(everything(x, metric=metric, device=device), whole)


def test_a_cluster_changes_no_bit(client, tile_pairs):
    x = oracle.sample(100)
    whole = everything(x, device="cpu")
    tile_pairs(1200)
    assert_same(everything(x, device="cpu", client=client), whole)


def test_a_run_directory_serves_the_same_answer_again(tmp_path):
    x = oracle.sample(50)
    for _ in range(2):
        got = sparse.kneighbors(x, device="cpu", run_dir=tmp_path / "run")
        assert_same(got, sparse.kneighbors(x, device="cpu"))


def test_targets_larger_than_the_budget(device):
    x, y = oracle.sample(20, seed=3), oracle.sample(3000)
    memory = 2**17
    assert y.data.nbytes + y.indices.nbytes > memory
    request = Request.of(x, y, "euclidean", None)
    job = SparseJob.of(request.nearest(7), request.x, request.y)
    assert job.plan(1e12, Workspace(device, memory)).blocks > 10
    got = sparse.kneighbors(x, y, k=7, device=device, memory=memory)
    assert_same(got, sparse.kneighbors(x, y, k=7, device=device))


def test_a_million_hashed_rows_need_memory_only_for_their_entries(device):
    height, width, length = 10**6, 2**26, 3
    columns = np.sort(np.random.default_rng(0).integers(width, size=(height, length)), axis=1)
    arrays = np.ones(columns.size, np.float32), columns.ravel(), np.arange(height + 1) * length
    y = scipy.sparse.csr_array(arrays, (height, width))
    chosen = [0, 765_432, height - 1]
    sparse.kneighbors(y[:2], k=1, device=device)  # compiling is not measured
    tracemalloc.start()
    found, indices = sparse.kneighbors(y[chosen], y, k=2, device=device)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert indices[:, 0].tolist() == chosen
    assert (found[:, 0] == 0).all()
    assert (found[:, 1] >= 2).all()
    assert peak < 150 * y.nnz


@pytest.mark.parametrize(
    ("file", "metric"), [("clinc_tfidf.npz", "cosine"), ("ratings.npz", "correlation")]
)
def test_real_matrices(device, data, file, metric):
    y = scipy.sparse.load_npz(data / "sparse" / file)[:4200]
    x = y[::140]
    found, indices = sparse.kneighbors(x, y, metric=metric, device=device)
    oracle.assert_neighbours(found, indices, oracle.distances(x, y, metric), metric, alone=False)
