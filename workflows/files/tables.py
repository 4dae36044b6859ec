"""Handing Arrow tables to users: as the data frame they ask for, or as TSV, CSV or Parquet."""

import importlib.util
from collections.abc import Iterable
from typing import IO, Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pairmill.pipeline.errors import InputError, check_choice
from pairmill.workflows.files.arrow import string_array
from pairmill.workflows.files.names import PathLike, suffix_of
from pairmill.workflows.files.output import open_compressing

Output = Literal["pandas", "cudf", "polars", "arrow"]
TableFormat = Literal["tsv", "csv", "parquet"]

_LIBRARIES = {"pandas": "pandas", "cudf": "cudf", "polars": "polars", "arrow": "pyarrow"}
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NUMBER = r"^[+\-]?(\d+\.?\d*|\.\d+)([eE][+\-]?\d+)?$"


def check_output(output: str) -> None:
    """Call before the work starts."""
    check_choice("output", output, _LIBRARIES)
    if importlib.util.find_spec(_LIBRARIES[output]) is None:
        raise InputError(f"output={output!r} needs the {_LIBRARIES[output]} package")


def to_output(table: pa.Table, output: Output) -> Any:
    if output == "arrow":
        return table
    if output == "pandas":
        import pandas as pd

        frame = table.to_pandas()
        for name, column in zip(table.column_names, table.columns, strict=True):
            if column.null_count and pa.types.is_integer(column.type):  # or they become floats
                whole = column.cast(pa.int64())
                frame[name] = whole.to_pandas(types_mapper=lambda _: pd.Int64Dtype())
        return frame
    import narwhals

    return narwhals.from_arrow(table, backend=output).to_native()


def format_of(path: PathLike | None) -> TableFormat:
    """The format that a file's extension asks for, TSV if none does."""
    suffix = suffix_of(path)
    return "csv" if suffix == ".csv" else "parquet" if suffix in (".parquet", ".pq") else "tsv"


def write_table(
    batches: Iterable[pa.Table], schema: pa.Schema, path: PathLike | None, *, header: bool
) -> None:
    """Stream `batches` to `path`, or to stdout. A missing value is an empty field."""
    kind = format_of(path)
    with open_compressing(path) as file:
        if kind == "parquet":
            import pyarrow.parquet

            with pyarrow.parquet.ParquetWriter(file, schema) as writer:
                for batch in batches:
                    writer.write_table(batch)
            return
        pending_header = header  # held back, so that a job that cannot start prints nothing
        for batch in batches:
            if pending_header:
                _write_header(file, schema, kind)
                pending_header = False
            _write_lines(file, batch.columns, kind)
        if pending_header:
            _write_header(file, schema, kind)


def _write_header(file: IO[bytes], schema: pa.Schema, kind: TableFormat) -> None:
    _write_lines(file, [pa.chunked_array([string_array([name])]) for name in schema.names], kind)


def _write_lines(file: IO[bytes], columns: list[pa.ChunkedArray], kind: TableFormat) -> None:
    if not len(columns[0]):
        return
    separator, newline, nothing = string_array(["," if kind == "csv" else "\t", "\n", ""])
    fields = [_as_field(column, kind) for column in columns]
    rows = pc.binary_join_element_wise(*fields, separator, null_handling="replace")
    lines = pc.binary_join_element_wise(rows, nothing, newline).combine_chunks()
    _, offsets, text = lines.buffers()
    ends = np.frombuffer(offsets, np.int64)[[lines.offset, lines.offset + len(lines)]]
    file.write(memoryview(text)[ends[0] : ends[1]])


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
