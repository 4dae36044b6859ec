"""Lists of names: the lines of a file, or one column of a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pairmill.pipeline.errors import InputError, warn
from pairmill.workflows.edits.read import load, tables
from pairmill.workflows.edits.read.columns import SURROGATE, Table
from pairmill.workflows.edits.read.detection import TextFile, mostly, stated_format
from pairmill.workflows.files.names import PathLike, name_of, suffix_of
from pairmill.workflows.files.parquet import is_parquet

_TABLE_SUFFIXES = {".csv", ".tsv", ".jsonl"}


@dataclass(frozen=True)
class Names:
    """Those that are not blank, with their `rows`, which count from 0 below any header."""

    source: str
    texts: list[str]
    rows: np.ndarray


def read_names(paths: Sequence[PathLike], columns: Sequence[str]) -> list[Names]:
    """`columns` has one for each file, or just one, which a plain list beside a table ignores."""
    shared = len(columns) < len(paths)
    wanted = [next(iter(columns), None)] * len(paths) if shared else columns
    files = [_open(path, column) for path, column in zip(paths, wanted, strict=True)]
    beside_table = shared and any(isinstance(file, Table) for file in files)
    cells = (
        _cells(file, column) if isinstance(file, Table) else _lines(file, column, beside_table)
        for file, column in zip(files, wanted, strict=True)
    )
    return list(map(_names, map(name_of, paths), cells))


def _open(path: PathLike, column: str | None) -> Table | TextFile:
    if is_parquet(path):
        return tables.from_parquet(path)
    file = load(path, [column] if column else [])
    if stated_format(file) == "nemo":
        return tables.from_json_lines(file)
    if column and file.header:
        return tables.from_delimited(file, file.header.delimiter, every_row=True)
    if suffix_of(path) in _TABLE_SUFFIXES:
        fault = f"has no header with {column!r}" if column else "is a table"
        raise InputError(f"{name_of(path)} {fault}{_advice(file)}")
    return file


def _advice(file: TextFile) -> str:
    first = "".join(file.sample[:1])
    return (
        f"; it begins {first[:200]!r}; name a column with --column, "
        "or give whole lines as .txt or on standard input"
    )


def _lines(file: TextFile, column: str | None, beside_table: bool) -> list[str]:
    if column and not beside_table:
        raise InputError(f"{file.name} has no header with {column!r}{_advice(file)}")
    if mostly(["\t" in line.strip() for line in file.sample]):
        warn(f"{file.name} has tabs, but whole lines are compared; --column chooses a column")
    return file.content


def _cells(table: Table, column: str | None) -> Sequence[Any]:
    if column is None or (place := table.find(column)) is None:
        fault = f"no column is named {column!r}" if column else "this is a table"
        choices = table.listed(range(len(table.names)))
        raise InputError(f"{table.name}: {fault}; choose from {choices} with --column")
    return table.columns[place]


def _names(source: str, cells: Sequence[Any]) -> Names:
    texts = {}
    for row, cell in enumerate(cells):
        if not isinstance(cell, str | int | None) or SURROGATE.search(str(cell)):
            raise InputError(f"{source}, row {row} (from 0): {cell!r:.40} is not text")
        if cell is not None and (text := str(cell).strip()):
            texts[row] = text
    if not texts:
        raise InputError(f"{source} has no names")
    return Names(source, list(texts.values()), np.fromiter(texts, np.int64))
