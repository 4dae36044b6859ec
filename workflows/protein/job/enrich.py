"""One round of an iterated search: each query's hits, made into its next profile."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pairmill.kernels.protein.model import Detail, Scoring
from pairmill.kernels.ragged import Ragged, offsets_of
from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.job import Result, Workspace, joined
from pairmill.pipeline.planning import Tile, split_weighted
from pairmill.workflows.protein.job.ranking import taken
from pairmill.workflows.protein.job.search import Search
from pairmill.workflows.protein.profiles import amino_table
from pairmill.workflows.protein.statistics import (
    Statistics,
    profile_reference,
    statistics_for,
    ungapped_of,
)

MOST_RELATIVES = 4096  # a query's best hits, from which its profile is built
NEAR_MISS = 10  # the E-value up to which a hit is tried again, with the draft of the profile
CLOSE = 1e-20  # the E-value below which the draft would align a hit no better
RESIDUES_AT_ONCE = 2**26  # of the hits' two sequences; their paths take a byte for each, at most
BYTES_PER_COLUMN = 256


class _Judged(NamedTuple):
    """Hits once they are aligned. `paths` are as `relatives.observed` takes them."""

    e_values: np.ndarray
    paths: np.ndarray
    steps: np.ndarray


@dataclass(frozen=True)
class Enrich(Search):
    """A result has the fields of `Profiles`, and for each query its number of `relatives`.

    A relative is a hit whose E-value, less what composition alone explains, is within `inclusion`.
    """

    inclusion: float = 0.001

    name = "protein-profiles"

    @classmethod
    def like(
        cls,
        search: Search,
        queries: Dataset,
        statistics: Statistics,
        excluded: Dataset | None,
        inclusion: float,
    ) -> "Enrich":
        """With the targets, the scoring and the filter of `search`, but none of its cut-offs."""
        return cls(
            queries,
            search.targets,
            search.scoring,
            top=min(MOST_RELATIVES, len(search.targets["lengths"])),
            min_score=None,
            e_value=max(NEAR_MISS, inclusion),
            statistics=statistics,
            skip_self=False,
            detail=Detail.SCORE,
            fast=search.fast,
            excluded=excluded,
            inclusion=inclusion,
        )

    @property
    def finishes(self) -> bool:
        return True

    def finish(self, tile: Tile, merged: Result, workspace: Workspace) -> Result:
        first, stop = tile.rows.start, tile.rows.stop
        bounds = np.searchsorted(merged["query"], np.arange(first, stop + 1))
        sizes = offsets_of(np.add(*self._lengths(merged), dtype=np.int64))[bounds]
        sizes += BYTES_PER_COLUMN * offsets_of(self.queries["lengths"][first:stop])
        parts = []
        for run in split_weighted(sizes, min(RESIDUES_AT_ONCE, workspace.scratch_bytes // 4)):
            hits = taken(merged, np.arange(bounds[run.start], bounds[run.stop]))
            hits["query"] -= first + run.start
            some = Tile(range(first + run.start, first + run.stop), tile.columns, 0)
            parts.append(self._profiles(some, hits, workspace))
        return joined(parts)

    def _profiles(self, tile: Tile, hits: Result, workspace: Workspace) -> Result:
        """Near misses and distant relatives meet a draft, which aligns them better."""
        from pairmill.kernels.protein import log_odds

        queries, reference = self._queries().part(tile.rows), profile_reference(self.scoring)
        residues, query = queries.residues, hits["query"]
        profiles = log_odds.Profiles.blank(len(residues.values))

        def build(chosen: np.ndarray, judged: _Judged) -> np.ndarray:
            is_relative = judged.e_values <= self.inclusion
            counts = np.bincount(query[is_relative], minlength=len(residues))
            paths = Ragged(judged.paths[is_relative], offsets_of(counts))
            rest = judged.steps, self.targets["codes"], ungapped_of(reference)["lambda"]
            log_odds.build(profiles, chosen, residues, paths, *rest)
            return counts

        def judge(some: Result, table: np.ndarray, scale: Scoring) -> _Judged:
            data = Dataset(
                codes=residues.values,
                offsets=residues.offsets,
                lengths=self.queries["lengths"][tile.rows.start : tile.rows.stop],
                profile=table,
            )
            return self._judged(data, tile.columns, some, scale, workspace)

        if queries.profile is None:
            first = judge(hits, self.scoring.matrix[residues.values], self.scoring)
        else:
            first = judge(hits, queries.profile, reference)
        build(np.arange(len(residues)), first)

        again = np.flatnonzero(first.e_values > min(CLOSE, self.inclusion))
        second = judge(taken(hits, again), amino_table(profiles.scores, residues.values), reference)
        second.paths[:, 2] += len(first.steps)
        first.e_values[again], first.paths[again] = second.e_values, second.paths
        both = first._replace(steps=np.concatenate([first.steps, second.steps]))
        relatives = build(np.unique(query[again]), both)
        return profiles._asdict() | {"relatives": relatives}

    def _judged(
        self, queries: Dataset, targets: range, hits: Result, scale: Scoring, workspace: Workspace
    ) -> _Judged:
        """`queries` have profiles in the units of the matrix of `scale`."""
        from pairmill.kernels.protein.bias import Bias

        assert self.statistics
        statistics = statistics_for(scale, self.statistics.database_size)
        assert isinstance(statistics, Statistics)
        tracing = Search(queries, self.targets, scale, 0, None, None, None, False, Detail.PATH)
        found = tracing.finish(Tile(range(len(queries["lengths"])), targets, 0), hits, workspace)

        query, target, starts = hits["query"], hits["target"], self.targets["offsets"]
        sides = queries["profile"], queries["offsets"], self.targets["codes"], starts
        scores = Bias(*sides, ungapped_of(scale)["lambda"], statistics.lambda_).corrected(
            query, target, found
        )
        lengths = queries["lengths"][query], self.targets["lengths"][target]
        places = offsets_of(found["length"])[:-1], starts[target] + found["target_start"]
        paths = np.column_stack([found["query_start"], found["query_end"], *places])
        return _Judged(statistics.e_values(scores, *lengths), paths, found["steps"])
