"""NIST's formats with times: STM has a segment on each line, and CTM a word."""

import math
from collections import Counter
from dataclasses import replace

from pairmill.pipeline.errors import InputError
from pairmill.workflows.edits.read.detection import ALTERNATIVES, TextFile
from pairmill.workflows.edits.read.transcripts import Segment, Transcripts, collect
from pairmill.workflows.edits.settings import MAX_SECONDS

NO_WORD = "@"
_NOT_SCORED = "ignoretimesegmentinscoring"


def read_stm(file: TextFile) -> Transcripts:
    segments, records = [], []
    for number, line in file.records:
        place, fields = f"{file.name}, line {number}", line.split()
        if len(fields) < 5:
            raise InputError(f"{place}: STM has a recording, channel, speaker, start and end")
        start, end = (_seconds(field, place) for field in fields[3:5])
        # To sclite, anything that begins with "<" is the label, even <unk>.
        words = fields[6:] if fields[5:] and fields[5].startswith("<") else fields[5:]
        text = " ".join(word for word in words if word != NO_WORD)
        if ALTERNATIVES.search(line):
            raise InputError(f"{place}: STM's alternatives in braces are not read; choose one")
        id = None if _NOT_SCORED in text.lower().replace("_", "") else " ".join(fields[:5])
        segments.append(Segment(id, " ".join(fields[:2]), fields[2], start, end, text))
        if id:
            records.append((number, id, text))
    speakers = [segment.speaker for segment in segments if segment.id]
    side = collect(file.name, "stm", records)
    return replace(side, segments=segments, others={"speaker": speakers})


def read_ctm(file: TextFile) -> Transcripts:
    """Against a file without times, each recording is an utterance, or each of its channels."""
    segments = []
    for number, line in file.records:
        place, fields = f"{file.name}, line {number}", line.split()
        if len(fields) < 5:
            raise InputError(f"{place}: CTM has a recording, channel, start, duration and word")
        if fields[4].upper() == "<ALT_BEGIN>":
            raise InputError(f"{place}: CTM's alternatives are not read; choose one")
        start, duration = (_seconds(field, place) for field in fields[2:4])
        # A word counts where its middle lies, so that is all that is kept of its times.
        middle, word = start + duration / 2, "" if fields[4] == NO_WORD else fields[4]
        segments.append((start, Segment(None, " ".join(fields[:2]), "", middle, middle, word)))
    ordered = [segment for _, segment in sorted(segments, key=lambda entry: entry[0])]
    words: dict[str, list[str]] = {segment.channel: [] for _, segment in segments}
    for segment in ordered:
        words[segment.channel].append(segment.text)
    channels = Counter(channel.split()[0] for channel in words)
    ids = [it if channels[it.split()[0]] > 1 else it.split()[0] for it in words]
    texts = [" ".join(filter(None, spoken)) for spoken in words.values()]
    return Transcripts(file.name, texts, ids, "ctm", segments=ordered)


def _seconds(field: str, place: str) -> float:
    try:
        seconds = float(field)
    except ValueError:
        seconds = math.nan
    if not abs(seconds) < MAX_SECONDS:
        raise InputError(f"{place}: {field!r:.40} is not a time in seconds")
    return seconds
