"""A checked question about two matrices, which the functions and the commands both ask."""

import math
import numbers
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from pairmill.kernels.ragged import offsets_of
from pairmill.kernels.sparse.metrics import Choice, Metric, Scaling, Walk
from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.errors import InputError, check_number, warn
from pairmill.pipeline.job import Result
from pairmill.pipeline.options import RunOptions
from pairmill.pipeline.run import concatenate, run, stage, write
from pairmill.workflows.allocation import filled
from pairmill.workflows.files.names import PathLike
from pairmill.workflows.files.npy_output import MatrixWriter
from pairmill.workflows.files.output import destination
from pairmill.workflows.sparse.features import ColumnNames, column_names_of, in_order_of
from pairmill.workflows.sparse.job import Everything, Nearest, Reduction, SparseJob, Within
from pairmill.workflows.sparse.matrices import Matrix, as_matrices
from pairmill.workflows.sparse.metric_names import choose_metric
from pairmill.workflows.sparse.write import Labels, neighbour_writer, write_graph, write_nearest


@dataclass(frozen=True)
class Request:
    """`y` is `x` where no second matrix was given. An index has `y` as the dataset `kept` too."""

    x: Matrix
    y: Matrix
    choice: Choice
    alone: bool
    kept: Dataset | None = None

    def __post_init__(self) -> None:
        if _is_undefined_for_empty_rows(self.choice.metric):
            _warn_of_empty_rows(self.x, self.y, self.choice.name)

    @classmethod
    def of(
        cls,
        x: Any,
        y: Any,
        metric: str,
        dtype: Any,
        names: tuple[str, str] = ("X", "Y"),
        options: RunOptions | None = None,
        columns: tuple[ColumnNames, ColumnNames] = (None, None),
        p: float = 2,
    ) -> "Request":
        """`columns` are the names that files give them. Data frames bring their own."""
        choice = choose_metric(metric, p)
        given = [x] if y is None or y is x else [x, y]
        staging = partial(stage, options=options or {})
        matrices = as_matrices(given, list(names[: len(given)]), choice.metric, dtype, staging)
        named = [
            known or column_names_of(matrix, name)
            for known, matrix, name in zip(columns, given, names, strict=False)
        ]
        first, last = matrices[0], in_order_of(matrices[0], matrices[-1], named[0], named[-1])
        return cls(first, last, choice, alone=y is None)

    @property
    def shape(self) -> tuple[int, int]:
        return self.x.height, self.y.height

    @property
    def dtype(self) -> np.dtype:
        return self.x.dtype

    def everything(self) -> Everything:
        return Everything(self.choice.name, leaves_out_self=False, p=self.choice.p)

    def nearest(self, k: int) -> Nearest:
        check_number("k", k, 1)
        count, candidates = int(k), max(0, self.y.height - self.alone)
        if count > candidates:
            why = ", since a row is not its own neighbour" if self.alone else ""
            raise InputError(
                f"k is {count:,}, but {self.y.name} has only {candidates:,} candidate rows{why}"
            )
        return Nearest(self.choice.name, self.alone, count, p=self.choice.p)

    def within(self, radius: object, k: int | None = None) -> Within:
        if isinstance(radius, bool) or not isinstance(radius, numbers.Real) or math.isnan(radius):
            raise InputError(f"radius is {radius!r}; it must be a number")
        if radius < 0 and not self.choice.metric.largest_first:
            raise InputError(f"radius is {radius}, but no {self.choice.name} distance is negative")
        if k is not None:
            check_number("k", k, 1)
        most = None if k is None or k >= self.y.height else int(k)
        return Within(self.choice.name, self.alone, float(radius), most, p=self.choice.p)

    def job(self, reduction: Reduction) -> SparseJob:
        x = self.x.on_host()
        return SparseJob.of(reduction, x, x if self.y is self.x else self.y.on_host(), self.kept)

    def matrix(self, options: RunOptions) -> np.ndarray:
        advice = 'stream them to a file with out="distances.npy"'
        tiles = run(self.job(self.everything()), options, merged=False)
        return filled(tiles, self.shape, {"distances": self.dtype}, advice)[0]

    def save_matrix(self, path: PathLike | None, options: RunOptions) -> None:
        writer = MatrixWriter("distances", self.shape, self.dtype)
        with destination(path) as target:
            if isinstance(target, Path):
                writer.check_room(target)
            write(self.job(self.everything()), options, writer, target)

    def neighbours(self, nearest: Nearest, options: RunOptions) -> list[np.ndarray]:
        """Their distances, and their indices."""
        advice = "lower k, or let `pairmill knn` stream them to a table"
        types: dict[str, Any] = {"distances": self.dtype, "indices": np.int64}
        return filled(run(self.job(nearest), options), (self.x.height, nearest.k), types, advice)

    def save_neighbours(
        self, kept: Nearest | Within, labels: Labels, path: str | None, options: RunOptions
    ) -> None:
        if not str(path).lower().endswith(".npz"):
            with destination(path) as target:
                write(self.job(kept), options, neighbour_writer(self.dtype, labels, path), target)
        elif isinstance(kept, Nearest):
            write_nearest(self.neighbours(kept, options), path)
        else:
            write_graph(self.graph(kept, options), path)

    def graph(self, within: Within, options: RunOptions) -> scipy.sparse.csr_array:
        try:
            pairs = concatenate(run(self.job(within), options))
        except MemoryError as error:
            advice = "choose a tighter radius, or let `pairmill knn` stream them to a table"
            raise MemoryError(f"too many pairs are within the radius; {advice}") from error
        return self.graph_of(pairs)

    def graph_of(self, pairs: Result) -> scipy.sparse.csr_array:
        if not pairs:
            return scipy.sparse.csr_array(self.shape, dtype=self.dtype)
        offsets = offsets_of(np.bincount(pairs["rows"], minlength=self.x.height))
        if offsets[-1] < 2**31:  # or SciPy widens the indices to match
            offsets = offsets.astype(np.int32)
        return scipy.sparse.csr_array((pairs["distances"], pairs["indices"], offsets), self.shape)


def _is_undefined_for_empty_rows(metric: Metric) -> bool:
    """It divides by the rows' sizes, so the 0 that two empty rows get is only a convention."""
    is_scaled = metric.scaling != Scaling.NONE or metric.walk == Walk.DIVERGENCE
    return is_scaled or bool(metric.denominator.gap)


def _warn_of_empty_rows(x: Matrix, y: Matrix, metric: str) -> None:
    def count(matrix: Matrix) -> int:
        return int((matrix.csr.offsets[1:] == matrix.csr.offsets[:-1]).sum())

    ours = count(x)
    if y is x:
        pairs, place = ours * (ours - 1) // 2, f"{x.name} has {ours:,} empty rows"
    else:
        theirs = ours and count(y)
        pairs = ours * theirs
        place = f"{x.name} and {y.name} have {ours:,} and {theirs:,} empty rows"
    if pairs:
        warn(f"{place}, whose {pairs:,} pair{'s' * (pairs > 1)} will be at {metric} distance 0")
