"""The three protein jobs: search, all scores, and pair i with pair i."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pairmill.kernels import back_end
from pairmill.kernels.protein.model import (
    BORDER_BYTES,
    FIELDS,
    LENGTH_CLASSES,
    NO_FLOOR,
    TABLE_WIDTH,
    Alignments,
    Detail,
    Hits,
    Mode,
    Queries,
    Scoring,
    Selection,
    field_count,
)
from pairmill.kernels.ragged import Ragged, offsets_of
from pairmill.kernels.topk import order_by
from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.job import Job, Rates, Result, Workspace
from pairmill.pipeline.planning import Plan, Tile, grid, spanned, split_weighted
from pairmill.workflows.protein.damage import check_sequences, take_sequences
from pairmill.workflows.protein.statistics import Statistics

LOCAL_RATES = Rates(gpu=6e12, cpu=1.5e11)
FAST_RATES = Rates(gpu=5e13, cpu=2.5e11)
OTHER_MODE_RATES = Rates(gpu=5e12, cpu=5e10)
PAIR_RATES = Rates(gpu=1.3e12, cpu=5e9)

# Query residues in a tile before its columns are split: enough to pack the stripes well on a
# card, or to repay transposing the targets on a CPU.
TALL_TILE = {"gpu": 2**17, "cpu": 2**12}
MOST_RESIDUES = 2**28  # on either side of a tile: the kernels index them with 32 bits
# From so many residues, a card's blocks are the largest whatever the queries, so that a server
# never loads them again. Loading fewer takes a moment. So are a fast search's, whose every tile
# ends with a wait for its longest pair.
LARGE_DATABASE = 2**30
MOST_PAIRS = {"gpu": 2**27, "cpu": 2**25}
MOST_HITS, MOST_PATHS = 2**20, 2**17  # in one band, which a worker holds whole in order to rank it
MOST_TRACED = 2**17  # hits at a time: each needs several times its result while it is aligned
# Where a set meets itself, a tile on the diagonal is quartered, to skip one quarter, while it is so
# long. A plan is triangular unless other limits would make its tiles less than this share.
QUARTERED_SECONDS, LEAST_TRIANGLE_TILE = 0.1, 1 / 8
BYTES_PER_SEQUENCE = 32
BYTES_PER_PAIR = 16  # a score, and its place in a list of candidates
HOMOLOGUE_SHARE, MOST_HOMOLOGUES = 1 / 64, 4096  # of the targets; a generous guess, for planning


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

    def _grid(self, tile_cost: float, workspace: Workspace, most_rows: float) -> Plan:
        queries, targets = self.queries["offsets"], self.targets["offsets"]
        limits = _Limits.of(workspace)
        tall = max(1, min(int(queries[-1]), TALL_TILE[workspace.device], math.sqrt(tile_cost)))
        # A power of four, so that calls with other queries find the same blocks in the cache.
        width = 4 ** round(math.log(max(tile_cost / tall, 1), 4))
        if workspace.device == "gpu" and (
            targets[-1] >= LARGE_DATABASE or self.rates == FAST_RATES
        ):
            width, tall = MOST_RESIDUES, tall // 4
        width = min(width, limits.residues)
        blocks = split_weighted(targets, width, min(limits.sequences, limits.pairs / 16))
        if not blocks:
            return grid([])
        height = max(tall, tile_cost / max(1, min(width, int(targets[-1]))))
        bands = split_weighted(
            queries,
            min(height, MOST_RESIDUES, workspace.cache_bytes / 4 / self._query_bytes_per_residue),
            min(most_rows, limits.sequences, limits.pairs / max(map(len, blocks))),
        )
        return grid(bands, blocks, spanned(queries), spanned(targets))


class _Limits(NamedTuple):
    """What fits a workspace: on one side of a tile, and in all of it."""

    residues: float
    sequences: float
    pairs: float

    @classmethod
    def of(cls, workspace: Workspace) -> "_Limits":
        room = workspace.cache_bytes / 4  # for each side's residues, and for each side's index
        return cls(
            min(MOST_RESIDUES, room, workspace.scratch_bytes / 2 / BORDER_BYTES),
            room / BYTES_PER_SEQUENCE,
            min(MOST_PAIRS[workspace.device], workspace.scratch_bytes / 2 / BYTES_PER_PAIR),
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


@dataclass(frozen=True)
class Search(ProteinJob):
    """A result has a row for each hit: by query, then by falling score, then by target."""

    top: int
    min_score: int | None
    e_value: float | None
    statistics: Statistics | None
    skip_self: bool
    detail: Detail
    fast: bool = False

    name = "protein-search"

    @property
    def rates(self) -> Rates:
        return FAST_RATES if self.fast else super().rates

    @property
    def merges(self) -> bool:
        return True

    @property
    def finishes(self) -> bool:
        return self.detail > Detail.SCORE

    def plan(self, tile_cost: float, workspace: Workspace) -> Plan:
        most_hits = MOST_PATHS if self.detail == Detail.PATH else MOST_HITS
        most_rows = most_hits / max(1, self._hits_per_query())
        triangle = self._triangle(tile_cost, workspace, most_rows) if self._is_symmetric else None
        return triangle or self._grid(tile_cost, workspace, most_rows)

    @property
    def _is_symmetric(self) -> bool:
        """Whether a pair scores the same both ways. The filter treats its two sides differently."""
        letters = self.scoring.matrix[:, : len(self.scoring.matrix)]
        is_same = self.skip_self and self.queries is self.targets  # not so if one is masked
        is_plain = is_same and not self.fast and "profile" not in self.queries.names
        return is_plain and np.array_equal(letters, letters.T)

    def _triangle(self, tile_cost: float, workspace: Workspace, most_rows: float) -> Plan | None:
        offsets, limits = self.queries["offsets"], _Limits.of(workspace)
        most = min(most_rows, limits.sequences, math.sqrt(limits.pairs))
        cuts = split_weighted(offsets, min(math.sqrt(tile_cost), limits.residues), most)
        if not cuts or (offsets[-1] / len(cuts)) ** 2 < tile_cost * LEAST_TRIANGLE_TILE:
            return None
        return grid(cuts, cuts, spanned(offsets), spanned(offsets), triangular=True)

    def _hits_per_query(self) -> float:
        count = len(self.targets["offsets"]) - 1
        if self.top:
            return min(self.top, count)
        by_chance = self.e_value or math.inf
        if self.statistics and self.min_score is not None and self.min_score > 0:
            typical = np.array(self.statistics.database_size / max(count, 1))
            expected = self.statistics.e_values(np.array(self.min_score), typical, typical)
            by_chance = min(by_chance, expected.item())
        return min(count, by_chance + min(count * HOMOLOGUE_SHARE, MOST_HOMOLOGUES))

    def compute(self, tile: Tile, workspace: Workspace) -> Result:
        kernels, rows, columns = back_end("protein", workspace.device), tile.rows, tile.columns
        if rows == columns and self._is_worth_quartering(rows, workspace):
            first, second = rows[: len(rows) // 2], rows[len(rows) // 2 :]
            quarters = Tile(first, first, 0), Tile(first, second, 0, True), Tile(second, second, 0)
            return self.merge([self.compute(quarter, workspace) for quarter in quarters])
        sides = self._load_queries(rows, workspace), self._load_targets(columns, workspace)
        asked = *sides, self.scoring, self._selection(rows, columns)
        if not tile.mirrored:
            find = kernels.fast_candidates if self.fast else kernels.candidates
            return self._ranked(self._kept(find(*asked, workspace.scratch_bytes), rows, columns))
        back = self._selection(columns, rows)
        direct, mirrored = kernels.mirrored_candidates(*asked, back, workspace.scratch_bytes)
        return self.merge([self._kept(direct, rows, columns), self._kept(mirrored, columns, rows)])

    def _is_worth_quartering(self, rows: range, workspace: Workspace) -> bool:
        seconds = spanned(self.queries["offsets"])(rows) ** 2 / getattr(
            self.rates, workspace.device
        )
        return len(rows) > 1 and seconds > QUARTERED_SECONDS and self._is_symmetric

    def _selection(self, queries: range, targets: range) -> Selection:
        floor = 1 if self.scoring.mode == Mode.LOCAL else NO_FLOOR
        floor = floor if self.min_score is None else max(floor, self.min_score)
        possible = certain = np.full((len(queries), LENGTH_CLASSES), floor, np.int32)
        if self.e_value is not None and self.statistics:
            lengths = self.queries["lengths"][queries.start : queries.stop]
            possible, certain = np.maximum(self.statistics.floors(self.e_value, lengths), floor)
        shift = queries.start - targets.start if self.skip_self else None
        return Selection(self.top, possible, certain, shift)

    def _kept(self, hits: Hits, queries: range, targets: range) -> Result:
        """Those that pass the E-value, numbered as in the whole job."""
        query = hits.query.astype(np.int64) + queries.start
        target = hits.target.astype(np.int64) + targets.start
        found = {"query": query, "target": target, "score": hits.score}
        if self.e_value is None or not self.statistics:
            return found
        lengths = self.queries["lengths"][query], self.targets["lengths"][target]
        passing = self.statistics.e_values(hits.score, *lengths) <= self.e_value
        return {name: values[passing] for name, values in found.items()}

    def share(self, result: Result, rows: range) -> Result:
        is_theirs = (rows.start <= result["query"]) & (result["query"] < rows.stop)
        return {name: values[is_theirs] for name, values in result.items()}

    def merge(self, parts: Sequence[Result]) -> Result:
        return self._ranked({name: np.concatenate([p[name] for p in parts]) for name in parts[0]})

    def _ranked(self, hits: Result) -> Result:
        order = order_by(hits["query"], -hits["score"], hits["target"])
        if self.top:
            query = hits["query"][order]
            order = order[np.arange(len(query)) - np.searchsorted(query, query) < self.top]
        return {name: values[order] for name, values in hits.items()}

    def finish(self, tile: Tile, merged: Result, workspace: Workspace) -> Result:
        """Align the hits. Only their targets are loaded, unless all are here already."""
        kernels = back_end("protein", workspace.device)
        queries = self._load_queries(tile.rows, workspace)
        query, target = merged["query"], merged["target"]
        sizes = self.queries["lengths"][query] + 2 * self.targets["lengths"][target]
        half = workspace.scratch_bytes // 2
        runs = split_weighted(
            offsets_of(sizes + 4 * len(FIELDS)), min(half, MOST_RESIDUES), MOST_TRACED
        )
        parts = [_as_result(_no_alignments(self.detail))]
        for run in runs:
            which = target[run.start : run.stop]
            if workspace.holds(self.targets, ("targets", tile.columns)):
                targets = self._load_targets(tile.columns, workspace)
            else:
                distinct, which = np.unique(which, return_inverse=True)
                targets = kernels.load_plain(take_sequences(self.targets, distinct))
            pairs = (query[run.start : run.stop] - tile.rows.start, which)
            found = kernels.align(queries, targets, pairs, self.scoring, self.detail, half)
            parts.append(_as_result(found))
        return merged | {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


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
        return _as_result(align(*sides, self.scoring, self.detail, workspace.scratch_bytes))


def _residues(data: Dataset) -> Ragged:
    return Ragged(data["codes"], data["offsets"])


def _no_alignments(detail: Detail) -> Alignments:
    paths = Ragged(np.empty(0, np.uint8), np.zeros(1, np.int64)) if detail == Detail.PATH else None
    return Alignments(np.empty((0, field_count(detail)), np.int32), paths)


def _as_result(alignments: Alignments) -> Result:
    """The `FIELDS` that were found, and the steps of all the paths, end to end."""
    result = dict(zip(FIELDS, np.ascontiguousarray(alignments.fields.T), strict=False))
    return result if alignments.paths is None else result | {"steps": alignments.paths.values}
