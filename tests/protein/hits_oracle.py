"""What a search reports, worked out a pair at a time; and the same rows from the job itself."""

import re
from typing import NamedTuple

import numpy as np

from pairmill.kernels.protein.adjustment import AMINO_CODES, PSEUDOCOUNTS
from pairmill.kernels.protein.model import LETTERS, Detail, Scoring
from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.options import RunOptions
from pairmill.pipeline.run import run
from pairmill.workflows.protein.job import Search
from pairmill.workflows.protein.statistics import statistics_for
from pairmill.workflows.protein.substitution import named_matrix
from tests.protein.oracle import gotoh
from tests.protein.sequences import encoded

BLOSUM62 = Scoring(named_matrix("BLOSUM62"), 11, 1)
STATISTICS = statistics_for(BLOSUM62, 10**6)


class Row(NamedTuple):
    query: int
    target: int
    score: int
    query_start: int
    query_end: int
    target_start: int
    target_end: int
    steps: str


def dataset(sequences):
    residues = encoded(sequences)
    return Dataset(codes=residues.values, offsets=residues.offsets, lengths=residues.lengths)


def job_of(queries, targets=None, **fields):
    own = dataset(queries)
    usual = {"top": 0, "min_score": None, "e_value": None, "statistics": STATISTICS}
    usual |= {"scoring": BLOSUM62, "skip_self": targets is None, "detail": Detail.PATH}
    return Search(own, own if targets is None else dataset(targets), **usual | fields)


def result_of(job, device, **options):
    parts = [result for _, result in run(job, RunOptions(device=device, quiet=True, **options))]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def rows_of(result):
    paths = np.split(np.array(list("MID"))[result["steps"]], result["length"].cumsum())[:-1]
    numbers = (result[name].tolist() for name in Row._fields[:-1])
    return list(map(Row, *numbers, map("".join, paths)))


def composition(sequence):
    counts = np.array([sequence.count(LETTERS[code]) for code in AMINO_CODES]) + PSEUDOCOUNTS
    return counts / counts.sum()


def adjusted_matrix(query, target, matrix, adjustment):
    """Among the amino acids, in the matrix's units, with NumPy's exp and log."""
    p, q, scores = composition(query), composition(target), matrix[np.ix_(*[AMINO_CODES] * 2)]
    t, b = adjustment.lambda_, np.ones(20)
    for _ in range(4):
        odds = np.exp(t * scores)
        for _ in range(3):
            a = 1 / (odds @ (b * q))
            b = 1 / ((a * p) @ odds)
        nats = np.log(np.outer(a, b) * odds)
        entropy = (np.outer(p, q) * np.exp(nats) * nats).sum()
        t *= (adjustment.entropy / max(entropy, adjustment.entropy / 4)) ** 0.45
    return nats / adjustment.lambda_


def alignments(query, target, matrix, least, scale=1):
    """A `Row` without its pair for each alignment that scores `least`, best first."""
    table = matrix[np.ix_(encoded([query]).values, encoded([target]).values)].tolist()

    def best_in(top, bottom, left, right):
        pieces = query[top:bottom], target[left:right]
        fine, i, j, cigar = gotoh(
            *pieces, lambda i, j: table[top + i][left + j], "local", 11 * scale, scale
        )
        steps = "".join(int(count) * step for count, step in re.findall(r"(\d+)(\D)", cigar))
        i, j, height, width = top + i, left + j, *(len(steps) - steps.count(x) for x in "DI")
        return (fine + scale // 2) // scale, i - height, i, j - width, j, steps

    found, windows = [], [(0, len(query), 0, len(target))]
    for top, bottom, left, right in windows:
        score, i, end_i, j, end_j, _ = best = best_in(top, bottom, left, right)
        if score < least:
            continue
        found.append(best)
        wide = [(top, i, left, right), (end_i, bottom, left, right)]
        tall = [(top, bottom, left, j), (top, bottom, end_j, right)]
        if max(best_in(*strip)[0] for strip in wide) >= max(best_in(*strip)[0] for strip in tall):
            windows += [*wide, (i, end_i, left, j), (i, end_i, end_j, right)]
        else:
            windows += [(top, i, j, end_j), (end_i, bottom, j, end_j), *tall]
    return sorted(found, key=lambda alignment: -alignment[0])


def chosen(rows, top=0, max_hsps=0, frames=1):
    """The rows that these limits keep, in order, and for each whether its read lost a target."""
    by_read = {}
    for row in sorted(rows, key=lambda row: (-row.score, row.target, row.query)):
        by_read.setdefault(row.query // frames, {}).setdefault(row.target, []).append(row)
    kept = [
        (row, 0 < top < len(targets))
        for _, targets in sorted(by_read.items())
        for own in list(targets.values())[: top or None]
        for row in own[: max_hsps or None]
    ]
    return [row for row, _ in kept], [cut for _, cut in kept]
