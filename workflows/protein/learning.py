"""The rounds of an iterated search that come before the reported one, and what they learn."""

import itertools
import logging
from dataclasses import replace

import numpy as np

from pairmill.kernels.protein.log_odds import Profiles
from pairmill.kernels.ragged import gather, positions_in
from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.options import RunOptions, for_step
from pairmill.pipeline.run import concatenate, run
from pairmill.workflows.protein.damage import check_sequences
from pairmill.workflows.protein.job import Enrich, Search
from pairmill.workflows.protein.profiles import amino_table
from pairmill.workflows.protein.statistics import (
    Statistics,
    profile_reference,
    statistics_for,
    ungapped_of,
)

log = logging.getLogger("pairmill")


class Learner:
    """Each query's profile so far. A query stops at the round that finds it no more relatives."""

    def __init__(self, search: Search, inclusion: float) -> None:
        self._search, self._inclusion, self.rounds = search, inclusion, 0
        queries, count = search.queries, len(search.queries["lengths"])
        check_sequences(queries, range(count))
        self.built = Profiles.blank(len(queries["codes"]))
        self._is_given = "profile" in queries.names
        matrix = search.scoring.matrix
        self.table = queries["profile"] if self._is_given else matrix[queries["codes"]]
        # A plain query gets a profile even without relatives; a given profile is then kept.
        self._relatives = np.full(count, 0 if self._is_given else -1)
        self._active = np.arange(count if len(search.targets["lengths"]) else 0)
        self.ungapped = ungapped_of(profile_reference(search.scoring))

    def learn(self, most_rounds: int | None, options: RunOptions) -> None:
        for _ in itertools.count() if most_rounds is None else range(most_rounds):
            if not len(self._active):
                return
            self._round(for_step(options, f"profiles-{self.rounds + 1}"))

    def _round(self, options: RunOptions) -> None:
        active, queries = self._active, self._search.queries
        starts, lengths = queries["offsets"][active], queries["lengths"][active]
        residues, rows = gather(queries["codes"], starts, lengths), positions_in(starts, lengths)
        arrays = {"codes": residues.values, "offsets": residues.offsets, "lengths": lengths}
        arrays |= {"profile": self.table[rows]} if self._has_profiles else {}
        found = concatenate(run(self._job(Dataset(**arrays)), options))

        has_gained = found["relatives"] > self._relatives[active]
        self._relatives[active[has_gained]] = found["relatives"][has_gained]
        self._active, self.rounds = active[has_gained], self.rounds + 1
        is_new = np.repeat(has_gained, lengths)
        for name, values in self.built._asdict().items():
            values[rows[is_new]] = found[name][is_new]
        self.table = self.table.copy()  # a job, or the caller, may still hold the last
        self.table[rows[is_new]] = amino_table(found["scores"][is_new], residues.values[is_new])
        gaining = np.count_nonzero(self._relatives[self._active] > 0)
        log.info(f"round {self.rounds}: {gaining:,} of {len(active):,} queries gained hits")

    def _job(self, active: Dataset) -> Enrich:
        if keys := self._search.excluded:
            keys = Dataset(queries=keys["queries"][self._active], targets=keys["targets"])
        return Enrich.like(self._search, active, self.statistics, keys, self._inclusion)

    @property
    def _has_profiles(self) -> bool:
        return self._is_given or self.rounds > 0

    @property
    def statistics(self) -> Statistics:
        """Of a search with the `table` as it is now."""
        given = self._search.statistics
        assert given
        if not self._has_profiles:
            return given
        statistics = statistics_for(profile_reference(self._search.scoring), given.database_size)
        assert isinstance(statistics, Statistics)
        return statistics

    @property
    def search(self) -> Search:
        """The caller's search, with the profiles as they are now."""
        given = self._search.queries
        queries = Dataset(**{name: given[name] for name in given.names} | {"profile": self.table})
        return replace(self._search, queries=queries, statistics=self.statistics)
