"""The public functions of `pairmill.sparse`."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Unpack

import numpy as np

from pairmill.kernels.sparse.layouts import MOST_ENTRIES, Array
from pairmill.pipeline.options import RunOptions, check_options
from pairmill.pipeline.run import resident_workspace
from pairmill.workflows.cards import place_of
from pairmill.workflows.chunks import takes_dask
from pairmill.workflows.files.names import PathLike
from pairmill.workflows.files.npy_output import check_out
from pairmill.workflows.sparse.answers import Answers, arrays_on_card
from pairmill.workflows.sparse.job import (
    INDEXING_BYTES,
    QUERY_BYTES,
    Reduction,
    density,
    index_whole,
    reduce_whole,
)
from pairmill.workflows.sparse.request import Request


@takes_dask("X", "Y")
def pairwise_distances(
    X: Any,
    Y: Any = None,
    *,
    metric: str = "euclidean",
    p: float = 2,
    dtype: Any = None,
    out: PathLike | None = None,
    **options: Unpack[RunOptions],
) -> Any:
    """The distance from every row of X to every row of Y, or of X.

    X and Y are sparse or dense matrices: on the host, on a card or in Dask. The result is float32
    if both are, otherwise float64, unless `dtype` says which. It is on a card if X or Y is.
    `p` is the power of "minkowski".

    With `out`, the distances are streamed to that `.npy` file and returned as a read-only map.
    """
    check_out(out)
    with _asking(X, Y, metric, p, dtype, options) as answers:
        if out is None:
            return answers.matrix()
        answers.request.save_matrix(out, options)
        return np.load(out, mmap_mode="r")


@takes_dask("X", "Y")
def kneighbors(
    X: Any,
    Y: Any = None,
    *,
    k: int = 10,
    metric: str = "euclidean",
    p: float = 2,
    dtype: Any = None,
    **options: Unpack[RunOptions],
) -> tuple[Any, Any]:
    """The (distances, indices) of the k nearest rows of Y, for every row of X.

    Nearest come first, and ties go to the lower index. For "inner_product", nearest means largest.
    Without Y, the rows of X are searched, and each leaves out itself but not its duplicates.
    Inputs and types are as for `pairwise_distances`.
    """
    with _asking(X, Y, metric, p, dtype, options) as answers:
        return answers.neighbours(k)


@takes_dask("X", "Y")
def radius_neighbors(
    X: Any,
    Y: Any = None,
    *,
    radius: float,
    k: int | None = None,
    metric: str = "euclidean",
    p: float = 2,
    dtype: Any = None,
    **options: Unpack[RunOptions],
) -> Any:
    """A CSR graph of the distances that are at most `radius`; for "inner_product", at least.

    Each row lists its nearest first, and at most `k` of them. A distance of 0 is stored. Without Y,
    a row leaves out itself. The graph is SciPy's, or cupyx's if X or Y is on a card.
    """
    with _asking(X, Y, metric, p, dtype, options) as answers:
        return answers.graph(radius, k)


@contextmanager
def _asking(
    x: Any, y: Any, metric: str, p: float, dtype: Any, options: RunOptions
) -> Iterator[Answers]:
    """If an input is on a card, that card is current meanwhile."""
    check_options(options)
    card, *others = arrays_on_card(x, y)
    with place_of(card, *others):
        request = Request.of(x, y, metric, dtype, options=options, p=p)
        yield Answers(request, card, options, partial(_on_card, request, card, options))


def _on_card(
    request: Request, card: Any, options: RunOptions, reduction: Reduction
) -> dict[str, Array] | None:
    """The result without leaving the inputs' card, or None if the engine must make it."""
    x, y = request.x, request.y
    if card is None or len(y.csr.values) > MOST_ENTRIES:
        return None
    workspace = resident_workspace(options)
    needed = len(y.csr.values) * INDEXING_BYTES + len(x.csr.values) * QUERY_BYTES
    if workspace is None or needed > workspace.memory:
        return None
    targets = index_whole(y, reduction.formula, "gpu", density(x))
    return reduce_whole(reduction, None if x is y else x, targets, workspace)
