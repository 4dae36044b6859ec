"""The public functions of `pairmill.sparse`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Unpack

import numpy as np

from pairmill.kernels.interop import array_on_card, as_cupy
from pairmill.kernels.sparse.layouts import MOST_ENTRIES, Array, library_of
from pairmill.pipeline.options import RunOptions, check_options
from pairmill.pipeline.run import resident_workspace
from pairmill.workflows.cards import beside, place_of
from pairmill.workflows.chunks import takes_dask
from pairmill.workflows.files.names import PathLike
from pairmill.workflows.files.npy_output import check_out
from pairmill.workflows.sparse.job import Reduction, reduce_in_place
from pairmill.workflows.sparse.request import Request


@takes_dask("X", "Y")
def pairwise_distances(
    X: Any,
    Y: Any = None,
    *,
    metric: str = "euclidean",
    dtype: Any = None,
    out: PathLike | None = None,
    **options: Unpack[RunOptions],
) -> Any:
    """The distance from every row of X to every row of Y, or of X.

    X and Y are sparse or dense matrices: on the host, on a card or in Dask. The result is float32
    if both are, otherwise float64, unless `dtype` says which. It is on a card if X or Y is.

    With `out`, the distances are streamed to that `.npy` file and returned as a read-only map.
    """
    check_out(out)
    with _asking(X, Y, metric, dtype, options) as (request, card):
        if out is not None:
            request.save_matrix(out, options)
            return np.load(out, mmap_mode="r")
        result = _on_card(request, request.everything(), card, options)
        return beside(result["distances"] if result else request.matrix(options), card)


@takes_dask("X", "Y")
def kneighbors(
    X: Any,
    Y: Any = None,
    *,
    k: int = 10,
    metric: str = "euclidean",
    dtype: Any = None,
    **options: Unpack[RunOptions],
) -> tuple[Any, Any]:
    """The (distances, indices) of the k nearest rows of Y, for every row of X.

    Nearest come first, and ties go to the lower index. For "inner_product", nearest means largest.
    Without Y, the rows of X are searched, and each leaves out itself but not its duplicates.
    Inputs and types are as for `pairwise_distances`.
    """
    with _asking(X, Y, metric, dtype, options) as (request, card):
        nearest = request.nearest(k)
        if result := _on_card(request, nearest, card, options):
            distances, indices = result["distances"], result["indices"]
        else:
            distances, indices = request.neighbours(nearest, options)
        return beside(distances, card), beside(indices, card)


@takes_dask("X", "Y")
def radius_neighbors(
    X: Any,
    Y: Any = None,
    *,
    radius: float,
    metric: str = "euclidean",
    dtype: Any = None,
    **options: Unpack[RunOptions],
) -> Any:
    """A CSR graph of the distances that are at most `radius`; for "inner_product", at least.

    Each row lists its nearest first, and a distance of 0 is stored. Without Y, a row leaves out
    itself. The graph is SciPy's, or cupyx's if X or Y is on a card.
    """
    with _asking(X, Y, metric, dtype, options) as (request, card):
        within = request.within(radius)
        if pairs := _on_card(request, within, card, options):
            xp = library_of(pairs["rows"])
            offsets = xp.searchsorted(pairs["rows"], xp.arange(request.x.height + 1))
            arrays = pairs["distances"], pairs["indices"], offsets
        else:
            graph = request.graph(within, options)
            if card is None:
                return graph
            arrays = graph.data, graph.indices, graph.indptr
        import cupyx.scipy.sparse

        return cupyx.scipy.sparse.csr_matrix(tuple(map(as_cupy, arrays)), shape=request.shape)


@contextmanager
def _asking(
    x: Any, y: Any, metric: str, dtype: Any, options: RunOptions
) -> Iterator[tuple[Request, Any]]:
    """The request, and an input array that is on a card, if any; that card is then current."""
    check_options(options)
    card, *others = [array for array in map(array_on_card, (x, y)) if array is not None] or [None]
    with place_of(card, *others):
        yield Request.of(x, y, metric, dtype, options=options), card


def _on_card(
    request: Request, reduction: Reduction, card: Any, options: RunOptions
) -> dict[str, Array] | None:
    """The result without leaving the inputs' card, or None if the engine must make it."""
    too_large = len(request.y.csr.values) > MOST_ENTRIES
    if card is None or too_large or 0 in request.shape:
        return None
    if (workspace := resident_workspace(options)) is None:
        return None
    try:
        return reduce_in_place(reduction, request.x, request.y, workspace)
    except MemoryError:
        return None
