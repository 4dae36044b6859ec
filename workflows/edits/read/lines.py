"""The formats with an utterance on each line: Kaldi's `id text`, sclite's trn, and plain text."""

import re
from collections.abc import Iterator

from pairmill.pipeline.errors import InputError, warn
from pairmill.workflows.edits.read.detection import ALTERNATIVES, TRN_LINE, TextFile
from pairmill.workflows.edits.read.tables import split_unquoted
from pairmill.workflows.edits.read.transcripts import Record, Role, Transcripts, collect
from pairmill.workflows.files.names import suffix_of

ROWS_OF_A_TABLE = 3  # fewer may have equally many tabs by chance
_SEPARATORS = {":", ",", ";", "-", "–", "=", "->", "=>"}
_DECIMAL = re.compile(r"-?\d+\.\d+")
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


def read_plain(file: TextFile, detected: bool) -> Transcripts:
    lines = file.content
    if detected and suffix_of(file.name) == ".csv":
        quoted = ((line, _QUOTED.fullmatch(line)) for line in lines)
        lines = [match[1].replace('""', '"') if match else line for line, match in quoted]
    advice = "; if the lines begin with ids, use --format kaldi" * detected
    return Transcripts(file.name, lines, None, "lines", advice)


def read_kaldi(file: TextFile, role: Role, tabbed: bool, detected: bool) -> Transcripts:
    """With `tabbed`, ids may hold spaces."""
    records = list(_kaldi_records(file, tabbed))
    if detected:
        _refuse_further_columns(file, records, role)
        records = _without_separator(records)
    advice = "; if the lines have no ids, use --format lines" * detected
    return collect(file.name, "kaldi", records, advice)


def _kaldi_records(file: TextFile, tabbed: bool) -> Iterator[Record]:
    for number, line in file.records:
        before, tab, _ = line.partition("\t")
        if tab and (tabbed or len(before.split()) == 1):
            id, *fields = split_unquoted(line, "\t")
            yield number, id, "\t".join(fields)
        else:
            id, *rest = line.split(None, 1)
            yield number, id, "".join(rest)


def _refuse_further_columns(file: TextFile, records: list[Record], role: Role) -> None:
    """Tabs may separate words, but not phrases, numbers, or as many things on every line."""
    rows = {
        number: fields
        for number, id, text in records
        if "\t" in text
        and file.lines[number - 1].partition("\t")[0].strip(' "') == id.strip()
        and len(fields := list(filter(None, map(str.strip, text.split("\t"))))) > 1
    }
    regular = len(rows) == len(records) >= ROWS_OF_A_TABLE and len(set(map(len, rows.values()))) < 2
    for number, fields in rows.items():
        if regular or any(" " in field or _DECIMAL.fullmatch(field) for field in fields):
            raise InputError(
                f"{file.name}, line {number}: more than two columns; give the text's number with "
                f"--{role}-column, or use --format kaldi to score all that follows the id"
            )


def _without_separator(records: list[Record]) -> list[Record]:
    """A sign that follows every id, as in `utt1 : the cat`, is no word."""
    if not records or (sign := "".join(records[0][2].split()[:1])) not in _SEPARATORS:
        return records
    if any(text.split(None, 1)[:1] != [sign] for *_, text in records):
        return records
    return [(number, id, text.replace(sign, "", 1)) for number, id, text in records]


def read_trn(file: TextFile) -> Transcripts:
    return collect(file.name, "trn", _trn_records(file))


def _trn_records(file: TextFile) -> Iterator[Record]:
    warned = False
    for number, line in file.records:
        match = TRN_LINE.fullmatch(line)
        if not match:
            raise InputError(f"{file.name}, line {number}: no id in brackets at the line's end")
        if not warned and (warned := bool(ALTERNATIVES.search(line))):
            warn(f"{file.name}, line {number}: alternatives in braces are scored as plain words")
        yield number, match[2], match[1]
