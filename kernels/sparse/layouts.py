"""How rows lie in memory. The arrays are NumPy's or CuPy's."""

import sys
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from pairmill.kernels.cuda import ceil_div
from pairmill.kernels.sparse.metrics import Metric

Array = Any

MOST_COLUMNS = 2**31 - 1
MOST_ENTRIES = 2**31 - 2**16  # in one index; the margin lets a kernel step past the end
PANEL = 128  # rows in a dense panel
NO_OWN_ROW = -(2**40)


def library_of(array: Array) -> ModuleType:
    return np if isinstance(array, np.ndarray) else sys.modules["cupy"]


class Csr(NamedTuple):
    """Rows whose columns ascend and whose values are not zero. Offsets start at 0."""

    offsets: Array  # int64
    columns: Array  # int32
    values: Array  # float32 or float64


class Rows(NamedTuple):
    """Rows prepared for a metric. An entry stands for `(f(value) − mean) × scale`."""

    offsets: Array
    columns: Array
    values: Array
    weights: Array  # f(value) × scale: the mean is left out, so that zeros stay zeros
    owners: Array  # each entry's row
    sizes: Array  # each row's product with itself
    shifts: Array  # two rows' shifts, multiplied, are what the means take from their product
    means: Array  # float64
    scales: Array  # float64; 0 for a blank row

    @classmethod
    def allocate(cls, csr: Csr) -> "Rows":
        """Sizes and shifts are padded to whole panels, so that kernels can read them in groups."""
        xp, count = library_of(csr.values), len(csr.offsets) - 1
        sizes, shifts = xp.zeros((2, ceil_div(count, PANEL) * PANEL), csr.values.dtype)
        means, scales = xp.empty((2, count), np.float64)
        weights, owners = xp.empty_like(csr.values), xp.empty_like(csr.columns)
        return cls(*csr, weights, owners, sizes, shifts, means, scales)

    @property
    def height(self) -> int:
        return len(self.offsets) - 1

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self)


class Postings(NamedTuple):
    """An inverted index. Its size follows the entries alone, however many columns there are.

    A *segment* lists the targets of one range that have one column.
    """

    segments: Array  # (column, range, start, stop), in that order; the last matches nothing
    heads: Array  # the segments' columns again, contiguous for searching
    places: Array  # uint16: each posting's target, counted from the start of its range
    weights: Array

    def cursors(self, queries: Rows) -> Array:
        """For each entry of the queries, its column's first segment if there is one."""
        return library_of(self.heads).searchsorted(self.heads, queries.columns)


def densify(rows: Rows, depth: int) -> Array:
    """The weights as (panel, column, row within the panel), with zeros up to `depth` columns."""
    xp = library_of(rows.values)
    panels = xp.zeros((ceil_div(rows.height, PANEL), depth, PANEL), rows.values.dtype)
    panels[rows.owners // PANEL, rows.columns, rows.owners % PANEL] = rows.weights
    return panels


@dataclass(frozen=True)
class Targets:
    """Rows to search: as postings, or as panels where few of their values are zero."""

    rows: Rows
    metric: Metric
    width: int
    postings: Postings | None = None
    panels: Array = None
    extents: Array = None  # on a CPU: each panel's least and greatest size, and then shift

    @property
    def nbytes(self) -> int:
        layout = [self.panels] if self.postings is None else self.postings
        return self.rows.nbytes + sum(array.nbytes for array in layout)


class Pairs(NamedTuple):
    """Pair i is query `rows[i]` and target `indices[i]`."""

    rows: Array
    indices: Array
    distances: Array

    def ranked(self, metric: Metric) -> "Pairs":
        """By row, then nearest first, then by index."""
        xp = library_of(self.rows)
        if not len(self.rows):
            return self
        order = xp.lexsort(xp.stack([self.indices, metric.sign * self.distances, self.rows]))
        return Pairs(*(array[order] for array in self))
