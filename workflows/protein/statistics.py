"""E-values and bit scores as BLAST computes them, with Spouge's finite-size correction.

Park, Sheetlin, Ma, Madden and Spouge, "New finite-size correction for local alignment score
distributions", BMC Research Notes 5:286 (2012).
"""

import csv
import functools
import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pairmill.kernels.protein.adjustment import AMINO_CODES, Adjustment
from pairmill.kernels.protein.model import LENGTH_CLASSES, NARROW_SCORES, Mode, Scoring
from pairmill.pipeline.errors import warn
from pairmill.workflows.protein.damage import check_sequences
from pairmill.workflows.protein.profiles import mean_odds
from pairmill.workflows.protein.residues import LONGEST_SEQUENCE
from pairmill.workflows.protein.sequences import Sequences
from pairmill.workflows.protein.substitution import named_matrix

SCORE_BITS = 13  # every E-value has underflowed to 0 by a score of 2^13
ROUNDING_MARGIN = 1e-9
LOWEST_Z, HIGHEST_Z = -39, 9  # beyond these, the normal distribution's integral rounds to 0 or 1
KNOTS_PER_UNIT = 512  # enough for 12 digits within ±8
# Query lengths for which floors are worked out. Finer steps leave fewer candidates to check.
_LENGTH_STEPS = np.append(0, np.geomspace(1, 2 * LONGEST_SEQUENCE, 73))
_STANDARD = np.ix_(AMINO_CODES, AMINO_CODES)
# Adjusted, BLOSUM62 has blastp's 0.44 nats of relative entropy. Other matrices gain in proportion.
ENTROPY_GAIN = 0.44 / 0.4012
# A profile's ungapped λ, over its reference's. Rounding alone moves it by some per cent.
LEAST_LAMBDA, MOST_LAMBDA = 0.88, 1.3


@dataclass(frozen=True)
class Statistics:
    """An alignment of score S has a length of mean aS + b, variance αS + β, covariance σS + τ."""

    lambda_: float
    k: float
    a: float
    b: float
    alpha: float
    beta: float
    sigma: float
    tau: float
    database_size: int

    def bit_scores(self, score: np.ndarray) -> np.ndarray:
        return (self.lambda_ * score - math.log(self.k)) / math.log(2)

    def e_values(self, score: np.ndarray, m: np.ndarray, n: np.ndarray) -> np.ndarray:
        """For a query of m residues and a target of n."""
        return self._per_pair(score, m, n) * self.database_size / np.maximum(n, 1)

    def _per_pair(self, score: np.ndarray, m: np.ndarray, n: np.ndarray) -> np.ndarray:
        score = np.atleast_1d(score)
        spread = np.sqrt(np.maximum(2 * self.alpha / self.lambda_, self.alpha * score + self.beta))
        covariance = np.maximum(2 * self.sigma / self.lambda_, self.sigma * score + self.tau)

        def room(length: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """The expected number of places to start, and the chance that there is any."""
            places = length - (self.a * score + self.b)
            z, chance = places / spread, np.ones(np.shape(places))
            is_tight = z < HIGHEST_Z  # elsewhere there is surely room, and most lengths are there
            tight = z[is_tight]
            chance[is_tight], density = _normal(tight)
            tight *= chance[is_tight]
            places[is_tight] = np.broadcast_to(spread, z.shape)[is_tight] * (tight + density)
            return places, chance

        (places_m, chance_m), (places_n, chance_n) = room(m), room(n)
        area = places_m * places_n + covariance * chance_m * chance_n
        return area * self.k * np.exp(-self.lambda_ * score)

    def floors(self, e_value: float, m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The `possible` and `certain` tables of a `Selection`, for queries of m residues."""
        possible, certain = _floors_by_step(self, e_value)
        below, above = _LENGTH_STEPS.searchsorted(m, "right") - 1, _LENGTH_STEPS.searchsorted(m)
        return possible[below], certain[above]


@functools.lru_cache(8)
def _floors_by_step(statistics: Statistics, e_value: float) -> np.ndarray:
    """A pair's chance grows with both lengths, so the ends of a step or a class bound the rest."""
    shortest = 2.0 ** (np.arange(LONGEST_SEQUENCE.bit_length() + 1) - 1)
    tables = np.ones((2, len(_LENGTH_STEPS), LENGTH_CLASSES), np.int32)
    bounds = (
        (shortest, 2 * shortest * (1 + ROUNDING_MARGIN)),
        (2 * shortest, shortest * (1 - ROUNDING_MARGIN)),
    )
    for table, (n, divisor) in zip(tables, bounds, strict=True):
        failing = np.zeros((len(_LENGTH_STEPS), len(n)), np.int32)
        for bit in reversed(range(SCORE_BITS)):
            trial = failing + 2**bit
            chance = statistics._per_pair(trial, _LENGTH_STEPS[:, None], n)
            failing = np.where(
                chance * statistics.database_size / divisor > e_value, trial, failing
            )
        table[:, : len(n)] = failing + 1
    return tables


def _normal(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The normal distribution's integral and density, for z below `HIGHEST_Z`.

    SciPy has it, but takes longer to import than a small search takes to run. This is the integral
    up to the nearest knot, and Taylor's series from there.
    """
    z = np.maximum(z, LOWEST_Z)
    knot = np.rint((z - LOWEST_Z) * KNOTS_PER_UNIT)
    step, square = z - (LOWEST_Z + knot / KNOTS_PER_UNIT), z * z
    series = step * (1 + step * (z / 2 + step * ((square - 1) / 6 + step * z * (square - 3) / 24)))
    density = np.exp(square / -2) / math.sqrt(2 * math.pi)
    return _cdf_at_knots()[knot.astype(np.intp)] + density * series, density


@functools.cache
def _cdf_at_knots() -> np.ndarray:
    knots = LOWEST_Z + np.arange((HIGHEST_Z - LOWEST_Z) * KNOTS_PER_UNIT + 1) / KNOTS_PER_UNIT
    return np.fromiter(map(math.erfc, (knots / -math.sqrt(2)).tolist()), float) / 2


def statistics_for(scoring: Scoring, database_size: int) -> Statistics | str:
    """BLAST's constants for this scoring, or the reason why there are none."""
    if scoring.mode != Mode.LOCAL:
        return "they are defined for local alignment only"
    if (name := _name_of(scoring.matrix)) is None:
        return f"BLAST has constants only for {', '.join(sorted(_constants()))}"
    by_gaps = _constants()[name]
    gapped = by_gaps.get(f"{scoring.gap_open}/{scoring.gap_extend}")
    if gapped is None:
        choices = ", ".join(gaps for gaps in by_gaps if gaps != "/")
        return f"BLAST has constants for {name} only with the gap costs (open/extend) {choices}"
    ungapped, twice_first = by_gaps["/"], 2 * (scoring.gap_open + scoring.gap_extend)
    return Statistics(
        lambda_=gapped["lambda"],
        k=gapped["K"],
        a=gapped["a"],
        b=twice_first * (ungapped["a"] - gapped["a"]),
        alpha=gapped["alpha"],
        beta=twice_first * (ungapped["alpha"] - gapped["alpha"]),
        sigma=gapped["sigma"],
        tau=twice_first * (ungapped["alpha"] - gapped["sigma"]),
        database_size=database_size,
    )


def profile_reference(scoring: Scoring) -> Scoring:
    """With the matrix whose units and constants a profile borrows: BLOSUM62, if it can."""
    gaps = f"{scoring.gap_open}/{scoring.gap_extend}"
    name = next((name for name, known in _constants().items() if gaps in known), "BLOSUM62")
    return replace(scoring, matrix=named_matrix(name))


def statistics_for_profiles(queries: Sequences, scoring: Scoring, size: int) -> Statistics | str:
    """Those of the `profile_reference`, if the profiles are in its units, as PSI-BLAST's are."""
    reference = profile_reference(scoring)
    if isinstance(statistics := statistics_for(reference, size), str):
        return statistics
    check_sequences(queries.data, range(len(queries)))
    odds = functools.partial(mean_odds, queries.data["profile"], queries.data["offsets"])
    name, lambda_ = _name_of(reference.matrix), ungapped_of(reference)["lambda"]
    if (too_high := odds(LEAST_LAMBDA * lambda_) > 1).any():
        culprit = np.flatnonzero(queries.data["lengths"])[too_high][:1]
        return (
            f"the profile {queries.labels.ids_at(culprit)[0]} scores random letters higher than "
            f"log-odds in the units of {name} do; give the gap costs that it was built with"
        )
    if len(too_high) and (odds(MOST_LAMBDA * lambda_) < 1).all():
        warn(
            f"{queries.name}: the profiles score random letters lower than {name} does, so the "
            "E-values are too large"
        )
    return statistics


def why_unadjustable(scoring: Scoring, has_profile: bool) -> str | None:
    """The reason why scores cannot be adjusted to composition, if there is one."""
    scoring = profile_reference(scoring) if has_profile else scoring
    if isinstance(cause := statistics_for(scoring, 1), str):
        return f"it takes a scoring that has E-values, and {cause}"
    if scoring.matrix.dtype != np.int8:
        return f"every score must lie from {NARROW_SCORES[0]} to {NARROW_SCORES[-1]}"
    return None


def adjustment_for(scoring: Scoring) -> Adjustment:
    """It must be adjustable."""
    ungapped = ungapped_of(scoring)
    return Adjustment(ungapped["lambda"], ENTROPY_GAIN * ungapped["lambda"] / ungapped["a"])


def ungapped_of(scoring: Scoring) -> dict[str, float]:
    """The `ungapped_constants` of a scoring that has statistics."""
    return ungapped_constants(str(_name_of(scoring.matrix)))


def _name_of(matrix: np.ndarray) -> str | None:
    own = matrix[_STANDARD]
    return next((n for n in _constants() if np.array_equal(named_matrix(n)[_STANDARD], own)), None)


@functools.cache
def _constants() -> dict[str, dict[str, dict[str, float]]]:
    """By matrix, then by "open/extend"; "/" alone is ungapped."""
    lines = Path(__file__).with_name("gumbel.tsv").read_text().splitlines()
    constants: dict[str, dict[str, dict[str, float]]] = {"BLOSUM62": {}}  # the usual one first
    for row in csv.DictReader((line for line in lines if line[0] != "#"), delimiter="\t"):
        by_gaps = constants.setdefault(row.pop("matrix"), {})
        gaps = f"{row.pop('gap_open')}/{row.pop('gap_extend')}"
        by_gaps[gaps] = {name: float(value) for name, value in row.items()}
    return constants


def ungapped_constants(matrix: str) -> dict[str, float]:
    """Under the names of gumbel.tsv's columns."""
    return _constants()[matrix]["/"]
