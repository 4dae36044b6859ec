"""Delimited text: its rows with their lines, and which column goes by which name."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from pairmill.pipeline.errors import InputError

LONGEST_FIELD = 2**31 - 1

Row = tuple[int, list[str]]
"""The line on which a row ends, and its fields."""

Synonyms = Mapping[str, Sequence[str]]
"""For each column, the names it may have, best first, in small letters and digits."""


def plain(name: str) -> str:
    """A column's name, whatever its case and punctuation."""
    return re.sub(r"[\W_]", "", name).lower()


def match_columns(names: Iterable[str], wanted: Synonyms) -> dict[str, list[int]]:
    """The positions of the best name for each column that has one, whatever its punctuation."""
    positions: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        positions.setdefault(plain(name), []).append(position)
    return {
        column: positions[best]
        for column, synonyms in wanted.items()
        if (best := next(filter(positions.__contains__, synonyms), None))
    }


def split_rows(lines: Iterable[str], delimiter: str, name: str, skipped: int) -> Iterator[Row]:
    """By CSV's rules of quoting. `skipped` lines of the file come before these."""
    # The limit is the process's, and by default is below the length of an hour's transcript.
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_FIELD))
    ended = (line.rstrip(" \n") + "\n" for line in lines)
    reader = csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = skipped
    try:
        for fields in reader:
            number = skipped + reader.line_num
            yield number, fields
    except csv.Error as error:
        cause = "a quote is out of place or not closed"
        raise InputError(f"{name}, line {number + 1}: {cause}") from error


def fit_rows(rows: Iterable[Row], width: int, name: str) -> Iterator[Row]:
    """The rows that are not blank, each with `width` fields. Spare ones must be blank."""
    for number, fields in rows:
        if "".join(fields[width:]).strip():
            cause = f"{len(fields)} fields where {width} were expected"
            raise InputError(f"{name}, line {number}: {cause}; quote a field that has a separator")
        if "".join(fields).strip():
            yield number, fields[:width] + [""] * (width - len(fields))
