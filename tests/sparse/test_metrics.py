"""Every metric against its definition, and the cases that the expanded form gets wrong."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from pairmill import InputError, sparse
from pairmill.kernels.sparse.metrics import METRICS, Form, Metric
from tests.sparse import oracle

TRUE_DISTANCES = [
    name for name in METRICS if name not in ("inner_product", "russellrao", "kl_divergence")
]
CANCELLING = [name for name, metric in METRICS.items() if metric.cancels]


@pytest.fixture
def matrix_of(device, use_layout):
    use_layout("postings")

    def matrix_of(x, y=None, metric="euclidean", dtype=np.float32, **p):
        chosen = oracle.choose(metric) | p
        return sparse.pairwise_distances(x, y, dtype=dtype, device=device, **chosen)

    return matrix_of


@pytest.mark.parametrize(
    ("metric", "dtype"),
    [(name, "float32") for name in METRICS]
    + [(name, "float64") for name in ("manhattan", "correlation", "hellinger", "jaccard")]
    + [(name, "float64") for name, metric in METRICS.items() if not metric.is_plain],
)
def test_metric_matches_its_definition(matrix_of, metric, dtype):
    signed = oracle.allows_negatives(metric)
    x, y = (oracle.sample(n, 90, 0.3, seed=n, dtype=dtype, signed=signed) for n in (37, 150))
    got = matrix_of(x, y, metric, dtype)
    assert got.dtype == dtype
    oracle.assert_close(got, oracle.distances(x, y, metric), metric)


@settings(max_examples=120)
@given(
    rows=arrays(
        np.float32,
        st.tuples(st.integers(1, 6), st.integers(1, 7)),
        elements=st.sampled_from([0, 0, 0, 1, -1, 0.125, 3.5, 1024, 1024.5, -(2.0**-20)]),
    ),
    metric=st.sampled_from(list(METRICS)),
)
def test_small_awkward_matrices(device, rows, metric):
    rows = rows if oracle.allows_negatives(metric) else np.abs(rows)
    got = sparse.pairwise_distances(rows, device=device, **oracle.choose(metric))
    oracle.assert_close(got, oracle.distances(rows, None, metric), metric)


@pytest.mark.parametrize("metric", TRUE_DISTANCES)
def test_matrix_is_symmetric_and_identical_rows_are_at_exactly_zero(matrix_of, metric):
    got = matrix_of(oracle.sample(40, 300, 0.4), metric=metric)
    assert (got == got.T).all()
    assert (got >= 0).all()
    assert not got.diagonal().any()
    assert got[0, 3] == got[0, -2] == got[1, -1] == 0


def test_small_cosine_is_not_clamped(matrix_of):
    assert matrix_of([[1, 0.01]], [[1, 0]], "cosine")[0, 0] == pytest.approx(4.9996e-5, rel=1e-4)


@pytest.mark.parametrize("metric", CANCELLING)
@pytest.mark.parametrize("width", [5, 3000])
def test_nearly_equal_rows_keep_their_digits(matrix_of, metric, width):
    random = np.random.default_rng(1)
    base = random.uniform(1, 2, width)
    noise = random.normal(size=(6, width)) * 10.0 ** -np.arange(-0.0, 6)[:, None] / 10
    rows = np.vstack([base, base + noise]).astype(np.float32)
    got, want = matrix_of(rows, metric=metric), oracle.distances(rows, None, metric)
    np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-15)


@pytest.mark.parametrize("metric", CANCELLING)
def test_a_large_common_part_does_not_drown_the_rest(matrix_of, metric):
    rows = oracle.sample(20, 40, 0.3).toarray()
    rows[:, :30] += 10_000
    got, want = matrix_of(rows, metric=metric), oracle.distances(rows, None, metric)
    np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-15)


@pytest.mark.parametrize("metric", ["cosine", "hellinger", "jaccard", "dice", "braycurtis"])
def test_empty_rows(matrix_of, metric):
    assert matrix_of([[0, 0]], [[0, 0], [3, 0]], metric).tolist() == [[0, 1]]
    assert matrix_of([[3, 0]], [[0, 0]], metric).tolist() == [[1]]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_correlation_with_constant_rows(matrix_of, dtype):
    got = matrix_of([[0.1] * 3, [0] * 3, [1, 2, 0]], metric="correlation", dtype=dtype)
    assert got.tolist() == [[0, 0, 1], [0, 0, 1], [1, 1, 0]]


def test_correlation_counts_the_zeros(matrix_of):
    assert matrix_of([[1, 0, 0, 0]], [[0, 1, 0, 0]], "correlation") == pytest.approx(4 / 3)


def test_russell_rao_has_no_forced_zero_and_any_value_is_true(matrix_of):
    assert (
        matrix_of([[1, 0, 1, 0], [-0.2, 0, 7, 0]], metric="russellrao").tolist() == [[0.5] * 2] * 2
    )


def test_hellinger_normalises_rows(matrix_of):
    got = matrix_of([[1, 3, 0]], [[10, 30, 0], [0, 0, 2], [5, 0, 0]], "hellinger")
    assert got[0] == pytest.approx([0, 1, 0.5**0.5], abs=1e-6)


@pytest.mark.parametrize(("dtype", "size"), [("f4", 1e-30), ("f4", 1e30), ("f8", 1e-250)])
def test_scaled_metrics_ignore_the_rows_magnitude(matrix_of, dtype, size):
    rows = np.array([[3.0, 4, 0], [0, 4, 3]])
    got = matrix_of(rows * size, rows, "correlation", dtype)
    np.testing.assert_allclose(got, oracle.distances(rows, None, "correlation"), atol=1e-6)


def test_squares_that_underflow_do_not_lose_the_distance(matrix_of):
    assert matrix_of([[3e-25, 0]], [[0, 4e-25]])[0, 0] / 5e-25 == pytest.approx(1)


def test_a_new_metric_needs_only_its_declaration(matrix_of, monkeypatch):
    monkeypatch.setitem(METRICS, "tanimoto", Metric(Form(gap=1), Form(gap=1, product=1)))
    x = oracle.sample(12, density=0.5).toarray() + np.eye(12, 60)
    products = oracle.distances(x, None, "inner_product")
    want = 1 - products / (products.diagonal()[:, None] + products.diagonal() - products)
    oracle.assert_close(matrix_of(x, metric="tanimoto"), want, "tanimoto")


@pytest.mark.parametrize("metric", ["correlation", "russellrao"])
def test_columns_beyond_32_bits_count_in_the_width(matrix_of, metric):
    width = 2**40
    columns = [5, 2**33 + 5, 2**33 + 5, width - 1]
    x = scipy.sparse.csr_array(([1.0, 1, 1, 1], columns, [0, 2, 4]), shape=(2, width))
    want = {"correlation": 1 - (1 - 4 / width) / (2 - 4 / width), "russellrao": 1 - 1 / width}
    assert matrix_of(x, metric=metric, dtype="f8")[0, 1] == pytest.approx(want[metric], abs=1e-14)


@pytest.mark.parametrize("p", [0.25, 1, 1.1, 2, 7.3, 40, np.inf])
def test_minkowski_with_any_power(device, p):
    x, y = (oracle.sample(n, 40, 0.2, seed=n, signed=True) / 2 for n in (12, 300))
    want, options = oracle.distances(x, y, "minkowski", p), {"metric": "minkowski", "p": p}
    oracle.assert_close(sparse.pairwise_distances(x, y, device=device, **options), want, "")
    found = sparse.kneighbors(x, y, device=device, **options)
    oracle.assert_neighbours(*found, want, "", alone=False)


@pytest.mark.parametrize(
    ("value", "options", "message"),
    [
        (1, {"metric": "minkowski", "p": 0}, "p is 0; it must be from 0.25 to 64, or infinite"),
        (1, {"metric": "minkowski", "p": np.nan}, "p is nan"),
        (1, {"metric": "minkowski", "p": "3"}, "p is '3'; it must be a number"),
        (1, {"p": 1}, "the metric is euclidean; only minkowski takes p"),
        (1e4, {"metric": "minkowski", "p": 10}, "row 0, column 1: .* use dtype float64"),
        (-1, {"metric": "braycurtis"}, "row 0, column 1: -1 is negative"),
        (-1, {"metric": "jensenshannon"}, "row 0, column 1: -1 is negative"),
        (-1, {"metric": "kl_divergence"}, "row 0, column 1: -1 is negative"),
    ],
)
def test_what_a_metric_cannot_take(value, options, message):
    with pytest.raises(InputError, match=message):
        sparse.pairwise_distances(np.float32([[0, value]]), **options)


def test_kl_divergence_is_finite_where_the_target_has_all_the_querys_columns(matrix_of):
    rows = [[1, 3, 0], [2, 2, 4], [0, 0, 0], [1, 1e-42, 0]]  # the last has a subnormal float32
    got = matrix_of(rows, metric="kl_divergence")
    oracle.assert_close(got, oracle.distances(np.float32(rows), None, "kl_divergence"), "")
    assert np.isfinite(got).astype(int).tolist() == [
        [1, 1, 0, 1],
        [0, 1, 0, 0],
        [0, 0, 1, 0],
        [1, 1, 0, 1],
    ]
    assert not got.diagonal().any()


def test_chebyshev_when_a_column_that_is_no_peak_decides(matrix_of):
    assert matrix_of([[3, 2, 0]], [[0, -2, 3], [3, 2, 0.5]], "chebyshev").tolist() == [[4, 0.5]]
