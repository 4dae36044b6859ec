"""Query i against target i."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pairmill.kernels import back_end
from pairmill.kernels.protein.model import (
    Detail,
)
from pairmill.kernels.ragged import offsets_of
from pairmill.pipeline.job import Rates, Result, Workspace
from pairmill.pipeline.planning import Plan, Tile, grid, spanned, split_weighted
from pairmill.workflows.protein.job.aligner import as_result
from pairmill.workflows.protein.job.tiling import BYTES_PER_SEQUENCE, MOST_RESIDUES, ProteinJob

PAIR_RATES = Rates(gpu=1.3e12, cpu=5e9)


@dataclass(frozen=True)
class Pairs(ProteinJob):
    detail: Detail

    name = "protein-align"

    @cached_property
    def cost(self) -> float:  # type: ignore[override]
        return float(np.einsum("i,i", self.queries["lengths"], self.targets["lengths"]))

    @property
    def rates(self) -> Rates:
        return PAIR_RATES

    def plan(self, tile_cost: float, workspace: Workspace) -> Plan:
        queries, targets = self.queries["offsets"], self.targets["offsets"]
        room = min(workspace.cache_bytes / 2, MOST_RESIDUES)
        count, per_residue, cost = len(queries) - 1, self._query_bytes_per_residue, self.cost

        def size(m: Any, n: Any, pairs: int) -> Any:
            return m * per_residue + n + pairs * 2 * BYTES_PER_SEQUENCE

        # The general way gives the same, but takes as long as a job this small.
        if count and cost <= tile_cost and size(queries[-1], targets[-1], count) <= room:
            return grid([range(count)], band_weight=lambda _: cost)
        m, n = self.queries["lengths"], self.targets["lengths"]
        cells, shares = offsets_of(m * n), np.maximum(m * n / tile_cost, size(m, n, 1) / room)
        rows = split_weighted(np.concatenate([[0], np.cumsum(shares)]), 1)
        return grid(rows, band_weight=spanned(cells))

    def compute(self, tile: Tile, workspace: Workspace) -> Result:
        sides = self._load_queries(tile.rows, workspace), self._load_targets(tile.rows, workspace)
        align = back_end("protein", workspace.device).align_in_step
        return as_result(align(*sides, self.scoring, self.detail, workspace.scratch_bytes))
