"""Delimited text, lines of JSON, Parquet and data frames, each as a `Table`."""

import json
import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from pairmill.pipeline.errors import InputError
from pairmill.workflows.edits.read.columns import ID_NAMES, TEXT_NAMES, Table
from pairmill.workflows.edits.read.detection import TextFile
from pairmill.workflows.edits.settings import MAX_FILE_BYTES, MAX_KEYS
from pairmill.workflows.files.delimited import Row, fit_rows, plain, split_rows
from pairmill.workflows.files.names import PathLike, name_of
from pairmill.workflows.files.parquet import open_parquet

_NEMO_IDS = ("audio_filepath", "id")
_RULE = re.compile(r"\s*(:?-{3,}:?\s*)?")  # a cell of the row below a Markdown table's header


def split_unquoted(line: str, delimiter: str) -> list[str]:
    """Quotation marks are text, unless the way they are used shows that a program added them."""
    fields = line.split(delimiter)
    if '"' not in line:
        return fields
    quoted = [len(field) > 1 and field[0] == field[-1] == '"' for field in fields]
    return [
        field[1:-1].replace('""', '"') if wrapped and (quoted[0] or '""' in field[1:-1]) else field
        for field, wrapped in zip(fields, quoted, strict=True)
    ]


def from_delimited(file: TextFile, delimiter: str, *, every_row: bool = False) -> Table:
    """With `every_row`, rows keep their places: one of empty cells is still a row."""
    header = file.header
    skipped = header.line if header else 0
    lines = file.lines[skipped:]
    if delimiter == "\t" or (delimiter == "|" and not header):  # LJSpeech's quotes are text
        split = (split_unquoted(line, delimiter) for line in lines)
        every: Iterable[Row] = enumerate(split, skipped + 1)
    else:
        every = split_rows(lines, delimiter, file.name, skipped)
    repeated = header.names if header else None
    rows = [row for row in every if every_row or not _is_furniture(row[1], repeated)]
    if header:
        names = [name.strip() for name in header.names]
    else:
        names = [str(place + 1) for place in range(_usual_width(rows))]
    if len(names) == 1:  # a blank row is an empty utterance, as among plain lines
        rows = [_fitted(row, 1, file.name) for row in rows]
        while rows and not file.lines[rows[-1][0] - 1].strip():
            rows.pop()
    elif every_row:
        written = (row for row in rows if file.lines[row[0] - 1].strip(" "))
        rows = [_fitted(row, len(names), file.name) for row in written]
    else:
        rows = list(fit_rows(rows, len(names), file.name))
    columns = [[fields[place] for _, fields in rows] for place in range(len(names))]
    table = Table(file.name, names, columns, "kaldi", [number for number, _ in rows])
    if header:
        return table
    return replace(table, headed=False, id_names=[] if "1" in file.named else ["1"])


def _fitted(row: Row, width: int, name: str) -> Row:
    return next(fit_rows([row], width, name), (row[0], [""] * width))


def _is_furniture(fields: list[str], header: list[str] | None) -> bool:
    """A comment, a rule, or the header again where `cat` has joined two tables."""
    if len(fields) == 1:
        return fields[0].startswith("# ")
    return fields == header or ("---" in "".join(fields) and all(map(_RULE.fullmatch, fields)))


def _usual_width(rows: Sequence[Row]) -> int:
    """The columns that most rows fill. A row with more has a stray separator."""
    filled = ([at for at, field in enumerate(fields, 1) if field.strip()] for _, fields in rows)
    widths = sorted(places[-1] for places in filled if places)
    return max(2, widths[(len(widths) - 1) // 2] if widths else 0)


def from_json_lines(file: TextFile) -> Table:
    records = [_json_object(line, f"{file.name}, line {number}") for number, line in file.records]
    names = list(dict.fromkeys(key for record in records for key in record))
    if len(names) > MAX_KEYS:
        raise InputError(f"{file.name}: {len(names):,} different keys; the limit is {MAX_KEYS:,}")
    columns = {name: [record.get(name) for record in records] for name in names}
    lines = [number for number, _ in file.records]
    for name in columns.keys() & _NEMO_IDS:
        columns[name] = [
            f"{record.get(name, number)}" + f"@{record.get('offset')}" * bool(record.get("offset"))
            for number, record in zip(lines, records, strict=True)
        ]
    # Other tools' keys may name a speaker or a whole recording, or hold the sound itself.
    table = Table(file.name, names, list(columns.values()), "nemo", lines)
    return replace(table, id_names=list(map(plain, _NEMO_IDS)), loose_id_names=ID_NAMES)


def _json_object(line: str, place: str) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", "too deep or too long a value")
        raise InputError(f"{place}: not valid JSON by itself ({cause})") from error
    if not isinstance(record, dict):
        raise InputError(f"{place}: a manifest has one JSON object on each line")
    return record


def from_parquet(path: PathLike) -> Table:
    """Leaves out the columns that may hold sound."""
    name, batches, size = name_of(path), [], 0
    with open_parquet(path, name) as file:
        bulky = pa.types.is_nested, pa.types.is_binary, pa.types.is_large_binary
        names = [it.name for it in file.schema_arrow if not any(f(it.type) for f in bulky)]
        for batch in file.iter_batches(columns=names):
            if (size := size + batch.nbytes) > MAX_FILE_BYTES:
                raise InputError(f"{name}: larger than the limit of {MAX_FILE_BYTES:,} bytes")
            batches.append(batch.to_pydict())
    columns = [[cell for batch in batches for cell in batch[key]] for key in names]
    return Table(name, names, columns, "parquet")


def from_frame(name: str, given: Any) -> Table:
    import narwhals

    if narwhals.dependencies.is_pandas_like_dataframe(given) and given.index.name not in given:
        given = given.reset_index(drop=given.index.name is None)
    frame = narwhals.from_native(given, eager_only=True, pass_through=True)
    if not isinstance(frame, narwhals.DataFrame):
        raise InputError(f"{name} must be a table in memory with a column named 'text'")
    names, columns = [], []
    for place, key in enumerate(frame.columns):
        # A data set's "audio" column may hold the sound itself.
        if plain(str(key)) in TEXT_NAMES or isinstance(_first(frame[:, place]), Hashable):
            names.append(str(key))
            columns.append(frame[:, place].to_list())
    return Table(name, names, columns)


def _first(column: Any) -> Any:
    return next(iter(column[:1].to_list()), None)
