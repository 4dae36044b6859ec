"""From a caller's arguments to a job, and from its results to tables. Commands stream these."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from pairmill.kernels.protein.model import FIELDS, Detail, Mode
from pairmill.pipeline.errors import InputError, warn
from pairmill.pipeline.job import Result
from pairmill.pipeline.options import RunOptions
from pairmill.pipeline.run import run
from pairmill.workflows.allocation import allocate
from pairmill.workflows.files.arrow import number_array
from pairmill.workflows.files.names import STDIN
from pairmill.workflows.protein.database import as_sequences
from pairmill.workflows.protein.hit_columns import Column, Found
from pairmill.workflows.protein.job import Pairs, Scores, Search
from pairmill.workflows.protein.settings import SCORE_LIMIT, Filters, Scheme
from pairmill.workflows.protein.statistics import Statistics, statistics_for


@dataclass(frozen=True)
class Tables:
    """Nothing runs until `batches` is read."""

    batches: Iterator[pa.Table]
    make_empty: Callable[[], pa.Table]

    def joined(self) -> pa.Table:
        batches = list(self.batches)
        return pa.concat_tables(batches) if batches else self.make_empty()


class Request:
    """Two sets of sequences and how to score them, read and checked."""

    def __init__(self, queries: Any, targets: Any, scheme: Scheme, profiles: Any = None) -> None:
        self.scoring = scheme.scoring()
        if all(isinstance(s, str | os.PathLike) and str(s) == STDIN for s in (queries, targets)):
            raise InputError("standard input can hold the queries or the targets, not both")
        self.queries = as_sequences(queries, "queries", profiles)
        self.all_against_all = targets is None
        self.targets = self.queries if targets is None else as_sequences(targets, "targets")
        self._db_size = int(scheme.db_size or max(self.targets.residue_count, 1))

        if self.queries.profile is not None and (scheme.matrix, scheme.match) != (None, None):
            raise InputError(
                "a profile holds its own scores; drop the matrix, or match and mismatch"
            )
        if self.targets.profile is not None and self.targets is not self.queries:
            raise InputError(f"{self.targets.name}: only queries can have profiles")
        for sequences in dict.fromkeys((self.queries, self.targets)):
            if sequences.looks_like_dna and scheme.match is None:
                warn(f"{sequences.name}: looks like DNA or RNA, but is scored as protein")
        self._check_range()

    def _check_range(self) -> None:
        m, n, scoring = self.queries.longest, self.targets.longest, self.scoring
        peak = (
            int(scoring.matrix.max()) if self.queries.profile is None else self.queries.profile_peak
        )
        depth = 0 if scoring.mode == Mode.LOCAL else (m + n) * scoring.gap_extend
        if max(peak * min(m, n), depth) >= SCORE_LIMIT:
            raise InputError(f"sequences of {m:,} and {n:,} residues could score beyond ±2^30")

    def scores(self, options: RunOptions) -> np.ndarray:
        advice = "use search, or take the queries in parts"
        [matrix] = allocate((len(self.queries), len(self.targets)), [np.int32], advice)
        job = Scores(self.queries.data, self.targets.data, self.scoring)
        for tile, result in run(job, options):
            rows, columns = tile.rows, tile.columns
            matrix[rows.start : rows.stop, columns.start : columns.stop] = result["scores"]
        return matrix

    def search(self, filters: Filters, columns: dict[str, Column], options: RunOptions) -> Tables:
        statistics = self._statistics(columns, required=filters.evalue is not None)
        for_filters = Detail.COUNTS if filters.need_alignments else Detail.SCORE
        job = Search(
            self.queries.data,
            self.targets.data,
            self.scoring,
            top=int(min(filters.top, len(self.targets))),
            min_score=None if filters.min_score is None else int(filters.min_score),
            e_value=None if filters.evalue is None else float(filters.evalue),
            statistics=statistics,
            skip_self=self.all_against_all,
            detail=max(_detail(columns), for_filters),
        )
        results = (result for _, result in run(job, options))
        return self._tables(results, columns, statistics, filters)

    def align(self, columns: dict[str, Column], options: RunOptions) -> Tables:
        queries, targets = self.queries, self.targets
        if self.all_against_all:
            raise InputError("align needs targets: one for each query")
        if len(queries) != len(targets):
            counts = f"{queries.name} has {len(queries):,} and {targets.name} has {len(targets):,}"
            raise InputError(f"align pairs sequence i with sequence i, but {counts}")
        job = Pairs(queries.data, targets.data, self.scoring, _detail(columns))

        def numbered(rows: range, result: Result) -> Result:
            positions = queries.positions[rows.start : rows.stop]
            return result | {"query": positions, "target": positions}

        results = (numbered(tile.rows, result) for tile, result in run(job, options))
        return self._tables(results, columns, self._statistics(columns, required=False), Filters())

    def _statistics(self, columns: dict[str, Column], required: bool) -> Statistics | None:
        if not (required or columns.keys() & {"evalue", "bitscore"}):
            return None
        statistics: Statistics | str = "BLAST's constants are for matrices, not for profiles"
        if self.queries.profile is None:
            statistics = statistics_for(self.scoring, self._db_size)
        if isinstance(statistics, Statistics):
            return statistics
        if required:
            raise InputError(f"there are no E-values to filter on: {statistics}")
        warn(f"E-values and bit scores are left empty: {statistics}")
        return None

    def _tables(
        self,
        results: Iterable[Result],
        columns: dict[str, Column],
        statistics: Statistics | None,
        filters: Filters,
    ) -> Tables:
        def table(result: Result) -> pa.Table:
            found = Found(result, self.queries, self.targets, self.scoring, statistics)
            rows = pa.Table.from_arrays([c.build(found) for c in columns.values()], list(columns))
            if not filters.need_alignments:
                return rows
            passing = found.identity >= (filters.min_identity or 0)
            passing &= found.coverage >= (filters.min_coverage or 0)
            return rows.take(number_array(np.flatnonzero(passing)))

        nothing = dict.fromkeys(("query", "target", "steps", *FIELDS), np.empty(0, np.int32))
        return Tables(map(table, results), lambda: table(nothing))


def _detail(columns: dict[str, Column]) -> Detail:
    return max(column.detail for column in columns.values())
