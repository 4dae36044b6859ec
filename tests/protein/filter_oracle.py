"""The rule of `filter_rule.py`, plain and slow."""

import numpy as np

from pairmill.kernels.protein import filter_rule as rule
from pairmill.kernels.protein.model import LETTERS

ODDS, FREQUENCIES, PROJECTION, COORDINATES = (part.astype(np.int64) for part in rule.embedding())
FREQUENCIES, PROJECTION, COORDINATES = (
    part[: len(LETTERS)] for part in (FREQUENCIES, PROJECTION, COORDINATES)
)
WHOLE = FREQUENCIES.sum()


def rounded(values, shift):
    return (values + 2**shift // 2) // 2**shift


def clipped(values):
    return np.clip(values, -127, 127)


def odds_of(scores):
    return ODDS[scores + 128] @ FREQUENCIES


def log_odds_of(scores):
    return np.searchsorted(ODDS * WHOLE, odds_of(scores), "right") - 129


def embed(query, rows, is_profile=False):
    """The profile and the dot products, by position and letter; None if there is no judging it."""
    rows = rows[:, : len(LETTERS)].astype(np.int64)
    if len(query) < rule.SHORTEST or (rows @ FREQUENCIES).sum() >= 0:
        return None
    scale = 0
    for bit in reversed(range(rule.SCALE_BITS)):
        trial = clipped(rounded(rows * (scale + 2**bit), rule.SCALE_SHIFT))
        if odds_of(trial).sum() <= odds_of(0 * trial).sum():
            scale += 2**bit
    if scale == 0:
        return None
    scale = scale * rule.PROFILE_SIXTEENTHS // 16 if is_profile else scale
    scores = clipped(rounded(rows * scale, rule.SCALE_SHIFT))

    projected = np.maximum(scores, rule.LOWEST_PROJECTED) @ PROJECTION
    vectors = clipped(rounded(projected, rule.PROJECTION_SHIFT))
    fitted = clipped(rounded(vectors @ COORDINATES.T, rule.DOT_SHIFT))
    level = log_odds_of(scores) - log_odds_of(fitted)

    shortfall, reach = np.zeros(len(query), np.int64), 2**rule.REACH_SHIFT
    for i, row in enumerate(scores):
        near = np.r_[query[max(i - reach, 0) : i], query[i + 1 : i + 1 + reach]]
        shortfall[i] = (row @ FREQUENCIES - WHOLE * row[near[FREQUENCIES[near] > 0]]).sum()
    most = np.maximum(level + fitted.max(axis=1), 0) * rule.MOST_BIAS_EIGHTHS // 8
    bias = np.maximum(rounded(shortfall, rule.FREQUENCY_SHIFT + rule.REACH_SHIFT + 1), -most)
    vectors[:, 0] = clipped(level + bias)
    return clipped(scores + bias[:, None]), vectors @ COORDINATES.T


def diagonal_sums(scores, target, step):
    """For each `step` target residues, the sum on each diagonal, and a band's zeros around."""
    m, n = len(scores), len(target)
    sums = np.zeros((-(-n // step), m + n + 2 * rule.BAND), np.int64)
    for j, letter in enumerate(target):
        sums[j // step, rule.BAND + n - j :][:m] += scores[:, letter]
    return sums


def passes(embedded, target):
    if embedded is None or len(target) < rule.SHORTEST:
        return True
    profile, dots = embedded
    total = peak = 0
    for block in diagonal_sums(dots, target, rule.BLOCK):
        total = np.maximum(total + block, 0)
        peak = np.maximum(peak, total)
    seeds = np.flatnonzero(peak >= rule.SEED)
    if not len(seeds):
        return False

    bands = seeds[:, None] + np.arange(-rule.BAND // 2, rule.BAND // 2)
    paths, best = np.zeros(bands.shape, np.int64), 0
    for stride in diagonal_sums(profile, target, rule.STRIDE):
        jumped = paths.max(axis=1, keepdims=True) - rule.JUMP
        paths = np.maximum(np.maximum(paths, jumped), 0) + stride[bands]
        best = max(best, paths.max())
    return best >= rule.BASE_CUT + rule.BIT * (len(profile) * len(target)).bit_length()


def passing(queries, targets, matrix):
    """Whether each of the `Queries` passes with each target."""
    verdicts = []
    for index in range(len(queries.residues)):
        one = queries.part(range(index, index + 1))
        query = one.residues.values
        is_profile = one.profile is not None
        embedded = embed(query, one.profile if is_profile else matrix[query], is_profile)
        verdicts.append([passes(embedded, targets[t]) for t in range(len(targets))])
    return np.array(verdicts)
