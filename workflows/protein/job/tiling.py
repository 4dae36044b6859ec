"""What the protein jobs share: their two sides, and how those are cut and loaded."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from pairmill.kernels import back_end
from pairmill.kernels.protein.model import (
    BORDER_BYTES,
    TABLE_WIDTH,
    Mode,
    Queries,
    Scoring,
)
from pairmill.kernels.ragged import Ragged
from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.job import Job, Rates, Workspace
from pairmill.pipeline.planning import Plan, grid, spanned, split_weighted
from pairmill.workflows.protein.damage import check_sequences

LOCAL_RATES = Rates(gpu=6e12, cpu=1.5e11)
FAST_RATES = Rates(gpu=5e13, cpu=2.5e11)
OTHER_MODE_RATES = Rates(gpu=5e12, cpu=5e10)

# Query residues in a tile before its columns are split: enough to pack the stripes well on a
# card, or to repay transposing the targets on a CPU.
TALL_TILE = {"gpu": 2**17, "cpu": 2**12}
MOST_RESIDUES = 2**28  # on either side of a tile: the kernels index them with 32 bits
# From so many residues, a card's blocks are the largest whatever the queries, so that a server
# never loads them again. Loading fewer takes a moment. So are a fast search's, whose every tile
# ends with a wait for its longest pair.
LARGE_DATABASE = 2**30
MOST_PAIRS = {"gpu": 2**28, "cpu": 2**25}
BYTES_PER_SEQUENCE = 32
BYTES_PER_PAIR = 16  # a score, and its place in a list of candidates


@dataclass(frozen=True)
class ProteinJob(Job):
    """Both datasets hold `codes`, `offsets` and `lengths`; the queries may hold a `profile`."""

    queries: Dataset
    targets: Dataset
    scoring: Scoring

    unit = "cells"

    @property
    def cost(self) -> float:
        return float(len(self.queries["codes"])) * len(self.targets["codes"])

    @property
    def rates(self) -> Rates:
        return LOCAL_RATES if self.scoring.mode == Mode.LOCAL else OTHER_MODE_RATES

    @property
    def _query_bytes_per_residue(self) -> int:
        profile = self._queries().profile
        return 1 if profile is None else 1 + TABLE_WIDTH * profile.itemsize

    def _queries(self) -> Queries:
        has_profile = "profile" in self.queries.names
        return Queries(_residues(self.queries), self.queries["profile"] if has_profile else None)

    def _load_queries(self, rows: range, workspace: Workspace) -> Any:
        def load() -> Any:
            check_sequences(self.queries, rows)
            return back_end("protein", workspace.device).load_queries(self._queries().part(rows))

        return workspace.cached(self.queries, ("queries", rows), load)

    def _load_targets(self, items: range, workspace: Workspace) -> Any:
        def load() -> Any:
            check_sequences(self.targets, items)
            return back_end("protein", workspace.device).load_targets(targets.part(items))

        targets = _residues(self.targets)
        size = int(targets.offsets[items.stop]) - int(targets.offsets[items.start])
        return workspace.cached(self.targets, ("targets", items), load, nbytes=2 * size)

    def _grid(
        self, tile_cost: float, workspace: Workspace, most_rows: float, frames: int = 1
    ) -> Plan:
        """A row is `frames` queries."""
        queries, targets = self.queries["offsets"][::frames], self.targets["offsets"]
        limits = Limits.of(workspace)
        tall = max(1, min(int(queries[-1]), TALL_TILE[workspace.device], math.sqrt(tile_cost)))
        # A power of four, so that calls with other queries find the same blocks in the cache.
        width = 4 ** round(math.log(max(tile_cost / tall, 1), 4))
        if workspace.device == "gpu" and self.rates == FAST_RATES:
            width = MOST_RESIDUES
        elif workspace.device == "gpu" and targets[-1] >= LARGE_DATABASE:
            width, tall = MOST_RESIDUES, tall // 4
        width = min(width, limits.residues)
        blocks = split_weighted(targets, width, min(limits.sequences, limits.pairs / 16))
        if not blocks:
            return grid([])
        height = max(tall, tile_cost / max(1, min(width, int(targets[-1]))))
        bands = split_weighted(
            queries,
            min(height, MOST_RESIDUES, workspace.cache_bytes / 4 / self._query_bytes_per_residue),
            min(most_rows, limits.sequences, limits.pairs / max(map(len, blocks))) / frames,
        )
        return grid(bands, blocks, spanned(queries), spanned(targets))


class Limits(NamedTuple):
    """What fits a workspace: on one side of a tile, and in all of it."""

    residues: float
    sequences: float
    pairs: float

    @classmethod
    def of(cls, workspace: Workspace) -> "Limits":
        room = workspace.cache_bytes / 4  # for each side's residues, and for each side's index
        return cls(
            min(MOST_RESIDUES, room, workspace.scratch_bytes / 2 / BORDER_BYTES),
            room / BYTES_PER_SEQUENCE,
            min(MOST_PAIRS[workspace.device], workspace.scratch_bytes / 2 / BYTES_PER_PAIR),
        )


def _residues(data: Dataset) -> Ragged:
    return Ragged(data["codes"], data["offsets"])
