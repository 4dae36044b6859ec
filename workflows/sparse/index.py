"""Rows that are made ready once, and then searched many times."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from pairmill.kernels.interop import as_cupy, is_on_card, is_tensor
from pairmill.kernels.sparse.layouts import (
    MOST_COLUMNS,
    MOST_ENTRIES,
    Array,
    Csr,
    Targets,
    library_of,
)
from pairmill.kernels.sparse.metrics import Choice
from pairmill.pipeline.dataset import Dataset, is_dask
from pairmill.pipeline.errors import InputError
from pairmill.pipeline.job import Workspace
from pairmill.pipeline.options import RunOptions, check_options
from pairmill.pipeline.run import local_workspace, stage
from pairmill.workflows.cards import place_of
from pairmill.workflows.chunks import takes_dask
from pairmill.workflows.sparse.answers import Answers, arrays_on_card
from pairmill.workflows.sparse.features import column_names_of, in_order_of
from pairmill.workflows.sparse.job import (
    INDEXING_BYTES,
    QUERY_BYTES,
    SCREENED,
    Nearest,
    Reduction,
    SparseJob,
    density,
    index_whole,
    reduce_whole,
)
from pairmill.workflows.sparse.matrices import Matrix, checked_matrices, comparable
from pairmill.workflows.sparse.metric_names import choose_metric
from pairmill.workflows.sparse.request import Request

log = logging.getLogger("pairmill")

DIRECT_SECONDS = 1  # a longer search is the engine's, which shows progress and can be interrupted
_OF_THE_ENGINE = ("device", "client", "memory", "run_dir")  # if a search brings its own


class Index:
    """A copy of the rows of Y, ready for searching, in this process or on its card.

    Searches give what `kneighbors(X, Y)` and `radius_neighbors(X, Y)` give. The options `device`,
    `client` and `memory` hold for all of them. With a `client`, its workers keep the index.
    """

    def __init__(
        self,
        Y: Any,
        *,
        metric: str = "euclidean",
        p: float = 2,
        dtype: Any = None,
        **options: Unpack[RunOptions],
    ) -> None:
        check_options(options)
        if options.get("run_dir") is not None:
            raise InputError("a run directory serves one search; give run_dir to that search")
        self._choice, self._dtype, self._options = choose_metric(metric, p), dtype, options
        (card,) = arrays_on_card(Y)
        with place_of(card):
            rows = self._checked(Y, "Y", dtype, options)
            if not (is_dask(Y) or isinstance(Y, Matrix)):
                rows = replace(rows, csr=Csr(*(array.copy() for array in rows.csr)))
            self._rows, self._columns = rows, column_names_of(Y, "Y")
            # A small array of Y's kind and place, for results to follow.
            self._card = None if card is None else _token_of(card)
            self._built: dict[np.dtype, _Built] = {}
            self._built_for(rows.dtype)

    @property
    def shape(self) -> tuple[int, int]:
        return self._rows.shape

    def __repr__(self) -> str:
        return "<sparse.Index of {:,} × {:,}, by {}>".format(*self.shape, self._choice.name)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_built": {}}

    @takes_dask("X")
    def kneighbors(
        self, X: Any = None, *, k: int = 10, **options: Unpack[RunOptions]
    ) -> tuple[Any, Any]:
        """The (distances, indices) of the k nearest rows. Without X, of each row to the others."""
        with self._asking(X, options) as answers:
            return answers.neighbours(k)

    @takes_dask("X")
    def radius_neighbors(
        self, X: Any = None, *, radius: float, k: int | None = None, **options: Unpack[RunOptions]
    ) -> Any:
        """A CSR graph of the distances that are at most `radius`, and at most `k` in a row."""
        with self._asking(X, options) as answers:
            return answers.graph(radius, k)

    @contextmanager
    def _asking(self, X: Any, own: RunOptions) -> Iterator[Answers]:
        check_options(own)
        options = self._options | own
        card, *others = arrays_on_card(X, self._card)
        with place_of(card, *others):
            x = self._rows if X is None else self._queries(X, options)
            built = self._built_for(x.dtype)
            y = built.rows
            x, y = comparable([y, y] if _are_equal(x, y) else [x, y])
            kept = built.dataset if y is built.rows else None
            request = Request(x, y, self._choice, X is None, kept)
            moves = any(options.get(name) != self._options.get(name) for name in _OF_THE_ENGINE)
            at_once = (lambda reduction: None) if moves else partial(built.reduce, x, card)
            yield Answers(request, card, options, at_once)

    def _queries(self, X: Any, options: RunOptions) -> Matrix:
        is_wide = self._rows.dtype == np.float64
        x = self._checked(X, "X", np.float64 if is_wide else self._dtype, options)
        if x.width != self._rows.width:
            return x  # `comparable` refuses it
        return in_order_of(self._rows, x, self._columns, column_names_of(X, "X"))

    def _checked(self, given: Any, name: str, dtype: Any, options: RunOptions) -> Matrix:
        staging = partial(stage, options=options)
        return checked_matrices([given], [name], self._choice.metric, dtype, staging)[0]

    def _built_for(self, real: np.dtype) -> "_Built":
        """Queries in float64 make the search float64, and so need an index of their own."""
        if real not in self._built:
            rows = self._checked(self._rows, "Y", real, self._options)
            self._built[real] = _Built.of(rows, self._choice, self._options)
        return self._built[real]


@dataclass(frozen=True)
class _Built:
    """`targets` are absent where only the engine can search, which then keeps what it can."""

    rows: Matrix
    dataset: Dataset
    targets: Targets | None = None
    workspace: Workspace | None = None
    most_queries: float = 0

    @classmethod
    def of(cls, rows: Matrix, choice: Choice, options: RunOptions) -> "_Built":
        host = rows.on_host()
        built = cls(rows, Dataset(**host.csr._asdict()))
        if options.get("client") or not rows.height:
            return built
        workspace, entries = local_workspace(options, SCREENED), len(rows.csr.values)
        fits = options.get("memory") is None or entries * INDEXING_BYTES <= workspace.memory
        if fits and entries <= MOST_ENTRIES and rows.width <= MOST_COLUMNS:
            device = workspace.device
            job = SparseJob.of(
                Nearest(choice.name, False, 1, p=choice.p), host, host, built.dataset
            )
            most = getattr(job.rates, device) * DIRECT_SECONDS / rows.height
            with suppress(MemoryError):
                given = rows if device == "gpu" else host
                targets = index_whole(given, choice.metric, device, density(rows))
                if device == "gpu":  # other streams will read it too
                    library_of(targets.rows.values).cuda.get_current_stream().synchronize()
                return replace(built, targets=targets, workspace=workspace, most_queries=most)
        log.warning("warning: the index is too large to keep whole, so searches rebuild its parts")
        return built

    def reduce(self, x: Matrix, card: Any, reduction: Reduction) -> dict[str, Array] | None:
        targets, workspace = self.targets, self.workspace
        if targets is None or workspace is None:
            return None
        stays = card is not None and workspace.device == "gpu"
        result = x.height * reduction.row_bytes(self.rows.height, x.dtype.itemsize)
        needed = result + len(x.csr.values) * QUERY_BYTES
        if needed > workspace.scratch_bytes or (x.height > max(1, self.most_queries) and not stays):
            return None
        queries = None if x is self.rows else x if workspace.device == "gpu" else x.on_host()
        with place_of(card if stays else targets.rows.values, targets.rows.values):
            return reduce_whole(reduction, queries, targets, workspace)


def _token_of(array: Any) -> Any:
    return array.new_empty(1) if is_tensor(array) else as_cupy(np.zeros(1))


def _are_equal(x: Matrix, y: Matrix) -> bool:
    """Rows that meet themselves are prepared once, and a card sums each pair once."""
    if x.shape != y.shape or is_on_card(x.csr.values) != is_on_card(y.csr.values):
        return False
    return all(map(library_of(x.csr.values).array_equal, x.csr, y.csr))
