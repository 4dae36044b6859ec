"""What BLAST's formats share: every query in turn, with its targets by rising E-value."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa

import pairmill
from pairmill.pipeline.job import Result, Writer
from pairmill.pipeline.planning import Tile, split_weighted
from pairmill.workflows.files.arrow import number_array
from pairmill.workflows.files.output import compressed
from pairmill.workflows.protein.blast import BLAST_VERSION
from pairmill.workflows.protein.hit_columns import HitTable
from pairmill.workflows.protein.statistics import Statistics

Hit = dict[str, Any]

ORDER_COLUMNS = ("query", "target", "evalue")
ALIGNMENT_COLUMNS = (
    *("stitle", "slen", "bitscore", "score", "length", "nident", "positive", "gaps"),
    *("qframe", "qstart", "qend", "sstart", "send", "qseq", "sseq", "midline"),
)
CREDIT = f"pairmill {pairmill.__version__}, in the layout of NCBI's BLAST {BLAST_VERSION}"
LEAST_E_VALUE = 1e-180  # BLAST prints any below it as 0.0, and orders those by score
PART_ROWS = 2**14  # queries and alignments in a part: a file on a cluster, and all in memory


@dataclass(frozen=True)
class Heading:
    """What a report says of its search."""

    program: str
    database: str
    is_subject: bool
    matrix: str
    evalue: float
    adjusted: bool
    masked: bool

    @property
    def version(self) -> str:
        return f"{self.program.upper()} {BLAST_VERSION}"

    @property
    def source(self) -> str:
        if self.is_subject:
            return f"User specified sequence set (Input: {self.database})"
        return self.database

    @property
    def translated(self) -> bool:
        return self.program == "blastx"


class Query(NamedTuple):
    number: int  # from 1
    title: str
    length: int
    rows: slice  # of its part's hits


@dataclass(frozen=True)
class Report(Writer):
    """`table` has the `ORDER_COLUMNS`, and those of the format. `name` chooses the compression."""

    table: HitTable
    heading: Heading
    name: str | None

    def opening(self) -> str:
        return ""

    @abstractmethod
    def body(self, queries: Iterator[Query], hits: pa.Table) -> Iterator[str]:
        """The text of some whole queries, including those with no hits."""

    def closing(self) -> str:
        return ""

    def head(self) -> bytes:
        return self._packed(self.opening())

    def render(self, tile: Tile, result: Result) -> Iterator[bytes]:
        hits = _in_order(pa.concat_tables([*self.table(tile, result)] or [self.table.empty()]))
        edges = np.arange(tile.rows.start, tile.rows.stop + 1)
        bounds = np.searchsorted(_numbers(hits, "query"), edges)
        for part in split_weighted(bounds + edges - edges[0], PART_ROWS):
            rows = bounds[part.start : part.stop + 1]
            queries = self.queries(edges[part.start : part.stop], rows - rows[0])
            yield self._packed("".join(self.body(queries, hits[rows[0] : rows[-1]])))

    def join(self, parts: Iterator[bytes | memoryview], file: IO[bytes]) -> None:
        super().join(parts, file)
        file.write(self._packed(self.closing()))

    def queries(self, indices: np.ndarray, bounds: np.ndarray) -> Iterator[Query]:
        titles = self.table.queries.labels.titles_at(indices).to_pylist()
        lengths = self.table.queries.data["lengths"][indices].tolist()
        rows = map(slice, bounds[:-1].tolist(), bounds[1:].tolist())
        yield from map(Query, (indices + 1).tolist(), titles, lengths, rows)

    @property
    def statistics(self) -> Statistics:
        assert self.table.statistics  # or the E-value's cut-off would have been refused
        return self.table.statistics

    @property
    def entropy(self) -> float:
        """H, to the two digits that BLAST tabulates."""
        return float(f"{self.statistics.lambda_ / self.statistics.a:.2g}")

    def search_space(self, query: Query) -> int:
        """Whole lengths: the E-values allow for the ends of each pair, not of the database."""
        residues = query.length // 3 if self.heading.translated else query.length
        return residues * self.statistics.database_size

    def _packed(self, text: str) -> bytes:
        return bytes(compressed(text.encode(errors="replace"), self.name))


def by_target(hits: list[Hit]) -> list[list[Hit]]:
    return [list(alignments) for _, alignments in groupby(hits, itemgetter("target"))]


def _in_order(hits: pa.Table) -> pa.Table:
    """A search ranks by score. An E-value depends on the target's length too."""
    query, target, e_value = (_numbers(hits, name) for name in ORDER_COLUMNS)
    begins_pair = (np.diff(query, prepend=-1) != 0) | (np.diff(target, prepend=-1) != 0)
    best = np.maximum(e_value[begins_pair], LEAST_E_VALUE)[begins_pair.cumsum() - 1]
    return hits.take(number_array(np.lexsort((best, query))))


def _numbers(hits: pa.Table, name: str) -> np.ndarray:
    return np.from_dlpack(hits[name].combine_chunks())
