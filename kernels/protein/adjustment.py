"""A matrix for each pair, adjusted to both sequences' compositions: what the back ends share.

Yu, Wootton and Altschul, "The compositional adjustment of amino acid substitution matrices", PNAS
100:15688 (2003). Of all pair frequencies with the compositions p and q as their margins, and with a
given relative entropy, those nearest to the matrix S are

    p_i a_i · exp(t S_ij) · b_j q_j,     so the adjusted matrix is  (t S_ij + ln a_i + ln b_j) / λ.

Sinkhorn's scaling finds a and b, and between its rounds t moves towards the entropy. The last step
makes the frequencies sum to 1, so the new matrix has the old λ even where nothing has converged.

`adjust.cu` and `cpu_adjust.py` do the same correctly rounded operations in the same order, with
their own exp and ln. Every machine therefore rounds to the same integers.
"""

from dataclasses import dataclass, replace

import numpy as np

from pairmill.kernels.protein.model import LETTERS, TABLE_WIDTH, Scoring

SCALE = 32  # adjusted scores count in this fraction of the matrix's unit
MATRIX_BYTES = 2 * len(LETTERS) * TABLE_WIDTH
# A score is at most the entropy of the shorter sequence over λ, so this stays within 2^30.
LONGEST_ADJUSTED = 2_000_000

# Robinson and Robinson's frequencies, PNAS 88:8880 (1991), in parts per 100,000.
_BACKGROUND = {
    **{"A": 7805, "C": 1925, "D": 5364, "E": 6295, "F": 3856, "G": 7377, "H": 2199},
    **{"I": 5142, "K": 5744, "L": 9019, "M": 2243, "N": 4487, "P": 5203, "Q": 4264},
    **{"R": 5129, "S": 7120, "T": 5841, "V": 6441, "W": 1330, "Y": 3216},
}
AMINO_CODES = np.array([LETTERS.index(letter) for letter in _BACKGROUND], np.uint8)
"""The letters that are counted and adjusted. The others keep their scores."""

BACKGROUND = np.array(list(_BACKGROUND.values())) / 100_000

PSEUDOCOUNTS = np.array(list(_BACKGROUND.values())) / 5000
"""Twenty residues in all, which steady a short sequence's composition."""


@dataclass(frozen=True)
class Adjustment:
    """For a matrix of `NARROW_SCORES`, whose amino acids' scores span fewer than 32 values."""

    lambda_: float  # of ungapped alignment
    entropy: float  # in nats


def scaled(scoring: Scoring) -> Scoring:
    """In the units of adjusted scores."""
    return replace(
        scoring,
        matrix=scoring.matrix.astype(np.int16) * SCALE,
        gap_open=scoring.gap_open * SCALE,
        gap_extend=scoring.gap_extend * SCALE,
    )
