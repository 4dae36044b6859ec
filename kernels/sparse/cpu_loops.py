"""The compiled loops of the CPU twin. `prepare.cu` and `metric.cuh` give the reasons for each step.

They share one file because Numba's cache does not notice a change to a callee in another.
"""

from typing import Any, NamedTuple

import numpy as np

from pairmill.kernels.cores import compiled, inlined
from pairmill.kernels.sparse.layouts import MOST_COLUMNS, PANEL, Postings, Rows
from pairmill.kernels.sparse.metrics import EXTRA_ROUNDINGS, TRUST, Metric, Product, Scaling, Values

LEAST_PEAK = 1e-150
# Numba widens float32 to float64 when it meets a Python number, but never the other way.
ZERO, TWO = np.float32(0), np.float32(2)
IN_DOUBT = np.float32(-np.inf)


class Formula(NamedTuple):
    """A metric as plain numbers. The reals have the type of the data."""

    above: tuple[Any, Any, Any]  # the weights of the gap and the product, and a constant
    below: tuple[Any, Any, Any]
    sign: Any
    largest_gap: Any
    trust: Any
    rounding: Any
    underflow_loss: Any
    zero_bits: Any  # an integer as wide as those
    width: int
    root: bool
    cancels: bool
    overlap: bool
    roots: bool
    presence: bool
    scaled: bool
    centred: bool

    @classmethod
    def of(cls, metric: Metric, width: int, dtype: np.dtype) -> "Formula":
        real, limits = dtype.type, np.finfo(dtype)
        above, below = (
            (real(form.gap), real(form.product), real(form.columns * width + form.one))
            for form in (metric.numerator, metric.denominator)
        )
        return cls(
            above,
            below,
            sign=real(metric.sign),
            largest_gap=real(np.inf if metric.scaling == Scaling.NONE else 4),
            trust=real(TRUST[dtype.itemsize]),
            rounding=limits.eps / 2,
            underflow_loss=limits.tiny,
            zero_bits=np.dtype(f"i{dtype.itemsize}").type(0),
            width=width,
            root=metric.root,
            cancels=metric.cancels,
            overlap=metric.product == Product.OVERLAP,
            roots=metric.values == Values.ROOTS,
            presence=metric.values == Values.PRESENCE,
            scaled=metric.scaling != Scaling.NONE,
            centred=metric.scaling == Scaling.CENTRED,
        )


@compiled
def _transformed(value: float, formula: Formula) -> Any:
    wide = np.float64(value)
    return 1.0 if formula.presence else np.sqrt(wide) if formula.roots else wide


@compiled
def prepare_rows(rows: Rows, formula: Formula, first: int, last: int) -> None:
    for row in range(first, last):
        start, stop = rows.offsets[row], rows.offsets[row + 1]
        mean, scale = 0.0, 1.0
        if formula.scaled:
            mean, scale = _mean_and_scale(rows.values, start, stop, formula)
        size = 0.0
        for i in range(start, stop):
            weight = _transformed(rows.values[i], formula) * scale
            rows.weights[i], rows.owners[i] = weight, row
            size += abs(weight) if formula.overlap else weight * weight
        rows.sizes[row] = 1 if formula.scaled else size
        rows.shifts[row] = mean * scale * np.sqrt(formula.width)
        rows.means[row], rows.scales[row] = mean, scale


@compiled
def _mean_and_scale(
    values: np.ndarray, start: int, stop: int, formula: Formula
) -> tuple[float, float]:
    zeros = formula.width - (stop - start)
    total, peak, varies = 0.0, LEAST_PEAK, zeros > 0
    for i in range(start, stop):
        value = _transformed(values[i], formula)
        total, peak = total + value, max(peak, abs(value))
        varies |= value != _transformed(values[start], formula)
    mean = total / formula.width if formula.centred and stop > start else 0.0

    shrink = 1 / peak
    squares = zeros * (mean * shrink) ** 2
    for i in range(start, stop):
        squares += ((_transformed(values[i], formula) - mean) * shrink) ** 2
    scale = shrink / np.sqrt(squares)
    return mean, 0.0 if scale == np.inf or (formula.centred and not varies) else scale


@inlined
def _key_of(gap: float, product: float, formula: Formula) -> float:
    above = formula.above[2] + formula.above[1] * product + formula.above[0] * gap
    below = formula.below[2] + formula.below[1] * product + formula.below[0] * gap
    value = ZERO if below == 0 else above / below
    return formula.sign * (np.sqrt(value) if formula.root else value)


@inlined
def _estimate(
    product: float, sizes: float, shift: float, other_shift: float, formula: Formula
) -> tuple[float, Any, float]:
    """The centred product, the gap, and the magnitude of what was subtracted for it."""
    shifts = abs(shift) + abs(other_shift)
    product -= shift * other_shift
    return product, min(sizes - TWO * product, formula.largest_gap), sizes + shifts * shifts


@inlined
def _roundoff(rows: Rows, row: int, formula: Formula) -> Any:
    length = rows.offsets[row + 1] - rows.offsets[row]
    return np.float32(length + EXTRA_ROUNDINGS) * formula.rounding


@compiled
def _panel_extents(targets: Rows, first: int, count: int) -> np.ndarray:
    """For each panel from `first`: the least and the greatest of its sizes, then of its shifts."""
    extents = np.empty((4, -(-count // PANEL)), targets.sizes.dtype)
    for panel in range(extents.shape[1]):
        start = first + panel * PANEL
        stop = min(start + PANEL, first + count)
        sizes, shifts = targets.sizes[start:stop], targets.shifts[start:stop]
        extents[0, panel], extents[1, panel] = sizes.min(), sizes.max()
        extents[2, panel], extents[3, panel] = shifts.min(), shifts.max()
    return extents


@inlined
def _bound_panels(
    queries: Rows,
    row: int,
    extents: np.ndarray,
    formula: Formula,
    sums: np.ndarray,
    bounds: np.ndarray,
) -> None:
    """The key of a target with the panel's best sum, size and shift. None of its keys is lower."""
    # Positive floats order as their bits do, and only a maximum of integers is vectorised.
    bits, peaks = sums.view(type(formula.zero_bits)), bounds.view(type(formula.zero_bits))
    for panel in range(extents.shape[1]):
        peak = formula.zero_bits
        for i in range(PANEL):
            peak = max(peak, bits[np.uint64(panel * PANEL + i)])
        peaks[panel] = peak
    size, shift, blank = queries.sizes[row], queries.shifts[row], queries.scales[row] == 0
    roundoff = _roundoff(queries, row, formula)
    for panel in range(extents.shape[1]):
        low, high = extents[2, panel], extents[3, panel]
        best, widest = low if shift > 0 else high, max(-low, high)
        product, gap, _ = _estimate(bounds[panel], size + extents[0, panel], shift, best, formula)
        _, _, magnitude = _estimate(ZERO, size + extents[1, panel], shift, widest, formula)
        key = _key_of(max(gap, ZERO), product, formula)
        bounds[panel] = IN_DOUBT if blank | _is_in_doubt(gap, magnitude, roundoff, formula) else key


@inlined
def _is_in_doubt(gap: float, magnitude: float, roundoff: float, formula: Formula) -> bool:
    error = roundoff * magnitude + formula.underflow_loss
    return formula.cancels & (gap <= formula.trust * error)


@inlined
def _estimate_panel(
    queries: Rows,
    row: int,
    targets: Rows,
    first: int,
    formula: Formula,
    sums: np.ndarray,
    keys: np.ndarray,
) -> None:
    """Keys for the panel of targets from `first`, with `IN_DOUBT` for some."""
    if queries.scales[row] == 0:
        for i in range(min(PANEL, len(targets.scales) - first)):
            keys[i] = _key_of(ZERO if targets.scales[first + i] == 0 else TWO, ZERO, formula)
        return
    size, shift = queries.sizes[row], queries.shifts[row]
    sizes, shifts = targets.sizes[first:], targets.shifts[first:]
    roundoff = _roundoff(queries, row, formula)
    for i in range(PANEL):  # without a branch, so that it is vectorised
        product, gap, magnitude = _estimate(sums[i], size + sizes[i], shift, shifts[i], formula)
        key = _key_of(gap, product, formula)
        keys[i] = IN_DOUBT if _is_in_doubt(gap, magnitude, roundoff, formula) else key


@inlined
def _settle(
    queries: Rows, row: int, targets: Rows, target: int, formula: Formula, raw: float, limit: float
) -> Any:
    """A doubtful pair's key, or `limit` if it is not below that."""
    sizes = queries.sizes[row] + targets.sizes[target]
    shift, other_shift = queries.shifts[row], targets.shifts[target]
    product, gap, magnitude = _estimate(raw, sizes, shift, other_shift, formula)
    roundoff = min(_roundoff(queries, row, formula), _roundoff(targets, target, formula))
    error = roundoff * magnitude + formula.underflow_loss
    if gap > formula.trust * error:
        return _key_of(gap, product, formula)
    if formula.sign > 0 and _key_of(max(ZERO, gap - error), product, formula) >= limit:
        return limit
    return _key_of(_direct_gap(queries, row, targets, target, formula), product, formula)


@inlined
def _direct_gap(a: Rows, row_a: int, b: Rows, row_b: int, formula: Formula) -> float:
    scale_a, mean_a = a.scales[row_a], a.means[row_a]
    scale_b, mean_b = b.scales[row_b], b.means[row_b]
    if scale_b == 0:
        return 2.0

    def term(x: float, y: float) -> float:
        difference = (x - mean_a) * scale_a - (y - mean_b) * scale_b
        return abs(difference) if formula.overlap else difference * difference

    i, stop_a = a.offsets[row_a], a.offsets[row_a + 1]
    j, stop_b = b.offsets[row_b], b.offsets[row_b + 1]
    gap, both_zero = 0.0, formula.width
    while i < stop_a or j < stop_b:
        column_a = a.columns[i] if i < stop_a else MOST_COLUMNS
        column_b = b.columns[j] if j < stop_b else MOST_COLUMNS
        x = y = 0.0
        if column_a <= column_b:
            x, i = _transformed(a.values[i], formula), i + 1
        if column_b <= column_a:
            y, j = _transformed(b.values[j], formula), j + 1
        gap, both_zero = gap + term(x, y), both_zero - 1
    return gap + both_zero * term(0.0, 0.0)


@compiled
def sweep(
    queries: Rows,
    targets: Rows,
    formula: Formula,
    postings: Postings,
    cursors: np.ndarray,
    panels: np.ndarray,
    span: int,
    own: int,
    first_query: int,
    start: int,
    stop: int,
    limit: float,
    keys: np.ndarray,
    indices: np.ndarray,
) -> None:
    """One query for each line of `keys`, against targets `start` to `stop`, `span` at a time.

    With `indices`, the lines are heaps of the nearest. Without, they get the keys below `limit`.
    """
    sums, bounds = np.empty(span, keys.dtype), np.empty(span // PANEL, keys.dtype)
    found = np.empty(PANEL, keys.dtype)
    lowest = np.finfo(keys.dtype).min  # only `IN_DOUBT` is below it
    for first in range(start, stop, span):
        extents = _panel_extents(targets, first, min(span, stop - first))
        for line in range(len(keys)):
            row = first_query + line
            if len(indices):
                limit = keys[line, 0]
                if formula.cancels and formula.sign > 0 and limit <= 0:
                    continue  # it has k duplicates, which nothing can displace
            sums[:] = 0
            if len(panels):
                _add_panel(queries, row, panels, first // span, formula.overlap, sums)
            else:
                _add_postings(queries, row, postings, cursors, first // span, formula.overlap, sums)
            _bound_panels(queries, row, extents, formula, sums, bounds)

            for panel in range(extents.shape[1]):
                if bounds[panel] >= limit:
                    continue
                base, products = first + panel * PANEL, sums[panel * PANEL :]
                count = min(PANEL, stop - base)
                _estimate_panel(queries, row, targets, base, formula, products, found)
                if base <= row + own < base + count:
                    found[row + own - base] = np.inf
                i = _next_below(limit if len(indices) else lowest, found, 0)
                while i < count:
                    if found[i] == IN_DOUBT:
                        raw = products[i]
                        found[i] = _settle(queries, row, targets, base + i, formula, raw, limit)
                    if len(indices) and found[i] < limit:
                        _replace_worst(keys, indices, line, keys.shape[1], found[i], base + i)
                        limit = keys[line, 0]
                    i = _next_below(limit if len(indices) else lowest, found, i + 1)
                for i in range(0 if len(indices) else count):
                    keys[line, np.uint64(base - start + i)] = found[i]


@inlined
def _next_below(limit: float, keys: np.ndarray, start: int) -> int:
    """The first place from `start` in a panel's keys, or `PANEL`. A minimum is vectorised."""
    first = np.int32(PANEL)
    for i in range(PANEL):
        place = np.int32(i)
        first = min(
            first, place if (keys[i] < limit) & (place >= np.int32(start)) else np.int32(PANEL)
        )
    return int(first)


@inlined
def _overlap(u: Any, v: Any) -> Any:
    return max(ZERO, min(abs(u), -v if u < 0 else v))


@inlined
def _add_postings(
    queries: Rows,
    row: int,
    postings: Postings,
    cursors: np.ndarray,
    part: int,
    overlap: bool,
    sums: np.ndarray,
) -> None:
    segments, _, places, weights = postings
    for entry in range(queries.offsets[row], queries.offsets[row + 1]):
        cursor, ours = cursors[entry], queries.weights[entry]
        if segments[cursor, 0] == queries.columns[entry] and segments[cursor, 1] == part:
            cursors[entry] = cursor + 1
            for posting in range(np.uint64(segments[cursor, 2]), np.uint64(segments[cursor, 3])):
                theirs = weights[posting]
                sums[places[posting]] += _overlap(ours, theirs) if overlap else ours * theirs


@inlined
def _add_panel(
    queries: Rows, row: int, panels: np.ndarray, part: int, overlap: bool, sums: np.ndarray
) -> None:
    for entry in range(queries.offsets[row], queries.offsets[row + 1]):
        theirs, ours = panels[part, queries.columns[entry]], queries.weights[entry]
        if overlap:  # within the loop, this test might keep it from being vectorised
            for place in range(PANEL):
                sums[place] += _overlap(ours, theirs[place])
        else:
            for place in range(PANEL):
                sums[place] += ours * theirs[place]


@inlined
def _replace_worst(
    keys: np.ndarray, indices: np.ndarray, line: int, size: int, key: float, index: int
) -> None:
    """Sift a pair down from the top of a line's heap, which has its worst (key, index) there."""
    parent = 0
    while 2 * parent + 1 < size:
        child = 2 * parent + 1
        pair = keys[line, child], indices[line, child]
        if child + 1 < size and (keys[line, child + 1], indices[line, child + 1]) > pair:
            child += 1
            pair = keys[line, child], indices[line, child]
        if pair <= (key, index):
            break
        keys[line, parent], indices[line, parent] = pair
        parent = child
    keys[line, parent], indices[line, parent] = key, index


@compiled
def sort_heaps(keys: np.ndarray, indices: np.ndarray) -> None:
    for line in range(len(keys)):
        for size in range(keys.shape[1] - 1, 0, -1):
            key, index = keys[line, size], indices[line, size]
            keys[line, size], indices[line, size] = keys[line, 0], indices[line, 0]
            _replace_worst(keys, indices, line, size, key, index)
