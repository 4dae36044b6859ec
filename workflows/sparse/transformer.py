"""A neighbour graph as a step in a scikit-learn pipeline."""

from functools import partial
from typing import Any, Unpack

import numpy as np
import scipy.sparse

from pairmill.kernels.interop import array_on_card, on_host, to_host
from pairmill.pipeline.dataset import is_dask
from pairmill.pipeline.errors import InputError, check_choice, check_number
from pairmill.pipeline.options import RunOptions
from pairmill.pipeline.run import stage
from pairmill.workflows.chunks import takes_dask
from pairmill.workflows.sparse.index import Index
from pairmill.workflows.sparse.matrices import checked_matrices
from pairmill.workflows.sparse.metric_names import choose_metric

try:
    from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "KNeighborsTransformer needs scikit-learn: install pairmill[sklearn]"
    ) from error


class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Turns rows into a SciPy CSR graph of their nearest fitted rows, nearest first.

    As in scikit-learn, a fitted row is its own neighbour, so `mode="distance"` gives each row
    `n_neighbors + 1` entries, and `mode="connectivity"` gives it `n_neighbors` ones.
    `device`, `client` and `memory` are the options of every pairmill job. `n_jobs` is accepted for
    scikit-learn's sake, and changes nothing: a CPU search uses every core.
    """

    # For pickles from before these existed.
    p: float = 2
    n_jobs: int | None = None
    _indexed: tuple[tuple[Any, ...], Index] | None = None

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        metric: str = "euclidean",
        p: float = 2,
        n_jobs: int | None = None,
        device: Any = "auto",
        client: Any = None,
        memory: int | str | None = None,
    ) -> None:
        self.mode = mode
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.p = p
        self.n_jobs = n_jobs
        self.device = device
        self.client = client
        self.memory = memory

    def fit(self, X: Any, y: Any = None) -> "KNeighborsTransformer":
        return self._fit(X, self._options())

    def _fit(self, X: Any, options: RunOptions) -> "KNeighborsTransformer":
        check_choice("mode", self.mode, ("distance", "connectivity"))
        metric = choose_metric(self.metric, self.p).metric
        check_number("n_neighbors", self.n_neighbors, 1)
        if self.mode == "distance" and metric.largest_first:
            raise InputError(f"{self.metric} is not a distance; use mode='connectivity'")
        self._fitted = self._validate(X, options, reset=True)
        self.n_samples_fit_ = self._n_features_out = self._fitted.shape[0]
        self._indexed = None
        self._index()
        return self

    def _index(self) -> Index:
        """Built again after unpickling, or if a parameter that it depends on was set."""
        settings = self.metric, self.p, *self._options().values()
        if self._indexed is None or self._indexed[0] != settings:
            index = Index(self._fitted, metric=self.metric, p=self.p, **self._options())
            self._indexed = settings, index
        return self._indexed[1]

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_indexed": None}

    def transform(self, X: Any) -> scipy.sparse.csr_matrix:
        check_is_fitted(self)
        return self._graph(X, **self._options())

    def fit_transform(self, X: Any, y: Any = None) -> scipy.sparse.csr_matrix:
        if is_dask(X):  # or it would be staged twice
            return self._fitted_graph(X, **self._options())
        return self.fit(X, y).transform(X)

    @takes_dask("X")
    def _fitted_graph(self, X: Any, **options: Unpack[RunOptions]) -> scipy.sparse.csr_matrix:
        self._fit(X, options)
        return self._graph(self._fitted, **options)

    @takes_dask("X")
    def _graph(self, X: Any, **options: Unpack[RunOptions]) -> scipy.sparse.csr_matrix:
        if X is not self._fitted:
            X = self._validate(X, options, reset=False)
        k = self.n_neighbors + (self.mode == "distance")
        if k > self.n_samples_fit_:
            raise InputError(
                f"n_neighbors={self.n_neighbors} needs {k} fitted rows, "
                f"but n_samples = {self.n_samples_fit_}"
            )
        distances, indices = map(to_host, self._index().kneighbors(X, k=k, **options))
        values = distances if self.mode == "distance" else np.ones_like(distances)
        offsets = np.arange(0, indices.size + 1, k)
        shape = len(indices), self.n_samples_fit_
        return scipy.sparse.csr_matrix((values.ravel(), indices.ravel(), offsets), shape)

    def _options(self) -> RunOptions:
        return {"device": self.device, "client": self.client, "memory": self.memory}

    def _validate(self, X: Any, options: RunOptions, *, reset: bool) -> Any:
        if is_dask(X):  # scikit-learn would gather it
            metric = choose_metric(self.metric, self.p).metric
            staging = partial(stage, options=options)
            (matrix,) = checked_matrices([X], ["X"], metric, None, staging)
            described = X._meta if hasattr(X._meta, "columns") else matrix
            validate_data(self, described, reset=reset, skip_check_array=True)
            return matrix
        if array_on_card(X) is not None:  # scikit-learn would refuse it
            return validate_data(self, X, reset=reset, skip_check_array=True)
        return validate_data(self, on_host(X), reset=reset, accept_sparse=["csr", "csc", "coo"])

    def __sklearn_clone__(self) -> "KNeighborsTransformer":
        return type(self)(**self.get_params(deep=False))  # a Dask client cannot be deep-copied

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
