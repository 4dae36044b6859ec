"""Scores of many queries against a block of 32 targets, one target to a SIMD lane.

A local score counts up from the lane type's minimum, so saturation does the work of max(·, 0).
A query is tried in 8 bits, and again in 16 and 32 if any lane saturates.

The longer side is taken a `piece` at a time, so memory grows only with the shorter one.
"""

import numpy as np

from pairmill.kernels.cores import compiled, inlined
from pairmill.kernels.protein.model import PADDING, Costs, Mode
from pairmill.kernels.simd import LANES, load, look_up, maximum, saturating_add, store

COLUMNS = 4  # held in registers at once: AVX2's sixteen have room for no more
PIECE_BYTES = 1024  # at most, for each row and column of a piece


@compiled
def transpose(codes: np.ndarray, spans: np.ndarray, first: int, lanes: np.ndarray) -> None:
    """Fill `lanes`, which is columns × lanes, from column `first` on.

    Each row of `spans` has a target's start in `codes`, its length, and its first column.
    """
    lanes[:] = PADDING
    for lane in range(len(spans)):
        start, n, shift = spans[lane, 0], spans[lane, 1], spans[lane, 2] - first
        for at in range(max(0, -shift), min(n, len(lanes) - shift)):
            lanes[at + shift, lane] = codes[start + at]


@inlined
def _edge(distance: int, costs: Costs, zero: int) -> int:
    """H at that distance along the top or the left edge."""
    mode, gap_open, extend = costs
    return zero - gap_open - distance * extend if mode == Mode.GLOBAL and distance else zero


@inlined
def _fill(vectors: np.ndarray, row: int, value: int) -> None:
    for lane in range(LANES):
        vectors[row, lane] = value


@compiled
def _fill_edge(cells: np.ndarray, first: int, costs: Costs, zero: int, gaps: np.ndarray) -> None:
    """An edge after `first` steps along it: H in the even rows, and in the odd the gap from it."""
    _fill(cells, 0, _edge(first + 1, costs, zero))
    h = load(cells, 0)
    for at in range(0, len(cells), 2):
        store(cells, at, h)
        store(cells, at + 1, saturating_add(h, load(gaps, 0)))
        if costs[0] == Mode.GLOBAL:
            h = saturating_add(h, load(gaps, 1))


@compiled
def _cell(paired, e, f, open_cost, extend_cost):  # type: ignore[no-untyped-def]
    """H, and E and F for the next cells. Its arguments are vectors, which Python cannot name."""
    h = maximum(maximum(paired, e), f)
    opened = saturating_add(h, open_cost)
    return (
        h,
        maximum(saturating_add(e, extend_cost), opened),
        maximum(saturating_add(f, extend_cost), opened),
    )


@compiled
def _sweep(
    table: np.ndarray,
    rows: np.ndarray,
    lanes: np.ndarray,
    gaps: np.ndarray,
    left: np.ndarray,
    top: np.ndarray,
    profile: np.ndarray,
    carried: np.ndarray,
) -> None:
    """Turn a rectangle's `left` side (H, E) into its right, and its `top` (H, F) into its bottom.

    Row i scores by `table[rows[i]]`. `carried` has the top left corner, and the best H so far.
    """
    open_cost, extend_cost = load(gaps, 0), load(gaps, 1)
    next_corner, highest = load(carried, 0), load(carried, 1)
    for j in range(0, len(lanes), COLUMNS):
        for column in range(COLUMNS):
            codes = load(lanes, j + column)
            for row in range(len(table)):
                store(profile, COLUMNS * row + column, look_up(load(table, row), codes))
        h0, f0 = load(top, 2 * j), load(top, 2 * j + 1)
        h1, f1 = load(top, 2 * j + 2), load(top, 2 * j + 3)
        h2, f2 = load(top, 2 * j + 4), load(top, 2 * j + 5)
        h3, f3 = load(top, 2 * j + 6), load(top, 2 * j + 7)
        corner, next_corner = next_corner, h3
        for i in range(len(rows)):
            at = COLUMNS * rows[i]
            paired0 = saturating_add(corner, load(profile, at))
            paired1 = saturating_add(h0, load(profile, at + 1))
            paired2 = saturating_add(h1, load(profile, at + 2))
            paired3 = saturating_add(h2, load(profile, at + 3))
            corner, e = load(left, 2 * i), load(left, 2 * i + 1)
            h0, e, f0 = _cell(paired0, e, f0, open_cost, extend_cost)
            h1, e, f1 = _cell(paired1, e, f1, open_cost, extend_cost)
            h2, e, f2 = _cell(paired2, e, f2, open_cost, extend_cost)
            h3, e, f3 = _cell(paired3, e, f3, open_cost, extend_cost)
            highest = maximum(highest, maximum(maximum(h0, h1), maximum(h2, h3)))
            store(left, 2 * i, h3)
            store(left, 2 * i + 1, e)
        for column, h, f in ((0, h0, f0), (1, h1, f1), (2, h2, f2), (3, h3, f3)):
            store(top, 2 * (j + column), h)
            store(top, 2 * (j + column) + 1, f)
    store(carried, 1, highest)


@compiled
def _raise_ends(
    ends: np.ndarray, bottom: np.ndarray, first: int, spans: np.ndarray, mode: int
) -> None:
    """Take in the cells of the query's last row, from column `first` on, that may end a path."""
    for lane in range(len(spans)):
        stop = spans[lane, 2] + spans[lane, 1] - first
        start = stop - 1 if mode == Mode.GLOBAL else spans[lane, 2] - first
        for j in range(max(start, 0), min(stop, len(bottom) // 2)):
            ends[0, lane] = max(ends[0, lane], bottom[2 * j, lane])


@compiled
def score_block(
    table: np.ndarray,
    by_position: bool,
    queries: tuple[np.ndarray, np.ndarray],
    targets: tuple[np.ndarray, np.ndarray],
    pending: np.ndarray,
    block: np.ndarray,
    costs: Costs,
    gaps: np.ndarray,
    piece: int,
    scores: np.ndarray,
) -> np.ndarray:
    """Write `scores[query, target]` for the `pending` queries; return those that saturated.

    The targets are those of `block`, longest first. `gaps` has what opening and extending a gap
    add, in the lane type. `piece` is a multiple of `COLUMNS`.
    """
    (codes, offsets), mode, limits = queries, costs[0], np.iinfo(gaps.dtype)
    zero = np.int64(limits.min if mode == Mode.LOCAL else 0)
    spans = np.zeros((len(block), 3), np.int64)
    for lane, target in enumerate(block):
        spans[lane, 0] = targets[1][target]
        spans[lane, 1] = targets[1][target + 1] - targets[1][target]
    columns = -(-spans[0, 1] // COLUMNS) * COLUMNS
    for lane in range(len(block) if mode == Mode.SEMI_GLOBAL else 0):
        spans[lane, 2] = columns - spans[lane, 1]  # in front, where gaps are free: all end together

    # Only one side is ever cut, so only one piece's border has to be kept.
    longest = 0
    for query in pending:
        longest = max(longest, offsets[query + 1] - offsets[query])
    height, width = (piece, columns) if longest > columns else (longest, min(piece, columns))
    height = min(height, longest)
    left, top = np.empty((2 * height, LANES), gaps.dtype), np.empty((2 * width, LANES), gaps.dtype)
    profile = np.empty((COLUMNS * (height if by_position else len(table)), LANES), gaps.dtype)
    carried, ends = np.empty((2, LANES), gaps.dtype), np.empty((1, LANES), gaps.dtype)
    lanes, rows, transposed = np.empty((width, LANES), np.uint8), np.arange(height), -1

    saturated = np.zeros(len(pending), np.bool_)
    for item, query in enumerate(pending):
        start, m = offsets[query], offsets[query + 1] - offsets[query]
        _fill(carried, 1, zero)
        _fill(ends, 0, limits.min)
        for i in range(0, m, max(height, 1)):
            tall = min(height, m - i)
            for row in range(0 if by_position else tall):
                rows[row] = codes[start + i + row]
            own = table[start + i : start + i + tall] if by_position else table
            _fill_edge(left[: 2 * tall], i, costs, zero, gaps)
            for j in range(0, columns, max(width, 1)):
                wide = min(width, columns - j)
                if j != transposed:
                    transpose(targets[0], spans, j, lanes)
                    transposed = j
                if i == 0:
                    _fill_edge(top[: 2 * wide], j, costs, zero, gaps)
                _fill(carried, 0, _edge(i + j, costs, zero))
                _sweep(own, rows[:tall], lanes[:wide], gaps, left, top, profile, carried)
                if mode != Mode.LOCAL and i + tall == m:
                    _raise_ends(ends, top[: 2 * wide], j, spans, mode)
            for row in range(tall if mode == Mode.SEMI_GLOBAL else 0):
                store(ends, 0, maximum(load(ends, 0), load(left, 2 * row)))
        for lane, target in enumerate(block):
            saturated[item] |= carried[1, lane] == limits.max
            n, end = spans[lane, 1], carried[1, lane] if mode == Mode.LOCAL else ends[0, lane]
            scores[query, target] = (end if m and n else _edge(m + n, costs, zero)) - zero
    return pending[saturated]
