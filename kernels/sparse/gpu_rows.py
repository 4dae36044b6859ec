"""Getting rows ready on the card: checking, preparing and indexing them."""

import functools

import cupy
import numpy as np

from pairmill.kernels.cuda import WARP, Kernel, as_struct, c_type, ceil_div
from pairmill.kernels.sparse.layouts import Csr, Postings, Rows, Targets, densify
from pairmill.kernels.sparse.metrics import Metric

# Shared memory for one warp's sums. More gives longer lists and fuller steps, but fewer warps.
RANGE_BYTES = 8192
SLAB = 8  # columns that `multiply` stages at a time
THREADS = 256


def range_size(real: np.dtype) -> int:
    return RANGE_BYTES // real.itemsize


@functools.cache
def sparse_kernel(file: str, name: str, real: np.dtype, **numbers: int | str) -> Kernel:
    defines = {"Real": c_type(real), "RANGE": range_size(real), **numbers}
    return Kernel(f"sparse/{file}", name, tuple(defines.items()))


def exponent(metric: Metric, real: np.dtype) -> float:
    """Rounded, so that sizes in float64 and products in float32 are of the same power."""
    return float(real.type(metric.power))


def is_canonical(csr: Csr, width: int, low: float, high: float) -> bool:
    """Whether contiguous arrays, with either size of index, are a `Csr` of values within bounds."""
    height, real, flawed = len(csr.offsets) - 1, csr.values.dtype, cupy.zeros(1, bool)
    scalars = *map(np.int64, (height, width, len(csr.values))), real.type(low), real.type(high)
    inspect = sparse_kernel("inspect.cu", f"inspect<{c_type(csr.offsets.dtype)}>", real)
    inspect.launch(ceil_div(height * WARP, THREADS), THREADS, *csr, *scalars, flawed)
    return height > 0 and not flawed.get()[0]


def prepare(csr: Csr, metric: Metric, width: int) -> Rows:
    """`csr` is on the host or the card; `width` is the matrix's number of columns."""
    rows = Rows.allocate(Csr(*map(cupy.asarray, csr)))
    sparse_kernel("prepare.cu", "prepare", rows.values.dtype).launch(
        ceil_div(rows.height * WARP, THREADS),
        THREADS,
        as_struct(*rows, rows.height, width),
        *map(np.int32, (metric.values, metric.scaling, metric.product)),
        np.float64(exponent(metric, rows.values.dtype)),
    )
    return rows


def arrange(rows: Rows, metric: Metric, width: int, *, panels: bool) -> Targets:
    if panels:
        return Targets(rows, metric, width, panels=densify(rows, ceil_div(width, SLAB) * SLAB))
    return Targets(rows, metric, width, postings=_invert(rows, width))


def _invert(rows: Rows, width: int) -> Postings:
    real, count, side = rows.values.dtype, len(rows.values), as_struct(*rows, rows.height, width)
    pack, gather, cut = (
        sparse_kernel("invert.cu", name, real) for name in ("pack", "gather", "cut")
    )
    blocks, packed = ceil_div(count + 1, THREADS), cupy.empty(count, np.int64)
    pack.launch(blocks, THREADS, rows.columns, np.int64(count), packed)
    packed.sort()

    postings = cupy.empty(count, np.uint16), cupy.empty(count, real)
    is_edge = cupy.empty(count + 1, bool)
    gather.launch(blocks, THREADS, side, packed, np.int64(count), *postings, is_edge)
    edges = cupy.flatnonzero(is_edge)

    segments, heads = cupy.empty((len(edges), 4), np.int32), cupy.empty(len(edges), np.int32)
    index = Postings(segments, heads, *postings)
    cut.launch(ceil_div(len(edges), WARP), WARP, side, packed, edges, np.int64(len(edges)), *index)
    return index
