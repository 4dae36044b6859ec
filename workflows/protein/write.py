"""Writing hits as BLAST does: its table, and its pairwise view."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pairmill.pipeline.job import Result, Writer
from pairmill.pipeline.planning import Tile
from pairmill.workflows.files.arrow import string_array
from pairmill.workflows.files.names import PathLike
from pairmill.workflows.files.output import compressed
from pairmill.workflows.files.table_output import TableWriter, format_of
from pairmill.workflows.protein.hit_columns import STANDARD, HitTable

PAIRWISE_COLUMNS = (
    *STANDARD,
    *("score", "qlen", "slen", "nident", "positive", "gaps", "qseq", "sseq", "stitle"),
    *("midline", "query", "target", "qframe"),
)
LINE_RESIDUES = 60


def format_e_value(value: float) -> str:
    if value < 1e-180:
        return "0.0"
    if value < 0.0009:
        return f"{value:.2e}"
    decimals = 3 if value < 0.1 else 2 if value < 1 else 1 if value < 10 else 0
    return f"{value:.{decimals}f}"


def format_bit_score(value: float) -> str:
    return f"{value:.3e}" if value > 99999 else str(int(value)) if value > 99.9 else f"{value:.1f}"


BLAST_DIGITS: dict[str, Callable[[float], str]] = {
    "pident": "{:.3f}".format,
    "ppos": "{:.2f}".format,
    "evalue": format_e_value,
    "bitscore": format_bit_score,
}


def table_writer(table: HitTable, path: PathLike | None, header: bool) -> Writer:
    """Parquet keeps full precision; text has BLAST's digits. CSV always has a header."""
    kind = format_of(path)
    tabulate = table if kind == "parquet" else partial(_as_text, table)
    return TableWriter(tabulate, table.empty().schema, path, header or kind == "csv")


def _as_text(table: HitTable, tile: Tile, result: Result) -> Iterator[pa.Table]:
    return map(with_blast_numbers, table(tile, result))


def with_blast_numbers(rows: pa.Table) -> pa.Table:
    for place, name in enumerate(rows.column_names):
        if write := BLAST_DIGITS.get(name):
            coded = pc.dictionary_encode(rows[name].combine_chunks())  # most values recur
            texts = string_array(map(write, coded.dictionary.to_pylist()))
            rows = rows.set_column(place, name, texts.take(coded.indices))
    return rows


@dataclass(frozen=True)
class PairwiseWriter(Writer):
    """`table` has the `PAIRWISE_COLUMNS`."""

    table: HitTable
    name: PathLike | None

    def head(self) -> bytes:
        return bytes(compressed(b"", self.name))

    def render(self, tile: Tile, result: Result) -> Iterator[bytes | memoryview]:
        query = target = None
        for batch in (part for rows in self.table(tile, result) for part in rows.to_batches(4096)):
            lines = []
            for hit in batch.to_pylist():
                if hit["query"] != query:
                    lines += [f"Query= {hit['qseqid']}", f"Length={hit['qlen']}", ""]
                if (hit["query"], hit["target"]) != (query, target):
                    lines += [f"> {hit['stitle']}", f"Length={hit['slen']}", ""]
                lines += _describe(hit, translated=self.table.frames is not None)
                query, target = hit["query"], hit["target"]
            yield compressed("".join(f"{line}\n" for line in lines).encode(), self.name)


def _describe(hit: dict[str, Any], translated: bool) -> Iterator[str]:
    if hit["evalue"] is None:
        yield f" Score = {hit['score']}"
    else:
        bits, expect = format_bit_score(hit["bitscore"]), format_e_value(hit["evalue"])
        yield f" Score = {bits} bits ({hit['score']}),  Expect = {expect}"
    if not (length := hit["length"]):
        yield from (" No alignment", "")
        return
    counts = {"Identities": hit["nident"], "Positives": hit["positive"], "Gaps": hit["gaps"]}
    yield " " + ", ".join(f"{name} = {n}/{length} ({n / length:.0%})" for name, n in counts.items())
    if translated:
        yield f" Frame = {hit['qframe']:+}"
    yield ""
    width = len(str(max(hit[name] or 0 for name in ("qstart", "qend", "send"))))
    yield from aligned_lines(hit, translated, width)


def aligned_lines(hit: dict[str, Any], translated: bool, width: int) -> Iterator[str]:
    """The query, the midline and the target, in blocks whose numbers take `width` columns."""
    stride = 1 if not translated else 3 if hit["qframe"] > 0 else -3
    query = _numbered("Query", hit["qseq"], hit["qstart"] or 1, width, stride)
    target = _numbered("Sbjct", hit["sseq"], hit["sstart"] or 1, width)
    starts = range(0, hit["length"], LINE_RESIDUES)
    for start, upper, lower in zip(starts, query, target, strict=True):
        marks = hit["midline"][start : start + LINE_RESIDUES]
        yield from (upper, " " * (width + 9) + marks, lower, "")


def _numbered(label: str, letters: str, first: int, width: int, stride: int = 1) -> Iterator[str]:
    """A residue takes `stride` places: 3 in a read, and -3 on its other strand."""
    for start in range(0, len(letters), LINE_RESIDUES):
        line = letters[start : start + LINE_RESIDUES]
        following = first + stride * (len(line) - line.count("-"))
        ends = (first, following - stride // abs(stride)) if following != first else ("", "")
        yield f"{label}  {ends[0]:<{width}}  {line}  {ends[1]}"  # BioPerl needs the blanks
        first = following
