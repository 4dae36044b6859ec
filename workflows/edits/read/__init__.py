"""Reading files of transcripts that belong together, each in whichever format it has."""

import logging
from collections.abc import Sequence

from pairmill.pipeline.errors import InputError, warn
from pairmill.workflows.edits.read import detection, lines, tables, timed
from pairmill.workflows.edits.read.columns import Table, side_of
from pairmill.workflows.edits.read.detection import TextFile
from pairmill.workflows.edits.read.foreign import refuse_foreign
from pairmill.workflows.edits.read.transcripts import Source, Transcripts
from pairmill.workflows.edits.settings import MAX_FILE_BYTES, Settings
from pairmill.workflows.files.names import PathLike, name_of
from pairmill.workflows.files.parquet import is_parquet
from pairmill.workflows.files.reading import read_text

log = logging.getLogger("pairmill")

_MEANINGS = {
    "kaldi": "an id, then text",
    "trn": "text, then an id in brackets",
    "lines": "no ids; paired by position",
    "nemo": "a JSON object a line",
    "stm": "segments with times",
    "ctm": "words with times",
}


def read_transcripts(
    sources: Sequence[Source], settings: Settings, *, keyed: bool | None = None
) -> list[Transcripts]:
    """`keyed` says whether what the files will be paired with has ids, if that is known."""
    named = [it for it in (settings.id_column, *(it.column for it in sources)) if it is not None]
    loaded = {
        path: tables.from_parquet(path) if is_parquet(path) else load(path, named)
        for path in dict.fromkeys(it.given for it in sources)
    }
    files = [loaded[source.given] for source in sources]
    formats = [_format_of(*each, settings, keyed) for each in zip(files, sources, strict=True)]
    # Ids may hold spaces only if every file could spell them.
    tabbed = all(
        isinstance(file, Table) or file.tabbed or file.delimiter or format not in ("kaldi", None)
        for file, format in zip(files, formats, strict=True)
    )
    sides = {
        place: _parse(files[place], format, sources[place], settings, tabbed)
        for place, format in enumerate(formats)
        if format
    }
    rest = {at: it for at, it in enumerate(files) if at not in sides and isinstance(it, TextFile)}
    if keyed is None:
        keyed = any(it.keyed for it in sides.values()) or detection.have_ids([*rest.values()])
    for place, file in rest.items():
        sides[place] = _parse(file, "kaldi" if keyed else "lines", sources[place], settings, tabbed)
    read = [sides[place] for place in range(len(sources))]
    if settings.format == "auto":
        log.info("format: %s", _describe(read))
    return read


def read_speakers(path: PathLike) -> Transcripts:
    """Kaldi's utt2spk, or a table with the speaker in its second column or in one so named."""
    file = load(path, ["speaker"])
    if not file.delimiter:
        return lines.read_kaldi(file, "reference", file.tabbed, detected=False)
    table = tables.from_delimited(file, file.delimiter)
    return side_of(table, "reference", "2" if table.find("speaker") is None else "speaker", None)


def load(path: PathLike, named: Sequence[str] = ()) -> TextFile:
    text = read_text(path, MAX_FILE_BYTES, letters_count=True)
    # `cat` leaves the byte order marks of the files that it joins.
    split = text.replace("\n\ufeff", "\n").split("\n")
    return TextFile.unwrapped(name_of(path), split if split[-1] else split[:-1], named)


def _format_of(
    file: TextFile | Table, source: Source, settings: Settings, keyed: bool | None
) -> str | None:
    """None if only the other files can tell whether the lines begin with ids."""
    if isinstance(file, Table):
        return file.format
    if settings.format != "auto":
        return settings.format
    stated = detection.stated_format(file)
    if stated != "nemo" and source.column is None and settings.id_column is None:
        refuse_foreign(file, timed=stated in ("stm", "ctm"))
    if stated:
        return stated
    if source.column is not None:
        return "kaldi"
    likely = detection.likely_format(file)
    if keyed is False:
        if likely or detection.have_ids([file]):
            warn(f"{file.name} seems to have ids, but the other side has none: they are scored too")
        return "lines"
    return likely


def _parse(
    file: TextFile | Table, format: str, source: Source, settings: Settings, tabbed: bool
) -> Transcripts:
    if isinstance(file, Table):
        return side_of(file, source.role, source.column, settings.id_column)
    detected = settings.format == "auto"
    if format == "kaldi" and detected and source.column is None:
        detection.check_first_line(file)
    by_number = source.column is not None or (settings.id_column or "").isdecimal()
    delimiter = file.delimiter or ("\t" if by_number and "\t" in "".join(file.sample) else None)
    if format == "kaldi" and delimiter:
        return _parse(tables.from_delimited(file, delimiter), format, source, settings, tabbed)
    if format == "nemo" and file.records:
        return _parse(tables.from_json_lines(file), format, source, settings, tabbed)
    if source.column is not None:
        raise InputError(f"{file.name} is no table, so it has no column {source.column!r}")
    if format == "lines":
        return lines.read_plain(file, detected)
    if format in ("kaldi", "nemo"):
        return lines.read_kaldi(file, source.role, tabbed and file.tabbed, detected)
    return {"trn": lines.read_trn, "stm": timed.read_stm, "ctm": timed.read_ctm}[format](file)


def _describe(sides: Sequence[Transcripts]) -> str:
    described = {
        side.name: "a table"
        if side.column and side.format != "nemo"
        else f"{side.format} ({_MEANINGS[side.format or '']})"
        for side in sides
    }
    if len(set(described.values())) == 1:
        return described[sides[0].name]
    return ", ".join(f"{meaning} in {name}" for name, meaning in described.items())
