"""Scoring each system that `pairmill wer` is given, as a job of its own."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pairmill.pipeline.options import RunOptions, for_step
from pairmill.pipeline.run import one_cluster
from pairmill.workflows.edits import counting, nbest
from pairmill.workflows.edits.pairing import Paired, pair
from pairmill.workflows.edits.read.transcripts import Transcripts
from pairmill.workflows.edits.scoring import Scored, compare, totals
from pairmill.workflows.edits.settings import Settings
from pairmill.workflows.edits.speakers import Speakers, with_speakers
from pairmill.workflows.edits.write import System


@dataclass(frozen=True)
class Choice:
    """How a hypothesis is chosen from each n-best list: by "oracle" or by "mbr"."""

    method: str
    scores: Transcripts | None
    scale: float


@dataclass(frozen=True)
class Entry:
    """A system whose utterances are paired, so that all input is checked before any work."""

    name: str
    paired: Paired
    hypothesis: Transcripts
    choice: Choice | None


def enter(
    sides: Sequence[Transcripts],
    choices: Sequence[Choice | None],
    speakers: Speakers,
    settings: Settings,
) -> list[Entry]:
    """`sides` begins with the reference. `choices` says which of the others hold lists."""
    reference, *hypotheses = sides
    entries = []
    for name, side, choice in zip(_names(hypotheses), hypotheses, choices, strict=True):
        if choice:
            side = nbest.group_by_utterance(side)
        paired = pair(reference, side, settings, empty=[""] if choice else "")
        entries.append(Entry(name, paired, side, choice))
    longest = max((entry.paired for entry in entries), key=lambda paired: len(paired.ids))
    shared = with_speakers(longest, speakers, sides, settings)
    return [replace(entry, paired=_like(shared, entry.paired)) for entry in entries]


def _like(shared: Paired, own: Paired) -> Paired:
    """Blank lines at the end are utterances for every system, if one has words in them."""
    hypotheses = [*own.hypotheses, *[""] * (len(shared.ids) - len(own.ids))]
    return replace(shared, hypotheses=hypotheses, missing=own.missing, format=own.format)


def _names(hypotheses: Sequence[Transcripts]) -> list[str]:
    """A file's name, a column's name, or both: whatever tells the systems apart."""
    files = [os.fsencode(side.name).decode(errors="backslashreplace") for side in hypotheses]
    if len({(side.name, side.column) for side in hypotheses}) == len(set(files)):
        return files
    if len(set(files)) == 1:
        return [side.column or "" for side in hypotheses]
    return [f"{file}:{side.column}" for file, side in zip(files, hypotheses, strict=True)]


def score_all(
    entries: Sequence[Entry],
    settings: Settings,
    options: RunOptions,
    intervals: bool,
    resampling: Mapping[str, Any],
) -> list[System]:
    """Each system after the first is compared with that one."""
    systems: list[System] = []
    for entry, scored in zip(entries, _scores(entries, settings, options), strict=True):
        result = totals(scored, "arrow")
        interval = result.interval(**resampling) if intervals else None
        change = compare(systems[0].result, result, **resampling) if systems else None
        systems.append(System(entry.name, entry.paired.format, scored, result, interval, change))
    return systems


def _scores(entries: Sequence[Entry], settings: Settings, options: RunOptions) -> list[Scored]:
    if len(entries) == 1 and not _is_mbr(entries[0]):
        return [_score(entries[0], settings, options, options)]
    # A run directory holds one job, and released runs gave these names to theirs.
    counts = ["first", "second", *(f"system-{n}" for n in range(3, len(entries) + 1))]
    choices = ["choice", *(f"choice-{n}" for n in range(2, len(entries) + 1))]
    with one_cluster(options) as shared:
        return [
            _score(entry, settings, for_step(shared, counted), for_step(shared, chosen))
            for entry, counted, chosen in zip(entries, counts, choices, strict=False)
        ]


def _is_mbr(entry: Entry) -> bool:
    return entry.choice is not None and entry.choice.method == "mbr"


def _score(entry: Entry, settings: Settings, options: RunOptions, choosing: RunOptions) -> Scored:
    paired, lists, choice = entry.paired, entry.hypothesis, entry.choice
    if choice is None:
        return counting.score(paired, settings, options)
    if choice.method == "oracle":
        return nbest.score_oracle(paired, settings, options)
    chosen, _ = nbest.choose_by_risk(lists, choice.scores, choice.scale, settings, choosing)
    return nbest.score_choices(paired, lists, chosen, settings, options)
