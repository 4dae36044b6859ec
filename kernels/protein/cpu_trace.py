"""One pair at a time, with ends and a traceback: the twin of `wide.cu`, tie rule included.

The target is taken a chunk at a time, and a chunk a row at a time. For a traceback, each chunk's
left side is kept, and within one chunk each stripe's top. The stripes that the path crosses are
then done again, with notes.
"""

import numpy as np

from pairmill.kernels.cores import compiled, inlined
from pairmill.kernels.protein.model import Costs, Detail, Mode, Step

SMALLEST_STRIPE = 256  # rows: a lower one would keep more in borders than it saves in notes
SMALLEST_CHUNK = 256  # columns: a narrower one would be mostly overhead
LARGEST_CHUNK = 2**16  # a wider one would fall out of a core's cache
BORDER_BYTES, WORK_BYTES = 8, 20  # for each column
IMPOSSIBLE = -(3 << 29)
PAIRED, QUERY_ONLY, TARGET_ONLY = (int(step) for step in Step)
STOP, E_EXTENDS, F_EXTENDS = 3, 4, 8

Query = tuple[np.ndarray, bool, np.ndarray]  # a table, whether it goes by position, and the codes


@inlined
def _edge(distance: int, costs: Costs) -> int:
    mode, gap_open, extend = costs
    return -gap_open - distance * extend if mode == Mode.GLOBAL and distance else 0


@inlined
def _before(left: np.ndarray, i: int, costs: Costs) -> tuple[int, int]:
    """Row i's H and E on a chunk's left side, which is empty for the first chunk."""
    if len(left):
        return left[i, 0], left[i, 1]
    return _edge(i + 1, costs), IMPOSSIBLE


@compiled
def _next_row(
    scores: np.ndarray,
    target: np.ndarray,
    costs: Costs,
    before: tuple[int, int],
    border: np.ndarray,
    work: np.ndarray,
    notes: np.ndarray,
) -> None:
    """Turn `border`, one row's H and F, into the next row's. Fill `notes` unless it is empty.

    `before` has the new row's H and E in the column before `target`.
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
    H[0], e = before
    for j in range(n):
        H[j + 1] = max(paired[j], F[j], floor)
    # Opening a gap straight after one of its kind never beats extending it, so H may lack E here.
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
def _sweep(
    query: Query,
    target: np.ndarray,
    costs: Costs,
    chunk: int,
    shape: tuple[int, int],
    sides: np.ndarray,
    borders: np.ndarray,
) -> tuple[int, int, int]:
    """Do one chunk, and return its best end cell's score, i and j.

    It reads its left side from `sides` and writes its right, in the next place if there is one for
    each. It keeps each stripe's top in `borders`, if that has room.
    """
    (table, by_position, codes), (height, width), mode = query, shape, costs[0]
    first, left = chunk * width, _left_side(sides, chunk)
    columns = target[first : first + width]
    m, n = len(codes), len(columns)
    is_last = first + n == len(target)
    border, work = np.full((2, n + 1), IMPOSSIBLE, np.int32), np.empty((3, n), np.int32)
    H, no_notes = border[0], np.empty(0, np.uint8)
    for j in range(n + 1):
        H[j] = _edge(first + j, costs)
    best, end_i, end_j = 0 if mode == Mode.LOCAL else IMPOSSIBLE, 0, 0
    for i in range(m):
        if i % height == 0 and len(borders):
            _copy(border, borders[i // height])
        scores = table[i if by_position else codes[i]]
        _next_row(scores, columns, costs, _before(left, i, costs), border, work, no_notes)
        if not is_last:
            sides[chunk % len(sides), i, 0], sides[chunk % len(sides), i, 1] = H[n], work[1, n - 1]
        lowest_j = n if is_last and (mode == Mode.SEMI_GLOBAL or i == m - 1) else n + 1
        if mode == Mode.LOCAL or (mode == Mode.SEMI_GLOBAL and i == m - 1):
            lowest_j = 1
        allowed, highest = H[lowest_j:], np.int32(IMPOSSIBLE)
        for at in range(len(allowed)):
            highest = max(highest, allowed[at])
        if len(allowed) and highest >= best:
            j = lowest_j
            while H[j] != highest:
                j += 1
            if highest > best or first + j < end_j:
                best, end_i, end_j = int(highest), i + 1, first + j
    return best, end_i, end_j


@compiled
def _left_side(sides: np.ndarray, chunk: int) -> np.ndarray:
    return sides[(chunk - 1) % len(sides)] if chunk else np.empty((0, 2), np.int32)


@compiled
def _copy(source: np.ndarray, destination: np.ndarray) -> None:
    """Slice assignment would take Numba seconds to compile."""
    for row in range(source.shape[0]):
        for column in range(source.shape[1]):
            destination[row, column] = source[row, column]


@compiled
def _trace(
    query: Query,
    plain: np.ndarray,
    target: np.ndarray,
    costs: Costs,
    shape: tuple[int, int],
    sides: np.ndarray,
    borders: np.ndarray,
    fields: np.ndarray,
    path: np.ndarray,
) -> None:
    """Walk back from the end cell in `fields`, filling the rest, and `path` from its end."""
    (table, by_position, codes), (height, width) = query, shape
    i, j = int(fields[1]), int(fields[2])
    notes = np.empty((min(i, height), min(j, width)), np.uint8)
    work = np.empty((3, min(j, width)), np.int32)
    length = identities = positives = gap_openings = gaps = 0
    last, in_gap, top = PAIRED, False, i
    chunk = (len(target) - 1) // width  # whose `borders` these are
    while (i and j) or (costs[0] == Mode.GLOBAL and i + j):
        if i and j:
            if j <= chunk * width:
                chunk, top = (j - 1) // width, i
                _sweep(query, target, costs, chunk, shape, sides, borders)
            if i <= top:
                top, left = (i - 1) // height * height, _left_side(sides, chunk)
                columns, border = target[chunk * width : j], borders[top // height]
                for row in range(top, i):
                    scores = table[row if by_position else codes[row]]
                    before = _before(left, row, costs)
                    _next_row(scores, columns, costs, before, border, work, notes[row - top])
            note = notes[i - 1 - top, j - 1 - chunk * width]
            step = last if in_gap else note & 3
            if step == STOP:
                break
            in_gap = step != PAIRED and note & (E_EXTENDS if step == TARGET_ONLY else F_EXTENDS) > 0
        else:
            step = QUERY_ONLY if i else TARGET_ONLY
        if step == PAIRED:
            is_equal = codes[i - 1] == target[j - 1]
            gain = plain[i - 1 if by_position else codes[i - 1], target[j - 1]]
            identities += is_equal
            positives += is_equal or gain > 0  # as in BLAST, X with X is positive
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
def _shape(m: int, n: int, scratch_bytes: int) -> tuple[int, int]:
    """A stripe's height and a chunk's width."""
    height = max(SMALLEST_STRIPE, int((BORDER_BYTES * m) ** 0.5))  # as much in notes as in borders
    column_bytes = min(m, height) + BORDER_BYTES * (m // height + 1) + WORK_BYTES
    leanest = int((BORDER_BYTES * m * n / column_bytes) ** 0.5)  # as much in sides as in a chunk
    affordable = min(scratch_bytes // 2 // column_bytes, LARGEST_CHUNK)
    return height, max(SMALLEST_CHUNK, leanest, affordable)


@compiled
def align_pairs(
    table: np.ndarray,
    by_position: bool,
    matrices: np.ndarray,
    query_codes: np.ndarray,
    target_codes: np.ndarray,
    pairs: np.ndarray,
    costs: Costs,
    detail: int,
    scratch_bytes: int,
    fields: np.ndarray,
    paths: np.ndarray,
) -> None:
    """Each row of `pairs` has the start and the end of a query, a target, and a room in `paths`.

    Unless `matrices` is empty, each pair scores by its own, and `table` only tells the positives.
    """
    for item in range(len(pairs)):
        start, stop = pairs[item, 0], pairs[item, 1]
        plain = table[start:stop] if by_position else table
        query = matrices[item] if len(matrices) else plain, by_position, query_codes[start:stop]
        target, traces = target_codes[pairs[item, 2] : pairs[item, 3]], detail >= Detail.COUNTS
        m, n = stop - start, len(target)
        height, width = shape = _shape(m, n, scratch_bytes)
        chunks = -(-n // width) if m else 0
        sides = np.empty((max(chunks - 1, 0) if traces else int(chunks > 1), m, 2), np.int32)
        borders = np.empty((-(-m // height) if traces else 0, 2, min(n, width) + 1), np.int32)
        end = (_edge(m + n, costs), m, n) if costs[0] == Mode.GLOBAL else (0, 0, 0)
        for chunk in range(chunks):
            found = _sweep(query, target, costs, chunk, shape, sides, borders)
            if chunk == 0 or found[0] > end[0]:
                end = found
        own = fields[item]
        own[0], own[1], own[2] = end
        if traces:
            path = paths[pairs[item, 4] : pairs[item, 5]]
            _trace(query, plain, target, costs, shape, sides, borders, own, path)
