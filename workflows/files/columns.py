"""Finding named columns in a table or a file, with each row's place for messages."""

import csv
import io
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from pairmill.pipeline.errors import InputError, first_few
from pairmill.workflows.files.delimited import Synonyms, fit_rows, match_columns, split_rows
from pairmill.workflows.files.names import PathLike, name_of
from pairmill.workflows.files.parquet import is_parquet, open_parquet
from pairmill.workflows.files.reading import read_text

MOST_ROWS = 20_000_000
MOST_TEXT_BYTES = 2**31 - 1
MOST_TITLE_LINES = 200
MOST_HEADER_LENGTH = 2**16
DELIMITERS = ",;\t|"
_UNIT_OR_ACCENT = re.compile(r"\([^()]*\)|\[[^][]*\]|[^a-z0-9]")


@dataclass(frozen=True)
class Columns:
    """The wanted columns, as text or as the source typed them, and the source's names for them."""

    source: str
    arrays: dict[str, pa.ChunkedArray]
    names: dict[str, str]
    lines: np.ndarray | None = None  # of a text file

    def place(self, row: int) -> str:
        return f"row {row} (from 0)" if self.lines is None else f"line {self.lines[row]}"

    def refuse(self, bad: Any, cause: Callable[[int], str]) -> None:
        """Raise for the first row where `bad` holds."""
        if len(rows := np.flatnonzero(bad)):
            raise InputError(f"{self.source}, {self.place(rows[0])}: {cause(int(rows[0]))}")


def find_columns(names: Iterable[object], wanted: Synonyms) -> dict[str, list[int]]:
    """As `match_columns`, for quantities, whose names may have accents or a unit in brackets."""
    letters = (unicodedata.normalize("NFKD", str(name)).casefold() for name in names)
    return match_columns((_UNIT_OR_ACCENT.sub("", name) for name in letters), wanted)


def _locate(
    names: Sequence[object], wanted: Synonyms, extras: Sequence[str], place: str
) -> dict[str, int]:
    found = find_columns(names, wanted)
    for column, synonyms in wanted.items():
        if column not in found:
            seen = first_few([repr(str(name)[:40]) for name in names], 8) or "nothing"
            raise InputError(
                f"{place}: no {column} column among {seen}; name it one of {', '.join(synonyms)}"
            )
        if len(found[column]) > 1:
            raise InputError(f"{place}: more than one column is named {names[found[column][0]]!r}")
    chosen = {column: positions[0] for column, positions in found.items()}
    others = find_columns(names, {extra: [extra] for extra in extras})
    return chosen | {extra: at[0] for extra, at in others.items() if at[0] not in chosen.values()}


def _names_at(names: Sequence[object], positions: dict[str, int]) -> dict[str, str]:
    return {column: str(names[at]) for column, at in positions.items()}


def is_table(source: object) -> bool:
    return isinstance(source, Mapping) or nw.dependencies.is_into_dataframe(source)


def read_columns(source: Any, wanted: Synonyms, what: str, extras: Sequence[str] = ()) -> Columns:
    """From a data frame or a dict of columns, which messages call `what`, or from a file.

    `extras` are the names of further columns, to be read if they are there.
    """
    if not isinstance(source, str | os.PathLike):
        return _from_table(source, wanted, extras, what)
    return (_from_parquet if is_parquet(source) else _from_text)(source, wanted, extras)


def _check_rows(rows: int, name: str) -> None:
    if rows > MOST_ROWS:
        raise InputError(f"{name} has {rows:,} rows; the limit is {MOST_ROWS:,}")


def _from_table(table: Any, wanted: Synonyms, extras: Sequence[str], name: str) -> Columns:
    if not is_table(table):
        raise InputError(f"{name} must be a table or a file's path, not {type(table).__name__}")
    if nw.dependencies.is_pandas_like_dataframe(table):
        named = [key for key in table.index.names if key is not None and key not in table.columns]
        table = table.reset_index(named) if named else table
    try:
        frame = nw.from_native(pa.table(table) if isinstance(table, Mapping) else table)
        _check_rows(len(frame), name)
        positions = _locate(frame.columns, wanted, extras, name)
        arrays = {key: _as_arrow(frame[:, at]) for key, at in positions.items()}
        return Columns(name, arrays, _names_at(frame.columns, positions))
    except (pa.ArrowException, nw.exceptions.NarwhalsError, OverflowError) as error:
        raise InputError(f"{name}: {error}") from error


def _as_arrow(series: Any) -> pa.ChunkedArray:
    try:
        array = series.to_arrow()
    except (pa.ArrowException, OverflowError):  # numbers and text in one column of objects
        array = pa.array(map(str, series.to_list()))
    return pa.chunked_array([array])


def _from_parquet(path: PathLike, wanted: Synonyms, extras: Sequence[str]) -> Columns:
    name = name_of(path)
    with open_parquet(path, name) as file:
        _check_rows(file.metadata.num_rows, name)
        names = file.schema_arrow.names
        chosen = _names_at(names, _locate(names, wanted, extras, name))
        table = file.read(list(chosen.values()))
        table.validate(full=True)
    return Columns(name, {key: table[column] for key, column in chosen.items()}, chosen)


def _from_text(path: PathLike, wanted: Synonyms, extras: Sequence[str]) -> Columns:
    name = name_of(path)

    def layout(text: str) -> tuple[int, str, list[str], dict[str, int]]:
        line, delimiter, header = _find_header(text.split("\n", MOST_TITLE_LINES), wanted, name)
        return line, delimiter, header, _locate(header, wanted, extras, f"{name}, line {line}")

    def check_head(head: str) -> None:
        if head.count("\n") >= MOST_TITLE_LINES:
            layout(head)

    text = read_text(path, MOST_TEXT_BYTES, check_head=check_head)
    line, delimiter, header, positions = layout(text)
    body = "".join(text.split("\n", line)[line:])
    _check_rows(body.count("\n"), name)
    if (fields := _split_regular(body, delimiter, len(header))) is not None:
        lines = line + 1 + np.arange(len(fields[0]))
    else:
        split = split_rows(io.StringIO(body, newline="\n"), delimiter, name, line)
        rows = list(fit_rows(split, len(header), name))
        lines = np.array([number for number, _ in rows], np.int64)
        cells = ([row[at] for _, row in rows] for at in range(len(header)))
        fields = [pa.chunked_array([column], pa.string()) for column in cells]
    fields = [pc.utf8_trim_whitespace(field) for field in fields]
    filled = reduce(pc.or_, (pc.not_equal(field, "") for field in fields))
    arrays = {key: fields[at].filter(filled) for key, at in positions.items()}
    return Columns(name, arrays, _names_at(header, positions), lines[filled.to_numpy()])


def _find_header(lines: list[str], wanted: Synonyms, name: str) -> tuple[int, str, list[str]]:
    """The first line that names every column, or else the one that comes nearest."""
    nearest, best_fit = None, (0, 0)
    for number, line in enumerate(lines[:MOST_TITLE_LINES], 1):
        for delimiter in DELIMITERS if line.strip() else "":
            cells = [line[:MOST_HEADER_LENGTH]]
            names = next(csv.reader(cells, delimiter=delimiter, skipinitialspace=True))
            fit = len(find_columns(names, wanted)), min(len(names), len(wanted))
            if fit[0] == len(wanted):
                return number, delimiter, names
            if fit > best_fit:
                nearest, best_fit = (number, delimiter, names), fit
    if nearest is None:
        raise InputError(f"{name} is empty")
    # Spaces come last, and only above a row as wide, since a title may use the columns' names.
    rows = [(n, line.split()) for n, line in enumerate(lines[:MOST_TITLE_LINES], 1) if line.strip()]
    for (number, names), (_, below) in pairwise(rows):
        if len(names) == len(below) and len(find_columns(names, wanted)) == len(wanted):
            return number, " ", names
    return nearest


def _split_regular(body: str, delimiter: str, width: int) -> list[pa.ChunkedArray] | None:
    """Arrow is ten times as fast as `csv`, but takes no short rows and passes open quotes."""
    if '"' in body or delimiter == " ":  # to Arrow, each space ends a field
        return None
    names = [str(position) for position in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(body.encode()),
            pyarrow.csv.ReadOptions(column_names=names),
            pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    return table.columns
