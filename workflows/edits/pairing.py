"""Bringing transcripts from files or from Python objects into pairs."""

import os
import sys
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

from pairmill.pipeline.errors import InputError, first_few, warn
from pairmill.workflows.edits.read import Transcripts, read_manifest, read_transcripts
from pairmill.workflows.edits.read.detection import Role, columns_for
from pairmill.workflows.edits.settings import Missing, Settings
from pairmill.workflows.files.delimited import match_columns

Texts = Any
"""A string, a sequence or column of strings, a mapping from ids, a table, or a `pathlib.Path`."""


@dataclass(frozen=True)
class Paired:
    """Utterances in the reference's order. `missing` of them had no hypothesis."""

    ids: Sequence[Any]
    references: Sequence[Any]
    hypotheses: Sequence[Any]
    missing: int
    format: str | None


def gather(reference: Texts, hypothesis: Texts | None, settings: Settings) -> list[Transcripts]:
    """Both sides, whichever of them are files."""
    if hypothesis is None:
        if not isinstance(reference, os.PathLike):
            raise InputError("hypothesis is needed, unless reference is the Path of a manifest")
        return read_manifest(reference, settings.format)
    given: dict[Role, Texts] = {"reference": reference, "hypothesis": hypothesis}
    if all(isinstance(side, str) and os.path.isfile(side) for side in given.values()):  # noqa: PTH113
        warn("strings are scored as text; to read these two files, pass them as pathlib.Path")
    if _indexed_in_two_orders(reference, hypothesis):
        warn("columns pair by position; to pair these two by their indexes, pass each .to_dict()")
    paths = {role: side for role, side in given.items() if isinstance(side, os.PathLike)}
    sides = {role: from_object(role, side) for role, side in given.items() if role not in paths}
    if paths:
        keyed = any(side.ids is not None for side in sides.values())
        format = "lines" if sides and not keyed and settings.format == "auto" else settings.format
        read = read_transcripts(list(paths.values()), list(paths), format, keyed=keyed)
        sides.update(zip(paths, read, strict=True))
    return [sides["reference"], sides["hypothesis"]]


def _indexed_in_two_orders(first: Any, second: Any) -> bool:
    pandas = sys.modules.get("pandas")
    if pandas is None or not all(isinstance(side, pandas.Series) for side in (first, second)):
        return False
    return not first.index.equals(second.index) and set(first.index) == set(second.index)


def from_object(name: str, given: Texts) -> Transcripts:
    if isinstance(given, str):
        return Transcripts(name, [given])
    if isinstance(given, list | tuple):
        return Transcripts(name, given)
    if isinstance(given, Mapping):
        return Transcripts(name, list(given.values()), list(given))
    if hasattr(given, "columns"):
        return _from_table(name, given)
    if hasattr(given, "to_arrow"):  # cuDF's columns cannot be iterated
        given = given.to_arrow()
    for method in ("to_pylist", "tolist"):
        if hasattr(given, method):
            return from_object(name, getattr(given, method)())
    if isinstance(given, Set | bytes) or not isinstance(given, Iterable):
        raise InputError(f"{name} must be a string or strings in order, not {type(given).__name__}")
    return Transcripts(name, list(given))


def _from_table(name: str, given: Any) -> Transcripts:
    import narwhals

    if narwhals.dependencies.is_pandas_like_dataframe(given) and given.index.name not in given:
        given = given.reset_index(drop=given.index.name is None)
    table = narwhals.from_native(given, eager_only=True, pass_through=True)
    names = table.columns if isinstance(table, narwhals.DataFrame) else []
    wanted = columns_for("hypothesis" if name == "hypothesis" else "reference")
    if not (texts_at := match_columns(map(str, names), wanted).get("text")):
        raise InputError(f"{name} must be a table in memory with a column named 'text'")
    # A data set's "audio" column may hold the sound itself.
    plain = ["" if _holds_objects(table[:, at]) else str(key) for at, key in enumerate(names)]
    ids_at = match_columns(plain, wanted).get("id")
    ids = table[:, ids_at[0]].to_list() if ids_at else None
    if repeated := [id for id, count in Counter(ids or ()).items() if count > 1]:
        raise InputError(f"{name}: repeated ids: {first_few(repeated)}")
    return Transcripts(name, table[:, texts_at[0]].to_list(), ids)


def _holds_objects(column: Any) -> bool:
    return not all(isinstance(cell, Hashable) for cell in column[:1].to_list())


def labels(side: Transcripts) -> Sequence[Any]:
    """What utterances are called: their ids, or else line numbers from 1 or positions from 0."""
    if side.ids is not None:
        return side.ids
    first = 1 if side.format else 0
    return range(first, first + len(side.texts))


def check_strings(name: str, texts: Sequence[Any], ids: Sequence[Any]) -> None:
    for id, text in zip(ids, texts, strict=True):
        if not isinstance(text, str):
            raise InputError(f'{name}[{id!r}] is {text!r:.40}, not a string; use "" for no text')


def pair(
    reference: Transcripts, hypothesis: Transcripts, missing: Missing, empty: object = ""
) -> Paired:
    """`empty` stands in for a hypothesis that may be missing."""
    if reference.format and not reference.texts:
        raise InputError(f"{reference.name}: no utterances")
    if hypothesis.format and not hypothesis.texts and missing == "error":
        wanted = first_few(labels(reference))
        raise InputError(f"{hypothesis.name}: no utterances, so these are missing: {wanted}")
    found = dict.fromkeys(filter(None, (reference.format, hypothesis.format)))
    format = ", ".join(found) or None
    if reference.ids is None and hypothesis.ids is None:
        short = 0
        if missing == "empty":
            short = max(_lines_in_use(reference) - len(hypothesis.texts), 0)
            hypothesis = replace(hypothesis, texts=[*hypothesis.texts, *[empty] * short])
        reference, hypothesis = _of_equal_length(reference, hypothesis)
        return Paired(labels(reference), reference.texts, hypothesis.texts, short, format)
    if reference.ids is None or hypothesis.ids is None:
        keyed, plain = (hypothesis, reference) if reference.ids is None else (reference, hypothesis)
        raise InputError(f"{keyed.name} has ids, but {plain.name} has none")

    texts, known = dict(zip(hypothesis.ids, hypothesis.texts, strict=True)), set(reference.ids)
    absent = [id for id in reference.ids if id not in texts]
    problems = []
    if absent and missing == "error":
        problems.append(f"ids missing from {hypothesis.name}: {first_few(absent)}")
    if unknown := [id for id in texts if id not in known]:
        problems.append(f"ids missing from {reference.name}: {first_few(unknown)}")
    if problems:
        advice = "; --missing empty scores them as deletions"
        if unknown:
            advice = reference.advice or hypothesis.advice
        raise InputError("; ".join(problems) + advice)
    hypotheses = [texts.get(id, empty) for id in reference.ids]
    return Paired(reference.ids, reference.texts, hypotheses, len(absent), format)


def pair_another(reference: Transcripts, path: os.PathLike[str], settings: Settings) -> Paired:
    """Pairs a further file with references that have been read, perhaps from a pipe."""
    format = "lines" if reference.ids is None else settings.format
    [hypothesis] = read_transcripts([path], ["hypothesis"], format, keyed=True)
    return pair(reference, hypothesis, settings.missing)


def _of_equal_length(reference: Transcripts, hypothesis: Transcripts) -> list[Transcripts]:
    """A blank line is an empty utterance, except after the last line with text in either file."""
    sides = [reference, hypothesis]
    used = max(map(_lines_in_use, sides)) or min(len(side.texts) for side in sides)
    if min(len(side.texts) for side in sides) < used:
        unit = "lines" if reference.format else "utterances"
        shorter, longer = sorted(sides, key=lambda side: len(side.texts))
        raise InputError(
            f"{longer.name} has {len(longer.texts):,} {unit}, but {shorter.name} has "
            f"{len(shorter.texts):,}; without a partner: "
            f"{first_few(labels(longer)[len(shorter.texts) :])}{reference.advice}"
        )
    return [replace(side, texts=side.texts[:used]) for side in sides]


def _lines_in_use(side: Transcripts) -> int:
    count = len(side.texts)
    while side.format and count and not side.texts[count - 1].strip():
        count -= 1
    return count
