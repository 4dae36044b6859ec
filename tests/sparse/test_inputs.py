"""What the functions accept, and how they refuse the rest."""

import copy

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from pairmill import InputError, sparse
from tests.sparse import oracle


def distances(*matrices, **options):
    return sparse.pairwise_distances(*matrices, device="cpu", **options)


def untidy(x, *, repeats=True):
    """The same matrix with each row reversed, a stored zero, and every entry in two halves."""
    columns, values, offsets = [], [], [0]
    for row in x.toarray():
        listed = [*row.nonzero()[0][::-1], *np.flatnonzero(row == 0)[:1]] * (1 + repeats)
        columns += listed
        values += [row[column] / (1 + repeats) for column in listed]
        offsets.append(len(columns))
    return scipy.sparse.csr_array((np.array(values, x.dtype), columns, offsets), x.shape)


def wide_indices(x):
    x = x.copy()
    x.indices, x.indptr = x.indices.astype(np.int64), x.indptr.astype(np.int64)
    return x


def stale_flags(x):
    x = untidy(x)
    x.has_canonical_format = True
    return x


FORMS = {
    **{name: lambda x, f=name: x.asformat(f) for name in ("csc", "coo", "lil", "dok", "dia")},
    "bsr": lambda x: x.tobsr((2, 3)),
    "matrix": scipy.sparse.csr_matrix,
    "untidy": untidy,
    "untidy coo": lambda x: untidy(x).tocoo(),
    "untidy csc": lambda x: untidy(x.T).T,
    "stale flags": stale_flags,
    "int64": wide_indices,
    "dense": lambda x: x.toarray(),
    "fortran": lambda x: x.toarray(order="F"),
    "big-endian": lambda x: x.toarray().astype(">f4"),
    "frame": lambda x: pd.DataFrame(x.toarray()),
    "sparse frame": lambda x: pd.DataFrame(x.toarray()).astype(pd.SparseDtype("float32", 0)),
}


@pytest.mark.parametrize("metric", ["hellinger", "jaccard"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_canonical_result_and_is_left_alone(form, metric):
    x = oracle.sample(20, 30)
    given = FORMS[form](x)
    before = copy.deepcopy(given)
    got = distances(given, metric=metric)
    np.testing.assert_array_equal(got, distances(x, metric=metric), strict=True)
    for name in ("data", "indices", "indptr", "row", "col"):
        if isinstance(getattr(before, name, None), np.ndarray):
            np.testing.assert_array_equal(getattr(given, name), getattr(before, name))


def test_no_entries_at_all(device):
    found, indices = sparse.kneighbors(scipy.sparse.csr_array((3, 5)), k=2, device=device)
    assert not found.any()
    assert indices.tolist() == [[1, 2], [0, 2], [0, 1]]


@pytest.mark.parametrize(
    ("x", "y", "asked", "want"),
    [
        ("f4", "f4", None, "f4"),
        ("f2", "f4", None, "f4"),
        ("f4", "f8", None, "f8"),
        ("i1", "f4", None, "f8"),
        ("?", "u8", None, "f8"),
        ("i8", "f8", "float32", "f4"),
        ("f4", "f4", float, "f8"),
    ],
)
def test_types(x, y, asked, want):
    got = distances(np.eye(2, dtype=x), np.eye(2, dtype=y), metric="manhattan", dtype=asked)
    np.testing.assert_array_equal(got, np.array([[0, 2], [2, 0]], want), strict=True)


@pytest.mark.parametrize(("dtype", "total"), [("int8", 200), ("bool", 1)])
def test_repeated_entries_neither_wrap_nor_make_a_truth_two(dtype, total):
    x = scipy.sparse.coo_array((np.array([100, 100]).astype(dtype), ([0, 0], [0, 0])), (1, 1))
    assert distances(x, [[0]]).item() == total


def with_value(value, dtype=np.float32):
    x = np.eye(4, dtype=dtype)
    x[2, 1] = value
    return scipy.sparse.csr_array(x)


def spoiled(array, at, value, layout="csr"):
    x = scipy.sparse.eye_array(4, format=layout)
    getattr(x, array)[at] = value
    return x


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (with_value(np.nan), {}, "X, row 2, column 1: the value is NaN"),
        (with_value(np.nan).toarray(), {"metric": "dice"}, "row 2, column 1: the value is NaN"),
        (with_value(-np.inf), {}, "row 2, column 1: the value is infinite"),
        (with_value(1e60, float), {"dtype": "f4"}, "row 2, column 1: .* infinite as a float32"),
        (with_value(1e20), {}, "row 2, column 1: .*powers overflow; use dtype float64"),
        (with_value(-1), {"metric": "hellinger"}, "row 2, column 1: -1 is negative"),
        (with_value(1j, complex), {}, "row 2: the values are complex"),
        (with_value(1j, complex).toarray(), {}, "row 2: the values are complex"),
        (spoiled("indptr", 2, 0), {}, "row 1: indptr is broken"),
        (spoiled("indptr", 0, 1), {}, "row 0: indptr is broken"),
        (spoiled("indptr", 4, 99), {}, "row 3: indptr is broken"),
        (spoiled("indptr", 2, -5, "csc"), {}, "column 1: indptr is broken"),
        (spoiled("indices", 3, 4), {}, "row 3: index 4 is outside 0 to 3"),
        (spoiled("indices", 1, -1, "bsr"), {}, "block row 1: index -1 is outside"),
        (spoiled("col", 1, 7, "coo"), {}, "row 1: column 7 is outside"),
        (np.ma.masked_equal(np.diag([1, 5]), 5), {}, "row 1: a value is masked"),
        (np.eye(4), {"Y": np.eye(5)}, "columns differ: X has 4 and Y has 5"),
        (np.eye(4), {"k": 4}, "k is 4, but X has only 3 candidate rows"),
        (np.eye(4), {"Y": np.eye(4), "k": 5}, "k is 5, but Y has only 4"),
        (np.eye(4), {"k": 0}, "1 or more"),
        (np.eye(4), {"k": 1.5}, "whole number"),
        (np.eye(4), {"metric": "cosin"}, "unknown metric 'cosin'; choose from"),
        (np.eye(4), {"dtype": "int32"}, "choose float32 or float64"),
        (np.ones(4), {}, r"two dimensions, so give one row as row.reshape\(1, -1\)"),
        ("x.npz", {}, "X is a file's name; load it first"),
        ([[1, 2], [3]], {}, "not a matrix of numbers"),
        ([["a"], ["b"]], {}, "not numbers"),
        (scipy.sparse.coo_array((9 * 10**11, 3)), {}, "900,000,000,000 rows"),
    ],
)
def test_bad_input_names_its_place_and_cause(x, options, message):
    with pytest.raises(InputError, match=message):
        sparse.kneighbors(x, **{"k": 1, "device": "cpu"} | options)


@pytest.mark.parametrize("radius", [-1, float("nan"), "2", None])
def test_bad_radius(radius):
    with pytest.raises(InputError, match="radius is"):
        sparse.radius_neighbors(np.eye(2), radius=radius)


def test_results_that_cannot_fit_are_refused_before_any_work(tmp_path):
    x = scipy.sparse.csr_array((10**7, 2))
    with pytest.raises(InputError, match="stream them to a file"):
        distances(x)
    with pytest.raises(InputError, match="are free"):
        distances(x, out=tmp_path / "d.npy")
    with pytest.raises(InputError, match="lower k"):
        sparse.kneighbors(x, k=10**7 - 1)
    assert not list(tmp_path.iterdir())


def test_streamed_distances_equal_those_in_memory(tmp_path):
    x, y = oracle.sample(90), oracle.sample(400, seed=1)
    mapped = distances(x, y, out=tmp_path / "d.npy", memory="100kB")
    assert isinstance(mapped, np.memmap)
    np.testing.assert_array_equal(mapped, distances(x, y))


@pytest.mark.parametrize(("metric", "want"), [("l2", 5), ("l1", 7), ("cityblock", 7)])
def test_scikit_learns_names_for_metrics(metric, want):
    assert distances([[3, 0]], [[0, 4]], metric=metric).tolist() == [[want]]
    step = sparse.KNeighborsTransformer(n_neighbors=1, metric=metric, device="cpu")
    assert step.fit_transform([[3, 0], [0, 4]])[0, 1] == want
