"""Gotoh's algorithm, plain and slow, and parasail for sizes that it cannot reach."""

import math
import re

import numpy as np
import parasail

AMINO_ACIDS = "ARNDCQEGHILKMFPSTWYV"
MODES = ("local", "global", "semi-global")

_BLOSUM62, _ORDER = np.array(parasail.blosum62.matrix), "ARNDCQEGHILKMFPSTWYVBZX*"


def blosum62(a, b):
    return int(_BLOSUM62[_ORDER.index(a), _ORDER.index(b)])


def gotoh(query, target, substitute, mode="local", gap_open=11, gap_extend=1):
    """(score, query end, target end, CIGAR) under the documented tie rule.

    `substitute(i, j)` scores query[i] against target[j].
    """
    m, n, first = len(query), len(target), gap_open + gap_extend
    H, E, F = ([[-math.inf] * (n + 1) for _ in range(m + 1)] for _ in range(3))
    for i in range(m + 1):
        for j in range(n + 1):
            if i == 0 or j == 0:
                H[i][j] = -gap_open - (i + j) * gap_extend if mode == "global" and i + j else 0
                continue
            E[i][j] = max(H[i][j - 1] - first, E[i][j - 1] - gap_extend)
            F[i][j] = max(H[i - 1][j] - first, F[i - 1][j] - gap_extend)
            H[i][j] = max(H[i - 1][j - 1] + substitute(i - 1, j - 1), E[i][j], F[i][j])
            if mode == "local":
                H[i][j] = max(H[i][j], 0)

    cells = [(i, j) for j in range(n + 1) for i in range(m + 1)]
    if mode == "global":
        cells = [(m, n)]
    elif mode == "semi-global":
        cells = [(i, j) for i, j in cells if i and j and (i == m or j == n)] or [(0, 0)]
    end = i, j = max(cells, key=lambda cell: H[cell[0]][cell[1]])

    steps = ""
    while i and j and (mode != "local" or H[i][j]):
        if H[i][j] == H[i - 1][j - 1] + substitute(i - 1, j - 1):
            steps, i, j = "M" + steps, i - 1, j - 1
        elif H[i][j] == E[i][j]:
            while E[i][j] != H[i][j - 1] - first:
                steps, j = "D" + steps, j - 1
            steps, j = "D" + steps, j - 1
        else:
            while F[i][j] != H[i - 1][j] - first:
                steps, i = "I" + steps, i - 1
            steps, i = "I" + steps, i - 1
    if mode == "global":
        steps = "I" * i + "D" * j + steps
    cigar = "".join(f"{len(run)}{run[0]}" for run in re.findall("M+|I+|D+", steps))
    return H[end[0]][end[1]], *end, cigar


def parasail_score(query, target, mode="local", gap_open=11, gap_extend=1, matrix=None):
    align = {"local": parasail.sw, "global": parasail.nw, "semi-global": parasail.sg}[mode]
    return align(
        query, target, gap_open + gap_extend, gap_extend, matrix or parasail.blosum62
    ).score


def parasail_matrix(queries, targets, **scoring):
    return np.array([[parasail_score(q, t, **scoring) for t in targets] for q in queries])


def rescore(upper, lower, gap_open=11, gap_extend=1):
    """The score of an alignment given as two gapped strings."""
    gaps = re.findall("-+", upper) + re.findall("-+", lower)
    paired = sum(blosum62(a, b) for a, b in zip(upper, lower, strict=True) if "-" not in (a, b))
    return paired - sum(gap_open + gap_extend * len(gap) for gap in gaps)
