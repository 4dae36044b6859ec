"""Writing tables as TSV, CSV or Parquet. A missing value is an empty field."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import IO, Literal

import pyarrow as pa
import pyarrow.compute as pc

from pairmill.pipeline.job import Result, Writer
from pairmill.pipeline.planning import Tile
from pairmill.workflows.files.arrow import string_array, text_bytes
from pairmill.workflows.files.names import PathLike, suffix_of
from pairmill.workflows.files.output import compressed, compressing, open_output

TableFormat = Literal["tsv", "csv", "parquet"]
Tabulate = Callable[[Tile, Result], Iterable[pa.Table]]

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NUMBER = r"^[+\-]?(\d+\.?\d*|\.\d+)([eE][+\-]?\d+)?$"


def format_of(path: PathLike | None) -> TableFormat:
    """The format that a file's extension asks for, TSV if none does."""
    suffix = suffix_of(path)
    return "csv" if suffix == ".csv" else "parquet" if suffix in (".parquet", ".pq") else "tsv"


@dataclass(frozen=True)
class TableWriter(Writer):
    """`tabulate` makes the tables of one result. `name` chooses the format."""

    tabulate: Tabulate
    schema: pa.Schema
    name: PathLike | None
    header: bool

    def head(self) -> bytes:
        names = [pa.chunked_array([string_array([name])]) for name in self.schema.names]
        text = _lines(names, format_of(self.name)) if self.header else b""
        return bytes(compressed(text, self.name))

    def render(self, tile: Tile, result: Result) -> Iterable[bytes | memoryview]:
        return map(self.encode, self.tabulate(tile, result))

    def encode(self, table: pa.Table) -> bytes | memoryview:
        """Parquet's parts are Arrow's streams, since only one process can write its footer."""
        if (kind := format_of(self.name)) != "parquet":
            return compressed(_lines(table.columns, kind), self.name) if len(table) else b""
        stream = pa.BufferOutputStream()
        with pa.ipc.new_stream(stream, table.schema) as writer:
            writer.write_table(table)
        return memoryview(stream.getvalue())

    def join(self, parts: Iterator[bytes | memoryview], file: IO[bytes]) -> None:
        if format_of(self.name) != "parquet":
            return super().join(parts, file)
        import pyarrow.parquet

        with (
            compressing(file, self.name) as inner,
            pyarrow.parquet.ParquetWriter(inner, self.schema) as writer,
        ):
            for part in parts:
                writer.write_table(pa.ipc.open_stream(part).read_all())
        return None


def write_table(
    batches: Iterable[pa.Table], schema: pa.Schema, path: PathLike | None, *, header: bool
) -> None:
    """Stream tables that this process has to `path`, or to stdout."""
    writer = TableWriter(lambda *_: (), schema, path, header)
    with open_output(path) as file:
        writer.join(map(writer.encode, batches), file)


def _lines(columns: list[pa.ChunkedArray], kind: TableFormat) -> memoryview:
    separator, newline, nothing = string_array(["," if kind == "csv" else "\t", "\n", ""])
    fields = [_as_field(column, kind) for column in columns]
    rows = pc.binary_join_element_wise(*fields, separator, null_handling="replace")
    lines = pc.binary_join_element_wise(rows, nothing, newline).combine_chunks()
    return text_bytes(lines).values.data


def _as_field(column: pa.ChunkedArray, kind: TableFormat) -> pa.ChunkedArray:
    text = column.cast(pa.large_string())
    if pa.types.is_primitive(column.type):
        return text
    if kind == "tsv":  # which has no quoting
        return pc.replace_substring_regex(text, r"[\t\r\n]", " ")
    runs_as_formula = pc.and_not(
        pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _NUMBER)
    )
    text = pc.if_else(runs_as_formula, pc.utf8_replace_slice(text, 0, 0, "'"), text)
    text = pc.replace_substring(text, '"', '""')
    return pc.replace_substring_regex(text, r'(?s)^(.*[",\r\n].*)$', r'"\1"')
