"""Who spoke each utterance: from Kaldi's utt2spk, a column, a pattern on the id, or as given."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pairmill.pipeline.errors import InputError, first_few
from pairmill.workflows.edits.gathering import from_object
from pairmill.workflows.edits.ids import respelled
from pairmill.workflows.edits.pairing import Paired
from pairmill.workflows.edits.read import read_speakers
from pairmill.workflows.edits.read.transcripts import Transcripts
from pairmill.workflows.edits.settings import Settings
from pairmill.workflows.files.delimited import plain

Speakers = Any
"""A column's name, a pattern, the `pathlib.Path` of utt2spk, a mapping from ids, or a sequence."""

_MARK_OF_A_PATTERN = re.compile(r"[\^$(\[\\*+?]")


def with_speakers(
    paired: Paired, given: Speakers, sides: Sequence[Transcripts], settings: Settings
) -> Paired:
    """A column may be that of any side. The reference is the first."""
    if given is None:
        return paired
    ids = paired.ids
    if isinstance(given, os.PathLike):
        source = read_speakers(given)
    elif isinstance(given, str | re.Pattern):
        source = _from_column(given, sides) or _from_pattern(given, sides[0])
    else:
        source = from_object("speakers", given)
    if source.ids is None:
        if len(source.texts) != len(ids):
            raise InputError(f"{len(source.texts):,} speakers for {len(ids):,} utterances")
        found = source.texts
    else:
        by_id = dict(zip(respelled(source.ids, ids, settings.lowercase), source.texts, strict=True))
        found = [by_id.get(id) for id in ids]
    names = ["" if it is None else str(it).strip() for it in found]
    if unknown := [id for id, name in zip(ids, names, strict=True) if name in ("", "nan", "<NA>")]:
        raise InputError(f"{source.name} gives no speaker for {first_few(unknown)}")
    return replace(paired, speakers=names)


def _from_column(name: object, sides: Sequence[Transcripts]) -> Transcripts | None:
    if not isinstance(name, str) or _MARK_OF_A_PATTERN.search(name):
        return None
    for side in sides:
        for column, cells in side.others.items():
            if plain(column) == plain(name):
                place = f"column {column!r} of {side.name}"
                return Transcripts(place, cells, side.ids if side.keyed else None)
    columns = dict.fromkeys(repr(column) for side in sides for column in side.others)
    raise InputError(
        f"speakers: {name!r} is no file, no column and no pattern such as '^[^-]+'"
        + f"; the columns are {first_few(columns, 12)}" * bool(columns)
    )


def _from_pattern(given: Any, reference: Transcripts) -> Transcripts:
    """The speaker is what the first group matches, or without groups the whole match."""
    try:
        pattern = re.compile(given)
    except re.error as error:
        raise InputError(f"speakers: {given!r} is no regular expression ({error})") from error
    if not reference.keyed:
        raise InputError(f"speakers: {reference.name} has no ids for a pattern to match")
    matches = (pattern.search(str(id)) for id in reference.labels)
    names = [match and match[min(pattern.groups, 1)] for match in matches]
    return Transcripts(f"the pattern {pattern.pattern}", names, reference.ids)
