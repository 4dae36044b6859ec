"""The columns of a table of hits, under BLAST's names. Each is worked out only if asked for."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa

from pairmill.kernels.protein.model import FIELDS, Detail, Scoring
from pairmill.pipeline.errors import InputError, check_choice
from pairmill.pipeline.job import Result
from pairmill.pipeline.planning import Tile
from pairmill.workflows.files.arrow import number_array, text_array
from pairmill.workflows.files.threads import thread_count
from pairmill.workflows.protein import spelling
from pairmill.workflows.protein.found import Found
from pairmill.workflows.protein.labels import Labels
from pairmill.workflows.protein.sequences import Sequences
from pairmill.workflows.protein.settings import Filters
from pairmill.workflows.protein.statistics import Statistics

STANDARD = (
    *("qseqid", "sseqid", "pident", "length", "mismatch", "gapopen"),
    *("qstart", "qend", "sstart", "send", "evalue", "bitscore"),
)
BATCH_HITS = 2**16
THREADED_HITS, THREADS = 2**13, 4  # from so many, the columns are worked out side by side
OF_LETTERS = frozenset({"pident", "mismatch", "nident", "positive", "ppos"})


@cache
def _threads(process: int) -> ThreadPoolExecutor:
    threads = max(1, min(THREADS, thread_count()))
    return ThreadPoolExecutor(threads, "pairmill-columns")  # by process: forks lose threads


@dataclass(frozen=True)
class HitTable:
    """Makes a table of a job's result, wherever that is.

    `frames` are what the job had in place of translated queries. With `recounts` it had masks, so
    its counts are not those of the real letters.
    """

    queries: Sequences
    targets: Sequences
    scoring: Scoring
    statistics: Statistics | None
    columns: tuple[str, ...]
    filters: Filters
    frames: Sequences | None = None
    recounts: bool = False

    def __call__(self, tile: Tile, result: Result) -> Iterator[pa.Table]:
        return map(self._table, self.reported(tile, result))

    def reported(self, tile: Tile, result: Result) -> Iterator[Found]:
        """In batches, since a column takes several times its own size to work out."""
        if "query" not in result:  # pair i is query i with target i
            positions = np.arange(tile.rows.start, tile.rows.stop)
            result = result | {"query": positions, "target": positions}
        return map(self._passing, self.found(result).batches(BATCH_HITS))

    def found(self, result: Result) -> Found:
        if self.frames is None:
            return Found(result, self.queries, self.targets, self.scoring, self.statistics, None)
        return Found(result, self.frames, self.targets, self.scoring, self.statistics, self.queries)

    def _passing(self, found: Found) -> Found:
        found, filters = found.recounted() if self.recounts else found, self.filters
        if not filters.need_alignments:
            return found
        passing = found.share_of_length("identities") >= (filters.min_identity or 0)
        passing &= found.coverage("query") >= (filters.min_coverage or 0)
        passing &= found.coverage("target") >= (filters.min_target_coverage or 0)
        return found.only(passing)

    def _table(self, found: Found) -> pa.Table:
        is_large = len(found) >= THREADED_HITS and len(self.columns) > THREADS
        each = _threads(os.getpid()).map if is_large else map
        columns = list(each(lambda name: _ALL_COLUMNS[name].build(found), self.columns))
        return pa.Table.from_arrays(columns, list(self.columns))

    def empty(self) -> pa.Table:
        nothing = dict.fromkeys(("query", "target", "steps", *FIELDS), np.empty(0, np.int32))
        return self._table(self.found(nothing))


@dataclass(frozen=True)
class Column:
    detail: Detail
    build: Callable[[Found], pa.Array]


def _label(side: str, take: Callable[[Labels, np.ndarray], pa.Array]) -> Column:
    return Column(Detail.SCORE, lambda f: take(f.sequences(side).labels, f.numbers(side)))


def _number(detail: Detail, value: Callable[[Found], np.ndarray]) -> Column:
    return Column(detail, lambda found: number_array(value(found).astype(np.int32, copy=False)))


def _count(field: str) -> Column:
    return _number(Detail.COUNTS, lambda found: found[field])


def _share(field: str) -> Column:
    def build(found: Found) -> pa.Array:
        return number_array(found.share_of_length(field), missing=found["length"] == 0)

    return Column(Detail.COUNTS, build)


def _place(side: str, detail: Detail, value: Callable[[Found, str], np.ndarray]) -> Column:
    def build(found: Found) -> pa.Array:
        places = value(found, side).astype(np.int32, copy=False)
        return number_array(places, missing=found[f"{side}_end"] == 0)

    return Column(detail, build)


def _statistic(value: Callable[[Found, Statistics], np.ndarray]) -> Column:
    def build(found: Found) -> pa.Array:
        if found.statistics is None:
            return pa.nulls(len(found), pa.float64())
        return number_array(value(found, found.statistics), missing=found["score"] == 0)

    return Column(Detail.SCORE, build)


def _aligned(side: str) -> Column:
    return Column(Detail.PATH, lambda found: text_array(found.letters(side), found.path_offsets))


def _rounded(coverage: np.ndarray) -> np.ndarray:
    """As BLAST rounds it: 100 only if all is covered."""
    return np.where(coverage < 99, coverage + 0.5, coverage)


COLUMNS = {
    "qseqid": _label("query", Labels.ids_at),
    "sseqid": _label("target", Labels.ids_at),
    "pident": _share("identities"),
    "length": _count("length"),
    "mismatch": _number(Detail.COUNTS, lambda f: f["length"] - f["identities"] - f["gaps"]),
    "gapopen": _count("gap_openings"),
    "qstart": _place("query", Detail.COUNTS, Found.first),
    "qend": _place("query", Detail.ENDS, Found.last),
    "sstart": _place("target", Detail.COUNTS, Found.first),
    "send": _place("target", Detail.ENDS, Found.last),
    "evalue": _statistic(
        lambda f, s: s.e_values(f["score"], f.lengths("query"), f.lengths("target"))
    ),
    "bitscore": _statistic(lambda f, s: s.bit_scores(f["score"])),
    "score": _number(Detail.SCORE, lambda f: f["score"]),
    "qlen": _number(Detail.SCORE, lambda f: f.given_lengths("query")),
    "slen": _number(Detail.SCORE, lambda f: f.given_lengths("target")),
    "qframe": _number(Detail.SCORE, lambda f: f.frames),
    "nident": _count("identities"),
    "positive": _count("positives"),
    "ppos": _share("positives"),
    "gaps": _count("gaps"),
    "qcovhsp": _number(Detail.COUNTS, lambda f: _rounded(f.coverage("query"))),
    "scovhsp": _number(Detail.COUNTS, lambda f: _rounded(f.coverage("target"))),
    "qcovs": _number(Detail.COUNTS, lambda f: _rounded(f.pair_coverage())),
    "cigar": Column(Detail.PATH, spelling.cigar),
    "btop": Column(Detail.PATH, spelling.btop),
    "qseq": _aligned("query"),
    "sseq": _aligned("target"),
    "qtitle": _label("query", Labels.titles_at),
    "stitle": _label("target", Labels.titles_at),
    "qacc": _label("query", Labels.accessions_at),
    "sacc": _label("target", Labels.accessions_at),
    "staxids": _label("target", Labels.taxa_at),
}
_ALL_COLUMNS = COLUMNS | {  # for the formats that are not tables
    "midline": Column(Detail.PATH, spelling.midline),
    "query": Column(Detail.SCORE, lambda found: number_array(found.numbers("query"))),
    "target": Column(Detail.SCORE, lambda found: number_array(found.numbers("target"))),
}


def detail_for(columns: Iterable[str]) -> Detail:
    return max(_ALL_COLUMNS[name].detail for name in columns)


def choose_columns(names: str | Iterable[str] | None) -> tuple[str, ...]:
    """From a list, or from a string with commas or spaces. "std" stands for BLAST's twelve."""
    if names is None:
        names = STANDARD
    if isinstance(names, str):
        names = names.replace(",", " ").split()
    chosen = [name for given in names for name in (STANDARD if given == "std" else [given])]
    for place, name in enumerate(chosen):
        check_choice("column", name, ["std", *COLUMNS])
        if name in chosen[:place]:
            raise InputError(f"the column {name} is asked for twice")
    if not chosen:
        raise InputError(f"no column is asked for; choose from {', '.join(COLUMNS)}")
    return tuple(chosen)
