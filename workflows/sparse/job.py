"""The sparse jobs: one for each reduction, over rows of X by rows of Y."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from pairmill.kernels import back_end
from pairmill.kernels.cuda import ceil_div
from pairmill.kernels.interop import to_host
from pairmill.kernels.sparse.layouts import (
    MOST_ENTRIES,
    NO_OWN_ROW,
    PANEL,
    Array,
    Csr,
    Pairs,
    Rows,
    Targets,
)
from pairmill.kernels.sparse.metrics import Choice, Metric
from pairmill.kernels.topk import merge_best
from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.job import INCIDENTAL, Device, Job, Rates, Result, Workspace, joined
from pairmill.pipeline.planning import Plan, Tile, grid, split_weighted
from pairmill.workflows.sparse.matrices import MOST_ROWS, Matrix

# Rates a second, from which tiles are sized: sums screened, postings added, panel products.
SCREENED = Rates(gpu=1.3e12, cpu=1e10)
SCATTERED = Rates(gpu=6e11, cpu=6e9)
MULTIPLIED = Rates(gpu=2e13, cpu=1e11)
COSTLY = Rates(gpu=1e12, cpu=3e9)  # pairs, by a metric that is not plain
COSTLY_COLUMN = 10  # how many of those a shared column costs
RETURNED_BYTES = Rates(gpu=2e9, cpu=2e9)
SAMPLED_ENTRIES = 2**13  # of each side, to estimate how many columns a pair shares
# The share of useful products above which multiplying the zeros as well beats an index.
PANELS_FROM = {"gpu": 0.025, "cpu": 0.2}

ROW_BYTES = 48  # on the device, for each prepared row
INDEXING_BYTES = 80  # for each entry, at the peak of building an index
QUERY_BYTES = 40  # for each entry of a query
TILE_RESULT_BYTES = 2**27  # of a whole band, which one worker merges
# One warp takes one query, so a tile with fewer leaves a card idle: the targets are cut instead.
LEAST_QUERIES = {"gpu": 2**14, "cpu": 2**10}


def density(matrix: Matrix) -> float:
    """The share of its panels that would not be zeros."""
    return len(matrix.csr.values) / max(1, ceil_div(matrix.height, PANEL) * PANEL * matrix.width)


def uses_panels(
    metric: Metric, device: Device, query_density: float, target_density: float
) -> bool:
    # On a CPU the queries stay sparse either way.
    useful = target_density * (query_density if device == "gpu" else 1)
    return metric.is_plain and useful >= PANELS_FROM[device]


@dataclass(frozen=True)
class Reduction(ABC):
    """What is kept of the distances. Indices in results count from the whole matrices' start."""

    metric: str
    leaves_out_self: bool
    p: float = field(default=2, kw_only=True)

    @property
    def formula(self) -> Metric:
        return Choice(self.metric, self.p).metric

    @abstractmethod
    def row_bytes(self, targets: int, itemsize: int) -> int:
        """The size of one query's result, if it is known."""

    @abstractmethod
    def reduce(
        self, kernels: Any, queries: Rows, targets: Targets, corner: tuple[int, int], scratch: int
    ) -> dict[str, Array]:
        """`corner` is the number of the first query and of the first target."""

    @abstractmethod
    def merge(self, parts: Sequence[Result]) -> Result: ...

    def _own(self, corner: tuple[int, int]) -> int:
        return corner[0] - corner[1] if self.leaves_out_self else NO_OWN_ROW


@dataclass(frozen=True)
class Everything(Reduction):
    def row_bytes(self, targets: int, itemsize: int) -> int:
        return targets * itemsize

    def reduce(
        self, kernels: Any, queries: Rows, targets: Targets, corner: tuple[int, int], scratch: int
    ) -> dict[str, Array]:
        return {"distances": kernels.distances(queries, targets, scratch=scratch)}

    def merge(self, parts: Sequence[Result]) -> Result:
        return {"distances": np.hstack([part["distances"] for part in parts])}


@dataclass(frozen=True)
class Nearest(Reduction):
    k: int

    def row_bytes(self, targets: int, itemsize: int) -> int:
        return self.k * (itemsize + 8)

    def reduce(
        self, kernels: Any, queries: Rows, targets: Targets, corner: tuple[int, int], scratch: int
    ) -> dict[str, Array]:
        k, own = min(self.k, targets.rows.height), self._own(corner)
        distances, indices = kernels.nearest(queries, targets, k, own=own, scratch=scratch)
        if self.leaves_out_self and k == targets.rows.height:
            indices[indices < 0] = MOST_ROWS  # it met itself; this place must lose every merge
        return {"distances": distances, "indices": indices + corner[1] if corner[1] else indices}

    def merge(self, parts: Sequence[Result]) -> Result:
        sides = [(part["distances"], part["indices"]) for part in parts]
        largest = self.formula.largest_first
        distances, indices = merge_best(sides, self.k, largest=largest)
        return {"distances": distances, "indices": indices}


@dataclass(frozen=True)
class Within(Reduction):
    radius: float
    k: int | None = None

    def row_bytes(self, targets: int, itemsize: int) -> int:
        return self.k * (itemsize + 8) if self.k else 0

    def reduce(
        self, kernels: Any, queries: Rows, targets: Targets, corner: tuple[int, int], scratch: int
    ) -> dict[str, Array]:
        limit, own = self._limit(queries.values.dtype), self._own(corner)
        if self.k and self.k < targets.rows.height:
            found, nearest = kernels.nearest(queries, targets, self.k, own=own, scratch=scratch)
            kept = ((self.formula.sign * found < limit) | (limit == np.inf)).nonzero()
            rows, indices, distances = kept[0], nearest[kept], found[kept]
        else:
            rows, indices, distances = kernels.within(
                queries, targets, limit, own=own, scratch=scratch
            )
        rows, indices = rows.astype(np.int32) + corner[0], indices.astype(np.int32) + corner[1]
        return Pairs(rows, indices, distances)._asdict()

    def _limit(self, real: np.dtype) -> float:
        """The lowest key outside the radius, never a subnormal: cards read those as 0."""
        if self.formula.sign * self.radius == np.inf:
            return np.inf
        most, tiny = float(np.finfo(real).max), float(np.finfo(real).tiny)
        key = min(max(self.formula.sign * self.radius, -most), most / 2)
        return tiny if abs(key) < tiny else float(np.nextafter(real.type(key), real.type(np.inf)))

    def merge(self, parts: Sequence[Result]) -> Result:
        pairs = Pairs(**joined(parts)).ranked(self.formula)
        if self.k:
            kept = np.arange(len(pairs.rows)) - pairs.rows.searchsorted(pairs.rows) < self.k
            pairs = Pairs(*(array[kept] for array in pairs))
        return pairs._asdict()


def index_whole(y: Matrix, metric: Metric, device: Device, query_density: float) -> Targets:
    """All of `y` as one block. On a GPU, it is on the current card."""
    kernels = back_end("sparse", device)
    panels = uses_panels(metric, device, query_density, density(y))
    return kernels.arrange(kernels.prepare(y.csr, metric, y.width), metric, y.width, panels=panels)


def reduce_whole(
    reduction: Reduction, x: Matrix | None, targets: Targets, workspace: Workspace
) -> dict[str, Array]:
    """The whole job as one tile, whose result stays on its device. Without `x`, the targets ask."""
    kernels = back_end("sparse", workspace.device)
    queries = targets.rows if x is None else kernels.prepare(x.csr, targets.metric, x.width)
    return reduction.reduce(kernels, queries, targets, (0, 0), workspace.scratch_bytes)


@dataclass(frozen=True)
class SparseJob(Job):
    """`queries` and `targets` hold the arrays of a `Csr`."""

    name: ClassVar[str] = "sparse"
    unit: ClassVar[str] = "pairs"

    queries: Dataset
    targets: Dataset
    width: int
    reduction: Reduction
    densities: tuple[float, float] = field(metadata=INCIDENTAL)
    shared_columns: float = field(metadata=INCIDENTAL)  # by a pair, on average

    @classmethod
    def of(
        cls, reduction: Reduction, x: Matrix, y: Matrix, kept: Dataset | None = None
    ) -> "SparseJob":
        """`kept` is `y` as earlier jobs had it, so that what workers made of it serves again."""
        targets = kept or Dataset(**y.csr._asdict())
        queries = targets if y is x else Dataset(**x.csr._asdict())
        return cls(queries, targets, x.width, reduction, (density(x), density(y)), _shared(x, y))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.queries["offsets"]) - 1, len(self.targets["offsets"]) - 1

    @property
    def cost(self) -> float:
        return float(self.shape[0] * self.shape[1])

    @property
    def rates(self) -> Rates:
        returned = self._row_bytes(self.shape[1]) / max(1, self.shape[1])
        seconds = [
            1 / screened + min(self.shared_columns / scattered, self.width / multiplied)
            for screened, scattered, multiplied in zip(SCREENED, SCATTERED, MULTIPLIED, strict=True)
        ]
        if not self.reduction.formula.is_plain:
            seconds = [(1 + COSTLY_COLUMN * self.shared_columns) / rate for rate in COSTLY]
        return Rates(
            *(1 / (s + returned / r) for s, r in zip(seconds, RETURNED_BYTES, strict=True))
        )

    def _row_bytes(self, targets: int) -> int:
        return self.reduction.row_bytes(targets, self.targets["values"].itemsize)

    def plan(self, tile_cost: float, workspace: Workspace) -> Plan:
        height, count = self.shape
        if not (height and count):
            return grid([])
        row_bytes = ROW_BYTES
        if uses_panels(self.reduction.formula, workspace.device, *self.densities):
            row_bytes += self.width * self.targets["values"].itemsize

        def split(side: Dataset, each: tuple[int, int], room: int, most: float) -> list[range]:
            """Runs of at most `most` rows that fit `room`, at `each` bytes an entry and a row."""
            weights = side["offsets"] * each[0] + np.arange(len(side["offsets"])) * each[1]
            return split_weighted(weights, min(room, MOST_ENTRIES * each[0]), most)

        most_targets = max(tile_cost / min(height, LEAST_QUERIES[workspace.device]), tile_cost**0.5)
        room = workspace.cache_bytes
        columns = split(self.targets, (INDEXING_BYTES, row_bytes), room, most_targets)

        widest = max(map(len, columns))
        most_queries = min(tile_cost / widest, TILE_RESULT_BYTES / max(1, self._row_bytes(count)))
        each = QUERY_BYTES, row_bytes + self._row_bytes(widest)
        even = height / np.ceil(height / max(1, int(most_queries)))
        rows = split(self.queries, each, workspace.scratch_bytes // 2, np.ceil(even))
        return grid(rows, columns)

    def compute(self, tile: Tile, workspace: Workspace) -> Result:
        kernels, metric = back_end("sparse", workspace.device), self.reduction.formula
        panels = uses_panels(metric, workspace.device, *self.densities)
        part = _part(self.targets, tile.columns)

        def arrange() -> Targets:
            rows = kernels.prepare(part, metric, self.width)
            return kernels.arrange(rows, metric, self.width, panels=panels)

        key, peak = (tile.columns, metric, panels), len(part.values) * INDEXING_BYTES
        targets = workspace.cached(self.targets, key, arrange, nbytes=peak)
        if self.queries.token == self.targets.token and tile.rows == tile.columns:
            queries = targets.rows
        else:
            queries = kernels.prepare(_part(self.queries, tile.rows), metric, self.width)
        corner, scratch = (tile.rows.start, tile.columns.start), workspace.scratch_bytes // 2
        result = self.reduction.reduce(kernels, queries, targets, corner, scratch)
        return {name: to_host(array) for name, array in result.items()}

    @property
    def merges(self) -> bool:
        return True

    def merge(self, parts: Sequence[Result]) -> Result:
        return self.reduction.merge(parts)


def _part(side: Dataset, rows: range) -> Csr:
    offsets = side["offsets"][rows.start : rows.stop + 1]
    entries = slice(offsets[0], offsets[-1])
    return Csr(offsets - offsets[0], side["columns"][entries], side["values"][entries])


def _shared(x: Matrix, y: Matrix) -> float:
    """How many columns a pair of rows shares on average, from a sample of the entries."""
    if not (len(x.csr.columns) and len(y.csr.columns)):
        return 0.0
    random = np.random.default_rng(0)
    ours, theirs = (np.sort(random.choice(m.csr.columns, SAMPLED_ENTRIES)) for m in (x, y))
    matches = (theirs.searchsorted(ours, "right") - theirs.searchsorted(ours)).sum()
    lengths = len(x.csr.columns) / x.height * len(y.csr.columns) / y.height
    return float(matches / SAMPLED_ENTRIES**2 * lengths)
