"""The targets that could join each query's family."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pairmill.kernels.protein.model import Hits
from pairmill.pipeline.job import Result, Workspace, joined
from pairmill.pipeline.planning import Plan, Tile, grid, split_weighted
from pairmill.workflows.protein.job.cutoffs import Thresholds
from pairmill.workflows.protein.job.ranking import taken
from pairmill.workflows.protein.job.search import Search
from pairmill.workflows.protein.job.tiling import TALL_TILE, Limits

# In a large family every pair is a hit, so a band meets one small block at a time. Larger ones keep
# the device busier; smaller ones hold fewer hits, and fit the queries' range of lengths better.
BAND_SEQUENCES = {"gpu": 2**11, "cpu": 2**9}
BLOCK_SEQUENCES = {"gpu": 2**13, "cpu": 2**11}
BLOCK_RESIDUES = {"gpu": 2**21, "cpu": 2**18}


@dataclass(frozen=True, kw_only=True)
class Kin(Search):
    """A search whose tiles are whole bands. Both sides are in order of falling length.

    A result has a `count` for each query, and their `target`s end to end. A query with more than
    `most_listed` candidates is `crowded`: none is aligned or listed, and its count is theirs.
    """

    thresholds: Thresholds
    length_ratio: float
    """The least, of a pair's shorter sequence to its longer. Other pairs are not tried."""
    most_listed: int

    name = "protein-families"

    @cached_property
    def cost(self) -> float:  # type: ignore[override]
        return float(self._cells.sum())

    @property
    def merges(self) -> bool:
        return False

    @property
    def finishes(self) -> bool:
        return False

    @property
    def _is_symmetric(self) -> bool:
        return False

    def _reach(self, m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where the targets that suit queries of m residues start, and where they stop."""
        rising = self.targets["lengths"][::-1]
        longest = m / self.length_ratio if self.length_ratio else np.full(len(m), np.inf)
        start = len(rising) - rising.searchsorted(longest, "right")
        return start, len(rising) - rising.searchsorted(m * self.length_ratio)

    @property
    def _cells(self) -> np.ndarray:
        m, offsets = self.queries["lengths"], self.targets["offsets"]
        start, stop = self._reach(m)
        return m * (offsets[stop] - offsets[start]).astype(float)

    def plan(self, tile_cost: float, workspace: Workspace) -> Plan:
        cells, m, device = self._cells, self.queries["lengths"], workspace.device
        limits = Limits.of(workspace)
        # A band is full at `tile_cost`, but not before it is tall, nor after it ceases to fit.
        shares = np.clip(cells / tile_cost, m / limits.residues, None)
        shares = np.minimum(shares, m / min(TALL_TILE[device], limits.residues, tile_cost**0.5))
        most = min(BAND_SEQUENCES[device], limits.sequences, limits.pairs**0.5)
        bands = split_weighted(np.append(0, shares.cumsum()), 1, most)
        return grid(bands, band_weight=lambda rows: cells[rows.start : rows.stop].sum())

    def _blocks(self, workspace: Workspace) -> list[range]:
        """The same for every band, which then finds them in the cache."""
        limits, device = Limits.of(workspace), workspace.device
        most = min(BLOCK_SEQUENCES[device], limits.sequences, limits.pairs / BAND_SEQUENCES[device])
        residues = min(BLOCK_RESIDUES[device], limits.residues)
        return split_weighted(self.targets["offsets"], residues, most)

    def compute(self, tile: Tile, workspace: Workspace) -> Result:
        rows = tile.rows
        start, stop = self._reach(self.queries["lengths"][rows.start : rows.stop])
        candidates, parts = np.zeros(len(rows), np.int64), []

        def is_listed(hits: Result) -> np.ndarray:
            return candidates[hits["query"] - rows.start] <= self.most_listed

        for block in self._blocks(workspace):
            if block.start < stop[-1] and start[0] < block.stop:
                found = super().compute(Tile(rows, block, 0), workspace)
                row = found["query"] - rows.start
                suits = (start[row] <= found["target"]) & (found["target"] < stop[row])
                candidates += np.bincount(row[suits], minlength=len(rows))
                parts.append(taken(found, suits & is_listed(found)))
        hits = joined(parts)
        hits = self._passing(taken(hits, is_listed(hits)), rows, workspace)
        crowded = candidates > self.most_listed
        passing = np.bincount(hits["query"] - rows.start, minlength=len(rows))
        target = hits["target"][np.lexsort((hits["target"], hits["query"]))].astype(np.int32)
        counts = np.where(crowded, candidates, passing)
        return {"count": counts, "crowded": crowded, "target": target}

    def _kept(self, found: Hits, queries: range, targets: range, workspace: Workspace) -> Result:
        """All of them, unranked, since most may only have to be counted."""
        return {
            "query": found.query + queries.start,
            "target": found.target + targets.start,
            "score": found.score,
        }

    def _passing(self, hits: Result, rows: range, workspace: Workspace) -> Result:
        hits = taken(hits, self._cutoffs.passes(hits["score"], *self._lengths(hits)))
        if self.thresholds == Thresholds():
            return hits
        hits = self.finish(Tile(rows, range(len(self.targets["lengths"])), 0), hits, workspace)
        return taken(hits, self.thresholds.passes(hits, *self._lengths(hits)))
