"""The CPU's search for metrics that are not plain, a pair at a time."""

from typing import Any

import numpy as np

from pairmill.kernels.cores import compiled, inlined
from pairmill.kernels.sparse.cpu_heaps import replace_worst
from pairmill.kernels.sparse.cpu_rows import Formula, raised, roundoff_of
from pairmill.kernels.sparse.cpu_terms import (
    costly_product,
    direct_gap,
    divergence,
    largest_difference,
)
from pairmill.kernels.sparse.layouts import Postings, Rows
from pairmill.kernels.sparse.metrics import FAINT, Walk

SLACK = 1.001  # more than a key and its inverse lose to rounding


@compiled
def sweep(
    queries: Rows,
    targets: Rows,
    formula: Formula,
    postings: Postings,
    cursors: np.ndarray,
    span: int,
    own: int,
    first_query: int,
    start: int,
    stop: int,
    limit: float,
    keys: np.ndarray,
    indices: np.ndarray,
) -> None:
    """As `cpu_plain.sweep`. The denominator must be constant, so that the gap alone ranks."""
    sums, real = np.empty(span, keys.dtype), keys.dtype.type
    beyond = np.finfo(keys.dtype).max
    for first in range(start, stop, span):
        sizes = targets.sizes[first : min(first + span, stop)]
        for line in range(len(keys)):
            row = first_query + line
            if len(indices):
                limit = keys[line, 0]
                if limit <= 0:
                    continue  # it has k duplicates, which nothing can displace
            sums[:] = 0
            _add_postings(queries, row, postings, cursors, first // span, formula, sums)
            size, bar = queries.sizes[row], _gap_at(limit, formula)
            roundoff = np.inf if queries.scales[row] == 0 else roundoff_of(queries, row, formula)
            for place in range(len(sizes)):
                product, other = sums[place], sizes[place]
                if formula.walk:
                    key = _least_walked(product, size, other, beyond, formula)
                    if key >= limit:
                        continue
                    if product != 0 and key < beyond:
                        key = min(
                            _walked(queries, row, targets, first + place, limit, formula), beyond
                        )
                elif size + other - 2 * product <= bar + roundoff * (size + other):
                    key = _key(queries, row, targets, first + place, product, bar, formula)
                else:
                    continue
                if real(key) >= limit or first + place == row + own:
                    continue
                if len(indices):
                    replace_worst(keys, indices, line, keys.shape[1], real(key), first + place)
                    limit = keys[line, 0]
                    bar = _gap_at(limit, formula)
                else:
                    keys[line, first - start + place] = key


@inlined
def _add_postings(
    queries: Rows,
    row: int,
    postings: Postings,
    cursors: np.ndarray,
    part: int,
    formula: Formula,
    sums: np.ndarray,
) -> None:
    segments, _, places, weights = postings
    for entry in range(queries.offsets[row], queries.offsets[row + 1]):
        cursor, ours = cursors[entry], queries.weights[entry]
        if segments[cursor, 0] == queries.columns[entry] and segments[cursor, 1] == part:
            cursors[entry] = cursor + 1
            for posting in range(np.uint64(segments[cursor, 2]), np.uint64(segments[cursor, 3])):
                sums[places[posting]] += costly_product(ours, weights[posting], formula)


@inlined
def _gap_at(limit: float, formula: Formula) -> float:
    """No greater gap has a key below `limit`, or is so small that it may have underflowed."""
    value = raised(np.float64(limit), formula.power) if formula.root else limit
    gap = value * max(1, formula.below[2]) / formula.factor
    return gap * SLACK + formula.trust * formula.underflow_loss


@inlined
def _key(
    queries: Rows, row: int, targets: Rows, target: int, product: Any, bar: float, formula: Formula
) -> float:
    """Infinite if the gap is surely above `bar`."""
    sizes = np.float64(queries.sizes[row]) + targets.sizes[target]
    gap = sizes - 2 * product
    roundoff = min(roundoff_of(queries, row, formula), roundoff_of(targets, target, formula))
    error = roundoff * sizes + formula.underflow_loss
    if queries.scales[row] == 0:
        gap = 2.0 if targets.scales[target] else 0.0
    elif gap - error > bar:
        return np.inf
    elif formula.cancels and gap <= formula.trust * error:
        gap = direct_gap(queries, row, targets, target, formula)
    value = formula.factor * gap / max(1, formula.below[2])
    if not formula.root:
        return value
    return np.sqrt(value) if formula.power == 2 else value ** (1 / formula.power)


@inlined
def _least_walked(product: Any, size: Any, other: Any, beyond: Any, formula: Formula) -> Any:
    if formula.walk == Walk.DIVERGENCE.value:
        return beyond if (other > 0 if size == 0 else product < size) else 0.0
    return max(size, other) if product < FAINT else abs(size - other)


@inlined
def _walked(
    queries: Rows, row: int, targets: Rows, target: int, limit: float, formula: Formula
) -> float:
    if formula.walk == Walk.LARGEST.value:
        return largest_difference(queries, row, targets, target, limit)
    return divergence(queries, row, targets, target)
