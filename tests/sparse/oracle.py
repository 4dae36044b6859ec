"""The dense definitions in float64, and the checks that hold results to them."""

import numpy as np
import scipy.sparse
from scipy.spatial.distance import cdist
from scipy.stats import entropy

RTOL = {np.dtype("float32"): 2e-4, np.dtype("float64"): 1e-9}
ATOL = 1e-12  # the oracle's own cosine is no better near 0
FURTHEST = {"jensenshannon": np.sqrt(np.log(2)), "kl_divergence": np.inf}


def allows_negatives(metric):
    return metric not in ("hellinger", "braycurtis", "jensenshannon", "kl_divergence")


def choose(metric):
    """The arguments that choose it. Minkowski with the default p would be Euclid."""
    return {"metric": metric, "p": 3 if metric == "minkowski" else 2}


def dense(matrix):
    return np.asarray(matrix.toarray() if scipy.sparse.issparse(matrix) else matrix, np.float64)


def distances(x, y, metric, p=3):
    x, y = dense(x), dense(x if y is None else y)
    with np.errstate(all="ignore"):
        if metric == "inner_product":
            return x @ y.T
        if metric in ("euclidean", "sqeuclidean", "manhattan", "chebyshev", "canberra", "hamming"):
            return cdist(x, y, metric.replace("manhattan", "cityblock"))
        if metric == "minkowski":
            return cdist(x, y, metric, p=p)
        if metric == "russellrao":
            return cdist(x != 0, y != 0, metric)
        if metric == "hellinger":
            roots = [np.sqrt(rows / rows.sum(axis=1, keepdims=True)) for rows in (x, y)]
            result = cdist(*roots) / np.sqrt(2)
        elif metric == "kl_divergence":
            result = np.array([entropy(row[None], y, axis=1) for row in x])
        elif metric == "jensenshannon":  # SciPy takes the root of rounding errors of either sign
            result = np.nan_to_num(cdist(x, y, metric))
        elif metric in ("jaccard", "dice"):
            result = cdist(x != 0, y != 0, metric)
        else:
            result = cdist(x, y, metric)
    blank_x, blank_y = (
        (rows == (rows[:, :1] if metric == "correlation" else 0)).all(axis=1) for rows in (x, y)
    )
    result[blank_x, :] = result[:, blank_y] = FURTHEST.get(metric, 1)
    result[np.ix_(blank_x, blank_y)] = 0
    return result


def assert_close(got, want, metric):
    # A sum of signed products is right relative to its terms, not to itself.
    slack = RTOL[got.dtype] / 100 * np.abs(want).max(initial=0) if metric == "inner_product" else 0
    slack += 1e-7 * (metric == "jensenshannon")
    np.testing.assert_allclose(got, want, rtol=RTOL[got.dtype], atol=ATOL + slack)


def assert_neighbours(found, indices, full, metric, *, alone):
    """Distinct, in order, at the stated distances, and swapped only between near-equal ones."""
    sign = -1 if metric == "inner_product" else 1
    keys = sign * full
    if alone:
        np.fill_diagonal(keys, np.inf)
    assert indices.min(initial=0) >= 0
    assert all(len(set(row)) == len(row) for row in indices.tolist())
    assert_close(sign * found, np.take_along_axis(keys, indices, 1), metric)
    assert_close(sign * found, np.sort(keys, axis=1)[:, : found.shape[1]], metric)
    nearer, further = sign * found[:, :-1], sign * found[:, 1:]
    assert ((nearer < further) | ((nearer == further) & (np.diff(indices, axis=1) > 0))).all()


def sample(height, width=60, density=0.1, *, seed=0, dtype=np.float32, signed=False):
    """Rows of uneven length, with an empty one, a constant one, duplicates and near duplicates."""
    random = np.random.default_rng(seed)
    rows = random.uniform(-2 * signed, 3, (height, width))
    rows *= random.random((height, width)) < density * random.uniform(0, 2, (height, 1))
    if height > 8:
        rows[[1, -1]], rows[2] = 0, 0.7
        rows[[3, -2]] = rows[0]
        rows[5] = rows[4] * random.uniform(1, 1.001, width)
    return scipy.sparse.csr_array(rows.astype(dtype))
