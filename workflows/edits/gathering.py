"""Bringing each side's transcripts from files or from Python objects."""

import logging
import os
import sys
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

from pairmill.pipeline.errors import InputError, first_few, warn
from pairmill.workflows.edits.read import read_transcripts
from pairmill.workflows.edits.read.columns import HYPOTHESIS_NAMES, side_of
from pairmill.workflows.edits.read.tables import from_frame
from pairmill.workflows.edits.read.transcripts import Source, Transcripts
from pairmill.workflows.edits.settings import Settings
from pairmill.workflows.files.delimited import plain
from pairmill.workflows.files.names import STDIN

log = logging.getLogger("pairmill")

Texts = Any
"""A string, a sequence or column of strings, a mapping from ids, a table, or a `pathlib.Path`."""


def gather(
    reference: Texts,
    hypotheses: Sequence[Texts],
    settings: Settings,
    reference_column: str | None = None,
    hypothesis_columns: Sequence[str] = (),
) -> list[Transcripts]:
    """The reference, then each column of each hypothesis. None stands for the reference's table."""
    both = hypotheses[0] is None
    if both and not (_is_path(reference) or hasattr(reference, "columns")):
        raise InputError("hypothesis is needed, unless reference is a table or a manifest's Path")
    if sum(_is_path(side) and str(side) == STDIN for side in (reference, *hypotheses)) > 1:
        raise InputError("only one file can come from standard input")
    columns: Sequence[str | None] = [*hypothesis_columns] or [None]
    sources = [Source(reference, "reference", reference_column)]
    for given in [reference, *hypotheses[1:]] if both else hypotheses:
        sources += [Source(given, "hypothesis", it) for it in columns]
    for name in (settings.id_column, *(source.column for source in sources)):
        if not isinstance(name, str | None):
            raise InputError(f"a column's name must be a string, not {name!r}")
    sides = _read(sources, settings)
    if both:
        _check_two_columns(sides[: 1 + len(columns)], chosen=bool(hypothesis_columns))
    _check_id_column(sides, settings.id_column)
    for source, side in zip(sources, sides, strict=True):
        if side.column is not None:
            ids = "no ids" if side.id_column is None else f"ids in {side.id_column!r}"
            log.info("%s: column %r of %s, with %s", source.role, side.column, side.name, ids)
    for given in hypotheses:
        _doubt_objects(reference, given, sides[0].keyed)
    return sides


def _is_path(given: Texts) -> bool:
    return isinstance(given, os.PathLike)


def _read(sources: Sequence[Source], settings: Settings) -> list[Transcripts]:
    paths = {place: source for place, source in enumerate(sources) if _is_path(source.given)}
    sides = {at: _from_source(it, settings) for at, it in enumerate(sources) if at not in paths}
    if paths:
        keyed = any(side.keyed for side in sides.values()) if sides else None
        read = read_transcripts(list(paths.values()), settings, keyed=keyed)
        sides.update(zip(paths, read, strict=True))
    return [sides[place] for place in range(len(sources))]


def _from_source(source: Source, settings: Settings) -> Transcripts:
    given, role, column = source
    if hasattr(given, "columns"):
        return side_of(from_frame(role, given), role, column, settings.id_column)
    if column is not None:
        raise InputError(f"{role} is no table, so it has no column {column!r}")
    return from_object(role, given)


def from_object(name: str, given: Texts) -> Transcripts:
    if isinstance(given, str):
        return Transcripts(name, [given])
    if isinstance(given, list | tuple):
        return Transcripts(name, given)
    if isinstance(given, Mapping):
        return Transcripts(name, list(given.values()), list(given))
    if hasattr(given, "columns"):
        return side_of(from_frame(name, given), "reference", None, None)
    if hasattr(given, "to_arrow"):  # cuDF's columns cannot be iterated
        given = given.to_arrow()
    for method in ("to_pylist", "tolist"):
        if hasattr(given, method):
            return from_object(name, getattr(given, method)())
    if isinstance(given, Set | bytes) or not isinstance(given, Iterable):
        raise InputError(f"{name} must be a string or strings in order, not {type(given).__name__}")
    return Transcripts(name, list(given))


def _check_two_columns(sides: Sequence[Transcripts], chosen: bool) -> None:
    """Of one table that stands for both sides."""
    reference, *hypotheses = sides
    if not reference.texts and reference.column is None:
        raise InputError(f"{reference.name}: the file is empty")
    if reference.column is None:
        raise InputError(
            f"{reference.name} is not a NeMo manifest or a table of reference and hypothesis, "
            "so a file of hypotheses is needed"
        )
    names = first_few([repr(name) for name in (reference.column, *reference.others)], 12)
    for side in hypotheses:
        if not (chosen or plain(side.column or "") in HYPOTHESIS_NAMES):
            raise InputError(
                f"{side.name}: no column named 'hypothesis' or 'pred_text'; choose from {names} "
                "with --hypothesis-column, or give the hypotheses separately"
            )
        if side.column == reference.column:
            raise InputError(
                f"{side.name}: {side.column!r} would be scored against itself; choose from {names} "
                "with --reference-column and --hypothesis-column"
            )


def _check_id_column(sides: Sequence[Transcripts], wanted: str | None) -> None:
    used = {plain(side.id_column) for side in sides if side.id_column is not None}
    if wanted is not None and not (plain(wanted) in used or (wanted.isdecimal() and used)):
        names = dict.fromkeys(it for side in sides for it in (side.id_column, *side.others) if it)
        choice = f"choose from {first_few(list(map(repr, names)), 12)}" if names else "omit it"
        raise InputError(f"no table has the column {wanted!r} that --id-column names; {choice}")


def _doubt_objects(reference: Texts, hypothesis: Texts, keyed: bool) -> None:
    sides = reference, hypothesis
    if all(isinstance(side, str) and os.path.isfile(side) for side in sides):  # noqa: PTH113
        warn("strings are scored as text; to read these two files, pass them as pathlib.Path")
    pandas = sys.modules.get("pandas")
    if (
        keyed
        or not pandas
        or not all(isinstance(it, pandas.Series | pandas.DataFrame) for it in sides)
    ):
        return
    first, second = reference.index, hypothesis.index
    if not first.equals(second) and set(first) == set(second):
        warn("columns pair by position; to pair these two by their indexes, pass each .to_dict()")
