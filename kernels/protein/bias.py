"""How much of a profile's score comes from composition alone. It runs on the host.

A second null model draws the target's letters from what the aligned part of the profile favours,
in any order. Where that explains them better than the background does, the score loses the
difference. HMMER corrects its scores so: Eddy, PLoS Comput Biol 7:e1002195 (2011).
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pairmill.kernels.cores import compiled, over_ranges, read_only
from pairmill.kernels.protein.adjustment import AMINO_CODES, BACKGROUND
from pairmill.kernels.protein.model import NARROW_SCORES, TABLE_WIDTH

DOUBT = math.log(256)  # the odds against the second model before any letter is seen, in nats
LOWEST, HIGHEST = NARROW_SCORES[0], NARROW_SCORES[-1]
LEAST_SHARED_OUT = 256  # pairs for a core


@dataclass(frozen=True)
class Bias:
    """Query i starts at `profile[query_starts[i]]`, and target j at `codes[target_starts[j]]`."""

    profile: np.ndarray
    query_starts: np.ndarray
    codes: np.ndarray
    target_starts: np.ndarray
    ungapped_lambda: float
    gapped_lambda: float

    def corrected(
        self, query: np.ndarray, target: np.ndarray, found: Mapping[str, np.ndarray]
    ) -> np.ndarray:
        """The scores of alignments whose starts and ends were `found`, rounded and at least 0."""
        firsts = {"query": self.query_starts[query], "target": self.target_starts[target]}
        spans = np.column_stack(
            [firsts[side] + found[f"{side}_{edge}"] for side in firsts for edge in ("start", "end")]
        )
        odds = np.exp(self.ungapped_lambda * np.array(NARROW_SCORES))
        sides = read_only(self.profile), read_only(self.codes)
        nats = over_ranges(
            lambda start, stop: _log_ratios(*sides, spans[start:stop], odds),
            len(spans),
            LEAST_SHARED_OUT,
        )
        lost = np.rint(np.logaddexp(0, np.concatenate(nats) - DOUBT) / self.gapped_lambda)
        return np.maximum(found["score"] - lost, 0).astype(np.int32)


@compiled
def _log_ratios(
    profile: np.ndarray, codes: np.ndarray, spans: np.ndarray, odds: np.ndarray
) -> np.ndarray:
    nats, sums, by_code = np.zeros(len(spans)), np.empty(len(AMINO_CODES)), np.zeros(TABLE_WIDTH)
    for pair, (query_start, query_end, target_start, target_end) in enumerate(spans):
        if query_start == query_end:
            continue
        sums[:] = 0
        for row in range(query_start, query_end):
            for amino, code in enumerate(AMINO_CODES):
                sums[amino] += odds[min(max(profile[row, code], LOWEST), HIGHEST) - LOWEST]
        total = 0.0
        for amino, share in enumerate(BACKGROUND):
            total += share * sums[amino]
        for amino, code in enumerate(AMINO_CODES):
            by_code[code] = math.log(sums[amino] / total)
        for place in range(target_start, target_end):
            nats[pair] += by_code[codes[place]]
    return nats
