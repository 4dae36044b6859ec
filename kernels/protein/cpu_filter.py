"""The filter of `filter_rule.py` on every core.

Sums of dot products need 32 bits. So the diagonals are first swept with the products rounded up to
fit 16, one diagonal to a SIMD lane, which finds every seed and a few diagonals more.
"""

import numpy as np

from pairmill.kernels.cores import compiled, core_count, inlined, on_all_cores
from pairmill.kernels.protein.filter_rule import (
    BAND,
    BASE_CUT,
    BIT,
    BLOCK,
    DOT_SHIFT,
    FREQUENCY_SHIFT,
    JUMP,
    LOWEST_PROJECTED,
    MOST_BIAS_EIGHTHS,
    PROFILE_SIXTEENTHS,
    PROJECTION_SHIFT,
    RANK,
    REACH_SHIFT,
    SCALE_BITS,
    SCALE_SHIFT,
    SEED,
    SHORTEST,
    STRIDE,
    embedding,
)
from pairmill.kernels.protein.model import PADDING
from pairmill.kernels.ragged import Ragged
from pairmill.kernels.simd import LANES, highest, load_at, maximum, saturating_add, store

ROUGH_SHIFT = 6  # the least at which no block's sum can saturate and then fall below a seed's
SWEPT = 2 * LANES  # diagonals at once: more share each target residue, but overhang the query more
MARGIN = SWEPT + BLOCK  # of zeros, at either end of a query
TASKS_PER_CORE = 8  # evens out the cores' loads, but each task embeds its query again


def passed(table: np.ndarray, by_position: bool, queries: Ragged, targets: Ragged) -> np.ndarray:
    """Whether each query passes with each target."""
    verdicts = np.ones((len(queries), len(targets)), np.bool_)
    constants = tuple(embedding())

    def judge(task: tuple[int, int]) -> None:
        query, part = task
        start, stop = queries.offsets[query : query + 2]
        rows = np.arange(start, stop) if by_position else queries[query].astype(np.int64)
        if scale := _scale(table, rows, *constants[:2]):
            scale = scale * PROFILE_SIXTEENTHS // 16 if by_position else scale
            operands = _embed(table, rows, queries[query], scale, *constants)
            _judge_targets(
                *(*operands, constants[-1], targets.values, targets.offsets),
                *(part, parts, verdicts[query]),
            )

    judged = np.flatnonzero(queries.lengths >= SHORTEST).tolist()
    parts = min(len(targets), 1 + core_count() * TASKS_PER_CORE // max(len(judged), 1))
    on_all_cores(judge, [(query, part) for query in judged for part in range(parts)])
    return verdicts


def grids_of(verdicts: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """The pairs that passed, as sets of rows by columns. Those of peptides make two large ones."""
    whole_rows, whole_columns = verdicts.all(axis=1), verdicts.all(axis=0)
    others = np.flatnonzero(~whole_rows)
    return [
        (np.flatnonzero(whole_rows), np.arange(verdicts.shape[1])),
        (others, np.flatnonzero(whole_columns)),
        *((row, np.flatnonzero(verdicts[row[0]] & ~whole_columns)) for row in others[:, None]),
    ]


@inlined
def _clipped(value: int) -> int:
    return max(-127, min(127, value))


@inlined
def _rounded_shift(value: int, shift: int) -> int:
    return (value + (1 << shift - 1)) >> shift


@inlined
def _scaled(score: int, scale: int) -> int:
    return _clipped(_rounded_shift(score * scale, SCALE_SHIFT))


@inlined
def _log_odds(odds: np.ndarray, total: int) -> int:
    place = 0
    for bit in range(7, -1, -1):
        if odds[place + (1 << bit)] << FREQUENCY_SHIFT <= total:
            place += 1 << bit
    return place - 128


@compiled
def _scale(table: np.ndarray, rows: np.ndarray, odds: np.ndarray, frequencies: np.ndarray) -> int:
    """The largest at which the odds average 1 at most; 0 if there is none."""
    expected = 0
    for row in rows:
        for code in range(PADDING):
            expected += frequencies[code] * table[row, code]
    if expected >= 0:
        return 0
    scale = 0
    for bit in range(SCALE_BITS - 1, -1, -1):
        total, trial = 0, scale + (1 << bit)
        for row in rows:
            for code in range(PADDING):
                total += frequencies[code] * odds[128 + _scaled(table[row, code], trial)]
        if total <= len(rows) * odds[128] << FREQUENCY_SHIFT:
            scale = trial
    return scale


@compiled
def _embed(
    table: np.ndarray,
    rows: np.ndarray,
    residues: np.ndarray,
    scale: int,
    odds: np.ndarray,
    frequencies: np.ndarray,
    projection: np.ndarray,
    letters: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The vectors by position; the profile and the rough dot products by code and position."""
    m, reach = len(rows), 1 << REACH_SHIFT
    vectors = np.zeros((m, RANK), np.int8)
    profile = np.zeros((PADDING + 1, m + 2 * MARGIN), np.int16)
    rough, scores = np.zeros_like(profile), np.empty(PADDING, np.int64)
    for i in range(m):
        mean = true_odds = fitted_odds = best = shortfall = 0
        for code in range(PADDING):
            scores[code] = _scaled(table[rows[i], code], scale)
            mean += frequencies[code] * scores[code]
            true_odds += frequencies[code] * odds[128 + scores[code]]
        for k in range(1, RANK):
            total = 0
            for code in range(PADDING):
                total += projection[code, k] * max(scores[code], LOWEST_PROJECTED)
            vectors[i, k] = _clipped(_rounded_shift(total, PROJECTION_SHIFT))
        for code in range(PADDING):
            fitted = _clipped(_rounded_shift(_dot(vectors, i, letters, code), DOT_SHIFT))
            best = max(best, fitted)
            fitted_odds += frequencies[code] * odds[128 + fitted]
        level = _log_odds(odds, true_odds) - _log_odds(odds, fitted_odds)
        for near in range(max(i - reach, 0), min(i + reach + 1, m)):
            if near != i and frequencies[residues[near]]:
                shortfall += mean - (scores[residues[near]] << FREQUENCY_SHIFT)
        bias = max(
            _rounded_shift(shortfall, FREQUENCY_SHIFT + REACH_SHIFT + 1),
            -(max(level + best, 0) * MOST_BIAS_EIGHTHS // 8),
        )
        vectors[i, 0] = _clipped(level + bias)
        for code in range(PADDING):
            profile[code, MARGIN + i] = _clipped(scores[code] + bias)
            rough[code, MARGIN + i] = -(-_dot(vectors, i, letters, code) >> ROUGH_SHIFT)
    return vectors, profile, rough


@inlined
def _dot(vectors: np.ndarray, i: int, letters: np.ndarray, code: int) -> int:
    total = 0
    for k in range(RANK):
        total += vectors[i, k] * letters[code, k]
    return total


@compiled
def _judge_targets(
    vectors: np.ndarray,
    profile: np.ndarray,
    rough: np.ndarray,
    letters: np.ndarray,
    codes: np.ndarray,
    offsets: np.ndarray,
    first: int,
    step: int,
    verdicts: np.ndarray,
) -> None:
    """Target residue j meets query residue j + offset, whose score is at `places[j] + offset`."""
    m, pitch = len(vectors), profile.shape[1]
    peaks = np.empty((SWEPT // LANES, LANES), np.int16)
    for target in range(first, len(verdicts), step):
        residues = codes[offsets[target] : offsets[target + 1]]
        n = len(residues)
        if n < SHORTEST:
            continue
        places = np.empty(n + BLOCK, np.int64)
        for j in range(len(places)):
            places[j] = (residues[j] if j < n else PADDING) * pitch + MARGIN + j
        cut, cells = BASE_CUT, m * n
        while cells:
            cut, cells = cut + BIT, cells >> 1
        verdicts[target] = _passes(vectors, profile, rough, letters, residues, places, cut, peaks)


@inlined
def _passes(
    vectors: np.ndarray,
    profile: np.ndarray,
    rough: np.ndarray,
    letters: np.ndarray,
    residues: np.ndarray,
    places: np.ndarray,
    cut: int,
    peaks: np.ndarray,
) -> bool:
    m, n = len(vectors), len(residues)
    for lowest in range(1 - n, m, SWEPT):
        zero = low = high = low_peak = high_peak = load_at(rough, 0)
        for block in _blocks(m, n, lowest, SWEPT):
            for j in range(BLOCK):
                at = places[np.uint64(block * BLOCK + j)] + lowest
                low = saturating_add(low, load_at(rough, at))
                high = saturating_add(high, load_at(rough, at + LANES))
            low, high = maximum(low, zero), maximum(high, zero)
            low_peak, high_peak = maximum(low_peak, low), maximum(high_peak, high)
        if highest(maximum(low_peak, high_peak)) < SEED >> ROUGH_SHIFT:
            continue
        store(peaks, 0, low_peak)
        store(peaks, 1, high_peak)
        for lane in range(SWEPT):
            if (
                peaks[lane // LANES, lane % LANES] >= SEED >> ROUGH_SHIFT
                and _band_reaches(cut, profile, places, m, n, lowest + lane - BAND // 2)
                and _is_seed(vectors, letters, residues, lowest + lane)
            ):
                return True
    return False


@inlined
def _blocks(m: int, n: int, lowest: int, count: int) -> range:
    """Those in which any of `count` diagonals, from offset `lowest` up, meets the query."""
    return range(max(0, 1 - lowest - count) // BLOCK, (min(n, m - lowest) - 1) // BLOCK + 1)


@inlined
def _band_reaches(
    cut: int, profile: np.ndarray, places: np.ndarray, m: int, n: int, lowest: int
) -> bool:
    zero = sums = load_at(profile, 0)
    best = 0
    for block in _blocks(m, n, lowest, BAND):
        for first in range(block * BLOCK, (block + 1) * BLOCK, STRIDE):
            sums = maximum(sums, zero + max(best - JUMP, 0))
            for j in range(first, first + STRIDE):
                sums = sums + load_at(profile, places[j] + lowest)
            best = highest(sums)
            if best >= cut:
                return True
    return False


@inlined
def _is_seed(vectors: np.ndarray, letters: np.ndarray, residues: np.ndarray, offset: int) -> bool:
    total, end = 0, min(len(residues), len(vectors) - offset)
    for j in range(max(0, -offset), end):
        total += _dot(vectors, j + offset, letters, residues[j])
        if j % BLOCK == BLOCK - 1 or j == end - 1:
            if total >= SEED:
                return True
            total = max(total, 0)
    return False
