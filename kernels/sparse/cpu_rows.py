"""Getting rows ready on a CPU. `prepare.cu` and `invert.cu` give the reasons for each step."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pairmill.kernels.cores import compiled, inlined, over_ranges, read_only
from pairmill.kernels.cuda import ceil_div
from pairmill.kernels.sparse.layouts import (
    MOST_COLUMNS,
    PANEL,
    Csr,
    Postings,
    Rows,
    Targets,
    densify,
)
from pairmill.kernels.sparse.metrics import (
    EXTRA_ROUNDINGS,
    FAINT,
    TRUST,
    Metric,
    Product,
    Scaling,
    Values,
)

RANGE_BYTES = 16384  # one query's sums: half of a small L1 cache
ENTRIES_A_PART = 2**14  # fewer do not repay waking a thread
MOST_COUNTERS = 2**16  # with more, a counting sort's scattered writes miss the cache
LEAST_PEAK = 1e-150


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
    factor: float
    power: float
    product: int
    walk: int
    width: int
    root: bool
    cancels: bool
    overlap: bool
    roots: bool
    presence: bool
    peaks: bool
    scaled: bool
    centred: bool
    by_product_alone: bool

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
            factor=float(metric.factor),
            power=float(metric.power),
            product=int(metric.product),
            walk=int(metric.walk),
            width=width,
            root=metric.root,
            cancels=metric.cancels,
            overlap=metric.product == Product.OVERLAP,
            roots=metric.values == Values.ROOTS,
            presence=metric.values == Values.PRESENCE,
            peaks=metric.values == Values.PEAKS,
            scaled=metric.scaling != Scaling.NONE,
            by_product_alone=metric.scaling == Scaling.UNIT or not metric.numerator.gap,
            centred=metric.scaling == Scaling.CENTRED,
        )


def prepare(csr: Csr, metric: Metric, width: int) -> Rows:
    rows = Rows.allocate(Csr(*map(read_only, csr)))
    formula = Formula.of(metric, width, rows.values.dtype)
    least = ENTRIES_A_PART * rows.height // max(1, len(rows.values))
    over_ranges(partial(_prepare_rows, rows, formula), rows.height, least)
    return rows


def arrange(rows: Rows, metric: Metric, width: int, *, panels: bool) -> Targets:
    starts, ends = np.arange(0, rows.height, PANEL), (np.minimum, np.maximum)
    arrays = rows.sizes[: rows.height], rows.shifts[: rows.height]
    extents = np.stack([end.reduceat(array, starts) for array in arrays for end in ends])
    if panels:
        return Targets(rows, metric, width, panels=densify(rows, width), extents=extents)
    return Targets(rows, metric, width, postings=_invert(rows, width), extents=extents)


def _invert(rows: Rows, width: int) -> Postings:
    count, range_size = len(rows.values), RANGE_BYTES // rows.values.itemsize
    places, weights = np.empty(count, np.uint16), np.empty_like(rows.weights)
    shape = width, ceil_div(rows.height, range_size)
    if shape[0] * shape[1] <= min(count, MOST_COUNTERS):
        fields = _post_by_counting(rows, shape, range_size, places, weights)
    else:
        fields = _post_by_sorting(rows, range_size, places, weights)
    segments = np.full((len(fields[0]) + 1, 4), MOST_COLUMNS, np.int32)
    for field, values in enumerate(fields):
        segments[:-1, field] = values
    return Postings(segments, segments[:, 0].copy(), places, weights)


def _post_by_counting(
    rows: Rows, shape: tuple[int, int], range_size: int, places: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Fill the postings, and give each segment's column, range, start and stop."""
    stops = np.zeros(shape, np.int32)
    _scatter(rows, range_size, stops, places, weights)
    lengths = np.diff(stops.ravel(), prepend=0).reshape(shape)
    used = lengths.nonzero()
    return *used, stops[used] - lengths[used], stops[used]


@compiled
def _scatter(
    rows: Rows, range_size: int, counters: np.ndarray, places: np.ndarray, weights: np.ndarray
) -> None:
    """A counting sort. Each counter ends at its segment's stop."""
    for row in range(len(rows.offsets) - 1):
        for column in rows.columns[rows.offsets[row] : rows.offsets[row + 1]]:
            counters[column, row // range_size] += 1
    flat, total = counters.ravel(), 0
    for segment in range(len(flat)):
        flat[segment], total = total, total + flat[segment]
    for row in range(len(rows.offsets) - 1):
        part, place = divmod(row, range_size)
        for entry in range(rows.offsets[row], rows.offsets[row + 1]):
            posting = counters[rows.columns[entry], part]
            counters[rows.columns[entry], part] = posting + 1
            places[posting], weights[posting] = place, rows.weights[entry]


def _post_by_sorting(
    rows: Rows, range_size: int, places: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The same as `_post_by_counting`, for any width."""
    count = len(rows.values)
    # Sorting (column, entry) as one number is several times quicker than a stable argsort.
    packed = np.empty((count, 2), np.int32)
    packed[:, 0], packed[:, 1] = np.arange(count, dtype=np.int32), rows.columns
    packed.view(np.int64).ravel().sort()
    is_edge = np.ones(count + 1, bool)
    gather = partial(_gather, rows, packed, range_size, places, weights, is_edge)
    over_ranges(gather, count, ENTRIES_A_PART)

    edges = np.flatnonzero(is_edge)
    entries, columns = packed[edges[:-1]].T
    return columns, rows.owners[entries] // range_size, edges[:-1], edges[1:]


@compiled
def _gather(
    rows: Rows,
    packed: np.ndarray,
    range_size: int,
    places: np.ndarray,
    weights: np.ndarray,
    is_edge: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for posting in range(start, stop):
        entry, column = packed[posting, 0], packed[posting, 1]
        place = rows.owners[entry] & (range_size - 1)
        places[posting], weights[posting] = place, rows.weights[entry]
        if posting > 0 and column == packed[posting - 1, 1]:
            is_edge[posting] = rows.owners[packed[posting - 1, 0]] < rows.owners[entry] - place


@inlined
def roundoff_of(rows: Rows, row: int, formula: Formula) -> Any:
    length = rows.offsets[row + 1] - rows.offsets[row]
    return np.float32(length + EXTRA_ROUNDINGS) * formula.rounding


@inlined
def raised(base: float, power: float) -> float:
    return base ** int(power) if power == int(power) else base**power


@inlined
def _own_product(weight: float, formula: Formula) -> float:
    if formula.product in (Product.RELATIVE.value, Product.EQUAL.value):
        return 1.0
    if formula.product == Product.POWER.value:
        return raised(abs(weight), formula.power)
    return abs(weight) if formula.overlap else weight * weight


@inlined
def transformed(value: float, formula: Formula) -> Any:
    wide = np.float64(value)
    return 1.0 if formula.presence else np.sqrt(wide) if formula.roots else wide


@compiled
def _prepare_rows(rows: Rows, formula: Formula, first: int, last: int) -> None:
    for row in range(first, last):
        start, stop = rows.offsets[row], rows.offsets[row + 1]
        mean, scale = 0.0, 1.0
        if formula.scaled:
            mean, scale = _mean_and_scale(rows.values, start, stop, formula)
        size = 0.0
        for i in range(start, stop):
            weight = transformed(rows.values[i], formula) * scale
            rows.weights[i], rows.owners[i] = weight, row
            size = max(size, abs(weight)) if formula.peaks else size + _own_product(weight, formula)
        for i in range(start, stop if formula.peaks else start):
            rows.weights[i] = 1 if abs(rows.values[i]) == size else FAINT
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
        value = transformed(values[i], formula)
        total, peak = total + value, max(peak, abs(value))
        varies |= value != transformed(values[start], formula)
    mean = total / formula.width if formula.centred and stop > start else 0.0

    shrink = 1 / peak
    squares = zeros * (mean * shrink) ** 2
    for i in range(start, stop):
        squares += ((transformed(values[i], formula) - mean) * shrink) ** 2
    scale = shrink / np.sqrt(squares)
    return mean, 0.0 if scale == np.inf or (formula.centred and not varies) else scale
