"""From a caller's arguments to a job, and from its results to tables. Commands stream these."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from pairmill.kernels.protein.model import Detail, Mode
from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.errors import InputError, warn
from pairmill.pipeline.job import Job, Writer
from pairmill.pipeline.options import RunOptions
from pairmill.pipeline.run import run, write
from pairmill.workflows.allocation import filled
from pairmill.workflows.files.names import STDIN, PathLike
from pairmill.workflows.files.output import destination
from pairmill.workflows.protein.database import as_sequences
from pairmill.workflows.protein.hit_columns import OF_LETTERS, HitTable, detail_for
from pairmill.workflows.protein.job import Pairs, Scores, Search
from pairmill.workflows.protein.residues import UNKNOWN
from pairmill.workflows.protein.settings import SCORE_LIMIT, Filters, Scheme
from pairmill.workflows.protein.statistics import Statistics, statistics_for
from pairmill.workflows.protein.translation import translated


@dataclass(frozen=True)
class Question:
    """A job, and how its results become a table."""

    job: Job
    table: HitTable

    def answer(self, options: RunOptions) -> pa.Table:
        batches = [batch for pair in run(self.job, options) for batch in self.table(*pair)]
        return pa.concat_tables(batches) if batches else self.table.empty()

    def save(self, writer: Writer, path: PathLike | None, options: RunOptions) -> None:
        with destination(path) as target:
            write(self.job, options, writer, target)


class Request:
    """Two sets of sequences and how to score them, read and checked."""

    def __init__(self, queries: Any, targets: Any, scheme: Scheme, profiles: Any = None) -> None:
        self.scoring = scheme.scoring()
        if all(isinstance(s, str | os.PathLike) and str(s) == STDIN for s in (queries, targets)):
            raise InputError("standard input can hold the queries or the targets, not both")
        if scheme.translate and targets is None:
            raise InputError("translated queries need targets, which are proteins")
        if (scheme.mask or scheme.mask_lowercase) and self.scoring.matrix[UNKNOWN, UNKNOWN] > 0:
            raise InputError("masked letters become X, which scores above 0 here; use a matrix")
        self._scheme = scheme
        self.queries = as_sequences(queries, "queries", profiles)
        self.all_against_all = targets is None
        self.targets = self.queries if targets is None else as_sequences(targets, "targets")
        self._db_size = int(scheme.db_size or max(self.targets.residue_count, 1))

        has_scores = scheme.matrix is not None or scheme.match is not None
        if self.queries.profile is not None and has_scores:
            raise InputError(
                "a profile holds its own scores; drop the matrix, or match and mismatch"
            )
        if self.targets.profile is not None and self.targets is not self.queries:
            raise InputError(f"{self.targets.name}: only queries can have profiles")
        self._frames = translated(self.queries, scheme.genetic_code) if scheme.translate else None
        if scheme.match is None:
            self._warn_of_dna()
        self._check_range()

    def _warn_of_dna(self) -> None:
        oddity = "looks like DNA or RNA, but is scored as protein"
        if self.queries.looks_like_dna and self._frames is None:
            warn(f"{self.queries.name}: {oddity}; search translates it with --translate")
        if self.targets.looks_like_dna and self.targets is not self.queries:
            warn(f"{self.targets.name}: {oddity}; --translate is for queries only")

    def _check_range(self) -> None:
        m, n, scoring = (self._frames or self.queries).longest, self.targets.longest, self.scoring
        peak = (
            int(scoring.matrix.max()) if self.queries.profile is None else self.queries.profile_peak
        )
        depth = 0 if scoring.mode == Mode.LOCAL else (m + n) * scoring.gap_extend
        if max(peak * min(m, n), depth) >= SCORE_LIMIT:
            raise InputError(f"sequences of {m:,} and {n:,} residues could score beyond ±2^30")

    def scores(self, options: RunOptions) -> np.ndarray:
        advice = "use search, or take the queries in parts"
        tiles = run(Scores(self.queries.data, self.targets.data, self.scoring), options)
        shape = len(self.queries), len(self.targets)
        return filled(tiles, shape, {"scores": np.int32}, advice)[0]

    def search(self, filters: Filters, columns: tuple[str, ...]) -> Question:
        statistics = self._statistics(columns, required=filters.evalue is not None)
        for_filters = Detail.COUNTS if filters.need_alignments else Detail.SCORE
        queries, targets = self._as_scored()
        is_masked = (
            queries is not (self.queries if self._frames is None else self._frames).data
            or targets is not self.targets.data
        )
        recounts = is_masked and bool(filters.min_identity or OF_LETTERS.intersection(columns))
        job = Search(
            queries,
            targets,
            self.scoring,
            top=int(min(filters.top, len(self.targets))),
            min_score=None if filters.min_score is None else int(filters.min_score),
            e_value=None if filters.evalue is None else float(filters.evalue),
            statistics=statistics,
            skip_self=self.all_against_all,
            detail=Detail.PATH if recounts else max(detail_for(columns), for_filters),
            fast=bool(filters.fast),
        )
        return Question(job, self._table(statistics, columns, filters, recounts))

    def _as_scored(self) -> tuple[Dataset, Dataset]:
        """The queries and the targets for a job: translated, and masked."""
        scheme, queries, targets = self._scheme, self.queries.data, self.targets.data
        if scheme.mask or scheme.mask_lowercase:
            from pairmill.workflows.protein.masks import masked

            queries = masked(self.queries, repeats=False, lowercase=scheme.mask_lowercase)
            targets = masked(self.targets, repeats=scheme.mask, lowercase=scheme.mask_lowercase)
        if self._frames is None:
            return queries, targets
        if queries is self.queries.data:
            return self._frames.data, targets
        return translated(replace(self.queries, data=queries), scheme.genetic_code).data, targets

    def align(self, columns: tuple[str, ...]) -> Question:
        queries, targets = self.queries, self.targets
        if self.all_against_all:
            raise InputError("align needs targets: one for each query")
        if len(queries) != len(targets):
            counts = f"{queries.name} has {len(queries):,} and {targets.name} has {len(targets):,}"
            raise InputError(f"align pairs sequence i with sequence i, but {counts}")
        job = Pairs(queries.data, targets.data, self.scoring, detail_for(columns))
        statistics = self._statistics(columns, required=False)
        return Question(job, self._table(statistics, columns, Filters()))

    def _statistics(self, columns: tuple[str, ...], required: bool) -> Statistics | None:
        if not (required or {"evalue", "bitscore"}.intersection(columns)):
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

    def _table(
        self,
        statistics: Statistics | None,
        columns: tuple[str, ...],
        filters: Filters,
        recounts: bool = False,
    ) -> HitTable:
        sides = self.queries, self.targets
        return HitTable(*sides, self.scoring, statistics, columns, filters, self._frames, recounts)
