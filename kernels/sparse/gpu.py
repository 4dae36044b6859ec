"""Launching the sparse kernels. `cpu.py` has the same public functions."""

import functools
from typing import Any

import cupy
import numpy as np

from pairmill.kernels.cuda import WARP, DeviceArray, Kernel, ceil_div
from pairmill.kernels.sparse.layouts import (
    NO_OWN_ROW,
    PANEL,
    Csr,
    Pairs,
    Rows,
    Targets,
    densify,
    invert,
)
from pairmill.kernels.sparse.metrics import EXTRA_ROUNDINGS, METRICS, TRUST, Metric, Product

# Shared memory for one warp's sums. More gives longer lists and fuller steps, but fewer warps.
RANGE_BYTES = 8192
SLAB = 8  # columns that `multiply` stages at a time
PREPARE_THREADS = MULTIPLY_THREADS = 256
MOST_PANELS = 65_535  # CUDA's limit on a grid's second side
EXPECTED_PAIRS = 256  # for each query, within a radius; if there are more, the search runs again
BYTES_TO_RANK_A_PAIR = 96

_REAL = {4: "float", 8: "double"}


def _prepare_kernel(itemsize: int) -> Kernel:
    return Kernel("sparse/prepare.cu", "prepare", (("Real", _REAL[itemsize]),))


def _multiply_kernel(itemsize: int, product: Product) -> Kernel:
    defines = ("Real", _REAL[itemsize]), ("PRODUCT_KIND", int(product)), ("SLAB", SLAB)
    return Kernel("sparse/multiply.cu", "multiply", defines)


@functools.cache
def _compare_kernel(itemsize: int, metric: Metric, products: str, reduction: str) -> Kernel:
    numbers = {
        "RANGE": RANGE_BYTES // itemsize,
        "TRUST": TRUST[itemsize],
        "EXTRA_ROUNDINGS": EXTRA_ROUNDINGS,
        "VALUES": metric.values,
        "SCALING": metric.scaling,
        "PRODUCT_KIND": metric.product,
        "ROOT": metric.root,
        "SIGN": metric.sign,
        "CANCELS": metric.cancels,
    }
    for side, form in [("ABOVE", metric.numerator), ("BELOW", metric.denominator)]:
        numbers |= {f"{side}_{term.upper()}": weight for term, weight in form._asdict().items()}
    defines: list[tuple[str, int | str]] = [(name, int(n)) for name, n in numbers.items()]
    instance = f"compare<{products}, {reduction}>"
    return Kernel("sparse/compare.cu", instance, (("Real", _REAL[itemsize]), *defines))


COMPILE_CHECKS = [
    _prepare_kernel(4),
    _multiply_kernel(4, Product.MULTIPLY),
    _multiply_kernel(8, Product.OVERLAP),
    _compare_kernel(4, METRICS["cosine"], "FromPostings", "FewNearest"),
    _compare_kernel(8, METRICS["correlation"], "FromPostings", "ManyNearest"),
    _compare_kernel(4, METRICS["jaccard"], "FromPanels", "Within"),
    _compare_kernel(8, METRICS["euclidean"], "FromPanels", "Everything"),
]


def prepare(csr: Csr, metric: Metric, width: int) -> Rows:
    """`csr` is on the host or the card; `width` is the matrix's number of columns."""
    rows = Rows.allocate(Csr(*map(cupy.asarray, csr)))
    _prepare_kernel(rows.values.itemsize).launch(
        ceil_div(rows.height, PREPARE_THREADS // WARP),
        PREPARE_THREADS,
        _struct(*rows, rows.height, width),
        *map(np.int32, (metric.values, metric.scaling, metric.product)),
    )
    return rows


def arrange(rows: Rows, metric: Metric, width: int, *, panels: bool) -> Targets:
    if panels:
        return Targets(rows, metric, width, panels=densify(rows, ceil_div(width, SLAB) * SLAB))
    return Targets(rows, metric, width, postings=invert(rows, RANGE_BYTES // rows.values.itemsize))


def distances(queries: Rows, targets: Targets, *, scratch: int) -> DeviceArray:
    """Every query against every target, with about `scratch` bytes besides inputs and result."""
    matrix = cupy.empty((queries.height, targets.rows.height), queries.values.dtype)
    output = _struct(matrix, matrix.shape[1])
    _compare(queries, targets, NO_OWN_ROW, "Everything", output, _batch(queries, targets, scratch))
    return matrix


def nearest(
    queries: Rows, targets: Targets, k: int, *, own: int, scratch: int
) -> tuple[DeviceArray, DeviceArray]:
    """The (distances, indices) of the k nearest targets. Query i leaves out target `i + own`.

    Where targets run out, the index is -1 and the distance is the worst there can be.
    """
    found = cupy.empty((queries.height, k), queries.values.dtype)
    indices = cupy.empty((queries.height, k), np.int64)
    if k <= WARP:
        batch = _batch(queries, targets, scratch)
        _compare(queries, targets, own, "FewNearest", _struct(found, indices, k), batch)
    else:
        capacity = 1 << (max(k + WARP, k * 3 // 2) - 1).bit_length()
        pile_bytes = capacity * 2 * found.itemsize
        batch = _batch(queries, targets, scratch, pile_bytes)
        piles = cupy.empty(batch * pile_bytes, np.uint8)
        output = _struct(found, indices, k, piles, capacity)
        _compare(queries, targets, own, "ManyNearest", output, batch)
    return found, indices


def within(queries: Rows, targets: Targets, limit: float, *, own: int, scratch: int) -> Pairs:
    """The pairs whose key is below `limit`, ranked. A `MemoryError` asks for fewer queries."""
    most = max(scratch // BYTES_TO_RANK_A_PAIR, targets.rows.height)
    capacity = min(most, queries.height * EXPECTED_PAIRS)
    while True:
        rows, indices = cupy.empty((2, capacity), np.int32)
        pairs = Pairs(rows, indices, cupy.empty(capacity, queries.values.dtype))
        counter = cupy.zeros(1, np.uint64)
        output = _struct(*pairs, counter, capacity, float(limit))
        _compare(queries, targets, own, "Within", output, _batch(queries, targets, scratch))
        count = int(counter.get()[0])
        if count <= capacity:
            return Pairs(*(array[:count] for array in pairs)).ranked(targets.metric)
        if count > most:
            raise MemoryError(f"{count:,} pairs within the radius exceed the memory budget")
        capacity = count


def _batch(queries: Rows, targets: Targets, scratch: int, bytes_each: int = 0) -> int:
    """How many queries one launch takes."""
    if targets.panels is None:
        return max(1, min(queries.height, scratch // max(1, bytes_each)))
    bytes_each += len(targets.panels) * PANEL * targets.panels.itemsize
    panels = min(ceil_div(queries.height, PANEL), scratch // (bytes_each * PANEL), MOST_PANELS)
    return max(1, panels) * PANEL


def _compare(
    queries: Rows, targets: Targets, own: int, reduction: str, output: np.ndarray, batch: int
) -> None:
    if (postings := targets.postings) is not None:
        cursors = postings.cursors(queries)
        source = "FromPostings"
        products = _struct(postings.segments, postings.places, postings.weights, cursors)
    else:
        count, depth, _ = targets.panels.shape
        panels = targets.panels if queries is targets.rows else densify(queries, depth)
        lines = cupy.empty((batch, count * PANEL), panels.dtype)
        source, products = "FromPanels", _struct(lines, count * PANEL)

    kernel = _compare_kernel(queries.values.itemsize, targets.metric, source, reduction)
    sides = [_struct(*rows, rows.height, targets.width) for rows in (queries, targets.rows)]
    for first in range(0, queries.height, batch):
        if postings is None:
            _multiply(panels[first // PANEL : (first + batch) // PANEL], targets, lines)
        blocks = min(batch, queries.height - first)
        kernel.launch(blocks, WARP, *sides, np.int32(first), np.int64(own), products, output)


def _multiply(panels: DeviceArray, targets: Targets, lines: DeviceArray) -> None:
    count, depth, _ = targets.panels.shape
    _multiply_kernel(panels.itemsize, targets.metric.product).launch(
        (count, len(panels)), MULTIPLY_THREADS, panels, targets.panels, np.int64(depth), lines
    )


def _struct(*fields: Any) -> np.ndarray:
    """A C struct of pointers, long longs and doubles, to pass by value. It keeps nothing alive."""
    values = tuple(field.data.ptr if isinstance(field, cupy.ndarray) else field for field in fields)
    kinds = [("", "f8" if isinstance(value, float) else "i8") for value in values]
    return np.array([values], kinds)
