"""A checked question about two matrices, which the functions and the commands both ask."""

import math
import numbers
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from pairmill.kernels.ragged import offsets_of
from pairmill.kernels.sparse.metrics import METRICS
from pairmill.pipeline.errors import InputError, check_number
from pairmill.pipeline.job import Result, Tile
from pairmill.pipeline.options import RunOptions
from pairmill.pipeline.run import concatenate, run
from pairmill.workflows.allocation import allocate
from pairmill.workflows.sparse.job import Everything, Nearest, Reduction, SparseJob, Within
from pairmill.workflows.sparse.matrices import Matrix, as_matrices
from pairmill.workflows.sparse.metric_names import own_name


@dataclass(frozen=True)
class Request:
    """`y` is `x` where no second matrix was given."""

    x: Matrix
    y: Matrix
    metric: str
    alone: bool

    @classmethod
    def of(
        cls, x: Any, y: Any, metric: str, dtype: Any, names: tuple[str, str] = ("X", "Y")
    ) -> "Request":
        metric = own_name(metric)
        given = [x] if y is None or y is x else [x, y]
        matrices = as_matrices(given, list(names[: len(given)]), METRICS[metric], dtype)
        return cls(matrices[0], matrices[-1], metric, alone=y is None)

    @property
    def shape(self) -> tuple[int, int]:
        return self.x.height, self.y.height

    @property
    def dtype(self) -> np.dtype:
        return self.x.csr.values.dtype

    def everything(self) -> Everything:
        return Everything(self.metric, leaves_out_self=False)

    def nearest(self, k: int) -> Nearest:
        check_number("k", k, 1)
        count, candidates = int(k), max(0, self.y.height - self.alone)
        if count > candidates:
            why = ", since a row is not its own neighbour" if self.alone else ""
            raise InputError(
                f"k is {count:,}, but {self.y.name} has only {candidates:,} candidate rows{why}"
            )
        return Nearest(self.metric, self.alone, count)

    def within(self, radius: object) -> Within:
        if isinstance(radius, bool) or not isinstance(radius, numbers.Real) or math.isnan(radius):
            raise InputError(f"radius is {radius!r}; it must be a number")
        if radius < 0 and not METRICS[self.metric].largest_first:
            raise InputError(f"radius is {radius}, but no {self.metric} distance is negative")
        return Within(self.metric, self.alone, float(radius))

    def tiles(self, reduction: Reduction, options: RunOptions) -> Iterator[tuple[Tile, Result]]:
        """Results for runs of queries, in order."""
        x = self.x.on_host()
        return run(SparseJob.of(reduction, x, x if self.y is self.x else self.y.on_host()), options)

    def matrix(self, options: RunOptions) -> np.ndarray:
        advice = 'stream them to a file with out="distances.npy"'
        [matrix] = allocate(self.shape, [self.dtype], advice)
        for tile, result in self.tiles(self.everything(), options):
            matrix[tile.rows.start : tile.rows.stop] = result["distances"]
        return matrix

    def neighbours(self, nearest: Nearest, options: RunOptions) -> tuple[np.ndarray, np.ndarray]:
        advice = "lower k, or let `pairmill knn` stream them to a table"
        distances, indices = allocate((self.x.height, nearest.k), [self.dtype, np.int64], advice)
        for tile, result in self.tiles(nearest, options):
            rows = slice(tile.rows.start, tile.rows.stop)
            distances[rows], indices[rows] = result["distances"], result["indices"]
        return distances, indices

    def graph(self, within: Within, options: RunOptions) -> scipy.sparse.csr_array:
        try:
            pairs = concatenate(self.tiles(within, options))
        except MemoryError as error:
            advice = "choose a tighter radius, or let `pairmill knn` stream them to a table"
            raise MemoryError(f"too many pairs are within the radius; {advice}") from error
        if not pairs:
            return scipy.sparse.csr_array(self.shape, dtype=self.dtype)
        offsets = offsets_of(np.bincount(pairs["rows"], minlength=self.x.height))
        if offsets[-1] < 2**31:  # or SciPy widens the indices to match
            offsets = offsets.astype(np.int32)
        return scipy.sparse.csr_array((pairs["distances"], pairs["indices"], offsets), self.shape)
