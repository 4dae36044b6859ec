"""Giving each reference its hypothesis: by id, by position or by time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any

from pairmill.pipeline.errors import InputError, first_few, warn
from pairmill.workflows.edits.ids import respelled
from pairmill.workflows.edits.read.transcripts import Transcripts
from pairmill.workflows.edits.settings import Settings
from pairmill.workflows.edits.timing import share_out

Shares = tuple[Sequence[Any], int]
"""A hypothesis for each reference, and how many of them only stand in for a missing one."""


@dataclass(frozen=True)
class Paired:
    """Utterances in the reference's order. `missing` of them had no hypothesis."""

    ids: Sequence[Any]
    references: Sequence[Any]
    hypotheses: Sequence[Any]
    missing: int
    format: str | None
    speakers: Sequence[str] | None = None


def check_strings(name: str, texts: Sequence[Any], ids: Sequence[Any]) -> None:
    for id, text in zip(ids, texts, strict=True):
        if not isinstance(text, str):
            raise InputError(f'{name}[{id!r}] is {text!r:.40}, not a string; use "" for no text')


def pair(
    reference: Transcripts, hypothesis: Transcripts, settings: Settings, empty: object = ""
) -> Paired:
    """`empty` stands in for a hypothesis that may be missing."""
    if reference.format and not reference.texts:
        raise InputError(f"{reference.name}: no utterances")
    if hypothesis.format and not hypothesis.texts and settings.missing == "error":
        wanted = first_few(reference.labels)
        raise InputError(f"{hypothesis.name}: no utterances, so these are missing: {wanted}")
    if not (reference.keyed and hypothesis.keyed):
        reference, hypothesis = (side.without_ids or side for side in (reference, hypothesis))
    if "stm" in (reference.format, hypothesis.format):
        texts: Sequence[Any]
        texts, missing = share_out(reference, hypothesis, settings.lowercase)
    elif reference.keyed or hypothesis.keyed:
        texts, missing = _by_id(reference, hypothesis, settings, empty)
    else:
        texts, missing = _by_position(reference, hypothesis, settings, empty)
    references = reference.texts[: len(texts)]
    _check_not_a_copy(reference, hypothesis, references, texts)
    format = ", ".join(dict.fromkeys(filter(None, (reference.format, hypothesis.format))))
    return Paired(reference.labels[: len(texts)], references, texts, missing, format or None)


def _by_id(
    reference: Transcripts, hypothesis: Transcripts, settings: Settings, empty: object
) -> Shares:
    keyed, other = (reference, hypothesis) if reference.keyed else (hypothesis, reference)
    ids, found = reference.ids, hypothesis.ids
    if ids is None or found is None or (other.numbered and set(ids).isdisjoint(found)):
        advice = "; name their column with --id-column" * bool(other.others)
        raise InputError(f"{keyed.name} has ids, but {other.name} has none{advice}")
    texts = dict(zip(respelled(found, ids, settings.lowercase), hypothesis.texts, strict=True))
    known, absent = set(ids), [id for id in ids if id not in texts]
    problems = []
    if absent and settings.missing == "error":
        problems.append(f"ids missing from {hypothesis.name}: {first_few(absent)}")
    if unknown := [id for id in texts if id not in known]:
        problems.append(f"ids missing from {reference.name}: {first_few(unknown)}")
    if problems:
        advice = "; --missing empty scores them as deletions"
        if unknown:
            advice = reference.advice or hypothesis.advice
        if unknown and known.issuperset(respelled(unknown, absent, fold_case=True)):
            advice = "; --lowercase ignores the case of ids too"
        raise InputError("; ".join(problems) + advice)
    return [texts.get(id, empty) for id in ids], len(absent)


def _by_position(
    reference: Transcripts, hypothesis: Transcripts, settings: Settings, empty: object
) -> Shares:
    """A blank line is an empty utterance, except after the last line with text in either file."""
    _check_order(reference, hypothesis)
    short = 0
    if settings.missing == "empty":
        short = max(_lines_in_use(reference) - len(hypothesis.texts), 0)
        hypothesis = replace(hypothesis, texts=[*hypothesis.texts, *[empty] * short])
    sides = [reference, hypothesis]
    used = max(map(_lines_in_use, sides)) or min(len(side.texts) for side in sides)
    if min(len(side.texts) for side in sides) < used:
        unit = "lines" if reference.format else "utterances"
        shorter, longer = sorted(sides, key=lambda side: len(side.texts))
        raise InputError(
            f"{longer.name} has {len(longer.texts):,} {unit}, but {shorter.name} has "
            f"{len(shorter.texts):,}; without a partner: "
            f"{first_few(longer.labels[len(shorter.texts) :])}{reference.advice}"
        )
    return hypothesis.texts[:used], short


def _lines_in_use(side: Transcripts) -> int:
    count = len(side.texts)
    while side.format == "lines" and count and not side.texts[count - 1].strip():
        count -= 1
    return count


def _check_order(reference: Transcripts, hypothesis: Transcripts) -> None:
    """Tables without known ids pair by position, unless some column shows that to be wrong."""
    if not (reference.others and hypothesis.others):
        return
    rows = {name: _rows_by_value(cells) for name, cells in hypothesis.others.items()}
    for name, cells in reference.others.items():
        own = _rows_by_value(cells)
        # Under another name, a column is the same only if all its values are.
        alike = (theirs for theirs in rows.values() if theirs.keys() == own.keys())
        for theirs in [rows[name]] if name in rows else alike:
            shared = own.keys() & theirs.keys()
            if 2 * len(shared) > len(own) and any(own[it] != theirs[it] for it in shared):
                raise InputError(
                    f"{reference.name} and {hypothesis.name} list {name!r} in different orders; "
                    "to pair them by a column, name it with --id-column"
                )


def _rows_by_value(cells: Sequence[Any]) -> dict[str, int]:
    """Empty unless the values are distinct, as ids are."""
    rows = {str(cell): row for row, cell in enumerate(cells)}
    return rows if len(rows) == len(cells) else {}


def _check_not_a_copy(
    reference: Transcripts, hypothesis: Transcripts, first: Sequence[Any], second: Sequence[Any]
) -> None:
    """A system's output often repeats the reference, beside a column of its own."""
    if not hypothesis.rivals or not all(map(isinstance, (*first, *second), repeat(str))):
        return
    if any(one.split() != other.split() for one, other in zip(first, second, strict=True)):
        return
    own = [name for name in hypothesis.rivals if name not in reference.others]
    message = (
        f"{hypothesis.name}: {hypothesis.column!r} repeats the reference, and there is text in "
        f"{first_few([repr(name) for name in own or hypothesis.rivals])} too; "
        "choose with --hypothesis-column"
    )
    if own:
        raise InputError(message)
    warn(message)
