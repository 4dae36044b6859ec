"""The one rule for which column holds what, in delimited text, JSON, Parquet and data frames.

A column that the user names is taken. Otherwise its name must say what it holds, and a choice
between columns is refused.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from pairmill.pipeline.errors import InputError, first_few
from pairmill.workflows.edits.read.transcripts import Record, Role, Transcripts, collect
from pairmill.workflows.files.delimited import plain

_UTTERANCE = ("utt", "utterance", "segment", "recording", "file", "audio", "")
FIRM_ID_NAMES = (  # the best first
    *(f"{word}id" for word in _UTTERANCE),
    *("key", "utt", "filename", "audiofilepath", "path", "file", "audio", "utterance", "name"),
)
# These may name a whole recording, so they are ids only where they differ in every row.
LOOSE_ID_NAMES = (
    *("wavfilename", "wav", "wavpath", "filepath", "audiopath", "audiofile", "clip", "clipid"),
)
ID_NAMES = (*FIRM_ID_NAMES, *LOOSE_ID_NAMES)
REFERENCE_NAMES = {"reference", "references", "ref", "refs", "reftext", "groundtruth"}
HYPOTHESIS_NAMES = {
    *("hypothesis", "hypotheses", "hyp", "hyps", "hyptext"),
    *("prediction", "predictions", "predicted", "pred", "predtext", "predstr", "predictedtext"),
}
_EITHER_SIDE = {"text", "transcript", "transcription", "sentence"}
_TARGETS = {"target", "targettext", "truth", "gold"}  # or a translation, if text stands beside it
TEXT_NAMES = REFERENCE_NAMES | HYPOTHESIS_NAMES | _EITHER_SIDE | _TARGETS
_PREFERENCES = {  # a side's own names come first, and the other side's last
    "reference": (REFERENCE_NAMES, _EITHER_SIDE | _TARGETS, HYPOTHESIS_NAMES),
    "hypothesis": (HYPOTHESIS_NAMES, _EITHER_SIDE, REFERENCE_NAMES),
}
_NEMO_KEYS = {"reference": "text", "hypothesis": "pred_text"}
# Beside a column of text, these may hold a class, a score or a list of token ids.
_OR_LABELS = {"references", "refs", "hypotheses", "hyps", "predictions", "predicted", "pred"}
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_HINT_OF_A_HYPOTHESIS = re.compile("pred|hyp|asr|decod|recogni[sz]ed")
_LETTER = re.compile(r"[^\W\d_]{2}")
_SENTENCE = re.compile(r"[^\W\d_]\W* [^\W\d_]|[^\W\x00-\u024f]{2}")  # or a script without spaces
SURROGATE = re.compile("[\ud800-\udfff]")
SAMPLE_ROWS = 200


@dataclass(frozen=True)
class Table:
    """Without a header, the columns are called 1, 2 and so on. Only a file has `lines`."""

    name: str
    names: Sequence[str]
    columns: Sequence[Sequence[Any]]
    format: str | None = None
    lines: Sequence[int] | None = None
    headed: bool = True
    id_names: Sequence[str] = FIRM_ID_NAMES
    loose_id_names: Sequence[str] = LOOSE_ID_NAMES

    def find(self, wanted: str) -> int | None:
        """By its name, in any case and punctuation, or else by its number from 1."""
        exact = [place for place, name in enumerate(self.names) if name == wanted]
        if found := exact or self.called({plain(wanted)}):
            if any(self.columns[at] != self.columns[found[0]] for at in found[1:]):
                places = " and ".join(str(at + 1) for at in found)
                raise InputError(
                    f"{self.name}: columns {places} are named {wanted!r}; give the number instead"
                )
            return found[0]
        numbers = [str(place + 1) for place in range(len(self.names))]
        return numbers.index(wanted) if wanted in numbers else None

    def called(self, names: set[str]) -> list[int]:
        return [place for place, name in enumerate(self.names) if plain(name) in names]

    def holds(self, place: int, pattern: re.Pattern[str]) -> bool:
        cells = self.columns[place][:SAMPLE_ROWS]
        return any(isinstance(cell, str) and pattern.search(cell) for cell in cells)

    def holds_labels(self, place: int) -> bool:
        """Numbers or lists. A column of missing values holds neither."""
        return all(
            _NUMBER.fullmatch(str(cell)) or isinstance(cell, list)
            for cell in self.columns[place][:SAMPLE_ROWS]
        )

    def holds_utterances(self, place: int) -> bool:
        """Sentences, and not one model's or speaker's name in every row."""
        first, *rest = self.columns[place][:SAMPLE_ROWS] or [None]
        return self.holds(place, _SENTENCE) and not (rest and all(it == first for it in rest))

    def hints_at_hypotheses(self, place: int) -> bool:
        return bool(_HINT_OF_A_HYPOTHESIS.search(plain(self.names[place])))

    def listed(self, places: Iterable[int]) -> str:
        return first_few([repr(self.names[place][:40]) for place in places], 12)


def side_of(table: Table, role: Role, column: str | None, id_column: str | None) -> Transcripts:
    text_at = _text_place(table, role, column)
    certain = column is not None or plain(table.names[text_at]) in _PREFERENCES[role][0]
    side = _side(table, text_at, id_at := _id_place(table, id_column), certain)
    if id_at is None and (loose_at := _loose_id_place(table)) is not None:
        return replace(_side(table, text_at, loose_at, certain), without_ids=side)
    return side


def _side(table: Table, text_at: int, id_at: int | None, certain: bool) -> Transcripts:
    if table.lines is not None:
        side = collect(table.name, table.format or "", _records(table, table.lines, id_at, text_at))
    else:
        ids = None if id_at is None else table.columns[id_at]
        if repeated := [id for id, count in Counter(ids or ()).items() if count > 1]:
            raise InputError(f"{table.name}: repeated ids: {first_few(repeated)}")
        side = Transcripts(table.name, table.columns[text_at], ids, table.format)
    spare = [at for at in range(len(table.names)) if at not in (id_at, text_at)]
    return replace(
        side,
        numbered=id_at is None,
        column=table.names[text_at],
        id_column=None if id_at is None else table.names[id_at],
        others={table.names[at]: table.columns[at] for at in spare},
        rivals=[] if certain else [table.names[at] for at in spare if _is_rival(table, at)],
    )


def _is_rival(table: Table, place: int) -> bool:
    is_hinted = table.hints_at_hypotheses(place)
    has_output = table.holds(place, _LETTER) or place in table.called(_OR_LABELS)
    return (is_hinted and has_output) or table.holds_utterances(place)


def _text_place(table: Table, role: Role, column: str | None) -> int:
    everything = range(len(table.names))

    def refuse(cause: str, places: Iterable[int]) -> NoReturn:
        choice = f"choose from {table.listed(places)} with --{role}-column"
        raise InputError(f"{table.name}: {cause}; {choice}")

    if column is not None:
        if (place := table.find(column)) is None:
            refuse(f"no column is named {column!r}", everything)
        return place
    if not table.headed:
        if len(table.names) > 2:
            refuse("more than two columns, and no header that names them", everything)
        return 1
    if table.format == "nemo" and set(_NEMO_KEYS.values()) <= set(table.names):
        return table.names.index(_NEMO_KEYS[role])
    if not (found := _named_for(table, role)):
        refuse(f"no column named 'text' or {role!r}", everything)
    if role == "hypothesis" and plain(table.names[found[0]]) not in HYPOTHESIS_NAMES:
        found += filter(table.holds_utterances, filter(table.hints_at_hypotheses, everything))
    found = [at for at in found if table.holds(at, _LETTER)] or found[:1]
    if any(table.columns[at] != table.columns[found[0]] for at in found[1:]):
        refuse(f"more than one column may hold the {role}", found)
    return found[0]


def _named_for(table: Table, role: Role) -> list[int]:
    """The columns whose names suit the role best."""
    own, either, others = map(table.called, _PREFERENCES[role])
    labels = set(filter(table.holds_labels, table.called(_OR_LABELS))) if either else set()
    return [at for at in own if at not in labels] or either or others


def _id_place(table: Table, id_column: str | None) -> int | None:
    """A name that this table lacks may be the other side's."""
    if id_column is not None and (place := table.find(id_column)) is not None:
        return place
    return next((found[0] for name in table.id_names if (found := table.called({name}))), None)


def _loose_id_place(table: Table) -> int | None:
    def are_distinct(cells: Sequence[Any]) -> bool:
        return all(isinstance(it, str | int) for it in cells) and len(set(cells)) == len(cells)

    places = (at for name in table.loose_id_names for at in table.called({name}))
    return next((at for at in places if are_distinct(table.columns[at])), None)


def _records(table: Table, lines: Sequence[int], id_at: int | None, at: int) -> Iterator[Record]:
    """In a table without ids, the line's number stands in."""
    for row, (number, text) in enumerate(zip(lines, table.columns[at], strict=True)):
        id = str(number if id_at is None else table.columns[id_at][row])
        if not isinstance(text, str):
            raise InputError(
                f'{table.name}, line {number}: "{table.names[at]}" is not a string, or is missing'
            )
        if SURROGATE.search(id + text):
            raise InputError(f"{table.name}, line {number}: half of a surrogate pair is no letter")
        yield number, id, text
