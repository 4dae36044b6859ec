"""Formats that are refused by name, since their times and markup would be scored as words."""

import re

from pairmill.pipeline.errors import InputError
from pairmill.workflows.edits.read.detection import FENCE, TITLE_LINES, TextFile, mostly
from pairmill.workflows.files.names import suffix_of

_CLOCK = r"\d+:\d\d(:\d\d)?([.,]\d+)?"
_TIME = rf"(\d+\.\d+|{_CLOCK})"

_BY_AN_EARLY_LINE = {
    r"WEBVTT": "WebVTT subtitles",
    rf"\[{_CLOCK} +--> +{_CLOCK}\]": "Whisper's timed output",
    rf"{_CLOCK} +--> +{_CLOCK}": "SRT subtitles",
    r"\d+:\d\d:\d\d\.\d+,\d+:\d\d:\d\d\.\d+$": "SBV subtitles",
    r"\[Script Info\]": "SSA subtitles",
    r"start[\t,]end[\t,](speaker[\t,])?text$": "Whisper's table of timed segments",
    r'File type = "ooTextFile': "a Praat TextGrid",
    r"(SPEAKER|SPKR-INFO|LEXEME)\s.*<NA>": "RTTM",
    r"#!MLF!#": "an HTK master label file",
    r"@(UTF8|Begin)$": "a CHAT transcript",
    r"token\|speaker\|ts\|": "Rev's NLP format",
    r"<(\?xml|!DOCTYPE|html|Trans\b|ANNOTATION_DOCUMENT|tt\s)": "XML or HTML",
    r"""\[$|\[\s*(".*"|'.*')\s*(,|\])$|\{'.*\}$""": "a list or dict of JSON or Python",
}
_BY_MOST_LINES = {
    rf"[\[(]?{_TIME}s?[\])]?(\s*(-+>?|,)\s*|\s+){_TIME}s?[\])]?(\s|,|$)": "timed labels",
    rf"\[{_CLOCK}\]": "lines with time stamps",
    rf"(\S+\s+){{1,2}}{_TIME}\s+{_TIME}(\s|$)": "segments with their times",
    r"0 \d{4,} [^\d\s]": "TIMIT's labels",
}
_BY_SUFFIX = {".wrd": "TIMIT's labels", ".phn": "TIMIT's labels", ".lab": "HTK's labels"}
_TWO_COUNTS = re.compile(r"\d+\s+\d+\s+\S")


def refuse_foreign(file: TextFile, *, timed: bool) -> None:
    """`timed` says that the file has been taken for STM or CTM."""
    for number, line in file.records[: TITLE_LINES + 1] + file.records[-1:]:
        if FENCE.match(line):
            raise InputError(
                f"{file.name}, line {number}: a Markdown fence; keep only what it holds"
            )
    if kind := _kind(file, timed):
        raise InputError(
            f"{file.name} looks like {kind}, which is not read; save the words alone, a line for "
            "each utterance, or as STM or CTM; --format lines or kaldi scores the file as it stands"
        )


def _kind(file: TextFile, timed: bool) -> str | None:
    lines = [line.strip()[:1000] for line in file.sample]
    for pattern, kind in _BY_AN_EARLY_LINE.items():
        if any(re.match(pattern, line) for line in lines[:TITLE_LINES]):
            return kind
    if file.header or timed or not lines:
        return None
    for pattern, kind in _BY_MOST_LINES.items():
        if mostly([re.match(pattern, line) for line in lines]):
            return kind
    return _BY_SUFFIX.get(suffix_of(file.name)) if all(map(_TWO_COUNTS.match, lines)) else None
