"""Aligning a search's hits, with plain scores or with scores that are adjusted to composition."""

from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from pairmill.kernels.protein.adjustment import MATRIX_BYTES, SCALE, Adjustment, scaled
from pairmill.kernels.protein.model import (
    FIELDS,
    Alignments,
    Detail,
    Scoring,
    Windows,
    field_count,
)
from pairmill.kernels.ragged import Ragged
from pairmill.pipeline.job import Result, joined
from pairmill.pipeline.planning import split_count

if TYPE_CHECKING:
    from pairmill.kernels.protein.bias import Bias

MOST_AT_ONCE = 2**17  # pairs: enough to fill a card, with 200 MB of matrices


@dataclass(frozen=True)
class Aligner:
    """`queries` and `targets` are as `kernels` loaded them.

    A matrix takes an `adjustment` before it aligns, and a profile's score loses its `bias` after.
    """

    kernels: ModuleType
    queries: Any
    targets: Any
    scoring: Scoring
    scratch_bytes: int
    adjustment: Adjustment | None = None
    bias: "Bias | None" = None

    def __call__(
        self, query: np.ndarray, target: np.ndarray, detail: Detail, windows: Windows | None = None
    ) -> Result:
        """Within `windows`, a pair keeps its whole sequences' matrix and coordinates."""
        traced = max(detail, Detail.COUNTS) if self.bias else detail
        parts = [no_alignments(traced)]
        at_once = min(MOST_AT_ONCE, self.scratch_bytes / 2 / MATRIX_BYTES)
        for run in split_count(len(query), at_once):
            rows = slice(run.start, run.stop)
            own = windows and Windows(*(edge[rows] for edge in windows))
            parts.append(self._align((query[rows], target[rows]), traced, own))
        found = joined(parts)
        for name in Windows._fields:
            if windows and name in found:
                found[name] += getattr(windows, name.replace("end", "start"))
        if self.bias:
            found["score"] = self.bias.corrected(query, target, found)
        return {name: found[name] for name in no_alignments(detail)}

    def _align(
        self, pairs: tuple[np.ndarray, np.ndarray], detail: Detail, windows: Windows | None
    ) -> Result:
        asked, align = (self.queries, self.targets, pairs), self.kernels.align
        if not self.adjustment:
            return as_result(align(*asked, self.scoring, detail, self.scratch_bytes, windows))
        matrices = self.kernels.adjusted_matrices(*asked, self.scoring, self.adjustment)
        room = self.scratch_bytes - matrices.nbytes
        found = as_result(align(*asked, scaled(self.scoring), detail, room, windows, matrices))
        return found | {"score": (found["score"] + SCALE // 2) // SCALE}


def no_alignments(detail: Detail) -> Result:
    paths = Ragged(np.empty(0, np.uint8), np.zeros(1, np.int64)) if detail == Detail.PATH else None
    return as_result(Alignments(np.empty((0, field_count(detail)), np.int32), paths))


def as_result(alignments: Alignments) -> Result:
    """The `FIELDS` that were found, and the steps of all the paths, end to end."""
    result = dict(zip(FIELDS, np.ascontiguousarray(alignments.fields.T), strict=False))
    return result if alignments.paths is None else result | {"steps": alignments.paths.values}
