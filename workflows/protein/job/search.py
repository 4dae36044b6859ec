"""The best targets of each query."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pairmill.kernels import back_end
from pairmill.kernels.protein.adjustment import LONGEST_ADJUSTED
from pairmill.kernels.protein.model import FIELDS, NO_FLOOR, Detail, Hits, Mode, Selection, Windows
from pairmill.kernels.ragged import offsets_of
from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.errors import InputError
from pairmill.pipeline.job import Rates, Result, Workspace, joined
from pairmill.pipeline.planning import Plan, Tile, grid, spanned, split_weighted
from pairmill.workflows.protein.damage import take_sequences
from pairmill.workflows.protein.job.aligner import Aligner, no_alignments
from pairmill.workflows.protein.job.cutoffs import Cutoffs, Thresholds
from pairmill.workflows.protein.job.further import MOST_ALIGNMENTS, further_alignments
from pairmill.workflows.protein.job.ranking import Ranking, taken
from pairmill.workflows.protein.job.tiling import FAST_RATES, MOST_RESIDUES, Limits, ProteinJob
from pairmill.workflows.protein.statistics import (
    Statistics,
    adjustment_for,
    profile_reference,
    ungapped_of,
)

MOST_HITS, MOST_PATHS = 2**20, 2**17  # in one band, which a worker holds whole in order to rank it
MOST_TRACED = 2**17  # hits at a time: each needs several times its result while it is aligned
# Where a set meets itself, a tile on the diagonal is quartered, to skip one quarter, while it is so
# long. A plan is triangular unless other limits would make its tiles less than this share.
QUARTERED_SECONDS, LEAST_TRIANGLE_TILE = 0.1, 1 / 8
HOMOLOGUE_SHARE, MOST_HOMOLOGUES = 1 / 64, 4096  # of the targets; a generous guess, for planning


@dataclass(frozen=True)
class Search(ProteinJob):
    """A result has a row for each alignment, in the order of `Ranking`.

    A tile's rows are reads, of `frames` queries each; a result's `query` counts queries. `cut` is
    set in the rows of a read that had more than `top` targets. The first release's results lack it.
    """

    top: int
    min_score: int | None
    e_value: float | None
    statistics: Statistics | None
    skip_self: bool
    detail: Detail
    fast: bool = False
    adjust: bool = False
    """Scores are adjusted to composition, and rounded. It needs `statistics`."""
    max_hsps: int = 1
    """Rows for a read and a target, or 0 for all; a query gives at most `MOST_ALIGNMENTS`."""
    frames: int = 1
    fill: Thresholds | None = None
    """A pair counts only if its best alignment passes these, and so must its further ones."""
    excluded: Dataset | None = None
    """An int64 key for each of `queries` and of `targets`. Those with the same key never meet."""

    name = "protein-search"

    def __post_init__(self) -> None:
        if self.max_hsps != 1 and self.scoring.mode != Mode.LOCAL:
            raise InputError("only the local mode has more than one alignment for a pair")
        sides = self.queries, self.targets
        if self.adjust and all(it["lengths"].max(initial=0) > LONGEST_ADJUSTED for it in sides):
            raise InputError(
                "scores cannot be adjusted to composition where both sequences are longer than "
                f"{LONGEST_ADJUSTED:,} residues"
            )

    @property
    def rates(self) -> Rates:
        return FAST_RATES if self.fast else super().rates

    @property
    def merges(self) -> bool:
        return True

    @property
    def finishes(self) -> bool:
        return self.detail > Detail.SCORE or self.max_hsps != 1

    @property
    def _ranking(self) -> Ranking:
        return Ranking(self.top, self.max_hsps, self.frames)

    @property
    def _cutoffs(self) -> Cutoffs:
        floor = 1 if self.scoring.mode == Mode.LOCAL else NO_FLOOR
        floor = floor if self.min_score is None else max(floor, self.min_score)
        return Cutoffs(floor, self.e_value, self.statistics)

    @property
    def _kernels_apply_top(self) -> bool:
        """Whether a pair is out once `top` others have higher plain scores with its query."""
        keeps_lesser_frames = self.frames > 1 and self.max_hsps != 1
        return bool(self.top) and not (self.adjust or self.fill or keeps_lesser_frames)

    def plan(self, tile_cost: float, workspace: Workspace) -> Plan:
        most_hits = MOST_PATHS if self.detail == Detail.PATH else MOST_HITS
        passing = max(1, self._passing_per_query())
        most_rows = most_hits / (min(self.top, len(self.targets["lengths"])) or passing)
        if not self._kernels_apply_top:
            most_rows = min(most_rows, MOST_HITS / passing)
        triangle = self._triangle(tile_cost, workspace, most_rows) if self._is_symmetric else None
        return triangle or self._grid(tile_cost, workspace, most_rows, self.frames)

    @property
    def _is_symmetric(self) -> bool:
        """Whether a pair's plain score is the same both ways. The filter's verdict is not."""
        letters = self.scoring.matrix[:, : len(self.scoring.matrix)]
        is_same = self.skip_self and self.queries is self.targets  # not so if one is masked
        is_plain = is_same and not self.fast and "profile" not in self.queries.names
        return is_plain and self.frames == 1 and np.array_equal(letters, letters.T)

    def _triangle(self, tile_cost: float, workspace: Workspace, most_rows: float) -> Plan | None:
        offsets, limits = self.queries["offsets"], Limits.of(workspace)
        most = min(most_rows, limits.sequences, math.sqrt(limits.pairs))
        cuts = split_weighted(offsets, min(math.sqrt(tile_cost), limits.residues), most)
        if not cuts or (offsets[-1] / len(cuts)) ** 2 < tile_cost * LEAST_TRIANGLE_TILE:
            return None
        return grid(cuts, cuts, spanned(offsets), spanned(offsets), triangular=True)

    def _passing_per_query(self) -> float:
        count = len(self.targets["offsets"]) - 1
        cutoffs = self._cutoffs.limited_by(self.top) if self.adjust else self._cutoffs
        by_chance = cutoffs.e_value or math.inf
        if self.statistics and self.min_score is not None and self.min_score > 0:
            typical = np.array(self.statistics.database_size / max(count, 1))
            expected = self.statistics.e_values(np.array(self.min_score), typical, typical)
            by_chance = min(by_chance, expected.item())
        return min(count, by_chance + min(count * HOMOLOGUE_SHARE, MOST_HOMOLOGUES))

    def compute(self, tile: Tile, workspace: Workspace) -> Result:
        kernels, room = back_end("protein", workspace.device), workspace.scratch_bytes
        rows, columns = self._queries_of(tile), tile.columns
        if rows == columns and self._is_worth_quartering(rows, workspace):
            first, second = rows[: len(rows) // 2], rows[len(rows) // 2 :]
            quarters = Tile(first, first, 0), Tile(first, second, 0, True), Tile(second, second, 0)
            return self.merge([self.compute(quarter, workspace) for quarter in quarters])
        sides = self._load_queries(rows, workspace), self._load_targets(columns, workspace)
        asked = *sides, self.scoring, self._selection(rows, columns)
        if not tile.mirrored:
            find = kernels.fast_candidates if self.fast else kernels.candidates
            return self._kept(find(*asked, room), rows, columns, workspace)
        direct, mirrored = kernels.mirrored_candidates(*asked, self._selection(columns, rows), room)
        both_ways = (direct, rows, columns), (mirrored, columns, rows)
        return joined([self._kept(*way, workspace) for way in both_ways])  # a merge comes later

    def _queries_of(self, tile: Tile) -> range:
        return range(tile.rows.start * self.frames, tile.rows.stop * self.frames)

    def _is_worth_quartering(self, rows: range, workspace: Workspace) -> bool:
        cells = spanned(self.queries["offsets"])(rows) ** 2
        is_long = cells > QUARTERED_SECONDS * getattr(self.rates, workspace.device)
        return len(rows) > 1 and is_long and self._is_symmetric

    def _selection(self, queries: range, targets: range) -> Selection:
        lengths = self.queries["lengths"][queries.start : queries.stop]
        shift = queries.start - targets.start if self.skip_self else None
        if self.adjust:  # any score may fall, so no pair's rules out another
            floors = self._cutoffs.limited_by(self.top).floors_before_adjustment(lengths)
            return Selection(0, floors, floors, shift)
        # One more than `top` shows whether it cuts.
        top = self.top + 1 + self._most_excluded(queries, targets) if self._kernels_apply_top else 0
        return Selection(top, *self._cutoffs.floors(lengths), shift)

    def _most_excluded(self, queries: range, targets: range) -> int:
        """Of these targets, for any one of these queries."""
        if self.excluded is None:
            return 0
        keys = self.excluded["targets"][targets.start : targets.stop]
        shared = keys[np.isin(keys, self.excluded["queries"][queries.start : queries.stop])]
        return int(np.unique(shared, return_counts=True)[1].max(initial=0))

    def _kept(self, found: Hits, queries: range, targets: range, workspace: Workspace) -> Result:
        """The candidates that are hits, ranked, and numbered as in the whole job."""

        def aligned(hits: Result, detail: Detail) -> Result:
            loaded, starts = self._load_targets(targets, workspace), self.targets["offsets"]
            starts = starts[targets.start : targets.stop]
            align = self._aligner(queries, loaded, starts, workspace, workspace.scratch_bytes)
            return align(hits["query"] - queries.start, hits["target"] - targets.start, detail)

        query = found.query.astype(np.int64) + queries.start
        target = found.target.astype(np.int64) + targets.start
        hits = _with_cut({"query": query, "target": target, "score": found.score})
        if self.excluded is not None:
            hits = taken(hits, self.excluded["queries"][query] != self.excluded["targets"][target])
        if self.adjust:
            hits |= aligned(hits, Detail.SCORE)
        hits = taken(hits, self._cutoffs.passes(hits["score"], *self._lengths(hits)))
        if fill := self.fill:
            hits = self._ranking.filled(
                hits, lambda some: fill.passes(aligned(some, Detail.COUNTS), *self._lengths(some))
            )
        return self._ranking.ranked(hits)

    def _lengths(self, hits: Result) -> tuple[np.ndarray, np.ndarray]:
        return self.queries["lengths"][hits["query"]], self.targets["lengths"][hits["target"]]

    def _aligner(
        self, rows: range, targets: Any, starts: np.ndarray, workspace: Workspace, room: int
    ) -> Aligner:
        """`targets` are loaded, and `starts` are their places among the job's codes."""
        kernels, profile = back_end("protein", workspace.device), self._queries().profile
        plain = Aligner(kernels, self._load_queries(rows, workspace), targets, self.scoring, room)
        if not (self.adjust and self.statistics):
            return plain
        if profile is None:
            return replace(plain, adjustment=adjustment_for(self.scoring))
        from pairmill.kernels.protein.bias import Bias

        sides = profile, self.queries["offsets"][rows.start :], self.targets["codes"], starts
        lambdas = ungapped_of(profile_reference(self.scoring))["lambda"], self.statistics.lambda_
        return replace(plain, bias=Bias(*sides, *lambdas))

    def share(self, result: Result, rows: range) -> Result:
        return taken(result, (rows.start <= result["query"]) & (result["query"] < rows.stop))

    def merge(self, parts: Sequence[Result]) -> Result:
        return self._ranking.ranked(joined([_with_cut(part) for part in parts]))

    def finish(self, tile: Tile, merged: Result, workspace: Workspace) -> Result:
        """Align the hits. Only their targets are loaded, unless all are here already."""
        kernels, rows = back_end("protein", workspace.device), self._queries_of(tile)
        half = workspace.scratch_bytes // 2
        m, n = self._lengths(merged)
        sizes = offsets_of(m + 2 * n + 4 * len(FIELDS))
        parts = [taken(merged, np.arange(0)) | no_alignments(self._traced)]
        for run in split_weighted(sizes, min(half, MOST_RESIDUES), MOST_TRACED):
            hits = taken(merged, np.arange(run.start, run.stop))
            starts = self.targets["offsets"]
            if workspace.holds(self.targets, ("targets", tile.columns)):
                targets, target = self._load_targets(tile.columns, workspace), hits["target"]
            else:
                distinct, target = np.unique(hits["target"], return_inverse=True)
                targets = kernels.load_plain(take_sequences(self.targets, distinct))
                starts = starts[distinct]
            align = self._aligner(rows, targets, starts, workspace, half)
            pairs = hits["query"] - rows.start, target
            parts.append(hits | align(*pairs, self._traced))
            if self.max_hsps != 1:
                parts.append(self._further(parts[-1], pairs, align))
        return joined(parts) if self.max_hsps == 1 else self._ranking.ranked(joined(parts))

    @property
    def _traced(self) -> Detail:
        """Further alignments are found around the better ones, so those need their starts."""
        return self.detail if self.max_hsps == 1 else max(self.detail, Detail.COUNTS)

    def _further(self, best: Result, pairs: tuple[np.ndarray, ...], align: Aligner) -> Result:
        (query, target), (m, n), cutoffs = pairs, self._lengths(best), self._cutoffs
        found = further_alignments(
            best,
            Windows(np.zeros_like(m), m, np.zeros_like(n), n),
            min(self.max_hsps or MOST_ALIGNMENTS, MOST_ALIGNMENTS),
            self._traced,
            lambda pair, detail, windows: align(query[pair], target[pair], detail, windows),
            lambda pair, score: cutoffs.passes(score, m[pair], n[pair]),
        )
        pair = found.pop("pair")
        found |= {name: best[name][pair] for name in ("query", "target", "cut")}
        return taken(found, self.fill.passes(found, m[pair], n[pair])) if self.fill else found


def _with_cut(hits: Result) -> Result:
    return {"cut": np.zeros(len(hits["query"]), bool)} | hits
