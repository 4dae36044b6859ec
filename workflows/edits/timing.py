"""Giving each segment of an STM reference its share of a timed hypothesis, as sclite does."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from pairmill.pipeline.errors import InputError, first_few, warn
from pairmill.workflows.edits.ids import respelled
from pairmill.workflows.edits.read.transcripts import Segment, Transcripts


def share_out(
    reference: Transcripts, hypothesis: Transcripts, lowercase: bool
) -> tuple[list[str], int]:
    """A text for each scored segment, and how many lie in channels that the hypothesis lacks."""
    if reference.format != "stm" or hypothesis.format not in ("stm", "ctm"):
        stm, other = sorted((reference, hypothesis), key=lambda side: side.format != "stm")
        raise InputError(
            f"{stm.name} is STM, which pairs by time, but {other.name} is not; "
            "the reference must be STM, and the hypothesis STM or CTM"
        )
    wanted, found = _by_channel(reference.segments), _by_channel(hypothesis.segments)
    found = dict(zip(respelled(list(found), list(wanted), lowercase), found.values(), strict=True))
    if unknown := [channel for channel in found if channel not in wanted]:
        raise InputError(
            f"recordings or channels missing from {reference.name}: {first_few(unknown)}; "
            f"it has {first_few(wanted)}"
        )
    if silent := [channel for channel in wanted if channel not in found]:
        warn(f"{hypothesis.name} has no words for {first_few(silent)}; they count as deletions")
    texts: dict[str | None, str] = {}
    recut = []
    for channel, segments in wanted.items():
        segments.sort(key=lambda segment: segment.start)
        heard = found.get(channel, [])
        if hypothesis.format == "ctm":
            shares = _by_time(segments, [(word.start, word.text) for word in heard])
        elif (same := _by_segment(segments, heard)) is not None:
            shares = same
        else:
            shares = _by_time(segments, sorted(_spread(heard), key=lambda word: word[0]))
            recut.append(channel)
        texts.update(zip((segment.id for segment in segments), shares, strict=True))
    if recut:
        warn(
            f"{hypothesis.name} cuts {first_few(recut)} into other segments than the reference, "
            "so its words are spread evenly over their segments' times; CTM would be exact"
        )
    missing = sum(bool(segment.id) for channel in silent for segment in wanted[channel])
    return [texts[segment.id] for segment in reference.segments if segment.id], missing


def _by_channel(segments: Iterable[Segment]) -> dict[str, list[Segment]]:
    grouped = defaultdict(list)
    for segment in segments:
        grouped[segment.channel].append(segment)
    return dict(grouped)


def _by_time(segments: Sequence[Segment], words: Sequence[tuple[float, str]]) -> list[str]:
    """Each segment takes the next words that precede its end, and the last takes the rest."""
    shares, taken = [], 0
    for segment in segments[:-1]:
        first, end = taken, float(np.float32(segment.end))  # sclite's rounding decides ties
        while taken < len(words) and words[taken][0] < end:
            taken += 1
        shares.append(words[first:taken])
    return [" ".join(word for _, word in share if word) for share in (*shares, words[taken:])]


def _by_segment(segments: Sequence[Segment], heard: Sequence[Segment]) -> list[str] | None:
    """The texts that have the segments' own times, or None if some text has other times."""
    places = defaultdict(list)
    for place, segment in enumerate(segments):
        places[segment.start, segment.end].append(place)
    shares = [""] * len(segments)
    for segment in filter(lambda it: it.id, heard):
        if not (free := places[segment.start, segment.end]):
            return None
        place = next((at for at in free if segments[at].speaker == segment.speaker), free[0])
        free.remove(place)
        shares[place] = segment.text
    return shares


def _spread(segments: Iterable[Segment]) -> Iterator[tuple[float, str]]:
    for segment in filter(lambda it: it.id, segments):
        words = segment.text.split()
        for place, word in enumerate(words):
            yield segment.start + (segment.end - segment.start) * (place + 0.5) / len(words), word
