"""What the back ends can measure of two strings, and how those scores rank."""

from dataclasses import dataclass
from typing import Any

import numpy as np

INDEX_BITS = 32


@dataclass(frozen=True)
class Scorer:
    """`name` is that of its struct in scorers.cuh. A score is a float32 and never negative."""

    name: str
    is_similarity: bool

    def reaches(self, scores: Any, cutoff: float) -> Any:
        """The cutoff is rounded as the scores were, so that 0.9 reaches 0.9."""
        limit = np.float32(cutoff)
        return scores >= limit if self.is_similarity else scores <= limit

    def keys(self, scores: np.ndarray, indices: np.ndarray) -> np.ndarray:
        """Integers that sort the best first, and ties by index. nearest.cu makes the same."""
        bits = self._ranking(scores.astype(np.float32).view(np.uint32))
        return bits.astype(np.uint64) << INDEX_BITS | indices.astype(np.uint64)

    def unpack(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        bits = self._ranking((keys >> INDEX_BITS).astype(np.uint32))
        return bits.view(np.float32), keys.astype(np.uint32).astype(np.int64)

    def _ranking(self, bits: np.ndarray) -> np.ndarray:
        return ~bits if self.is_similarity else bits


LEVENSHTEIN = Scorer("Levenshtein", is_similarity=False)
RATIO = Scorer("Ratio", is_similarity=True)
JARO_WINKLER = Scorer("JaroWinkler", is_similarity=True)
SCORERS = {"levenshtein": LEVENSHTEIN, "ratio": RATIO, "jaro_winkler": JARO_WINKLER}
