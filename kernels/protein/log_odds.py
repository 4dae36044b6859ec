"""A profile's scores, from the alignments of a query's relatives.

1. `relatives.py` gives each column's frequencies. They count for more where the family is diverse.
2. A mixture of Dirichlet priors adds pseudocounts that suit the column: hydrophobic, say.
3. The log-odds are scaled so that, once rounded, they have a given λ. A matrix with that λ then
   lends the profile its E-values.
4. A position that would match the letters around it, as in low complexity, scores that much less.
"""

import functools
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pairmill.kernels.cores import compiled, on_all_cores, read_only
from pairmill.kernels.protein.adjustment import BACKGROUND
from pairmill.kernels.protein.model import NARROW_SCORES
from pairmill.kernels.protein.relatives import AMINO_ACIDS, observed
from pairmill.kernels.ragged import Ragged

REACH = 20  # columns on either side that are a column's neighbours
# A column counts as `EVIDENCE * diversity ** DIVERSITY_POWER` residues. With more, a profile finds
# only what it has seen.
EVIDENCE, DIVERSITY_POWER = 0.6, 1.3
# A short query's columns count for more, or it could not reach a significant score with itself.
SHORT_QUERY_RESIDUES, SHORT_QUERY_MOST = 30, 2
TOLERATED_ODDS = 1.25  # of a position against its neighbours: ordinary proteins reach this
SCALE_HALVINGS = 10
LOWEST, HIGHEST = NARROW_SCORES[0], NARROW_SCORES[-1]


class Profiles(NamedTuple):
    """A row for each residue of the queries, and a column for each of `AMINO_CODES`."""

    scores: np.ndarray  # int8
    percentages: np.ndarray  # uint8: the weighted frequencies, rounded down
    evidence: np.ndarray  # float32, one column: the residues that the frequencies count as

    @classmethod
    def blank(cls, residues: int) -> "Profiles":
        shape = residues, AMINO_ACIDS
        return cls(np.zeros(shape, np.int8), np.zeros(shape, np.uint8), np.zeros(residues, "f4"))


def build(
    profiles: Profiles,
    chosen: np.ndarray,
    queries: Ragged,
    paths: Ragged,
    steps: np.ndarray,
    targets: np.ndarray,
    lambda_: float,
) -> None:
    """Fill the rows of the `chosen` queries. `paths[i]` are query i's, as `observed` takes them."""
    weights, priors, background = _prior()
    steps, targets = read_only(steps), read_only(targets)

    def one(query: int) -> None:
        rows = slice(*queries.offsets[query : query + 2])
        frequencies, depths = observed(read_only(queries[query]), paths[query], steps, targets)
        evidence = _evidence(frequencies, depths)
        odds = _posterior(frequencies * evidence[:, None], weights, priors) / background
        odds /= (odds * BACKGROUND).sum(axis=1, keepdims=True)
        scores = np.log(odds) * _scale(np.log(odds), lambda_)
        scores -= np.log(_odds_nearby(odds, frequencies, depths))[:, None] / lambda_
        profiles.scores[rows] = np.rint(scores).clip(LOWEST, HIGHEST)
        profiles.percentages[rows] = 100 * frequencies + 1e-9
        profiles.evidence[rows] = evidence

    on_all_cores(one, chosen[queries.lengths[chosen] > 0].tolist())


@functools.cache
def _prior() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The components' weights, their parameters, and the frequencies that the mixture expects."""
    table = np.loadtxt(Path(__file__).with_name("prior.tsv"), encoding="utf-8")
    weights, priors = table[:, 0].copy(), table[:, 1:].copy()
    return weights, priors, _posterior(np.zeros((1, AMINO_ACIDS)), weights, priors)


@compiled
def _evidence(frequencies: np.ndarray, depths: np.ndarray) -> np.ndarray:
    length = len(depths)
    entropies, evidence = np.zeros(length), np.zeros(length)
    for column in range(length):
        for share in frequencies[column]:
            entropies[column] -= share * math.log(share) if share else 0.0
    least = min(SHORT_QUERY_MOST, SHORT_QUERY_RESIDUES / length)
    for column in range(length):
        if not depths[column]:
            continue
        first, last = max(column - REACH, 0), min(column + REACH + 1, length)
        entropy = deepest = 0.0
        for near in range(first, last):
            entropy, deepest = entropy + entropies[near], max(deepest, depths[near])
        diversity = min(math.exp(entropy / (last - first)), depths[column])
        occupied = depths[column] / deepest
        evidence[column] = max(EVIDENCE * diversity**DIVERSITY_POWER * occupied, least)
    return evidence


@compiled
def _posterior(counts: np.ndarray, weights: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """Each column's expected frequencies, times some factor of its own."""
    kinds = len(weights)
    totals, gammas = np.zeros(kinds), np.empty_like(priors)
    for kind in range(kinds):
        for amino in range(AMINO_ACIDS):
            totals[kind] += priors[kind, amino]
            gammas[kind, amino] = math.lgamma(priors[kind, amino])
    expected, fits = np.zeros_like(counts), np.empty(kinds)
    for column, seen in enumerate(counts):
        size, best = seen.sum(), -math.inf
        for kind in range(kinds):
            fit = math.lgamma(totals[kind]) - math.lgamma(totals[kind] + size)
            for amino in range(AMINO_ACIDS):
                if seen[amino]:
                    fit += math.lgamma(priors[kind, amino] + seen[amino]) - gammas[kind, amino]
            fits[kind], best = fit, max(best, fit)
        for kind in range(kinds):
            share = weights[kind] * math.exp(fits[kind] - best) / (totals[kind] + size)
            for amino in range(AMINO_ACIDS):
                expected[column, amino] += share * (priors[kind, amino] + seen[amino])
    return expected


@compiled
def _scale(log_odds: np.ndarray, lambda_: float) -> float:
    """About the largest factor at which the rounded scores' mean odds stay within 1."""
    odds = np.empty(HIGHEST + 1 - LOWEST)
    for score in range(LOWEST, HIGHEST + 1):
        odds[score - LOWEST] = math.exp(lambda_ * score)
    low, high = 0.5 / lambda_, 1.5 / lambda_
    for _ in range(SCALE_HALVINGS):
        middle, total = (low + high) / 2, 0.0
        for column in range(len(log_odds)):
            for amino in range(AMINO_ACIDS):
                score = min(max(round(middle * log_odds[column, amino]), LOWEST), HIGHEST)
                total += BACKGROUND[amino] * odds[score - LOWEST]
        low, high = (middle, high) if total <= len(log_odds) else (low, middle)
    return low


@compiled
def _odds_nearby(odds: np.ndarray, frequencies: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """Each column's mean odds against its neighbours' letters, as a multiple of what is tolerated.

    A neighbour that is missing or empty counts as a random letter.
    """
    length = len(odds)
    excess = np.ones(length)
    for column in range(length):
        total = 2.0 * REACH
        for near in range(max(column - REACH, 0), min(column + REACH + 1, length)):
            if near != column and depths[near]:
                total -= 1
                for amino in range(AMINO_ACIDS):
                    total += odds[column, amino] * frequencies[near, amino]
        excess[column] = max(total / (2 * REACH * TOLERATED_ODDS), 1)
    return excess
