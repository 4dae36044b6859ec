"""Formats 6, 7 and 10: tables, with BLAST's names for their columns."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pairmill.pipeline.errors import InputError, check_choice
from pairmill.workflows.files.arrow import string_array
from pairmill.workflows.protein.blast.report import Query, Report
from pairmill.workflows.protein.hit_columns import STANDARD
from pairmill.workflows.protein.write import with_blast_numbers


class Field(NamedTuple):
    label: str  # in format 7
    column: str | None = None  # of `search`, if it has another name there


FIELDS = {
    "qseqid": Field("query id"),
    "qacc": Field("query acc.", "qseqid"),
    "qaccver": Field("query acc.ver", "qseqid"),
    "qlen": Field("query length"),
    "sseqid": Field("subject id"),
    "sallseqid": Field("subject ids", "sseqid"),
    "sacc": Field("subject acc.", "sseqid"),
    "saccver": Field("subject acc.ver", "sseqid"),
    "sallacc": Field("subject accs.", "sseqid"),
    "slen": Field("subject length"),
    "qstart": Field("q. start"),
    "qend": Field("q. end"),
    "sstart": Field("s. start"),
    "send": Field("s. end"),
    "qseq": Field("query seq"),
    "sseq": Field("subject seq"),
    "evalue": Field("evalue"),
    "bitscore": Field("bit score"),
    "score": Field("score"),
    "length": Field("alignment length"),
    "pident": Field("% identity"),
    "nident": Field("identical"),
    "mismatch": Field("mismatches"),
    "positive": Field("positives"),
    "gapopen": Field("gap opens"),
    "gaps": Field("gaps"),
    "ppos": Field("% positives"),
    "frames": Field("query/sbjct frames", "qframe"),
    "qframe": Field("query frame"),
    "sframe": Field("sbjct frame", "target"),
    "btop": Field("BTOP"),
    "staxid": Field("subject tax id", "staxids"),
    "staxids": Field("subject tax ids"),
    "stitle": Field("subject title"),
    "salltitles": Field("subject titles", "stitle"),
    "sstrand": Field("subject strand", "target"),
    "qcovs": Field("% query coverage per subject"),
    "qcovhsp": Field("% query coverage per hsp"),
    "qcovus": Field("% query coverage per uniq subject", "target"),
}
STANDARD_FIELDS = ("qaccver", "saccver", *STANDARD[2:])
NOT_AVAILABLE = "N/A"

_TAXONOMY = "ssciname scomname sblastname sskingdom sscinames scomnames sblastnames sskingdoms"
_REFUSED = {
    **dict.fromkeys(["qgi", "sgi", "sallgi"], "ids are not parsed; use qseqid or sseqid"),
    **dict.fromkeys(_TAXONOMY.split(), "it needs NCBI's taxonomy; use staxids or stitle"),
}


def choose_fields(names: Iterable[str]) -> tuple[str, ...]:
    """As in BLAST, a name that is repeated counts once."""
    chosen = [name for given in names for name in (STANDARD_FIELDS if given == "std" else [given])]
    for name in chosen:
        if name in _REFUSED:
            raise InputError(f"-outfmt: pairmill has no column {name}: {_REFUSED[name]}")
        check_choice("-outfmt column", name, ["std", *FIELDS])
    return tuple(dict.fromkeys(chosen)) or STANDARD_FIELDS


def column_of(field: str) -> str:
    return FIELDS[field].column or field


@dataclass(frozen=True)
class Tabular(Report):
    """Nothing is quoted, whatever the delimiter: BLAST's readers expect no quotes."""

    fields: tuple[str, ...]
    delimiter: str

    def body(self, queries: Iterator[Query], hits: pa.Table) -> Iterator[str]:
        return iter(self.lines(hits))

    def lines(self, hits: pa.Table) -> list[str]:
        hits = with_blast_numbers(hits.select(list({*map(column_of, self.fields)})))
        texts = (self._text(field, hits[column_of(field)]) for field in self.fields)
        return _joined(_joined(*texts, between=self.delimiter), "\n").to_pylist()

    def _text(self, field: str, column: pa.ChunkedArray) -> pa.Array:
        text = column.combine_chunks().cast(pa.large_string())
        target_frame = "0" if self.heading.translated else "1"
        match field:
            case "frames":
                return _joined(text, target_frame, between="/")
            case "sframe":
                return pa.repeat(_scalar(target_frame), len(text))
            case "sstrand" | "qcovus":  # of nucleotide targets
                return pa.repeat(_scalar(NOT_AVAILABLE), len(text))
            case "staxid" | "staxids":
                return pc.coalesce(text, _scalar(NOT_AVAILABLE))
            case "stitle" | "salltitles":
                return pc.replace_substring(text, "\t", " ")
        return text


class CommentedTabular(Tabular):
    def body(self, queries: Iterator[Query], hits: pa.Table) -> Iterator[str]:
        lines, labels = self.lines(hits), ", ".join(FIELDS[field].label for field in self.fields)
        for query in queries:
            yield f"# {self.heading.version}\n# Query: {query.title}\n"
            yield f"# Database: {self.heading.source}\n"
            if own := lines[query.rows]:
                yield f"# Fields: {labels}\n"
            yield f"# {len(own)} hits found\n"
            yield from own

    def closing(self) -> str:
        return f"# BLAST processed {len(self.table.queries)} queries\n"


def _joined(*texts: pa.Array | str, between: str = "") -> pa.Array:
    pieces = (_scalar(text) if isinstance(text, str) else text for text in texts)
    return pc.binary_join_element_wise(*pieces, _scalar(between))


def _scalar(text: str) -> pa.Scalar:
    return string_array([text])[0]
