"""The twin of `adjust.cu`, operation for operation. `adjustment.py` has the method."""

import math

import numpy as np

from pairmill.kernels.cores import compiled, inlined
from pairmill.kernels.protein.adjustment import AMINO_CODES, PSEUDOCOUNTS, SCALE
from pairmill.kernels.protein.model import TABLE_WIDTH

AMINO_ACIDS, POWERS = len(AMINO_CODES), 32
ROUNDS, SCALINGS, DAMPING, LARGEST_RATIO = 4, 3, 0.45, 4.0  # adjust.cu explains these


@inlined
def _exp(y: float) -> float:
    power = 1.0
    for term in range(6, 0, -1):
        power = 1 + y / 256 * power * (1 / term)
    for _ in range(8):
        power *= power
    return power


@compiled
def _ln(x: float) -> float:
    fraction, exponent = math.frexp(x)
    z, series = (fraction - 1) / (fraction + 1), 0.0
    for odd in range(15, 0, -2):
        series = 2 / odd + z * z * series
    return exponent * 0.6931471805599453 + z * series


@compiled
def _composition(codes: np.ndarray) -> np.ndarray:
    counts, shares = np.zeros(TABLE_WIDTH, np.int64), np.empty(AMINO_ACIDS)
    for code in codes:
        counts[code] += 1
    total = AMINO_ACIDS
    for code in AMINO_CODES:
        total += int(counts[code])
    for i in range(AMINO_ACIDS):
        shares[i] = (counts[AMINO_CODES[i]] + PSEUDOCOUNTS[i]) / total
    return shares


@inlined
def _balance(odds: np.ndarray, factors: np.ndarray, shares: np.ndarray, found: np.ndarray) -> None:
    """Given the `factors` and `shares` of the rows of `odds`, find the columns' factors."""
    for j in range(AMINO_ACIDS):
        found[j] = 0.0
    for i in range(AMINO_ACIDS):
        weight = factors[i] * shares[i]
        for j in range(AMINO_ACIDS):
            found[j] += odds[i, j] * weight
    for j in range(AMINO_ACIDS):
        found[j] = 1 / found[j]


@compiled
def _adjust(
    scores: np.ndarray, p: np.ndarray, q: np.ndarray, goal: tuple[float, float], matrix: np.ndarray
) -> None:
    (lambda_, wanted), lowest, size = goal, scores.min(), AMINO_ACIDS
    odds, mirrored, powers = np.empty((size, size)), np.empty((size, size)), np.empty(POWERS)
    a, b, u, v, t = np.empty(size), np.ones(size), np.empty(size), np.empty(size), lambda_
    for done in range(1, ROUNDS + 1):
        for step in range(POWERS):
            powers[step] = _exp(t * (lowest + step))
        for i in range(size):
            for j in range(size):
                odds[i, j] = mirrored[j, i] = powers[scores[i, j] - lowest]
        for _ in range(SCALINGS):
            _balance(mirrored, b, q, a)
            _balance(odds, a, p, b)
        for i in range(size):
            u[i], v[i] = _ln(a[i]), _ln(b[i])
        if done == ROUNDS:
            break
        entropy = 0.0
        for i in range(size):
            row = 0.0
            for j in range(size):
                row += odds[i, j] * (b[j] * q[j]) * (t * scores[i, j] + u[i] + v[j])
            entropy += row * (a[i] * p[i])
        t *= _exp(DAMPING * _ln(wanted / max(entropy, wanted / LARGEST_RATIO)))
    for i in range(size):
        for j in range(size):
            fine = (t * scores[i, j] + u[i] + v[j]) * (SCALE / lambda_)
            matrix[AMINO_CODES[i], AMINO_CODES[j]] = math.floor(fine + 0.5)


@compiled
def adjust_matrices(
    scores: np.ndarray,
    queries: tuple[np.ndarray, np.ndarray],
    targets: tuple[np.ndarray, np.ndarray],
    pairs: np.ndarray,
    goal: tuple[float, float],
    matrices: np.ndarray,
) -> None:
    """Adjust `matrices[p]` to the query and the target of `pairs[p]`.

    `scores` is the matrix among `AMINO_CODES`, and `goal` has λ and the entropy.
    """
    for item in range(len(pairs)):
        query, target = pairs[item, 0], pairs[item, 1]
        p = _composition(queries[0][queries[1][query] : queries[1][query + 1]])
        q = _composition(targets[0][targets[1][target] : targets[1][target + 1]])
        _adjust(scores, p, q, goal, matrices[item])
