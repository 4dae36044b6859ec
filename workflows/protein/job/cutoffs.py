"""Which hits are good enough: by score and E-value, and by what their alignments cover."""

import math
from dataclasses import dataclass, replace

import numpy as np

from pairmill.kernels.protein.model import LENGTH_CLASSES
from pairmill.pipeline.job import Result
from pairmill.workflows.protein.statistics import Statistics

# Adjustment seldom adds more than this share of a score, and so many nats. A wider margin finds a
# few more hits, and rescores many more pairs.
GAIN_SHARE, GAIN_NATS = 1 / 16, 1.5
LEAST_OPEN_E_VALUE = 10  # so that a small `top` is filled too


@dataclass(frozen=True)
class Cutoffs:
    """The least score and the largest E-value. m and n are the lengths of queries and targets."""

    score: int
    e_value: float | None
    statistics: Statistics | None

    def floors(self, m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The `possible` and `certain` tables of a `Selection`."""
        if self.e_value is None or not self.statistics:
            flat = np.full((len(m), LENGTH_CLASSES), self.score, np.int32)
            return flat, flat
        possible, certain = np.maximum(self.statistics.floors(self.e_value, m), self.score)
        return possible, certain

    def limited_by(self, top: int) -> "Cutoffs":
        """Where `top` is the only limit, the E-value at which chance alone would fill it."""
        is_open = top and self.e_value is None and self.score <= 1
        return replace(self, e_value=max(top, LEAST_OPEN_E_VALUE)) if is_open else self

    def floors_before_adjustment(self, m: np.ndarray) -> np.ndarray:
        """The plain scores that adjustment may raise to `possible`."""
        assert self.statistics
        needed = self.floors(m)[0] - math.ceil(GAIN_NATS / self.statistics.lambda_)
        return np.maximum(needed / (1 + GAIN_SHARE), 1).astype(np.int32)

    def passes(self, score: np.ndarray, m: np.ndarray, n: np.ndarray) -> np.ndarray:
        passing = score >= self.score
        if self.e_value is not None and self.statistics:
            passing &= self.statistics.e_values(score, m, n) <= self.e_value
        return passing


@dataclass(frozen=True)
class Thresholds:
    """The least that an alignment must have, in per cent."""

    identity: float = 0
    query_coverage: float = 0
    target_coverage: float = 0

    def passes(self, found: Result, m: np.ndarray, n: np.ndarray) -> np.ndarray:
        def percent(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
            return 100 * part.astype(float) / np.maximum(whole, 1)

        return (
            (percent(found["identities"], found["length"]) >= self.identity)
            & (percent(found["query_end"] - found["query_start"], m) >= self.query_coverage)
            & (percent(found["target_end"] - found["target_start"], n) >= self.target_coverage)
        )
