"""Tables of numbers, as delimited text or Parquet. One column may name the rows."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, dropwhile, islice
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from pairmill.pipeline.errors import InputError, first_few
from pairmill.workflows.files.delimited import Row, fit_rows, split_rows
from pairmill.workflows.files.parquet import open_parquet
from pairmill.workflows.files.reading import decode, joined_text
from pairmill.workflows.sparse.read.named import Hints, MatrixFile

DELIMITERS = "\t;|,"  # the comma comes last, since beside another it is part of a field
PROBED_LINES = 20
_ID = re.compile(r"|Unnamed: 0|__index_level_\d+__|(?i:index|(.*[_. ])?id)|.*[a-z]I[dD]")
_WORDS = {"true": 1.0, "false": 0.0, "na": np.nan, "n/a": np.nan, "null": np.nan}
_ADVICE = "if that column names the rows, give it as --id-column"


@dataclass(frozen=True)
class _Layout:
    delimiter: str
    lines_before: int  # the rows of values
    first_line: int  # on which the first of those ends
    header: list[str] | None
    width: int
    ids: int | None
    ids_guessed: bool  # from their first value alone

    @property
    def features(self) -> list[int]:
        return [at for at in range(self.width) if at != self.ids]

    def label(self, column: int) -> str:
        return repr(self.header[column]) if self.header else str(column + 1)


def parse_delimited(head: bytes, rest: Iterator[bytes], name: str, hints: Hints) -> MatrixFile:
    """The first lines must make a table, so that a wrong file is not read to its end."""
    while head.count(b"\n") <= PROBED_LINES and (more := next(rest, None)) is not None:
        head = joined_text([head, more], name)
    lines = decode(b"\n".join(head.split(b"\n", PROBED_LINES)[:PROBED_LINES])).split("\n")
    layout = _layout(lines, name, hints)
    _row_by_row("\n".join(lines[layout.lines_before : layout.first_line]), layout, name)
    body = joined_text(chain([head], rest), name).split(b"\n", layout.lines_before)[-1]
    matrix, ids = _regular(body, layout) or _row_by_row(decode(body), layout, name)
    if layout.ids is not None and layout.ids_guessed and ids:
        sample = ids[:: len(ids) // 1000 + 1]
        if 2 * sum(_number(it, layout.delimiter) is not None for it in sample) >= len(sample):
            place = f"{name}, line {layout.first_line}, column {layout.label(layout.ids)}"
            raise InputError(f"{place}: {ids[0]!r} is not a number; {_ADVICE}")
    columns = layout.header and [layout.header[at] for at in layout.features]
    return MatrixFile(name, matrix, ids, columns, "table")


def _number(cell: str, delimiter: str) -> float | None:
    try:  # a table has semicolons because its numbers have commas
        return float(cell.replace(",", ".") if delimiter == ";" else cell)
    except ValueError:
        return _WORDS.get(cell.strip().lower())


def _layout(lines: list[str], name: str, hints: Hints) -> _Layout:
    unquoted = re.sub(r'"[^"]*("|$)', "_", "\n".join(lines)).rstrip("\n ").split("\n")
    delimiter = next((mark for mark in DELIMITERS if mark in unquoted[-1]), ",")

    def is_above(line: str) -> bool:
        """A comment, a title or a blank."""
        cells = [cell for cell in line.split(delimiter) if cell.strip()]
        is_title = len(cells) == 1 and _number(cells[0], delimiter) is None
        is_comment = line.startswith("#") and len(cells) != unquoted[-1].count(delimiter) + 1
        return not cells or is_comment or (is_title and unquoted[-1].count(delimiter) > 1)

    below = list(dropwhile(is_above, lines))
    before = len(lines) - len(below)
    split = split_rows(below, delimiter, name, before)
    rows = list(islice(((n, _trimmed(row)) for n, row in split if "".join(row).strip()), 2))
    cells = (cell.strip('"') for line in below for cell in line.split(delimiter))
    if not rows or all(_number(cell, delimiter) is None for cell in cells):
        raise InputError(
            f"{name} is not in a known format: it has no Matrix Market banner, no svmlight "
            "index:value pairs, and no rows of numbers with commas, semicolons or tabs between them"
        )
    header = None
    if _has_header(rows, delimiter, name) if hints.header is None else hints.header:
        before, header = rows.pop(0)
        if not rows:
            raise InputError(f"{name} has a header, but no rows")
        header[0] = header[0].removeprefix("#").strip()
        quoted = lines[rows[0][0] - 1].startswith('"')
        if len(rows[0][1]) == len(header) + 1 and (quoted or _is_word(rows[0][1][0], delimiter)):
            header.insert(0, "")  # R gives its row names no heading
    line, first = rows[0]
    width = len(header or first)
    ids = _named_ids(header or [], width, name, hints)
    if guessed := ids is None and width > 1:
        ends = [at for at in (0, width - 1) if at < len(first)]
        ids = next((at for at in ends if _is_word(first[at], delimiter)), None)
    return _Layout(delimiter, before, line, header, width, ids, guessed)


def _trimmed(cells: list[str]) -> list[str]:
    """Spreadsheets leave blank columns at the right."""
    return list(dropwhile("".__eq__, map(str.strip, reversed(cells))))[::-1]


def _is_word(cell: str, delimiter: str) -> bool:
    return _number(cell, delimiter) is None and any(map(str.isalpha, cell))


def _has_header(rows: list[Row], delimiter: str, name: str) -> bool:
    """Words above numbers are a header. So may be numbers that count, such as years."""
    (line, first), second = rows[0], [_number(cell, delimiter) for cell in rows[-1][1]]
    words = [at for at, cell in enumerate(first) if cell and _number(cell, delimiter) is None]
    if len(words) > 1 or _ID.fullmatch(first[0]) or len(words) == len(first):
        return True
    is_unclear = any(second[at] is not None for at in words if at < len(second))
    cells = first[1:] if words == [0] else first
    if len(cells) > 1 and all(map(str.isdecimal, cells)):
        numbers = list(map(int, cells))
        counts = numbers == list(range(len(cells)))  # as pandas names columns that have no names
        if counts and any(value and value % 1 for value in second):
            return True
        is_unclear |= counts or (words == [0] and numbers == sorted(set(numbers)))
    if is_unclear:
        advice = "give --header or --no-header"
        raise InputError(f"{name}, line {line} may be a header or a row; {advice}")
    return False


def _named_ids(header: Sequence[str], width: int, name: str, hints: Hints) -> int | None:
    """The column that the option names, or else one at either end that its heading marks."""
    if (asked := hints.id_column) is None:
        ends = (0, len(header) - 1) if len(header) > 1 else ()
        return next((at for at in ends if _ID.fullmatch(header[at])), None)
    if asked in header:
        return header.index(asked)
    if asked.isdecimal() and 1 <= int(asked) <= width:
        return int(asked) - 1
    known = first_few(list(map(repr, header))) or f"numbered 1 to {width}"
    raise InputError(f"{name} has no column {asked!r}; its columns are {known}")


def _regular(body: bytes, layout: _Layout) -> tuple[np.ndarray, list[str] | None] | None:
    """Arrow is many times as quick as `csv`, but takes only clean tables and names no line."""
    names = [str(at) for at in range(layout.width)]
    types = {
        names[at]: pa.string() if at == layout.ids else pa.float64() for at in range(len(names))
    }
    with suppress(pa.ArrowInvalid):
        table = pyarrow.csv.read_csv(
            pa.py_buffer(body),
            pyarrow.csv.ReadOptions(column_names=names, block_size=2**24),
            pyarrow.csv.ParseOptions(delimiter=layout.delimiter),
            pyarrow.csv.ConvertOptions(column_types=types, null_values=[]),
        )
        matrix = np.array([table[at].to_numpy() for at in layout.features]).T
        if np.isfinite(matrix).all() and not body.count(b'"') % 2:
            ids = None if layout.ids is None else pc.utf8_trim_whitespace(table[layout.ids])
            return matrix, ids and ids.to_pylist()
    return None


def _row_by_row(body: str, layout: _Layout, name: str) -> tuple[np.ndarray, list[str] | None]:
    split = split_rows(io.StringIO(body, newline="\n"), layout.delimiter, name, layout.lines_before)
    rows, ids, features = [], [], layout.features
    for line, cells in fit_rows(split, layout.width, name):
        rows.append(np.array([_number(cells[at], layout.delimiter) for at in features], float))
        if len(bad := np.flatnonzero(~np.isfinite(rows[-1]))):
            cell = cells[at := features[bad[0]]].strip()
            cause = f"{cell[:40]!r} is not a finite number" if cell else "the value is missing"
            if cell and _number(cell, layout.delimiter) is None:
                cause += f"; {_ADVICE}" if layout.ids is None else "; only one column may be text"
            raise InputError(f"{name}, line {line}, column {layout.label(at)}: {cause}")
        if layout.ids is not None:
            ids.append(cells[layout.ids].strip())
    return np.array(rows), ids or None


def parse_parquet(file: IO[bytes], name: str, hints: Hints) -> MatrixFile:
    """A column of equally long lists, such as embeddings, gives a feature for each place."""
    with open_parquet(file, name) as parquet:
        table = parquet.read()
        table.validate(full=True)
        header = table.column_names
        index = (table.schema.pandas_metadata or {}).get("index_columns")
    levels = [header.index(level) for level in index or () if level in header]
    ids = _named_ids(header, len(header), name, hints)
    if ids is None or (hints.id_column is None and header[ids].startswith("__")):
        texts = (at for at, column in enumerate(table.columns) if not _is_numeric(column.type))
        ids = next(chain(texts, levels), None)
    features = [at for at in range(len(header)) if at != ids and at not in levels]
    if not features:
        raise InputError(f"{name} has no column of numbers")
    blocks = [_block(table[at], f"{name}, column {header[at]!r}") for at in features]
    matrix = np.concatenate(blocks).T
    names = None if ids is None else list(map(str, table[ids].to_pylist()))
    columns = [header[at] for at in features] if len(features) == matrix.shape[1] else None
    return MatrixFile(name, matrix, names, columns, "table")


def _is_numeric(kind: pa.DataType) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal
    return any(test(getattr(kind, "value_type", kind)) for test in tests)


def _block(column: pa.ChunkedArray, place: str) -> np.ndarray:
    """Features × rows."""
    if not _is_numeric(column.type):
        raise InputError(f"{place} holds {column.type}; only one column may, which names the rows")
    height, each = len(column), 1
    if column.null_count:
        raise InputError(f"{place}, row {pc.index(column.is_null(), True)}: the value is missing")
    if pa.types.is_nested(column.type):
        lengths, column = pc.list_value_length(column).to_numpy(), pc.list_flatten(column)
        each = lengths[0] if height else 0
        if len(odd := np.flatnonzero(lengths != each)):
            cause = f"{lengths[odd[0]]:,} values, where the first row has {each:,}"
            raise InputError(f"{place}, row {odd[0]}: {cause}")
    if not pa.types.is_floating(column.type):
        column = column.cast(pa.float64(), safe=False)
    return column.to_numpy().reshape(height, each).T
