"""Launching the sparse kernels. `cpu.py` has the same functions, but for `is_canonical`."""

import functools
from itertools import pairwise

import cupy
import numpy as np

from pairmill.kernels.cuda import WARP, DeviceArray, Kernel, as_struct, ceil_div
from pairmill.kernels.sparse.gpu_rows import (
    SLAB,
    arrange,
    exponent,
    is_canonical,
    prepare,
    range_size,
    sparse_kernel,
)
from pairmill.kernels.sparse.layouts import (
    NO_OWN_ROW,
    PANEL,
    Pairs,
    Postings,
    Rows,
    Targets,
    densify,
)
from pairmill.kernels.sparse.metrics import EXTRA_ROUNDINGS, METRICS, TRUST, Choice, Metric, Product

__all__ = ["arrange", "distances", "is_canonical", "nearest", "prepare", "within"]

MULTIPLY_THREADS = 256
MOST_PANELS = 65_535  # CUDA's limit on a grid's second side
EXPECTED_PAIRS = 256  # for each query, within a radius; if there are more, the search runs again
BYTES_TO_RANK_A_PAIR = 96

MIRRORED_FROM = 16  # ranges of targets. With fewer, mirroring does not repay its extra launches.
FIRST_WAVE = 4  # ranges. In a smaller wave, keys would be posted to rows with no limit yet.
WAVE_GROWTH = 8  # more leaves the card idle less often, but posts more keys
MOST_DUPLICATED = 1 / 8  # the share of rows with k duplicates above which `compare` is quicker
# A wave posts about 2k letters a row if the rows are in random order, and more if they are sorted.
LETTERS_A_NEIGHBOUR, SPARE_LETTERS = 5, 16
LETTER_BYTES, MOST_LETTERS = 16, 2**31 - 1


def _multiply_kernel(real: np.dtype, product: Product) -> Kernel:
    numbers = {"PRODUCT_KIND": int(product), "EXPONENT": 2, "SLAB": SLAB}
    return sparse_kernel("multiply.cu", "multiply", real, **numbers)


@functools.cache
def _metric_kernel(file: str, instance: str, real: np.dtype, metric: Metric) -> Kernel:
    numbers = {
        "TRUST": TRUST[real.itemsize],
        "EXTRA_ROUNDINGS": EXTRA_ROUNDINGS,
        "VALUES": metric.values,
        "SCALING": metric.scaling,
        "PRODUCT_KIND": metric.product,
        "WALK": metric.walk,
        "ROOT": metric.root,
        "SIGN": metric.sign,
        "CANCELS": metric.cancels,
    }
    for side, form in [("ABOVE", metric.numerator), ("BELOW", metric.denominator)]:
        numbers |= {f"{side}_{term.upper()}": weight for term, weight in form._asdict().items()}
    reals = {"EXPONENT": repr(exponent(metric, real)), "FACTOR": repr(metric.factor)}
    integers = {name: int(number) for name, number in numbers.items()}
    return sparse_kernel(file, instance, real, **integers, **reals)


def _compare_kernel(real: np.dtype, metric: Metric, products: str, reduction: str) -> Kernel:
    return _metric_kernel("compare.cu", f"compare<{products}, {reduction}>", real, metric)


def _mirror_kernels(real: np.dtype, metric: Metric) -> list[Kernel]:
    return [_metric_kernel("mirror.cu", name, real, metric) for name in ("mirror", "absorb")]


_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
COMPILE_CHECKS = [
    sparse_kernel("inspect.cu", "inspect<int>", _DOUBLE),
    sparse_kernel("prepare.cu", "prepare", _SINGLE),
    sparse_kernel("invert.cu", "cut", _SINGLE),
    _multiply_kernel(_SINGLE, Product.MULTIPLY),
    _multiply_kernel(_DOUBLE, Product.OVERLAP),
    _compare_kernel(_SINGLE, METRICS["cosine"], "FromPostings", "FewNearest"),
    _compare_kernel(_DOUBLE, METRICS["correlation"], "FromPostings", "ManyNearest"),
    _compare_kernel(_SINGLE, METRICS["jaccard"], "FromPanels", "Within"),
    _compare_kernel(_DOUBLE, METRICS["euclidean"], "FromPanels", "Everything"),
    _compare_kernel(_SINGLE, Choice("minkowski", 1.5).metric, "FromPostings", "Within"),
    _compare_kernel(_SINGLE, METRICS["kl_divergence"], "FromPostings", "Everything"),
    *_mirror_kernels(_SINGLE, METRICS["cosine"]),
    *_mirror_kernels(_DOUBLE, METRICS["inner_product"]),
]


def distances(queries: Rows, targets: Targets, *, scratch: int) -> DeviceArray:
    """Every query against every target, with about `scratch` bytes besides inputs and result."""
    matrix = cupy.empty((queries.height, targets.rows.height), queries.values.dtype)
    output = as_struct(matrix, matrix.shape[1])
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
        output = as_struct(found, indices, k)
        if not (queries is targets.rows and _mirror(targets, k, own, output, scratch)):
            _compare(queries, targets, own, "FewNearest", output, _batch(queries, targets, scratch))
    else:
        capacity = 1 << (max(k + WARP, k * 3 // 2) - 1).bit_length()
        pile_bytes = capacity * 2 * found.itemsize
        batch = _batch(queries, targets, scratch, pile_bytes)
        piles = cupy.empty(batch * pile_bytes, np.uint8)
        output = as_struct(found, indices, k, piles, capacity)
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
        output = as_struct(*pairs, counter, capacity, float(limit))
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
        source, products = "FromPostings", _from_postings(postings, cursors)
    else:
        count, depth, _ = targets.panels.shape
        panels = targets.panels if queries is targets.rows else densify(queries, depth)
        lines = cupy.empty((batch, count * PANEL), panels.dtype)
        source, products = "FromPanels", as_struct(lines, count * PANEL)

    kernel = _compare_kernel(queries.values.dtype, targets.metric, source, reduction)
    sides = [as_struct(*rows, rows.height, targets.width) for rows in (queries, targets.rows)]
    for first in range(0, queries.height, batch):
        if postings is None:
            _multiply(panels[first // PANEL : (first + batch) // PANEL], targets, lines)
        blocks = min(batch, queries.height - first)
        kernel.launch(blocks, WARP, *sides, np.int32(first), np.int64(own), products, output)


def _from_postings(postings: Postings, cursors: DeviceArray) -> np.ndarray:
    return as_struct(postings.segments, postings.places, postings.weights, cursors)


def _mirror(targets: Targets, k: int, own: int, output: np.ndarray, scratch: int) -> bool:
    """Search the targets among themselves with half the products. False if that does not pay."""
    rows, postings, real = targets.rows, targets.postings, targets.rows.values.dtype
    letters_each = LETTERS_A_NEIGHBOUR * k + SPARE_LETTERS
    most_rows = min(scratch // LETTER_BYTES, MOST_LETTERS) // letters_each
    fits = MIRRORED_FROM * range_size(real) <= rows.height <= most_rows
    if postings is None or targets.metric.walk or not fits:
        return False

    limits, latest = cupy.full(rows.height, np.inf, real), cupy.full(rows.height, -1, np.int32)
    letters = cupy.empty((rows.height * letters_each, LETTER_BYTES), np.uint8)
    cursors, ends = postings.cursors(rows), _wave_ends(rows.height, FIRST_WAVE * range_size(real))
    side, products = as_struct(*rows, rows.height, targets.width), _from_postings(postings, cursors)
    square, penalty = np.int32(ends[0]), np.uint64(letters_each / MOST_DUPLICATED)
    mirror, absorb = _mirror_kernels(real, targets.metric)
    for start, stop in pairwise([0, *ends]):
        used, capacity = cupy.zeros(1, np.uint64), stop * letters_each
        inboxes = as_struct(limits, latest, letters, used, capacity)
        scalars = np.int32(start), square, np.int64(own), penalty
        mirror.launch(stop - start, WARP, side, *scalars, products, inboxes, output)
        absorb.launch(stop, WARP, inboxes, output)
        if used.get()[0] > capacity:
            return False
    return True


def _wave_ends(height: int, first: int) -> list[int]:
    """Where each wave of rows stops. All but the last stop at the end of a range."""
    ends, end = [], first
    while 2 * end <= height:
        ends.append(end)
        end *= WAVE_GROWTH
    return [*ends, height]


def _multiply(panels: DeviceArray, targets: Targets, lines: DeviceArray) -> None:
    count, depth, _ = targets.panels.shape
    _multiply_kernel(panels.dtype, targets.metric.product).launch(
        (count, len(panels)), MULTIPLY_THREADS, panels, targets.panels, np.int64(depth), lines
    )
