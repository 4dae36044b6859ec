"""The CPU's search for plain metrics, a vector at a time. `metric.cuh` gives the reasons."""

from typing import Any

import numpy as np

from pairmill.kernels.cores import compiled, inlined
from pairmill.kernels.sparse.cpu_heaps import replace_worst
from pairmill.kernels.sparse.cpu_rows import Formula, roundoff_of
from pairmill.kernels.sparse.cpu_terms import direct_gap
from pairmill.kernels.sparse.layouts import PANEL, Postings, Rows

# Numba widens float32 to float64 when it meets a Python number, but never the other way.
ZERO, TWO = np.float32(0), np.float32(2)
IN_DOUBT = np.float32(-np.inf)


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
    roundoff = roundoff_of(queries, row, formula)
    for panel in range(extents.shape[1]):
        low, high = extents[2, panel], extents[3, panel]
        best, widest = low if shift > 0 else high, max(-low, high)
        product, gap, _ = _estimate(bounds[panel], size + extents[0, panel], shift, best, formula)
        _, _, magnitude = _estimate(ZERO, size + extents[1, panel], shift, widest, formula)
        key = _key_of(max(gap, ZERO), product, formula)
        bounds[panel] = IN_DOUBT if blank | _is_in_doubt(gap, magnitude, roundoff, formula) else key


@inlined
def _first_limit(bounds: np.ndarray, k: int, formula: Formula) -> Any:
    """A limit that k targets are below, which spares an empty heap most of its insertions.

    Where the product alone decides, a panel with a positive one has a target at its very bound.
    One such target may be the query itself.
    """
    limit, unshared = -IN_DOUBT, _key_of(TWO, ZERO, formula)
    for candidate in bounds:
        below = np.int32(0)
        for i in range(len(bounds)):
            below += np.int32((bounds[i] < candidate) & (bounds[i] > IN_DOUBT))
        if (below > k) & (candidate <= unshared):
            limit = min(limit, candidate)
    return limit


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
    roundoff = roundoff_of(queries, row, formula)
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
    roundoff = min(roundoff_of(queries, row, formula), roundoff_of(targets, target, formula))
    error = roundoff * magnitude + formula.underflow_loss
    if gap > formula.trust * error:
        return _key_of(gap, product, formula)
    if formula.sign > 0 and _key_of(max(ZERO, gap - error), product, formula) >= limit:
        return limit
    return _key_of(direct_gap(queries, row, targets, target, formula), product, formula)


@compiled
def sweep(
    queries: Rows,
    targets: Rows,
    formula: Formula,
    postings: Postings,
    cursors: np.ndarray,
    panels: np.ndarray,
    extents: np.ndarray,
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
        here = extents[:, first // PANEL : (first + span) // PANEL].copy()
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
            _bound_panels(queries, row, here, formula, sums, bounds)
            if len(indices) and first == 0 and formula.by_product_alone:
                limit = _first_limit(bounds[: here.shape[1]], keys.shape[1], formula)

            for panel in range(here.shape[1]):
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
                        replace_worst(keys, indices, line, keys.shape[1], found[i], base + i)
                        limit = min(limit, keys[line, 0])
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
