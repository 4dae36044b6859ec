"""The jobs: counts for listed pairs, risks within n-best lists, and all pairs of strings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pairmill.kernels import back_end
from pairmill.kernels.edits.scorers import SCORERS, Scorer
from pairmill.kernels.edits.sequences import KALDI, Costs, Markers, Spans
from pairmill.kernels.ragged import Ragged, offsets_of
from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.job import Job, Rates, Result, Workspace, joined
from pairmill.pipeline.planning import Plan, Tile, grid, spanned, split_weighted

COUNTING = Rates(gpu=1e12, cpu=2e10)
SCLITE_COUNTING = Rates(gpu=1e12, cpu=3e9)
MEASURING = {
    "levenshtein": Rates(gpu=2e13, cpu=2e11),
    "ratio": Rates(gpu=4e13, cpu=4e11),
    "jaro_winkler": Rates(gpu=1e13, cpu=6e10),
}
CARD_WORTH_SECONDS = 0.05  # a job that the CPU ends sooner does not repay waking a card

PAIR_BYTES = 128  # of indices and counts, while a pair is computed
TOKEN_BYTES = 16  # of word numbers, tables and borders, beside two copies of the token itself
TILE_ENTRIES = 2**24  # of results: copying one tile into place overlaps with computing the next
TILE_TARGETS = 2**18  # a tile keeps enough queries to fill a card
TILE_TARGET_SYMBOLS = 2**24


def _unless_small(rates: Rates, cost: float) -> Rates:
    return rates if cost > rates.cpu * CARD_WORTH_SECONDS else rates._replace(gpu=rates.cpu)


def _row_tiles(
    cells: np.ndarray, nbytes: np.ndarray, tile_cost: float, workspace: Workspace
) -> Plan:
    """Runs of rows that are bounded both in work and in memory."""
    weights = np.maximum(cells, nbytes * (tile_cost / workspace.scratch_bytes))
    runs = split_weighted(np.concatenate([[0.0], np.cumsum(weights)]), tile_cost)
    return grid(runs, band_weight=lambda rows: cells[rows.start : rows.stop].sum())


def sequences(values: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> Dataset:
    return Dataset(values=values, starts=starts, lengths=lengths)


def _spans(side: Dataset, rows: range) -> Spans:
    part = slice(rows.start, rows.stop)
    return Spans.of(side["values"], side["starts"][part], side["lengths"][part])


def _token_bytes(side: Dataset) -> np.ndarray:
    """Padding counts too, since it travels with the tokens."""
    extents = np.maximum(side["lengths"], np.diff(side["starts"], append=len(side["values"])))
    return extents * (TOKEN_BYTES + 2 * side["values"].itemsize)


@dataclass(frozen=True)
class CountOperations(Job):
    """Pair i of two `sequences`. The result is `counts`, with four columns."""

    name = "edit operations"
    unit = "cells"

    reference: Dataset
    hypothesis: Dataset
    costs: Costs
    markers: Markers

    def _cells(self) -> np.ndarray:
        return (self.reference["lengths"] + 1.0) * (self.hypothesis["lengths"] + 1.0)

    @property
    def cost(self) -> float:
        return float(self._cells().sum())

    @property
    def rates(self) -> Rates:
        return _unless_small(COUNTING if self.costs == KALDI else SCLITE_COUNTING, self.cost)

    def plan(self, tile_cost: float, workspace: Workspace) -> Plan:
        nbytes = PAIR_BYTES + _token_bytes(self.reference) + _token_bytes(self.hypothesis)
        return _row_tiles(self._cells(), nbytes, tile_cost, workspace)

    def compute(self, tile: Tile, workspace: Workspace) -> Result:
        sides = _spans(self.reference, tile.rows), _spans(self.hypothesis, tile.rows)
        return {
            "counts": back_end("edits", workspace.device).count_operations(
                *sides, self.costs, self.markers
            )
        }


@dataclass(frozen=True)
class WeighRisks(Job):
    """Each hypothesis's distances to those of its own list, weighted and summed, as `risks`.

    `lists` gives each hypothesis its `weights`, and the `firsts` and `sizes` of its list.
    """

    name = "Bayes risk"
    unit = "cells"

    hypotheses: Dataset
    lists: Dataset

    def _list_tokens(self) -> np.ndarray:
        ends, firsts = offsets_of(self.hypotheses["lengths"] + 1), self.lists["firsts"]
        return ends[firsts + self.lists["sizes"]] - ends[firsts]

    def _cells(self) -> np.ndarray:
        return (self.hypotheses["lengths"] + 1.0) * self._list_tokens()

    @property
    def cost(self) -> float:
        return float(self._cells().sum())

    @property
    def rates(self) -> Rates:
        return _unless_small(COUNTING, self.cost)

    def plan(self, tile_cost: float, workspace: Workspace) -> Plan:
        nbytes = PAIR_BYTES * self.lists["sizes"] + TOKEN_BYTES * self._list_tokens()
        return _row_tiles(self._cells(), nbytes, tile_cost, workspace)

    def compute(self, tile: Tile, workspace: Workspace) -> Result:
        rows = np.arange(tile.rows.start, tile.rows.stop)
        firsts, sizes = self.lists["firsts"][rows], self.lists["sizes"][rows]
        offsets = offsets_of(sizes)
        others = np.repeat(firsts - offsets[:-1], sizes) + np.arange(offsets[-1])
        involved = range(firsts[0], firsts[-1] + sizes[-1])
        spans = _spans(self.hypotheses, involved)
        sides = (spans.take(side - involved.start) for side in (np.repeat(rows, sizes), others))
        counts = back_end("edits", workspace.device).count_operations(*sides, KALDI, Markers())
        terms = counts[:, :3].sum(axis=1) * self.lists["weights"][others]
        # `bincount` adds in order, so equal hypotheses tie exactly, in any tiling.
        return {"risks": np.bincount(np.repeat(rows - rows[0], sizes), terms)}


def _strings(side: Dataset) -> Ragged:
    return Ragged(side["values"], side["offsets"])


@dataclass(frozen=True)
class MeasureDistances(Job):
    """Every query against every target: `distances`, in the smallest type that holds them.

    Both datasets are ragged (`values`, `offsets`), of symbols below `alphabet`. Stored runs fix the
    name `distances`, which holds similarities too.
    """

    name = "edit distances"
    unit = "cells"

    queries: Dataset
    targets: Dataset
    alphabet: int
    longest: int
    scorer: str = field(default="levenshtein", kw_only=True)

    @property
    def _scorer(self) -> Scorer:
        return SCORERS[self.scorer]

    @property
    def score_type(self) -> np.dtype:
        return np.dtype(np.float32 if self._scorer.is_similarity else np.int32)

    def _weights(self, side: Dataset) -> np.ndarray:
        """Offsets in which even an empty string weighs something."""
        return side["offsets"] + np.arange(len(side["offsets"]))

    @property
    def cost(self) -> float:
        sides = _strings(self.queries), _strings(self.targets)
        return float(math.prod(len(side.values) + len(side) for side in sides))

    @property
    def rates(self) -> Rates:
        return _unless_small(MEASURING[self.scorer], self.cost)

    def _entries_per_row(self, columns: int) -> int:
        return columns

    def plan(self, tile_cost: float, workspace: Workspace) -> Plan:
        down, across = self._weights(self.queries), self._weights(self.targets)
        if len(down) == 1 or len(across) == 1:
            return grid([])
        # Interleaving may double the symbols, and each target has two indices.
        fitting = workspace.cache_bytes // (2 * self.targets["values"].itemsize + 8)
        widest = min(TILE_TARGET_SYMBOLS, fitting, tile_cost * (len(down) - 1) / down[-1])
        columns = split_weighted(across, widest, TILE_TARGETS)
        width = max(across[run.stop] - across[run.start] for run in columns)
        entries = min(TILE_ENTRIES, workspace.scratch_bytes // 8)
        tallest = entries // self._entries_per_row(max(map(len, columns)))
        rows = split_weighted(down, tile_cost / width, max(tallest, 1))
        return grid(rows, columns, spanned(down), spanned(across))

    def _operands(self, tile: Tile, workspace: Workspace) -> tuple[Ragged, Any, Scorer]:
        prepare = back_end("edits", workspace.device).prepare_targets
        targets = _strings(self.targets)
        prepared = workspace.cached(
            self.targets, tile.columns, lambda: prepare(targets.part(tile.columns), self.alphabet)
        )
        return _strings(self.queries).part(tile.rows), prepared, self._scorer

    def compute(self, tile: Tile, workspace: Workspace) -> Result:
        kind = self.score_type if self._scorer.is_similarity else np.min_scalar_type(self.longest)
        matrix = back_end("edits", workspace.device).scores(
            *self._operands(tile, workspace), kind, workspace.scratch_bytes
        )
        return {"distances": matrix}


@dataclass(frozen=True)
class FindNearest(MeasureDistances):
    """The `distances` and `indices` of each query's k nearest targets, nearest first."""

    name = "nearest strings"

    k: int

    def _entries_per_row(self, columns: int) -> int:
        return min(self.k, columns)

    def compute(self, tile: Tile, workspace: Workspace) -> Result:
        keys = back_end("edits", workspace.device).nearest(
            *self._operands(tile, workspace),
            min(self.k, len(tile.columns)),
            workspace.scratch_bytes,
        )
        return self._result(keys, tile.columns.start)

    def _result(self, keys: np.ndarray, first_column: int = 0) -> Result:
        scores, indices = self._scorer.unpack(keys)
        return {"distances": scores.astype(self.score_type), "indices": indices + first_column}

    @property
    def merges(self) -> bool:
        return True

    def merge(self, parts: Sequence[Result]) -> Result:
        keys = np.hstack([self._scorer.keys(part["distances"], part["indices"]) for part in parts])
        return self._result(np.sort(keys, axis=1)[:, : self.k])


@dataclass(frozen=True)
class FindWithin(MeasureDistances):
    """The `rows`, `indices` and `distances` of the pairs that reach `cutoff`, by row and rank."""

    name = "strings within a cutoff"

    cutoff: float

    def compute(self, tile: Tile, workspace: Workspace) -> Result:
        rows, columns, scores = back_end("edits", workspace.device).within(
            *self._operands(tile, workspace), self.cutoff, workspace.scratch_bytes
        )
        found = {"rows": rows + tile.rows.start, "indices": columns + tile.columns.start}
        return self.merge([found | {"distances": scores.astype(self.score_type)}])

    @property
    def merges(self) -> bool:
        return True

    def merge(self, parts: Sequence[Result]) -> Result:
        found = joined(parts)
        order = np.lexsort((self._scorer.keys(found["distances"], found["indices"]), found["rows"]))
        return {name: array[order] for name, array in found.items()}
