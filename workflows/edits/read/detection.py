"""Telling which format a file of transcripts has.

Nothing in a line proves that its first word is an id, so these are rules of thumb. They lean
towards ids: text mistaken for ids fails to pair and is refused, whereas ids mistaken for text would
be scored as words.
"""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from pairmill.pipeline.errors import InputError, warn
from pairmill.workflows.edits.read.columns import HYPOTHESIS_NAMES, ID_NAMES, TEXT_NAMES
from pairmill.workflows.files.delimited import plain
from pairmill.workflows.files.names import suffix_of

ALTERNATIVES = re.compile(r"\{[^{}/]* / [^{}]*\}")
FENCE = re.compile(r"\s*(```|~~~)[\w-]*\s*$")
TRN_LINE = re.compile(r"(.*)\(([^()]+)\)\s*", re.DOTALL)
_SOUND = r"\.(?:wav|flac|mp3|ogg|opus|m4a|sph)"
_MARK_OF_AN_ID = re.compile(rf"[0-9_]|\w[/\\]\w|{_SOUND}$", re.IGNORECASE)
_LETTERED_ID = re.compile(r"[^-]+-.+|utt(?!er).+", re.IGNORECASE)  # spk-a, uttB
_JSON_OBJECT = re.compile(r'\s*(\[\s*)?\{\s*("|$)')
_DELIMITED = re.compile(rf'"?([^\s",;|]+|[^\t",;|]+{_SOUND})"?(?:([,;])(?!\s)| ?(\|))')
_QUOTED_AFTER_A_SPACE = re.compile(r'[^\s,]*\d[^\s,]*, ".*"$')
# A trn line may begin with the word "#".
_COMMENT = re.compile(r";;|#(\s|$)(?!.*\)\s*$)|(-{3,}|={3,})\s*$")
_DIGIT = re.compile(r"\d")
_SECONDS = r"\s+-?(?:\d+\.?\d*|\.\d+)"
_TIMED = {
    "stm": re.compile(rf"\s*\S+\s+\S+\s+\S+((?:{_SECONDS}){{2}})(\s|$)"),
    "ctm": re.compile(rf"\s*\S+\s+\S+((?:{_SECONDS}){{2}})\s+\S+({_SECONDS}|\s+NA\b|\s*$)"),
}

SAMPLE_LINES = 2000
TITLE_LINES = 5  # that may stand above a header
LONGEST_HEADER = 2**16
# Sentences seldom, and then never, all begin with different words.
DISTINCT_BY_CHANCE, DISTINCT_BY_DESIGN = 8, 50


@dataclass(frozen=True)
class Header:
    """The row that names a table's columns."""

    line: int
    delimiter: str
    names: list[str]


@dataclass(frozen=True)
class TextFile:
    """`named` holds the columns that the user has named, by which a header is known too."""

    name: str
    lines: list[str]
    named: Sequence[str] = ()
    start: int = 0  # how many lines precede the content

    @classmethod
    def unwrapped(cls, name: str, lines: list[str], named: Sequence[str]) -> "TextFile":
        """Without a Markdown fence around it all, or Excel's `sep=`. Lines keep their numbers."""
        filled = [place for place, line in enumerate(lines) if line.strip()]
        if filled[1:] and FENCE.match(lines[filled[0]]) and FENCE.match(lines[filled[-1]]):
            start = filled[0] + 1
            return cls(name, [""] * start + lines[start : filled[-1]], named, start)
        if lines and re.fullmatch('"?sep=."?', lines[0]):
            return cls(name, ["", *lines[1:]], named, 1)
        return cls(name, lines, named)

    @property
    def content(self) -> list[str]:
        return self.lines[self.start :]

    @cached_property
    def records(self) -> list[tuple[int, str]]:
        """The lines that are not blank, comments or the header `id text`, with their numbers."""
        numbered = enumerate(self.lines, 1)
        records = [(n, line) for n, line in numbered if line.strip() and not _COMMENT.match(line)]
        return records[1:] if records and _is_spaced_header(records[0][1]) else records

    @cached_property
    def sample(self) -> list[str]:
        return [line for _, line in self.records[:SAMPLE_LINES]]

    @cached_property
    def first_words(self) -> list[str]:
        return [line.split(None, 1)[0] for line in self.sample]

    @cached_property
    def header(self) -> Header | None:
        for place, (number, line) in enumerate(self.records[: TITLE_LINES + 1]):
            for delimiter in filter(line.__contains__, "\t,;|"):
                cells = [line[:LONGEST_HEADER]]
                names = next(csv.reader(cells, delimiter=delimiter, skipinitialspace=True))
                if self._is_header(names, place, delimiter):
                    return Header(number, delimiter, names)
        delimiter = {".csv": ",", ".tsv": "\t"}.get(suffix_of(self.name), "")
        for number, line in self.records[:1]:  # of a table with one column
            name = line.strip(' "')
            known = delimiter and name.replace("_", "").isalnum() and plain(name) in TEXT_NAMES
            if known or (plain(name) in map(plain, self.named) and not name.isdecimal()):
                return Header(number, delimiter or "\t", [name])
        return None

    def _is_header(self, names: list[str], place: int, delimiter: str) -> bool:
        """Two names that are known prove it. One does at the top of what is plainly a table."""
        keys = set(map(plain, names))
        texts, has_id = keys & TEXT_NAMES, not keys.isdisjoint(ID_NAMES)
        if (texts and has_id) or (texts & HYPOTHESIS_NAMES and texts - HYPOTHESIS_NAMES):
            return True
        if any(plain(name) in keys for name in self.named if not name.isdecimal()):
            return True
        above, below = self.sample[:place], self.sample[place + 1 :]
        if _DIGIT.search(names[0]) or any(delimiter in line.rstrip(delimiter) for line in above):
            return False
        may_be_prose = f"{delimiter} " in self.sample[place]  # so its rows must be as wide
        least = len(names) - 1 if may_be_prose else 1
        if not mostly([line.count(delimiter) >= least for line in below]):
            return False
        return bool(texts) or (
            has_id and mostly([_begins_with_number(it, delimiter) for it in below])
        )

    @cached_property
    def delimiter(self) -> str | None:
        """What separates the columns, unless the file is no table or a plain one with tabs."""
        if self.header:
            return self.header.delimiter
        named_csv = suffix_of(self.name) == ".csv"
        if named_csv and any(map(_QUOTED_AFTER_A_SPACE.match, self.sample)):
            return ","
        matches = filter(None, map(_DELIMITED.match, self.sample))
        found = Counter(it[2] or it[3] for it in matches if named_csv or _follows_an_id(it))
        return next((it for it, count in found.items() if 2 * count > len(self.sample)), None)

    @cached_property
    def tabbed(self) -> bool:
        """Whether a tab, and not just any white space, ends each id."""
        with_tab = ["\t" in line for line in self.sample if "\t" in line or " " in line.strip()]
        return all(with_tab)


def _is_spaced_header(line: str) -> bool:
    id, _, text = line.strip().partition(" ")
    is_id = plain(id) in ID_NAMES and (id.lower().endswith("id") or "_" in id or id == "utt")
    return is_id and text.strip().isidentifier() and plain(text) in TEXT_NAMES


def mostly(flags: Sequence[object]) -> bool:
    return 2 * sum(map(bool, flags)) > len(flags)


def _begins_with_number(line: str, delimiter: str) -> bool:
    first = line.partition(delimiter)[0].strip()
    return bool(_DIGIT.search(first)) and " " not in first


def _follows_an_id(match: re.Match[str]) -> bool:
    """Stricter than looking like an id: "1,000 people" is a sentence, and "a1|b2 c" is Kaldi's."""
    rest = match.string[match.end() :]
    if match[3]:
        touching = not match[0].endswith(" |") and "|" not in rest
        inside_id = touching and _MARK_OF_AN_ID.search(rest.partition(" ")[0])
        return bool(_MARK_OF_AN_ID.search(match[1])) and not inside_id and rest.count(" |") < 2
    in_number = match[1].lstrip("$€£").isdigit() and rest[:1].isdigit()
    return bool(_MARK_OF_AN_ID.search(match[1])) and not in_number


def check_first_line(file: TextFile) -> None:
    """Without a header, the first line is an utterance, but it may not look like the others."""
    if file.header or not file.records:
        return
    place = f"{file.name}, line {file.records[0][0]}"
    delimiter = file.delimiter or ("\t" if file.tabbed else None)
    names = file.sample[0].split(delimiter)
    if (
        delimiter
        and len(names) > 1
        and len(file.sample) > 2
        and all(name.strip('"').isidentifier() and not _DIGIT.search(name) for name in names)
        and all(_begins_with_number(line, delimiter) for line in file.sample[1:])
    ):
        raise InputError(
            f"{place} looks like a header; name its columns with --id-column, --reference-column "
            "and --hypothesis-column, or use --format kaldi to score it"
        )
    marked = [_MARK_OF_AN_ID.search(line.split(delimiter, 1)[0]) for line in file.sample]
    if mostly(marked) and not marked[0] and all(marked[TITLE_LINES:]):
        word = file.first_words[0]
        warn(f"{place}: {word!r} is read as an id; if this is a title, put '# ' before it")


def stated_format(file: TextFile) -> str | None:
    """The format, if the file's structure leaves no doubt."""
    if any(map(_JSON_OBJECT.match, file.sample[:TITLE_LINES])):
        return "nemo"
    if file.header:
        return "kaldi"
    if (suffix := suffix_of(file.name)[1:]) in _TIMED:
        return suffix
    for format, pattern in _TIMED.items():
        matches = list(map(pattern.match, file.sample))
        # Whole numbers alone may be Kaldi's words.
        if mostly(matches) and any(match and "." in match[1] for match in matches):
            return format
    return None


def likely_format(file: TextFile) -> str | None:
    """Kaldi's lines and plain ones are left to `have_ids`."""
    if file.delimiter:
        return "kaldi"
    endings = [TRN_LINE.fullmatch(line) for line in file.sample]
    ids = [match[2] for match in endings if match]
    if not mostly(endings):
        return None
    if mostly([_MARK_OF_AN_ID.search(id) for id in ids]):
        return "trn"
    # "(laughter)" may end a line of any format.
    named_trn = suffix_of(file.name) == ".trn"
    distinct = len(set(ids)) == len(endings) > 1
    return "trn" if named_trn or (distinct and not _begins_with_ids(file)) else None


def have_ids(files: Sequence[TextFile]) -> bool:
    """Whether the lines of files that belong together begin with ids."""
    return any(map(_begins_with_ids, files)) or _share_keys(files[:2])


def _begins_with_ids(file: TextFile) -> bool:
    if mostly(["\t" in line for line in file.sample]):
        return True
    # In a script without spaces, the first word is the whole sentence.
    spaced = [len(line.split(None, 1)) > 1 for line in file.sample]
    marked = [_MARK_OF_AN_ID.search(word) for word in file.first_words]
    lettered = len(set(file.first_words)) > 1 and all(map(_LETTERED_ID.fullmatch, file.first_words))
    return (mostly(marked) or lettered) and any(spaced)


def _share_keys(files: Sequence[TextFile]) -> bool:
    """Whether first words that look like ordinary words nevertheless behave as ids."""
    if len(files) != 2 or not mostly([" " in line.strip() for line in files[0].sample]):
        return False
    first, second = (file.first_words for file in files)
    if len(set(first)) < len(first) or len(set(second)) < len(second):
        return False
    reordered = first != second and set(first) == set(second)
    if reordered and len(first) < DISTINCT_BY_CHANCE:
        warn(f"{files[0].name}: first words are read as ids; if they are text, use --format lines")
    if reordered or min(len(first), len(second)) >= DISTINCT_BY_DESIGN:
        return True
    if first == second and len(first) >= DISTINCT_BY_CHANCE:
        warn(
            f"{files[0].name}: first words are scored as text; if they are ids, use --format kaldi"
        )
    return False
