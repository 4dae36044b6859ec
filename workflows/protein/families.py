"""Grouping a set of proteins into families, each around a representative."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pairmill.kernels.protein.model import Detail
from pairmill.kernels.ragged import Ragged, offsets_of
from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.errors import InputError, check_number, warn
from pairmill.pipeline.options import RunOptions, for_step
from pairmill.pipeline.run import one_cluster, run
from pairmill.workflows.files.arrow import text_array
from pairmill.workflows.files.names import PathLike
from pairmill.workflows.files.output import open_compressing
from pairmill.workflows.protein import cover
from pairmill.workflows.protein.damage import check_sequences
from pairmill.workflows.protein.database import Database, Source, as_sequences
from pairmill.workflows.protein.job import Kin, Thresholds
from pairmill.workflows.protein.sequences import Sequences
from pairmill.workflows.protein.settings import USUAL_SCHEME, check_per_cent, check_switches
from pairmill.workflows.protein.statistics import Statistics, statistics_for
from pairmill.workflows.protein.write_fasta import as_fasta

# Gaps let a pair be covered though its lengths differ by more than the coverage allows. A fast
# search tries ratios down to this share of it: a lower one finds a few more, and takes longer.
LENGTH_SLACK = 0.9


@dataclass(frozen=True)
class Criteria:
    """What a member must have with its representative, and whether every pair is tried."""

    min_identity: float
    min_coverage: float
    evalue: float
    exact: bool

    def __post_init__(self) -> None:
        check_switches(self)
        check_number("evalue", self.evalue, 1e-300, whole=False)
        check_per_cent("min identity", self.min_identity)
        check_per_cent("min coverage", self.min_coverage)


@dataclass(frozen=True)
class Families:
    """`representative` has the number of each sequence's."""

    sequences: Sequences
    representative: np.ndarray

    @property
    def is_representative(self) -> np.ndarray:
        return self.representative == np.arange(len(self.sequences))

    def table(self) -> pa.Table:
        """Family by family, each led by its representative's own row, as MMseqs2 writes them."""
        members = np.lexsort((~self.is_representative, self.representative))
        columns = list(map(self.sequences.labels.ids_at, (self.representative[members], members)))
        return pa.Table.from_arrays(columns, ["representative", "member"])

    def save_representatives(self, path: PathLike | None) -> None:
        if path is not None:
            with open_compressing(path) as file:
                file.writelines(as_fasta(self.sequences, self.is_representative))


def find_families(source: Source | Database, criteria: Criteria, options: RunOptions) -> Families:
    sequences = as_sequences(source, "sequences")
    if sequences.profile is not None:
        raise InputError(f"{sequences.name}: families are made of sequences, not of profiles")
    if sequences.looks_like_dna:
        warn(f"{sequences.name}: looks like DNA or RNA, but is scored as protein")
    check_sequences(sequences.data, range(len(sequences)))
    distinct, copy_of = _collapsed(sequences.residues)
    statistics = statistics_for(USUAL_SCHEME.scoring(), max(sequences.residue_count, 1))
    assert isinstance(statistics, Statistics)
    with one_cluster(options) as shared:
        rounds = _Rounds(sequences.residues, distinct, criteria, statistics, shared)
        taker = cover.greedy_cover(len(distinct), rounds.first(), rounds.further)
    return Families(sequences, distinct[taker[copy_of]])


def _collapsed(residues: Ragged) -> tuple[np.ndarray, np.ndarray]:
    """The first of each set of identical sequences, longest first; and where each one's is."""
    codes = pc.dictionary_encode(text_array(residues.values, residues.offsets)).indices
    _, firsts, kinds = np.unique(np.from_dlpack(codes), return_index=True, return_inverse=True)
    order = np.lexsort((firsts, -residues.lengths[firsts]))
    return firsts[order], np.argsort(order)[kinds]


class _Rounds:
    """The searches that a cover needs. Its items are places in `distinct`."""

    def __init__(
        self,
        residues: Ragged,
        distinct: np.ndarray,
        criteria: Criteria,
        statistics: Statistics,
        options: RunOptions,
    ) -> None:
        self._residues, self._distinct = residues, distinct
        self._criteria, self._statistics = criteria, statistics
        self._options = (for_step(options, f"round-{number}") for number in count(1))

    def first(self) -> cover.Neighbours:
        everything = np.arange(len(self._distinct))
        found = self._search(everything, everything, cover.worth_listing(len(everything)))
        return ((item, bound, listed) for item, bound, listed in found if bound)

    def further(self, some: np.ndarray, free: np.ndarray) -> cover.Neighbours:
        return self._search(some, free, len(free))

    def _search(
        self, queries: np.ndarray, targets: np.ndarray, most_listed: int
    ) -> Iterator[tuple[int, int, np.ndarray | None]]:
        job, numbers = self._job(queries, targets, most_listed), targets.astype(np.int32)
        for tile, result in run(job, next(self._options)):
            counts, crowded = result["count"], result["crowded"]
            lists = Ragged(numbers[result["target"]], offsets_of(counts * ~crowded))
            for row, item in enumerate(queries[tile.rows].tolist()):
                if crowded[row]:
                    yield item, counts[row], None
                else:
                    others = lists[row][lists[row] != item]
                    yield item, len(others), others

    def _job(self, queries: np.ndarray, targets: np.ndarray, most_listed: int) -> Kin:
        criteria, coverage = self._criteria, float(self._criteria.min_coverage)
        data = self._data(targets)
        return Kin(
            data if queries is targets else self._data(queries),
            data,
            USUAL_SCHEME.scoring(),
            top=0,
            min_score=None,
            e_value=float(criteria.evalue),
            statistics=self._statistics,
            skip_self=queries is targets,
            detail=Detail.COUNTS,
            fast=not criteria.exact,
            thresholds=Thresholds(float(criteria.min_identity), coverage, coverage),
            length_ratio=0 if criteria.exact else LENGTH_SLACK * coverage / 100,
            most_listed=most_listed,
        )

    def _data(self, items: np.ndarray) -> Dataset:
        taken = self._residues.take(self._distinct[items])
        return Dataset(codes=taken.values, offsets=taken.offsets, lengths=taken.lengths)
