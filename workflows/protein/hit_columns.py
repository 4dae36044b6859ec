"""The columns of a table of hits, under BLAST's names. Each is worked out only if asked for."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pyarrow as pa

from pairmill.kernels.protein.model import FIELDS, Detail, Scoring, Step
from pairmill.kernels.ragged import gather, offsets_of
from pairmill.pipeline.errors import InputError, check_choice
from pairmill.pipeline.job import Result
from pairmill.pipeline.planning import Tile, split_count
from pairmill.workflows.files.arrow import number_array, string_array, text_array
from pairmill.workflows.protein.residues import ASCII_OF_CODE
from pairmill.workflows.protein.sequences import Sequences
from pairmill.workflows.protein.settings import Filters
from pairmill.workflows.protein.statistics import Statistics

STANDARD = (
    *("qseqid", "sseqid", "pident", "length", "mismatch", "gapopen"),
    *("qstart", "qend", "sstart", "send", "evalue", "bitscore"),
)
BATCH_HITS = 2**16
THREADED_HITS, THREADS = 2**13, 4  # from so many, the columns are worked out side by side
CIGAR_LETTERS = "MID"


@cache
def _threads(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(THREADS, "pairmill-columns")  # by process: forks lose threads


@dataclass(frozen=True)
class HitTable:
    """Makes a table of a job's result, wherever that is."""

    queries: Sequences
    targets: Sequences
    scoring: Scoring
    statistics: Statistics | None
    columns: tuple[str, ...]
    filters: Filters

    def __call__(self, tile: Tile, result: Result) -> Iterator[pa.Table]:
        """In batches, since a column takes several times its own size to work out."""
        if "query" not in result:  # pair i is query i with target i
            positions = np.arange(tile.rows.start, tile.rows.stop)
            result = result | {"query": positions, "target": positions}
        steps = offsets_of(result["length"]) if "steps" in result else None
        for hits in split_count(len(result["query"]), BATCH_HITS):
            batch = {name: values[hits.start : hits.stop] for name, values in result.items()}
            if steps is not None:
                batch["steps"] = result["steps"][steps[hits.start] : steps[hits.stop]]
            yield self._table(batch)

    def _table(self, result: Result) -> pa.Table:
        found = Found(result, self.queries, self.targets, self.scoring, self.statistics)
        each = map if len(result["query"]) < THREADED_HITS else _threads(os.getpid()).map
        columns = list(each(lambda name: _ALL_COLUMNS[name].build(found), self.columns))
        rows = pa.Table.from_arrays(columns, list(self.columns))
        if not self.filters.need_alignments:
            return rows
        passing = found.identity >= (self.filters.min_identity or 0)
        passing &= found.coverage >= (self.filters.min_coverage or 0)
        return rows.take(number_array(np.flatnonzero(passing)))

    def empty(self) -> pa.Table:
        nothing = dict.fromkeys(("query", "target", "steps", *FIELDS), np.empty(0, np.int32))
        return self._table(nothing)


@dataclass(frozen=True)
class Found:
    """One result of a job, with `query` and `target` indices, and what gives it meaning."""

    result: Result
    queries: Sequences
    targets: Sequences
    scoring: Scoring
    statistics: Statistics | None

    def __getitem__(self, name: str) -> np.ndarray:
        return self.result[name]

    def sequences(self, side: str) -> Sequences:
        return self.queries if side == "query" else self.targets

    def lengths(self, side: str) -> np.ndarray:
        return self.sequences(side).data["lengths"][self[side]]

    @cached_property
    def identity(self) -> np.ndarray:
        return 100 * self["identities"].astype(float) / np.maximum(self["length"], 1)

    @cached_property
    def coverage(self) -> np.ndarray:
        covered = self["query_end"] - self["query_start"]
        return 100 * covered.astype(float) / np.maximum(self.lengths("query"), 1)

    @cached_property
    def path_offsets(self) -> np.ndarray:
        return offsets_of(self["length"])

    def along_path(self, side: str, per_residue: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The steps at which this side has a residue, and `per_residue` for those residues."""
        start, end = self[f"{side}_start"], self[f"{side}_end"]
        first = self.sequences(side).data["offsets"][self[side]] + start
        gap = Step.TARGET_ONLY if side == "query" else Step.QUERY_ONLY
        return self["steps"] != gap, gather(per_residue, first, end - start).values

    def letters(self, side: str) -> np.ndarray:
        present, codes = self.along_path(side, self.sequences(side).data["codes"])
        letters = np.full(len(present), ord("-"), np.uint8)
        letters[present] = ASCII_OF_CODE[codes]
        return letters


@dataclass(frozen=True)
class Column:
    detail: Detail
    build: Callable[[Found], pa.Array]


def _ids(side: str) -> Column:
    return Column(Detail.SCORE, lambda found: found.sequences(side).labels.ids_at(found[side]))


def _number(detail: Detail, value: Callable[[Found], np.ndarray]) -> Column:
    return Column(detail, lambda found: number_array(value(found).astype(np.int32, copy=False)))


def _count(field: str) -> Column:
    return _number(Detail.COUNTS, lambda found: found[field])


def _start(side: str) -> Column:
    def build(found: Found) -> pa.Array:
        return number_array(found[f"{side}_start"] + 1, missing=found[f"{side}_end"] == 0)

    return Column(Detail.COUNTS, build)


def _end(side: str) -> Column:
    field = f"{side}_end"
    return Column(Detail.ENDS, lambda found: number_array(found[field], missing=found[field] == 0))


def _statistic(value: Callable[[Found, Statistics], np.ndarray]) -> Column:
    def build(found: Found) -> pa.Array:
        if found.statistics is None:
            return pa.nulls(len(found["score"]), pa.float64())
        return number_array(value(found, found.statistics), missing=found["score"] == 0)

    return Column(Detail.SCORE, build)


def _aligned(side: str) -> Column:
    return Column(Detail.PATH, lambda found: text_array(found.letters(side), found.path_offsets))


def _rounded_coverage(found: Found) -> np.ndarray:
    """As BLAST rounds it: 100 only if all of the query is covered."""
    return np.where(found.coverage < 99, found.coverage + 0.5, found.coverage)


def _cigar(found: Found) -> pa.Array:
    steps, offsets = found["steps"], found.path_offsets
    begins_run = np.ones(len(steps) + 1, bool)
    begins_run[1:-1] = steps[1:] != steps[:-1]
    begins_run[offsets] = True
    edges = np.flatnonzero(begins_run)
    kinds = np.diff(edges) * len(Step) + steps[edges[:-1]]  # few, so each is spelt once
    occurs = np.bincount(kinds) > 0
    counts, letters = np.divmod(np.flatnonzero(occurs), len(Step))
    words = string_array(f"{n}{CIGAR_LETTERS[at]}" for n, at in zip(counts, letters, strict=True))
    _, run_offsets, text = words.take(number_array(occurs.cumsum()[kinds] - 1)).buffers()
    ends = np.frombuffer(run_offsets, np.int64)[np.searchsorted(edges, offsets)]
    return text_array(np.frombuffer(text or b"", np.uint8), ends)


def _midline(found: Found) -> pa.Array:
    """The letter where both agree, "+" where they score above 0, otherwise a space."""
    queries, paired = found.queries, found["steps"] == Step.PAIRED
    by_position = queries.profile is not None
    rows = np.arange(len(queries.data["codes"])) if by_position else queries.data["codes"]
    has_query, rows = found.along_path("query", rows)
    has_target, codes = found.along_path("target", found.targets.data["codes"])
    table = found.scoring.matrix if queries.profile is None else queries.profile
    positive = np.zeros(len(paired), bool)
    positive[paired] = table[rows[paired[has_query]], codes[paired[has_target]]] > 0
    letters, marks = found.letters("query"), np.where(positive, ord("+"), ord(" "))
    line = np.where(letters == found.letters("target"), letters, marks).astype(np.uint8)
    return text_array(line, found.path_offsets)


COLUMNS = {
    "qseqid": _ids("query"),
    "sseqid": _ids("target"),
    "pident": Column(Detail.COUNTS, lambda f: number_array(f.identity, missing=f["length"] == 0)),
    "length": _count("length"),
    "mismatch": _number(Detail.COUNTS, lambda f: f["length"] - f["identities"] - f["gaps"]),
    "gapopen": _count("gap_openings"),
    "qstart": _start("query"),
    "qend": _end("query"),
    "sstart": _start("target"),
    "send": _end("target"),
    "evalue": _statistic(
        lambda f, s: s.e_values(f["score"], f.lengths("query"), f.lengths("target"))
    ),
    "bitscore": _statistic(lambda f, s: s.bit_scores(f["score"])),
    "score": _number(Detail.SCORE, lambda f: f["score"]),
    "qlen": _number(Detail.SCORE, lambda f: f.lengths("query")),
    "slen": _number(Detail.SCORE, lambda f: f.lengths("target")),
    "nident": _count("identities"),
    "positive": _count("positives"),
    "gaps": _count("gaps"),
    "qcovhsp": _number(Detail.COUNTS, _rounded_coverage),
    "cigar": Column(Detail.PATH, _cigar),
    "qseq": _aligned("query"),
    "sseq": _aligned("target"),
    "stitle": Column(Detail.SCORE, lambda f: f.targets.labels.titles_at(f["target"])),
}
_ALL_COLUMNS = COLUMNS | {  # for the pairwise format alone
    "midline": Column(Detail.PATH, _midline),
    "query": Column(Detail.SCORE, lambda found: number_array(found["query"])),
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
