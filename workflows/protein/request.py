"""From a caller's arguments to a job."""

import os
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from pairmill.kernels.protein.model import Detail, Mode
from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.errors import InputError, warn
from pairmill.pipeline.options import RunOptions
from pairmill.pipeline.run import run
from pairmill.workflows.allocation import filled
from pairmill.workflows.files.names import STDIN
from pairmill.workflows.protein.database import as_sequences
from pairmill.workflows.protein.hit_columns import OF_LETTERS, HitTable, detail_for
from pairmill.workflows.protein.job import Pairs, Scores, Search, Thresholds
from pairmill.workflows.protein.question import Question
from pairmill.workflows.protein.residues import UNKNOWN
from pairmill.workflows.protein.settings import SCORE_LIMIT, Filters, Rounds, Scheme
from pairmill.workflows.protein.statistics import (
    Statistics,
    statistics_for,
    statistics_for_profiles,
    why_unadjustable,
)
from pairmill.workflows.protein.translation import FRAMES, translated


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

        has_scores = isinstance(scheme.matrix, str | os.PathLike) or scheme.match is not None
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
        is_plain = self.queries.profile is None
        peak = int(scoring.matrix.max()) if is_plain else self.queries.profile_peak
        depth = 0 if scoring.mode == Mode.LOCAL else (m + n) * scoring.gap_extend
        if max(peak * min(m, n), depth) >= SCORE_LIMIT:
            raise InputError(f"sequences of {m:,} and {n:,} residues could score beyond ±2^30")

    def scores(self, options: RunOptions) -> np.ndarray:
        advice = "use search, or take the queries in parts"
        tiles = run(Scores(self.queries.data, self.targets.data, self.scoring), options)
        shape = len(self.queries), len(self.targets)
        return filled(tiles, shape, {"scores": np.int32}, advice)[0]

    def search(
        self, filters: Filters, columns: tuple[str, ...], rounds: Rounds | None = None
    ) -> Question:
        rounds = rounds if rounds and rounds.builds_profiles else None
        adjust, frames = bool(self._scheme.adjust), 1 if self._frames is None else len(FRAMES)
        if adjust and (cause := why_unadjustable(self.scoring, self.queries.profile is not None)):
            raise InputError(f"scores cannot be adjusted to composition: {cause}")
        if rounds and isinstance(why := self.statistics, str):
            raise InputError(f"hits enter a profile by their E-values, and there are none: {why}")
        required = adjust or filters.evalue is not None or rounds is not None
        statistics = self._statistics(columns, required)
        for_filters = Detail.COUNTS if filters.need_alignments else Detail.SCORE
        queries, targets = self._as_scored()
        unmasked = self.queries if self._frames is None else self._frames
        is_masked = queries is not unmasked.data or targets is not self.targets.data
        recounts = is_masked and bool(filters.min_identity or OF_LETTERS.intersection(columns))
        job = Search(
            queries,
            targets,
            self.scoring,
            top=int(min(filters.top, len(self.targets))),
            min_score=None if filters.min_score is None else int(filters.min_score),
            e_value=None if filters.evalue is None else float(filters.evalue),
            # The first release had none for profiles, and its run directories must still match.
            statistics=statistics if required or self.queries.profile is None else None,
            skip_self=self.all_against_all,
            detail=Detail.PATH if recounts else max(detail_for(columns), for_filters),
            fast=bool(filters.fast),
            adjust=adjust,
            max_hsps=int(filters.max_hsps),
            frames=frames,
            fill=_thresholds(filters),
            excluded=self._selves(frames) if filters.no_self else None,
        )
        return Question(job, self._table(statistics, columns, filters, recounts), rounds)

    def _selves(self, frames: int) -> Dataset:
        from pairmill.workflows.protein.identity import identity_keys

        queries, targets = identity_keys(self.queries, self.targets)
        return Dataset(queries=np.repeat(queries, frames), targets=targets)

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
        if queries.labels.is_shuffle_of(targets.labels):
            both = f"{queries.name} and {targets.name}"
            warn(f"{both} have the same ids in another order, and align pairs them by position")
        job = Pairs(queries.data, targets.data, self.scoring, detail_for(columns))
        statistics = self._statistics(columns, required=False)
        return Question(job, self._table(statistics, columns, Filters()))

    @cached_property
    def statistics(self) -> Statistics | str:
        """Or the reason why there are none."""
        if self.queries.profile is not None:
            return statistics_for_profiles(self.queries, self.scoring, self._db_size)
        return statistics_for(self.scoring, self._db_size)

    def _statistics(self, columns: tuple[str, ...], required: bool) -> Statistics | None:
        if not (required or {"evalue", "bitscore"}.intersection(columns)):
            return None
        statistics = self.statistics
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


def _thresholds(filters: Filters) -> Thresholds | None:
    if not (filters.fill_top and filters.need_alignments and filters.top):
        return None
    least = filters.min_identity, filters.min_coverage, filters.min_target_coverage
    return Thresholds(*(float(percent or 0) for percent in least))
