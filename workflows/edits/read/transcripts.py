"""What every reader gives: one side's texts, with whatever says which utterance each is."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from pairmill.pipeline.errors import InputError, first_few

Role = Literal["reference", "hypothesis"]

Record = tuple[int, str, str]
"""A line's number, an id and a text."""


class Source(NamedTuple):
    """A path or an object, the side that it gives, and the column that the user named for that."""

    given: Any
    role: Role
    column: str | None = None


class Segment(NamedTuple):
    """A line of STM, or a word of CTM. `id` is None for a stretch that is not scored."""

    id: str | None
    channel: str  # with its recording
    speaker: str
    start: float
    end: float
    text: str


@dataclass(frozen=True)
class Transcripts:
    """Texts, with distinct ids unless they pair by position. `name` is for messages."""

    name: str
    texts: Sequence[Any]
    ids: Sequence[Any] | None = None
    format: str | None = None
    advice: str = ""
    numbered: bool = False  # the ids are only the places of a table's rows
    column: str | None = None  # which held the texts, in a table
    id_column: str | None = None
    others: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # the remaining columns
    rivals: Sequence[str] = ()  # those of them that may be the ones meant
    segments: Sequence[Segment] = ()
    without_ids: "Transcripts | None" = None  # serves instead, if the other side has no ids

    @property
    def keyed(self) -> bool:
        return self.ids is not None and not self.numbered

    @property
    def labels(self) -> Sequence[Any]:
        """What utterances are called: their ids, or line numbers from 1 or positions from 0."""
        if self.ids is not None:
            return self.ids
        first = 1 if self.format else 0
        return range(first, first + len(self.texts))


def collect(name: str, format: str, records: Iterable[Record], advice: str = "") -> Transcripts:
    texts: dict[str, str] = {}
    repeated = []
    for number, spelled, text in records:
        id = unicodedata.normalize("NFC", spelled.strip())
        if not id:
            raise InputError(f"{name}, line {number}: the id is empty")
        if id in texts:
            repeated.append(f"{id} (line {number})")
        texts[id] = text
    if repeated:
        raise InputError(f"{name}: repeated ids: {first_few(repeated)}{advice}")
    return Transcripts(name, list(texts.values()), list(texts), format, advice)
