"""Telling which format a file of transcripts has.

Nothing in a line proves that its first word is an id, so these are rules of thumb. They lean
towards ids: text mistaken for ids fails to pair and is refused, whereas ids mistaken for text would
be scored as words.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from pairmill.pipeline.errors import warn
from pairmill.workflows.files.delimited import Synonyms, match_columns
from pairmill.workflows.files.names import suffix_of

Role = Literal["reference", "hypothesis"]

TRN_LINE = re.compile(r"(.*)\(([^()]+)\)\s*", re.DOTALL)
_MARK_OF_AN_ID = re.compile(r"[0-9_]|\w[/\\]\w|\.(wav|flac|mp3|ogg|opus|m4a|sph)$", re.IGNORECASE)
_LETTERED_ID = re.compile(r"[^-]+-.+|utt(?!er).+", re.IGNORECASE)  # spk-a, uttB
_JSON_OBJECT = re.compile(r'\s*(\[\s*)?\{\s*("|$)')
_DELIMITED = re.compile(r'"?([^\s",;]+)"?([,;])(?!\s)')
_COMMENT = re.compile(r";;|#(\s|$)(?!.*\)\s*$)")  # a trn line may begin with the word "#"

SAMPLE_LINES = 2000
TITLE_LINES = 5  # that may stand above a header
# Sentences seldom, and then never, all begin with different words.
DISTINCT_BY_CHANCE, DISTINCT_BY_DESIGN = 8, 50
_UTTERANCE = ("utt", "utterance", "segment", "recording", "file", "audio", "")
ID_COLUMNS = (
    *(f"{word}id" for word in _UTTERANCE),
    *("key", "utt", "filename", "audiofilepath", "path", "file", "audio", "utterance", "name"),
)
REFERENCE_COLUMNS = ("reference", "ref", "groundtruth")
HYPOTHESIS_COLUMNS = ("hypothesis", "hyp", "prediction", "predtext")
TEXT_COLUMNS = ("text", "transcript", "transcription", "sentence")
_ANY_TEXT = (*TEXT_COLUMNS, *REFERENCE_COLUMNS, *HYPOTHESIS_COLUMNS)
KNOWN_COLUMNS = {
    "id": ID_COLUMNS,
    "text": _ANY_TEXT,
    "reference": REFERENCE_COLUMNS,
    "hypothesis": HYPOTHESIS_COLUMNS,
}
_SPACED_HEADER = re.compile(f"(?i) *({'|'.join(_UTTERANCE)})[_-]?id +({'|'.join(_ANY_TEXT)}) *")


@dataclass(frozen=True)
class Header:
    """The row that names a table's columns."""

    line: int
    delimiter: str
    names: list[str]


@dataclass(frozen=True)
class TextFile:
    name: str
    lines: list[str]

    @cached_property
    def records(self) -> list[tuple[int, str]]:
        """The lines that are not blank, comments or the header `id text`, with their numbers."""
        numbered = enumerate(self.lines, 1)
        records = [(n, line) for n, line in numbered if line.strip() and not _COMMENT.match(line)]
        return records[1:] if records and _SPACED_HEADER.fullmatch(records[0][1]) else records

    @cached_property
    def sample(self) -> list[str]:
        return [line for _, line in self.records[:SAMPLE_LINES]]

    @cached_property
    def first_words(self) -> list[str]:
        return [line.split(None, 1)[0] for line in self.sample]

    @cached_property
    def header(self) -> Header | None:
        for number, line in self.records[: TITLE_LINES + 1]:
            for delimiter in "\t,;|":
                names = line.split(delimiter)
                found = match_columns(names, KNOWN_COLUMNS).keys()
                if found >= {"reference", "hypothesis"} or found >= {"id", "text"}:
                    return Header(number, delimiter, names)
        return None

    @cached_property
    def delimiter(self) -> str | None:
        """What separates the columns, if the file is a table that needs CSV's quoting rules."""
        if self.header:
            return self.header.delimiter
        matches = [_DELIMITED.match(line) for line in self.sample]
        named_csv = suffix_of(self.name) == ".csv"
        found = {
            match[2] if match and (named_csv or _names_an_utterance(match[1])) else None
            for match in matches
        }
        return found.pop() if len(found) == 1 else None

    @cached_property
    def tabbed(self) -> bool:
        """Whether a tab, and not just any white space, ends each id."""
        with_tab = ["\t" in line for line in self.sample if "\t" in line or " " in line.strip()]
        return all(with_tab)


def stray_first_line(file: TextFile) -> bool:
    """Whether the file's first word is no id, although the lines below any title begin with one."""
    ids = [line.partition("\t")[0] for line in file.sample] if file.tabbed else file.first_words
    marked = [_MARK_OF_AN_ID.search(id) for id in ids]
    return _mostly(marked) and not marked[0] and all(marked[TITLE_LINES:])


def columns_for(role: Role) -> Synonyms:
    """A side's own names come first, and the other side's last."""
    sides = REFERENCE_COLUMNS, HYPOTHESIS_COLUMNS
    own, other = sides if role == "reference" else reversed(sides)
    return {"id": ID_COLUMNS, "text": (*own, *TEXT_COLUMNS, *other)}


def _names_an_utterance(word: str) -> bool:
    """Stricter than looking like an id, since "1,000 people" begins a sentence."""
    return bool(_MARK_OF_AN_ID.search(word)) and not word.lstrip("$€£").isdigit()


def _mostly(flags: Sequence[object]) -> bool:
    return 2 * sum(map(bool, flags)) > len(flags)


def detect(files: Sequence[TextFile]) -> list[str]:
    """The format of each file. Kaldi's and plain lines are told apart by looking at them all."""
    evident = [_evident_format(file) for file in files]
    others = [file for file, format in zip(files, evident, strict=True) if format is None]
    keyed = len(others) < len(files) or any(map(_begins_with_ids, others)) or _share_keys(others)
    return [format or ("kaldi" if keyed else "lines") for format in evident]


def _evident_format(file: TextFile) -> str | None:
    if any(map(_JSON_OBJECT.match, file.sample[:TITLE_LINES])):
        return "nemo"
    if file.delimiter:
        return "kaldi"
    endings = [TRN_LINE.fullmatch(line) for line in file.sample]
    ids = [match[2] for match in endings if match]
    if not _mostly(endings):
        return None
    if _mostly([_MARK_OF_AN_ID.search(id) for id in ids]):
        return "trn"
    # "(laughter)" may end a line of any format.
    named_trn = suffix_of(file.name) == ".trn"
    distinct = len(set(ids)) == len(endings) > 1
    return "trn" if named_trn or (distinct and not _begins_with_ids(file)) else None


def _begins_with_ids(file: TextFile) -> bool:
    if _mostly(["\t" in line for line in file.sample]):
        return True
    # In a script without spaces, the first word is the whole sentence.
    spaced = [len(line.split(None, 1)) > 1 for line in file.sample]
    marked = [_MARK_OF_AN_ID.search(word) for word in file.first_words]
    lettered = len(set(file.first_words)) > 1 and all(map(_LETTERED_ID.fullmatch, file.first_words))
    return (_mostly(marked) or lettered) and any(spaced)


def _share_keys(files: Sequence[TextFile]) -> bool:
    """Whether first words that look like ordinary words nevertheless behave as ids."""
    if len(files) != 2 or not _mostly([" " in line.strip() for line in files[0].sample]):
        return False
    first, second = (file.first_words for file in files)
    if len(set(first)) < len(first) or len(set(second)) < len(second):
        return False
    reordered = first != second and set(first) == set(second)
    if reordered or min(len(first), len(second)) >= DISTINCT_BY_DESIGN:
        return True
    if first == second and len(first) >= DISTINCT_BY_CHANCE:
        warn(
            f"{files[0].name}: first words are scored as text; if they are ids, use --format kaldi"
        )
    return False
