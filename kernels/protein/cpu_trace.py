"""One pair at a time, with ends and a traceback: the twin of `wide.cu`, tie rule included."""

import numpy as np

from pairmill.kernels.cores import compiled
from pairmill.kernels.protein.model import Detail, Mode, Step

STRIPE = 256  # query rows between kept borders, and the height of the notes
IMPOSSIBLE = -(3 << 29)
PAIRED, QUERY_ONLY, TARGET_ONLY = (int(step) for step in Step)
STOP, E_EXTENDS, F_EXTENDS = 3, 4, 8

Costs = tuple[int, int, int]  # mode, gap_open, gap_extend


@compiled
def _edge(distance: int, costs: Costs) -> int:
    mode, gap_open, extend = costs
    return -gap_open - distance * extend if mode == Mode.GLOBAL and distance else 0


@compiled
def _next_row(
    i: int,
    scores: np.ndarray,
    target: np.ndarray,
    costs: Costs,
    border: np.ndarray,
    work: np.ndarray,
    notes: np.ndarray,
) -> None:
    """Turn `border`, row i's H and F, into row i + 1's. Fill `notes` unless it is empty.

    Only E runs along the row, so it has a loop to itself, and the others vectorise.
    """
    mode, gap_open, extend = costs
    first, n = np.int32(gap_open + extend), len(target)
    floor = np.int32(0 if mode == Mode.LOCAL else IMPOSSIBLE)
    H, F, paired, E, opened_F = border[0], border[1], work[0], work[1], work[2]
    for j in range(n):
        paired[j] = H[j] + scores[target[j]]
    for j in range(n):
        opened_F[j] = H[j + 1] - first
        F[j] = max(np.int32(F[j] - extend), opened_F[j])
    H[0] = _edge(i + 1, costs)
    for j in range(n):
        H[j + 1] = max(paired[j], F[j], floor)
    # Opening a gap straight after one of its kind never beats extending it, so H may lack E here.
    e = IMPOSSIBLE
    for j in range(n):
        e = max(e - extend, H[j] - first)
        E[j] = e
    for j in range(n):
        H[j + 1] = max(H[j + 1], E[j])
    for j in range(min(n, len(notes))):
        h = H[j + 1]
        step = PAIRED if h == paired[j] else TARGET_ONLY if h == E[j] else QUERY_ONLY
        e_bit = E_EXTENDS if E[j] > np.int32(H[j] - first) else 0
        f_bit = F_EXTENDS if F[j] > opened_F[j] else 0
        notes[j] = (STOP if h == floor else step) | e_bit | f_bit


@compiled
def _find_end(
    table: np.ndarray, rows: np.ndarray, target: np.ndarray, costs: Costs, borders: np.ndarray
) -> tuple[int, int, int]:
    """The end cell's score, i and j. Keeps each stripe's top border, if `borders` has room."""
    mode, m, n = costs[0], len(rows), len(target)
    if m == 0 or n == 0:
        return (_edge(m + n, costs), m, n) if mode == Mode.GLOBAL else (0, 0, 0)
    border, work = np.full((2, n + 1), IMPOSSIBLE, np.int32), np.empty((3, n), np.int32)
    H, no_notes = border[0], np.empty(0, np.uint8)
    for j in range(n + 1):
        H[j] = _edge(j, costs)
    best, end_i, end_j = 0 if mode == Mode.LOCAL else IMPOSSIBLE, 0, 0
    for i in range(m):
        if i % STRIPE == 0 and len(borders):
            _copy(border, borders[i // STRIPE])
        _next_row(i, table[rows[i]], target, costs, border, work, no_notes)
        if mode == Mode.GLOBAL:
            best, end_i, end_j = H[n], m, n
            continue
        lowest_j = 1 if mode == Mode.LOCAL or i == m - 1 else n
        allowed, highest = H[lowest_j:], np.int32(IMPOSSIBLE)
        for at in range(len(allowed)):
            highest = max(highest, allowed[at])
        if highest >= best:
            j = lowest_j
            while H[j] != highest:
                j += 1
            if highest > best or j < end_j:
                best, end_i, end_j = int(highest), i + 1, j
    return best, end_i, end_j


@compiled
def _copy(source: np.ndarray, destination: np.ndarray) -> None:
    """Slice assignment would take Numba seconds to compile."""
    for row in range(source.shape[0]):
        for column in range(source.shape[1]):
            destination[row, column] = source[row, column]


@compiled
def _trace(
    table: np.ndarray,
    rows: np.ndarray,
    query: np.ndarray,
    target: np.ndarray,
    costs: Costs,
    borders: np.ndarray,
    fields: np.ndarray,
    path: np.ndarray,
) -> None:
    """Walk back from the end cell in `fields`, filling the rest, and `path` from its end."""
    i, j = int(fields[1]), int(fields[2])
    notes, work = np.empty((min(i, STRIPE), j), np.uint8), np.empty((3, j), np.int32)
    length = identities = positives = gap_openings = gaps = 0
    last, in_gap, top = PAIRED, False, i
    while (i and j) or (costs[0] == Mode.GLOBAL and i + j):
        if i and j:
            if i <= top:
                top = (i - 1) // STRIPE * STRIPE
                for row in range(top, i):
                    scores, border = table[rows[row]], borders[top // STRIPE]
                    _next_row(row, scores, target[:j], costs, border, work, notes[row - top])
            note = notes[i - 1 - top, j - 1]
            step = last if in_gap else note & 3
            if step == STOP:
                break
            in_gap = step != PAIRED and note & (E_EXTENDS if step == TARGET_ONLY else F_EXTENDS) > 0
        else:
            step = QUERY_ONLY if i else TARGET_ONLY
        if step == PAIRED:
            identities += query[i - 1] == target[j - 1]
            positives += table[rows[i - 1], target[j - 1]] > 0
        else:
            gaps += 1
            gap_openings += step != last
        length += 1
        if len(path):
            path[-length] = step
        i, j, last = i - (step != TARGET_ONLY), j - (step != QUERY_ONLY), step
    fields[3], fields[4], fields[5], fields[6] = i, j, length, identities
    fields[7], fields[8], fields[9] = positives, gap_openings, gaps


@compiled
def align_pairs(
    table: np.ndarray,
    by_position: bool,
    queries: tuple[np.ndarray, np.ndarray],
    targets: tuple[np.ndarray, np.ndarray],
    pairs: np.ndarray,
    costs: Costs,
    detail: int,
    fields: np.ndarray,
    paths: np.ndarray,
) -> None:
    """Each row of `pairs` has a query, a target, and the start and end of its room in `paths`."""
    for item in range(len(pairs)):
        q, t, path_start, path_end = pairs[item, 0], pairs[item, 1], pairs[item, 2], pairs[item, 3]
        query = queries[0][queries[1][q] : queries[1][q + 1]]
        target = targets[0][targets[1][t] : targets[1][t + 1]]
        rows = np.empty(len(query), np.int64)
        for i in range(len(query)):
            rows[i] = queries[1][q] + i if by_position else query[i]
        kept = -(-len(query) // STRIPE) if detail >= Detail.COUNTS else 0
        borders = np.empty((kept, 2, len(target) + 1), np.int32)
        own = fields[item]
        own[0], own[1], own[2] = _find_end(table, rows, target, costs, borders)
        if detail >= Detail.COUNTS:
            _trace(table, rows, query, target, costs, borders, own, paths[path_start:path_end])
