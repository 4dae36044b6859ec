"""The score of every query against every target."""

import math
from dataclasses import dataclass

from pairmill.kernels import back_end
from pairmill.pipeline.job import Result, Workspace
from pairmill.pipeline.planning import Plan, Tile
from pairmill.workflows.protein.job.tiling import (
    ProteinJob,
)


@dataclass(frozen=True)
class Scores(ProteinJob):
    name = "protein-scores"

    def plan(self, tile_cost: float, workspace: Workspace) -> Plan:
        return self._grid(tile_cost, workspace, math.inf)

    def compute(self, tile: Tile, workspace: Workspace) -> Result:
        queries = self._load_queries(tile.rows, workspace)
        targets = self._load_targets(tile.columns, workspace)
        score = back_end("protein", workspace.device).all_scores
        return {"scores": score(queries, targets, self.scoring, workspace.scratch_bytes)}
