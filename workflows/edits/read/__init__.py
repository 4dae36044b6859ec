"""Reading transcripts: Kaldi's `id text` and its tabular kin, sclite's trn, lines and NeMo."""

import json
import logging
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pairmill.pipeline.errors import InputError, first_few, warn
from pairmill.workflows.edits.read import detection
from pairmill.workflows.edits.read.detection import Role, TextFile
from pairmill.workflows.edits.settings import MAX_FILE_BYTES, Format
from pairmill.workflows.files.delimited import Row, fit_rows, match_columns, split_rows
from pairmill.workflows.files.names import STDIN, PathLike, name_of
from pairmill.workflows.files.reading import read_text

log = logging.getLogger("pairmill")

Record = tuple[int, str, str]
"""A line's number, an id and a text."""

_ALTERNATION = re.compile(r"\{ [^{}/]* / [^{}]* \}")
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Transcripts:
    """Texts, with distinct ids unless they pair by position. `name` is for messages."""

    name: str
    texts: Sequence[Any]
    ids: Sequence[Any] | None = None
    format: str | None = None
    advice: str = ""


def load(path: PathLike) -> TextFile:
    text = read_text(path, MAX_FILE_BYTES, letters_count=True)
    # `cat` leaves the byte order marks of the files that it joins.
    lines = text.replace("\n\ufeff", "\n").split("\n")
    if not lines[-1]:
        lines.pop()
    return TextFile(name_of(path), lines)


def read_transcripts(
    paths: Sequence[PathLike], roles: Sequence[Role], format: Format, *, keyed: bool = False
) -> list[Transcripts]:
    """Files that belong together. `keyed` says that they are known to have ids."""
    if sum(str(path) == STDIN for path in paths) > 1:
        raise InputError("only one file can come from standard input")
    files = [load(path) for path in paths]
    if format != "auto":
        chosen: Sequence[str] = [format] * len(files)
    else:
        chosen = ["kaldi" if keyed and f == "lines" else f for f in detection.detect(files)]
        log.info("format: %s", _describe(files, chosen))
    return _parse_all(files, chosen, roles, detected=format == "auto")


def read_manifest(path: PathLike, format: Format) -> list[Transcripts]:
    """One file with both the references and the hypotheses."""
    file = load(path)
    columns = match_columns(file.header.names if file.header else (), detection.KNOWN_COLUMNS)
    is_table = "hypothesis" in columns and format != "nemo"
    chosen = detection.detect([file])[0] if format == "auto" else format
    if not file.records:
        raise InputError(f"{file.name}: the file is empty")
    if chosen != "nemo" and not is_table:
        raise InputError(
            f"{file.name} is not a NeMo manifest or a table of reference and hypothesis, "
            "so a file of hypotheses is needed"
        )
    if format == "auto":
        log.info("format: %s", _describe([file], [chosen]))
    if is_table:
        return _parse_all([file] * 2, ["kaldi"] * 2, ["reference", "hypothesis"], detected=False)
    return [_collect(file, "nemo", _nemo_records(file, [key]), "") for key in ("text", "pred_text")]


def _describe(files: Sequence[TextFile], chosen: Sequence[str]) -> str:
    meanings = {
        "kaldi": "kaldi (an id, then text)",
        "trn": "trn (text, then an id in brackets)",
        "lines": "lines (no ids; paired by position)",
        "nemo": "nemo (a JSON object a line)",
    }
    if len(set(chosen)) == 1:
        return meanings[chosen[0]]
    return ", ".join(f"{meanings[f]} in {file.name}" for file, f in zip(files, chosen, strict=True))


def _parse_all(
    files: Sequence[TextFile], chosen: Sequence[str], roles: Sequence[Role], *, detected: bool
) -> list[Transcripts]:
    # Ids may hold spaces only if every file could spell them.
    tabbed = all(
        file.tabbed or file.delimiter or format != "kaldi"
        for file, format in zip(files, chosen, strict=True)
    )
    parsed = []
    for file, format, role in zip(files, chosen, roles, strict=True):
        advice = ""
        if format == "lines":
            advice = "; if the lines begin with ids, use --format kaldi" * detected
            parsed.append(Transcripts(file.name, file.lines, None, format, advice))
            continue
        if format == "nemo":
            keys = ["text"] if role == "reference" else ["pred_text", "text"]
            records = _nemo_records(file, keys)
        elif format == "trn":
            records = _trn_records(file)
        elif file.delimiter:
            records = _table_records(file, file.delimiter, role)
        else:
            advice = "; if the lines have no ids, use --format lines" * detected
            if detected and detection.stray_first_line(file):
                place, word = f"{file.name}, line {file.records[0][0]}", file.first_words[0]
                warn(f"{place}: {word!r} is read as an id; if this is a title, put '# ' before it")
            records = _kaldi_records(file, tabbed and file.tabbed, detected)
        parsed.append(_collect(file, format, records, advice))
    return parsed


def _collect(file: TextFile, format: str, records: Iterable[Record], advice: str) -> Transcripts:
    texts: dict[str, str] = {}
    repeated = []
    for number, spelled, text in records:
        id = unicodedata.normalize("NFC", spelled.strip())
        if not id:
            raise InputError(f"{file.name}, line {number}: the id is empty")
        if id in texts:
            repeated.append(f"{id} (line {number})")
        texts[id] = text
    if repeated:
        raise InputError(f"{file.name}: repeated ids: {first_few(repeated)}{advice}")
    return Transcripts(file.name, list(texts.values()), list(texts), format, advice)


def _kaldi_records(file: TextFile, tabbed: bool, detected: bool) -> Iterator[Record]:
    for number, line in file.records:
        before, tab, _ = line.partition("\t")
        if tab and (tabbed or len(before.split()) == 1):
            id, *fields = _split_at_tabs(line)
            filled = [field for field in fields if field.strip()]
            if detected and len(filled) > 1 and any(" " in field.strip() for field in filled):
                raise InputError(
                    f"{file.name}, line {number}: more than two columns; name them in a header "
                    "(id, text), or use --format kaldi to score all that follows the id"
                )
            yield number, id, "\t".join(fields)
        else:
            id, *rest = line.split(None, 1)
            yield number, id, "".join(rest)


def _split_at_tabs(line: str) -> list[str]:
    """Quotation marks are text, unless the way they are used shows that a program added them."""
    fields = line.split("\t")
    if '"' not in line:
        return fields
    quoted = [len(field) > 1 and field[0] == field[-1] == '"' for field in fields]
    return [
        field[1:-1].replace('""', '"') if wrapped and (quoted[0] or '""' in field[1:-1]) else field
        for field, wrapped in zip(fields, quoted, strict=True)
    ]


def _table_records(file: TextFile, delimiter: str, role: Role) -> Iterator[Record]:
    """In a table without ids, the line's number stands in."""
    columns, width, skipped = {"id": [0], "text": [1]}, 2, 0
    if header := file.header:
        columns = match_columns(header.names, detection.columns_for(role))
        width, skipped = len(header.names), header.line
    lines = file.lines[skipped:]
    if delimiter == "\t":
        rows: Iterable[Row] = enumerate(map(_split_at_tabs, lines), skipped + 1)
    else:
        rows = split_rows(lines, delimiter, file.name, skipped)
    rows = (row for row in rows if not (len(row[1]) == 1 and row[1][0].startswith("# ")))
    for number, fields in fit_rows(rows, width, file.name):
        id = fields[columns["id"][0]] if "id" in columns else str(number)
        yield number, id, fields[columns["text"][0]]


def _trn_records(file: TextFile) -> Iterator[Record]:
    warned = False
    for number, line in file.records:
        match = detection.TRN_LINE.fullmatch(line)
        if not match:
            raise InputError(f"{file.name}, line {number}: no id in brackets at the line's end")
        if not warned and (warned := bool(_ALTERNATION.search(line))):
            warn(f"{file.name}, line {number}: alternatives in braces are scored as plain words")
        yield number, match[2], match[1]


def _nemo_records(file: TextFile, keys: Sequence[str]) -> Iterator[Record]:
    """The text is under the first of `keys` that the first record has."""
    key = None
    for number, line in file.records:
        place = f"{file.name}, line {number}"
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "too deep or too long a value")
            raise InputError(f"{place}: not valid JSON by itself ({cause})") from error
        if not isinstance(record, dict):
            raise InputError(f"{place}: a manifest has one JSON object on each line")
        key = key or next((each for each in keys if each in record), keys[0])
        if not isinstance(text := record.get(key), str):
            raise InputError(
                f'{place}: "{key}" is {"not a string" if key in record else "missing"}'
            )
        id = str(record.get("audio_filepath", record.get("id", number)))
        if record.get("offset"):
            id += f"@{record['offset']}"
        if _SURROGATE.search(id + text):
            raise InputError(f"{place}: half of a surrogate pair is not a character")
        yield number, id, text
