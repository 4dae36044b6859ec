"""Turning text into the numbers that kernels compare."""

import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import count, pairwise

import numpy as np

from pairmill.kernels.ragged import Ragged, offsets_of
from pairmill.pipeline.errors import InputError
from pairmill.workflows.edits.settings import MAX_LENGTH, Settings


@dataclass(frozen=True)
class Encoded:
    """Groups of texts as ragged numbers, each of which indexes `vocabulary`."""

    groups: list[Ragged]
    vocabulary: list[str]


class _Translation(dict[int, str | None]):
    """A table for `str.translate` that fills itself."""

    def __init__(self, rule: Callable[[str], str | None]) -> None:
        self._rule = rule

    def __missing__(self, code: int) -> str | None:
        self[code] = self._rule(chr(code))
        return self[code]


_WITHOUT_PUNCTUATION = _Translation(lambda it: None if unicodedata.category(it)[0] == "P" else it)
_LETTERS_AND_DIGITS = _Translation(lambda it: it if it.isalnum() else " ")


def letters_and_digits(text: str) -> str:
    """In lower case, with a space for anything else: what RapidFuzz's `default_process` gives."""
    return text.translate(_LETTERS_AND_DIGITS).strip().lower()


def applied(name: str, function: Callable[[str], str], text: str) -> str:
    if not isinstance(made := function(text), str):
        raise InputError(f"{name} made {made!r:.40} of {text!r:.40}, and not a string")
    return made


@cache
def _whispers(name: str) -> Callable[[str], str]:
    try:
        from whisper_normalizer.basic import BasicTextNormalizer
        from whisper_normalizer.english import EnglishTextNormalizer
    except ImportError as error:
        raise InputError(f"the normalizer {name!r} needs pairmill[whisper]") from error
    return {"basic": BasicTextNormalizer, "english": EnglishTextNormalizer}[name]()


def normalised(text: str, settings: Settings) -> str:
    if (chosen := settings.normalizer) is not None:
        function = chosen if callable(chosen) else _whispers(chosen)
        text = applied("normalizer", function, unicodedata.normalize("NFC", text))
    if settings.lowercase:
        text = text.lower()
    if settings.remove_punctuation:
        text = " ".join(text.translate(_WITHOUT_PUNCTUATION).split())
    if settings.ignore_spaces:
        text = "".join(text.split())
    return unicodedata.normalize("NFC", text).strip()


def encode(groups: Sequence[Sequence[str]], settings: Settings) -> Encoded:
    cleaned = [[normalised(text, settings) for text in group] for group in groups]
    return encode_words(cleaned) if settings.unit == "word" else encode_characters(cleaned)


def encode_words(groups: Sequence[Sequence[str]]) -> Encoded:
    numbers: defaultdict[str, int] = defaultdict(count().__next__)
    encoded = []
    for group in groups:
        values, offsets = array("i"), array("q", [0])
        for text in group:
            values.extend(map(numbers.__getitem__, text.split()))
            offsets.append(len(values))
        encoded.append(Ragged(np.asarray(values), np.asarray(offsets)))
    return Encoded(encoded, list(numbers))


def encode_characters(groups: Sequence[Sequence[str]]) -> Encoded:
    """The numbers have the smallest unsigned type that holds them."""
    whole = "".join("".join(group) for group in groups)
    if whole.isascii():
        codes = np.frombuffer(whole.encode(), np.uint8)
    else:
        codes = np.frombuffer(whole.encode("utf-32-le", "surrogatepass"), "<u4")
    present = np.zeros(int(codes.max(initial=0)) + 1, bool)
    present[codes] = True
    used = np.flatnonzero(present)
    numbers = np.zeros(len(present), np.min_scalar_type(max(len(used) - 1, 0)))
    numbers[used] = np.arange(len(used))
    lengths = np.concatenate([np.fromiter(map(len, group), np.int64) for group in groups])
    everything = Ragged(numbers[codes], offsets_of(lengths))
    bounds = offsets_of(np.array([len(group) for group in groups])).tolist()
    parts = [everything.part(range(start, stop)) for start, stop in pairwise(bounds)]
    return Encoded(parts, list(map(chr, used.tolist())))


def check_size(
    name: str, texts: Ragged, labels: Sequence[object], unit: str, limit: int = MAX_LENGTH
) -> None:
    for index in np.flatnonzero(texts.lengths > limit)[:1]:
        size = f"{texts.lengths[index]:,} {unit}s"
        raise InputError(f"{name} {labels[index]} has {size}; the limit is {limit:,}")
