"""Writing hits as BLAST does: its table, and its pairwise view."""

from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from pairmill.workflows.files.arrow import string_array
from pairmill.workflows.files.names import PathLike
from pairmill.workflows.files.output import open_compressing
from pairmill.workflows.files.tables import format_of, write_table
from pairmill.workflows.protein.hit_columns import MIDLINE, STANDARD, Column, choose_columns
from pairmill.workflows.protein.request import Tables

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


_FORMATS: dict[str, Callable[[float], str]] = {
    "pident": "{:.3f}".format,
    "evalue": format_e_value,
    "bitscore": format_bit_score,
}


def write_hits(tables: Tables, path: PathLike | None, header: bool) -> None:
    """Parquet keeps full precision; text has BLAST's digits. CSV always has a header."""
    kind = format_of(path)
    batches = tables.batches if kind == "parquet" else map(_with_blast_numbers, tables.batches)
    write_table(batches, tables.make_empty().schema, path, header=header or kind == "csv")


def _with_blast_numbers(table: pa.Table) -> pa.Table:
    for place, name in enumerate(table.column_names):
        if write := _FORMATS.get(name):
            texts = ["" if value is None else write(value) for value in table[name].to_pylist()]
            table = table.set_column(place, name, string_array(texts))
    return table


def pairwise_columns() -> dict[str, Column]:
    extra = ("score", "qlen", "slen", "nident", "positive", "gaps", "qseq", "sseq", "stitle")
    return choose_columns([*STANDARD, *extra]) | {"midline": MIDLINE}


def write_pairwise(tables: Tables, path: PathLike | None) -> None:
    """`tables` has the `pairwise_columns`."""
    with open_compressing(path) as file:
        previous = None
        for table in tables.batches:
            for hit in (row for part in table.to_batches(1024) for row in part.to_pylist()):
                query = f"Query= {hit['qseqid']}\nLength={hit['qlen']}\n\n"
                text = "".join(f"{line}\n" for line in _describe(hit))
                file.write((text if query == previous else query + text).encode())
                previous = query


def _describe(hit: dict[str, Any]) -> Iterator[str]:
    yield from (f"> {hit['stitle']}", f"Length={hit['slen']}", "")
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
    yield ""
    width = len(str(max(hit["qend"] or 0, hit["send"] or 0)))
    query = _numbered("Query", hit["qseq"], hit["qstart"] or 1, width)
    target = _numbered("Sbjct", hit["sseq"], hit["sstart"] or 1, width)
    for start, upper, lower in zip(range(0, length, LINE_RESIDUES), query, target, strict=True):
        marks = hit["midline"][start : start + LINE_RESIDUES]
        yield from (upper, " " * (width + 9) + marks, lower, "")


def _numbered(label: str, letters: str, position: int, width: int) -> Iterator[str]:
    for start in range(0, len(letters), LINE_RESIDUES):
        line = letters[start : start + LINE_RESIDUES]
        residues = len(line) - line.count("-")
        first, last = (position, position + residues - 1) if residues else ("", "")
        yield f"{label}  {first:<{width}}  {line}  {last}".rstrip()
        position += residues
