"""A neighbour graph as a step in a scikit-learn pipeline."""

from functools import partial
from typing import Any, Unpack

import numpy as np
import scipy.sparse

from pairmill.kernels.interop import array_on_card, on_host
from pairmill.kernels.sparse.metrics import METRICS
from pairmill.pipeline.dataset import is_dask
from pairmill.pipeline.errors import InputError, check_choice, check_number
from pairmill.pipeline.options import RunOptions
from pairmill.pipeline.run import stage
from pairmill.workflows.chunks import takes_dask
from pairmill.workflows.sparse.matrices import checked_matrices
from pairmill.workflows.sparse.metric_names import own_name
from pairmill.workflows.sparse.request import Request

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
    `device`, `client` and `memory` are the options of every pairmill job.
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        metric: str = "euclidean",
        device: Any = "auto",
        client: Any = None,
        memory: int | str | None = None,
    ) -> None:
        self.mode = mode
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.device = device
        self.client = client
        self.memory = memory

    def fit(self, X: Any, y: Any = None) -> "KNeighborsTransformer":
        return self._fit(X, self._options())

    def _fit(self, X: Any, options: RunOptions) -> "KNeighborsTransformer":
        check_choice("mode", self.mode, ("distance", "connectivity"))
        metric = METRICS[own_name(self.metric)]
        check_number("n_neighbors", self.n_neighbors, 1)
        if self.mode == "distance" and metric.largest_first:
            raise InputError(f"{self.metric} is not a distance; use mode='connectivity'")
        self._fitted = self._validate(X, options, reset=True)
        self.n_samples_fit_ = self._n_features_out = self._fitted.shape[0]
        return self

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
        request = Request.of(X, self._fitted, self.metric, None)
        k = self.n_neighbors + (self.mode == "distance")
        if k > self.n_samples_fit_:
            raise InputError(
                f"n_neighbors={self.n_neighbors} needs {k} fitted rows, "
                f"but n_samples = {self.n_samples_fit_}"
            )
        distances, indices = request.neighbours(request.nearest(k), options)
        values = distances if self.mode == "distance" else np.ones_like(distances)
        offsets = np.arange(0, indices.size + 1, k)
        return scipy.sparse.csr_matrix((values.ravel(), indices.ravel(), offsets), request.shape)

    def _options(self) -> RunOptions:
        return {"device": self.device, "client": self.client, "memory": self.memory}

    def _validate(self, X: Any, options: RunOptions, *, reset: bool) -> Any:
        if is_dask(X):  # scikit-learn would gather it
            metric, staging = METRICS[own_name(self.metric)], partial(stage, options=options)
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
