"""Scores of many queries against a block of 32 targets, one target to a SIMD lane.

A local score counts up from the lane type's minimum, so saturation does the work of max(·, 0).
A query is tried in 8 bits, and again in 16 and 32 if any lane saturates.
"""

import numpy as np

from pairmill.kernels.cores import compiled
from pairmill.kernels.protein.model import PADDING, Mode
from pairmill.kernels.simd import LANES, load, look_up, maximum, saturating_add, store

COLUMNS = 4  # held in registers at once: AVX2's sixteen have room for no more


@compiled
def transpose(codes: np.ndarray, offsets: np.ndarray, block: np.ndarray, mode: int) -> np.ndarray:
    """The targets numbered in `block`, longest first, as columns × lanes.

    Semi-global targets are padded in front, where end gaps are free, so that all end together.
    """
    columns = -(-(offsets[block[0] + 1] - offsets[block[0]]) // COLUMNS) * COLUMNS
    lanes = np.full((columns, LANES), PADDING, np.uint8)
    for lane, target in enumerate(block):
        residues = codes[offsets[target] : offsets[target + 1]]
        first = columns - len(residues) if mode == Mode.SEMI_GLOBAL else 0
        for at in range(len(residues)):
            lanes[first + at, lane] = residues[at]
    return lanes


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
    costs: np.ndarray,
    edges: np.ndarray,
    state: np.ndarray,
    profile: np.ndarray,
    last_row: np.ndarray,
    best: np.ndarray,
) -> None:
    """Fill `last_row` and `best`, and leave the last column's H in the even rows of `state`.

    Query residue i scores by `table[rows[i]]`. `edges[k]` is H at distance k along either edge.
    """
    open_cost, extend_cost = load(costs, 0), load(costs, 1)
    for i in range(len(rows)):
        store(state, 2 * i, load(edges, i + 1))
        store(state, 2 * i + 1, saturating_add(load(edges, i + 1), open_cost))
    highest = load(edges, 0)
    for j in range(0, len(lanes), COLUMNS):
        for column in range(COLUMNS):
            codes = load(lanes, j + column)
            for row in range(len(table)):
                store(profile, COLUMNS * row + column, look_up(load(table, row), codes))
        corner = load(edges, j)
        h0, h1 = load(edges, j + 1), load(edges, j + 2)
        h2, h3 = load(edges, j + 3), load(edges, j + 4)
        f0, f1 = saturating_add(h0, open_cost), saturating_add(h1, open_cost)
        f2, f3 = saturating_add(h2, open_cost), saturating_add(h3, open_cost)
        for i in range(len(rows)):
            at = COLUMNS * rows[i]
            paired0 = saturating_add(corner, load(profile, at))
            paired1 = saturating_add(h0, load(profile, at + 1))
            paired2 = saturating_add(h1, load(profile, at + 2))
            paired3 = saturating_add(h2, load(profile, at + 3))
            corner, e = load(state, 2 * i), load(state, 2 * i + 1)
            h0, e, f0 = _cell(paired0, e, f0, open_cost, extend_cost)
            h1, e, f1 = _cell(paired1, e, f1, open_cost, extend_cost)
            h2, e, f2 = _cell(paired2, e, f2, open_cost, extend_cost)
            h3, e, f3 = _cell(paired3, e, f3, open_cost, extend_cost)
            highest = maximum(highest, maximum(maximum(h0, h1), maximum(h2, h3)))
            store(state, 2 * i, h3)
            store(state, 2 * i + 1, e)
        store(last_row, j, h0)
        store(last_row, j + 1, h1)
        store(last_row, j + 2, h2)
        store(last_row, j + 3, h3)
    store(best, 0, highest)


@compiled
def score_block(
    table: np.ndarray,
    by_position: bool,
    query_codes: np.ndarray,
    query_offsets: np.ndarray,
    pending: np.ndarray,
    lanes: np.ndarray,
    lengths: np.ndarray,
    mode: int,
    costs: np.ndarray,
    edges: np.ndarray,
    scores: np.ndarray,
) -> np.ndarray:
    """Write `scores[query, lane]` for the `pending` queries; return those that saturated.

    The lane type is that of `costs` and `edges`.
    """
    longest = np.max(query_offsets[pending + 1] - query_offsets[pending])
    state = np.empty((2 * longest, LANES), edges.dtype)
    profile = np.empty((COLUMNS * (longest if by_position else len(table)), LANES), edges.dtype)
    last_row, best = np.empty((len(lanes), LANES), edges.dtype), np.empty((1, LANES), edges.dtype)
    rows = np.arange(longest)
    zero, ceiling = np.int64(edges[0, 0]), np.iinfo(edges.dtype).max
    saturated = np.zeros(len(pending), np.bool_)
    for item, query in enumerate(pending):
        start, stop = query_offsets[query], query_offsets[query + 1]
        m = stop - start
        if not by_position:
            for i in range(m):
                rows[i] = query_codes[start + i]
        own_table = table[start:stop] if by_position else table
        _sweep(own_table, rows[:m], lanes, costs, edges, state, profile, last_row, best)
        for lane, n in enumerate(lengths):
            saturated[item] |= best[0, lane] == ceiling
            if m == 0 or n == 0:
                score = edges[m + n, 0]
            elif mode == Mode.LOCAL:
                score = best[0, lane]
            elif mode == Mode.GLOBAL:
                score = last_row[n - 1, lane]
            else:
                score = last_row[-1, lane]
                for j in range(len(lanes) - n, len(lanes)):
                    score = max(score, last_row[j, lane])
                for i in range(m):
                    score = max(score, state[2 * i, lane])
            scores[query, lane] = score - zero
    return pending[saturated]
