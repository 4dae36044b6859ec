"""Fits the rows of kernels/protein/embedding.tsv: python -m benchmarks.fit_embedding

A row of scores s, in bits, says how likely each letter is: q ∝ p·2^s. The filter's model says
r ∝ p·2^(u·v), where u is a linear function of the row, and v belongs to the letter. The fit lowers
the divergence of r from q over the rows of the usual matrices, and over mixtures of BLOSUM62's
rows, which stand in for profiles.
"""

import numpy as np
from scipy.optimize import brentq, minimize

from pairmill.kernels.protein.filter_rule import BIT, LOWEST_PROJECTED, RANK
from pairmill.kernels.protein.model import LETTERS
from pairmill.workflows.protein.substitution import named_matrix

STANDARD = [LETTERS.index(letter) for letter in "ACDEFGHIKLMNPQRSTVWY"]
STAND_INS = {"B": "DN", "J": "IL", "O": "K", "U": "C", "Z": "EQ"}
FREE = RANK - 1  # the first coordinate carries the bias
RIDGE = 2e-3
SHARES = {"BLOSUM62": 12, "BLOSUM45": 1, "BLOSUM50": 1, "BLOSUM80": 1, "BLOSUM90": 1}
SHARES |= {"PAM30": 0.4, "PAM70": 0.6, "PAM250": 1}
MIXTURES, MIXTURES_SHARE = 400, 2


def square(name: str) -> np.ndarray:
    return named_matrix(name)[np.ix_(STANDARD, STANDARD)].astype(float)


def background() -> np.ndarray:
    """The frequencies that BLOSUM62 implies."""

    def implied(scale: float) -> np.ndarray:
        return np.linalg.solve(2 ** (scale * square("BLOSUM62")), np.ones(20))

    return implied(brentq(lambda scale: implied(scale).sum() - 1, 0.3, 0.7))


def in_bits(name: str, p: np.ndarray) -> np.ndarray:
    rows = square(name)
    return rows * brentq(lambda scale: p @ 2 ** (scale * rows) @ p - 1, 0.02, 6)


def fit(p: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The projection that gives u, and each letter's v."""
    rng, odds = np.random.default_rng(0), 2 ** in_bits("BLOSUM62", p)
    centres = rng.choice(20, MIXTURES, p=p)
    mixtures = np.log2([rng.dirichlet(4 * p * odds[letter] + 0.01) @ odds for letter in centres])
    rows = np.concatenate([*(in_bits(name, p) for name in SHARES), mixtures])
    shares = [share * p for share in SHARES.values()]
    weights = np.concatenate([*shares, np.full(MIXTURES, MIXTURES_SHARE / MIXTURES)])
    weights /= weights.sum()
    seen = np.maximum(rows, LOWEST_PROJECTED / BIT)

    def chances(scores: np.ndarray) -> np.ndarray:
        unscaled = p * 2**scores
        return unscaled / unscaled.sum(1, keepdims=True)

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        projection, v = flat.reshape(2, 20, FREE)
        u = seen @ projection
        q, r = chances(rows), chances(u @ v.T)
        slope, both = weights[:, None] * (r - q), projection @ v.T
        value = weights @ (q * np.log2(q / r)).sum(1) + RIDGE / 20 * (both**2).sum()
        by_projection = seen.T @ slope @ v + RIDGE / 10 * both @ v
        by_letter = slope.T @ u + RIDGE / 10 * both.T @ projection
        return value, np.append(by_projection, by_letter)

    start, patience = np.linalg.svd(np.log2(odds))[0][:, :FREE], {"maxiter": 9000, "ftol": 1e-14}
    best = minimize(loss, np.append(start, start), jac=True, method="L-BFGS-B", options=patience)
    projection, v = best.x.reshape(2, 20, FREE)
    v = v - p @ v
    axes = np.linalg.svd(np.log2(odds) @ projection @ v.T)[2][:FREE].T
    axes /= abs(axes).max(0)
    return projection @ np.linalg.lstsq(axes, v, rcond=None)[0].T, axes


def main() -> None:
    p = background()
    projection, v = fit(p)
    table = np.zeros((len(LETTERS), 1 + 2 * FREE))
    table[STANDARD] = np.column_stack([p * 1024, v * 127, projection * 256 * 128 / 127])
    for letter, others in STAND_INS.items():
        alike = [LETTERS.index(other) for other in others]
        table[LETTERS.index(letter), 1:RANK] = table[alike, 1:RANK].mean(0)
    table = np.round(table).astype(int)
    table[table[:, 0].argmax(), 0] += 1024 - table[:, 0].sum()
    for letter, row in zip(LETTERS, table, strict=True):
        print(letter, *row, sep="\t")


if __name__ == "__main__":
    main()
