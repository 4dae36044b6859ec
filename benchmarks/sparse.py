"""Exact top-10 neighbours, beside a sparse product with top-k in PyTorch, CuPy or sparse_dot_topn.

On a GPU the matrix is on the card already. Times include checking it and building the index.
"""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import scipy.sparse
from scipy.spatial.distance import cdist
from scipy.stats import entropy
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from benchmarks.harness import Measurement, main, median_seconds, peak_bytes, real_file
from pairmill import sparse
from pairmill.kernels.interop import to_host
from pairmill.kernels.sparse.metrics import METRICS

K = 10
P = 3  # of minkowski
PEER_BLOCK = 4096  # queries in one product
CHECKED_QUERIES = 3
FURTHEST = {"jensenshannon": np.sqrt(np.log(2)), "kl_divergence": np.inf}  # from an empty row
# Rows, columns and entries in a row, for stand-ins.
SHAPES = {
    "names_trigram_counts": (86_877, 24_610, 27),
    "clinc_tfidf": (23_700, 7_233, 8),
    "ratings": (16_554, 10_506, 6),
}


def words(height: int, width: int, length: int) -> scipy.sparse.csr_array:
    """Counts whose columns are about as unevenly used as words are."""
    random = np.random.default_rng(0)
    ranks = (30 * (width / 30 + 1) ** random.random(height * length) - 30).astype(np.int64)
    columns, offsets = ranks * 1_000_003 % width, np.arange(height + 1) * length
    return tidy(
        scipy.sparse.csr_array((np.ones(len(ranks), "f4"), columns, offsets), (height, width))
    )


def load(name: str) -> tuple[scipy.sparse.csr_array, str]:
    path = real_file(f"sparse/{name}.npz")
    matrix = scipy.sparse.load_npz(path) if path else words(*SHAPES[name])
    if name.endswith("counts"):
        matrix = TfidfTransformer().fit_transform(matrix)
    return tidy(matrix), name if path else f"a stand-in for {name}"


def uniform(height: int, width: int, density: float) -> scipy.sparse.csr_array:
    values = np.random.default_rng(0).random((height, width), np.float32)
    return tidy(np.where(values < density, values, 0))


def tidy(matrix: Any) -> scipy.sparse.csr_array:
    matrix = scipy.sparse.csr_array(matrix, dtype=np.float32)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    matrix.indices, matrix.indptr = matrix.indices.astype("i4"), matrix.indptr.astype("i4")
    return matrix


def true_distances(x: scipy.sparse.csr_array, row: int, metric: str) -> np.ndarray:
    """From one row to all, by SciPy in float64."""
    x, width = x.astype(np.float64), x.shape[1]
    if metric in ("jaccard", "dice", "russellrao"):
        x.data[:] = 1
    elif metric == "hellinger":
        x = normalize(x, "l1").sqrt()
    ours, theirs = x[[row]].data, x[:, x[[row]].indices].toarray()
    dots, squares, sums = theirs @ ours, x.power(2).sum(axis=1), x.sum(axis=1)
    spreads, both = squares - sums**2 / width, squares + squares[row]
    rest = x.multiply(x[[row]].toarray() == 0).tocsr()
    rest.eliminate_zeros()
    others = np.diff(rest.indptr)

    def lumped(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Dense rows, with one column in place of all those that the query lacks."""
        return np.append(ours, 0)[None], np.column_stack([theirs, column])

    formulas = {
        "inner_product": lambda: dots,
        "sqeuclidean": lambda: both - 2 * dots,
        "euclidean": lambda: np.sqrt(np.abs(both - 2 * dots)),
        "manhattan": lambda: cdist(*lumped(rest.sum(axis=1)), "cityblock")[0],
        "cosine": lambda: 1 - dots / np.sqrt(squares * squares[row]),
        "correlation": lambda: (
            1 - (dots - sums * sums[row] / width) / np.sqrt(spreads * spreads[row])
        ),
        "hellinger": lambda: np.sqrt(np.abs(1 - dots)),
        "jaccard": lambda: 1 - dots / (both - dots),
        "dice": lambda: 1 - 2 * dots / both,
        "russellrao": lambda: 1 - dots / width,
        "minkowski": lambda: cdist(*lumped(rest.power(P).sum(axis=1) ** (1 / P)), metric, p=P)[0],
        "chebyshev": lambda: cdist(*lumped(rest.max(axis=1).toarray()), metric)[0],
        "canberra": lambda: cdist([ours], theirs, metric)[0] + others,
        "braycurtis": lambda: cdist(*lumped(rest.sum(axis=1)), metric)[0],
        "hamming": lambda: ((theirs != ours).sum(axis=1) + others) / width,
        "jensenshannon": lambda: cdist(*lumped(rest.sum(axis=1)), metric)[0],
        "kl_divergence": lambda: entropy(*lumped(rest.sum(axis=1)), axis=1),
    }
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(formulas[metric](), nan=FURTHEST.get(metric, 1), posinf=np.inf)


def check(y: Any, rows: np.ndarray, result: tuple[Any, Any], metric: str, *, alone: bool) -> None:
    """The queries are the first rows of y."""
    found, indices = map(to_host, result)
    sign = METRICS[metric].sign
    for row in rows:
        want = true_distances(y, row, metric)
        best = sign * np.sort(sign * (np.delete(want, row) if alone else want))[:K]
        np.testing.assert_allclose([found[row]] * 2, [want[indices[row]], best], 1e-4, 1e-6)


def cpu_repeats(x: scipy.sparse.csr_array) -> int:
    """A small search is over so soon that one slow thread would decide a median of three."""
    return 3 if x.shape[0] > 50_000 else 15


def checked_seconds(x: scipy.sparse.csr_array, metric: str, device: str, copies: int = 1) -> float:
    """With two copies, the search cannot know that its distances are symmetric."""
    given = [upload(x) if device == "gpu" else x.copy() for _ in range(copies)]
    options: Any = {"device": device, "quiet": True, "p": P if metric == "minkowski" else 2}
    search = partial(sparse.kneighbors, *given, k=K, metric=metric, **options)
    rows = np.random.default_rng(0).choice(np.flatnonzero(np.diff(x.indptr)), CHECKED_QUERIES)
    check(x, rows, search(), metric, alone=copies == 1)
    return median_seconds(search, 11 if device == "gpu" else cpu_repeats(x), warm_up=False)


def upload(x: scipy.sparse.csr_array) -> Any:
    import cupyx.scipy.sparse

    return cupyx.scipy.sparse.csr_matrix(x)


def pytorch_search(x: scipy.sparse.csr_array) -> Callable[[], object]:
    import torch

    unit = normalize(x)
    arrays = [torch.as_tensor(a, device="cuda") for a in (unit.indptr, unit.indices, unit.data)]
    targets = torch.sparse_csr_tensor(*arrays, x.shape)
    blocks = [
        torch.sparse_csr_tensor(part.indptr, part.indices, part.data, part.shape, device="cuda")
        for part in (unit[start : start + PEER_BLOCK] for start in range(0, x.shape[0], PEER_BLOCK))
    ]

    def best(block: Any) -> Any:
        # The two copies repay themselves several times over.
        return (targets @ block.to_dense().T.contiguous()).T.contiguous().topk(K, dim=1)

    return lambda: [best(block) for block in blocks]


def cupy_search(x: scipy.sparse.csr_array) -> Callable[[], object]:
    """With PyTorch's top-k where there is one, since CuPy's sorts the whole row."""
    import cupy

    targets = upload(normalize(x))
    blocks = [targets[start : start + PEER_BLOCK] for start in range(0, x.shape[0], PEER_BLOCK)]

    def best(products: Any) -> Any:
        if find_spec("torch"):
            import torch

            return torch.from_dlpack(products).topk(K, dim=1)
        return cupy.argpartition(-products, K, axis=1)[:, :K].copy()

    return lambda: [best((targets @ block.toarray().T).T) for block in blocks]


def topn_search(x: scipy.sparse.csr_array) -> Callable[[], object]:
    from sparse_dot_topn import sp_matmul_topn

    from pairmill.kernels.cores import core_count

    unit = scipy.sparse.csr_matrix(normalize(x))
    targets = unit.T.tocsr()
    return lambda: sp_matmul_topn(unit, targets, top_n=K, sort=True, n_threads=core_count())


PEERS = {
    "torch": ("PyTorch SpMM + topk", pytorch_search),
    "cupy": ("CuPy SpMM + topk", cupy_search),
    "sparse_dot_topn": ("sparse_dot_topn", topn_search),
}


def peer_figure(x: scipy.sparse.csr_array, package: str, device: str) -> dict[str, Any]:
    package = package if device == "gpu" else "sparse_dot_topn"
    if not find_spec(package):
        return {}
    name, prepare = PEERS[package]
    repeats = 1 if device == "gpu" else cpu_repeats(x)
    seconds = median_seconds(prepare(x), repeats, warm_up=device == "gpu")
    return {"peer": name, "peer_value": x.shape[0] ** 2 / seconds / 1e9}


def rate(
    workload: str, about: str, x: Any, device: str, seconds: float, peer: dict[str, Any]
) -> Measurement:
    speed = x.shape[0] ** 2 / seconds / 1e9
    return Measurement(workload, about, device, seconds, speed, "G pairs/s", **peer)


def one_query(y: scipy.sparse.csr_array, about: str, device: str) -> Measurement:
    """From the host and back, with a different row each time."""
    index = sparse.Index(y, metric="cosine", device=device)
    check(
        y, np.arange(CHECKED_QUERIES), index.kneighbors(y[:CHECKED_QUERIES]), "cosine", alone=False
    )
    queries = [y[[row]] for row in np.random.default_rng(0).choice(y.shape[0], 202)]
    peer = NearestNeighbors(n_neighbors=K, metric="cosine", n_jobs=-1).fit(y)
    seconds = median_seconds(lambda: index.kneighbors(queries.pop(), k=K), 191)
    theirs = median_seconds(lambda: peer.kneighbors(queries.pop()), 9)
    about, figures = f"top-{K} cosine in an Index of {about}", (1 / seconds, "queries/s")
    return Measurement("S one query", about, device, seconds, *figures, "scikit-learn", 1 / theirs)


def measure(device: str) -> Iterator[Measurement]:
    names, about = load("names_trigram_counts")
    peer = peer_figure(names, "torch", device)
    for metric in sorted(METRICS, key="cosine".__ne__) if device == "gpu" else ["cosine"]:
        seconds = checked_seconds(names, metric, device)
        workload = "S1" if metric == "cosine" else f"S1 {metric}"
        its = peer if METRICS[metric].is_plain and metric != "braycurtis" else {}  # no product
        yield rate(workload, f"top-{K} {metric}, {about}", names, device, seconds, its)
    if device == "gpu":
        seconds = checked_seconds(names, "cosine", device, copies=2)
        yield rate("S1 two matrices", "top-10 cosine, in a copy", names, device, seconds, peer)

    yield one_query(names, about, device)

    height = 20_000 if device == "gpu" else 5_000
    others = {"S2": load("clinc_tfidf"), "S ratings": load("ratings")} | {
        f"S {density:.0%} dense": (uniform(height, 1000, density), f"random {height:,} × 1,000")
        for density in (0.1, 0.5)
    }
    for workload, (x, about) in others.items():
        seconds = checked_seconds(x, "cosine", device)
        peer = peer_figure(x, "cupy", device)
        yield rate(workload, f"top-{K} cosine, {about}", x, device, seconds, peer)


def tenfold(device: str) -> Iterator[Measurement]:
    """Hashed features from the host; then some of them, under a budget that they do not fit."""
    y = words(10**6 if device == "gpu" else 200_000, 2**24, 27)
    too_little = (y.data.nbytes + y.indices.nbytes) * 9 // 10
    sparse.kneighbors(y[:100], metric="cosine", device=device)  # compiles
    yield hashed("S hashed", y, y, {"device": device})
    yield hashed("S past the budget", y[:20_000], y, {"device": device, "memory": too_little})


def hashed(workload: str, x: Any, y: Any, options: Any) -> Measurement:
    results, times = [], []

    def search() -> None:
        results.append(sparse.kneighbors(x, y, k=K, metric="cosine", quiet=True, **options))

    device = options["device"]
    peak = peak_bytes(lambda: times.append(median_seconds(search, 1, warm_up=False)), device)
    check(y, np.array([x.shape[0] - 1]), results[0], "cosine", alone=False)
    about = (
        f"{x.shape[0]:,} × {y.shape[0]:,} random rows of 2^24 columns, peak {peak / 1e6:,.0f} MB"
    )
    if "memory" in options:
        about += f", budget {options['memory'] / 1e6:,.0f} MB"
    speed = x.shape[0] * y.shape[0] / times[0] / 1e9
    return Measurement(workload, about, device, times[0], speed, "G pairs/s")


if __name__ == "__main__":
    main(measure, tenfold)
