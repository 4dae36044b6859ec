"""The CPU twin of `terms.cuh` and `walks.cuh`, which give the reasons for each step."""

import math
from typing import Any

import numpy as np

from pairmill.kernels.cores import inlined
from pairmill.kernels.sparse.cpu_rows import Formula, raised, transformed
from pairmill.kernels.sparse.layouts import MOST_COLUMNS, Rows
from pairmill.kernels.sparse.metrics import Product

LN2 = math.log(2)


@inlined
def costly_product(u: Any, v: Any, formula: Formula) -> float:
    low, high = np.float64(min(u, v)), np.float64(max(u, v))
    if formula.product == Product.MULTIPLY.value:
        return low * high
    if formula.product == Product.EQUAL.value:
        return 1.0 if low == high else 0.5
    if formula.product == Product.RELATIVE.value:
        return 1 - (high - low) / (abs(low) + abs(high)) / 2
    if formula.product == Product.POWER.value:
        alone = raised(abs(low), formula.power) + raised(abs(high), formula.power)
        return (alone - raised(high - low, formula.power)) / 2
    ratio = (low / high) ** 2
    nats = (1 + ratio) * math.log(1 + ratio) - ratio * math.log(ratio)
    return high * high * nats * (0.5 / LN2) if ratio > 0 else 0.0


@inlined
def _entropy_term(low: float, high: float) -> float:
    ratio = low / high
    u = ratio * ratio
    tilt = (high - low) / high * (1 + ratio) / (1 + u)
    if tilt < 0.5:
        nats = (1 + u) * (math.log1p(-tilt * tilt) / 2 + tilt * math.atanh(tilt))
    else:
        nats = (u * math.log(u) if u > 0 else 0.0) - (1 + u) * math.log((1 + u) / 2)
    return high * high * nats / LN2


@inlined
def _term(u: float, v: float, formula: Formula) -> float:
    difference = abs(u - v)
    if formula.product == Product.MULTIPLY.value:
        return difference * difference
    if formula.overlap or difference == 0:
        return difference
    if formula.product == Product.POWER.value:
        return raised(difference, formula.power)
    if formula.product == Product.RELATIVE.value:
        return difference / (abs(u) + abs(v))
    return _entropy_term(min(u, v), max(u, v))


@inlined
def _step(a: Rows, i: int, stop_a: int, b: Rows, j: int, stop_b: int) -> tuple[Any, Any, int, int]:
    """Both values of the next column that either row has, and the entries after those."""
    column_a = a.columns[i] if i < stop_a else MOST_COLUMNS
    column_b = b.columns[j] if j < stop_b else MOST_COLUMNS
    x = np.float64(a.values[i]) if column_a <= column_b else 0.0
    y = np.float64(b.values[j]) if column_b <= column_a else 0.0
    return x, y, i + (column_a <= column_b), j + (column_b <= column_a)


@inlined
def _entries(rows: Rows, row: int) -> tuple[int, int]:
    return rows.offsets[row], rows.offsets[row + 1]


@inlined
def direct_gap(a: Rows, row_a: int, b: Rows, row_b: int, formula: Formula) -> float:
    scale_a, mean_a = a.scales[row_a], a.means[row_a]
    scale_b, mean_b = b.scales[row_b], b.means[row_b]
    if scale_a == 0 or scale_b == 0:
        return 0.0 if scale_a == scale_b else 2.0
    (i, stop_a), (j, stop_b) = _entries(a, row_a), _entries(b, row_b)
    gap, both_zero = 0.0, formula.width
    while i < stop_a or j < stop_b:
        x, y, i, j = _step(a, i, stop_a, b, j, stop_b)
        u, v = transformed(x, formula) - mean_a, transformed(y, formula) - mean_b
        gap, both_zero = gap + _term(u * scale_a, v * scale_b, formula), both_zero - 1
    return gap + both_zero * (mean_a * scale_a - mean_b * scale_b) ** 2


@inlined
def largest_difference(a: Rows, row_a: int, b: Rows, row_b: int, limit: float) -> float:
    (i, stop_a), (j, stop_b) = _entries(a, row_a), _entries(b, row_b)
    largest = 0.0
    while (i < stop_a or j < stop_b) and largest < limit:
        x, y, i, j = _step(a, i, stop_a, b, j, stop_b)
        largest = max(largest, abs(x - y))
    return largest


@inlined
def divergence(a: Rows, row_a: int, b: Rows, row_b: int) -> float:
    (i, stop_a), (j, stop_b) = _entries(a, row_a), _entries(b, row_b)
    total, total_a, total_b = 0.0, 0.0, 0.0
    while i < stop_a or j < stop_b:
        x, y, i, j = _step(a, i, stop_a, b, j, stop_b)
        if x > 0:
            total += x * (math.log(x) - math.log(y))
        total_a, total_b = total_a + x, total_b + y
    return max(0.0, total / total_a + (math.log(total_b) - math.log(total_a)))
