"""Warnings about scores that are well defined, but surely not what was meant."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from pairmill.pipeline.errors import first_few, warn
from pairmill.workflows.edits.read.detection import mostly
from pairmill.workflows.edits.scoring import Scored
from pairmill.workflows.edits.settings import Settings
from pairmill.workflows.edits.text import normalised

SAMPLE_TEXTS = 2000
_PLACEHOLDERS = {"nan", "NaN", "NA", "<NA>", "N/A", "#N/A", "None", "null", "NULL"}
_MARKUP = {
    "Whisper's special tokens": re.compile(r"<\|[\w.]+\|>"),
    "the brackets and quotes of a list": re.compile(r"""^\s*\[['"].*['"]\]\s*$"""),
    "a decoder's marks for start, end or padding": re.compile("</s>|<eos>|<sos/eos>|<pad>"),
}
_SUBWORDS = re.compile(r"▁|\w@@ ")  # SentencePiece's, and subword-nmt's
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u4e00-\u9fff]{4}")  # Thai, Lao, kana, Han


def doubt(scored: Scored, references: Sequence[str], hypotheses: Sequence[str]) -> None:
    """The texts are those that were scored, before they were normalised."""
    for role, texts, others in [
        ("reference", references, hypotheses),
        ("hypothesis", hypotheses, references),
    ]:
        _doubt_placeholders(role, texts, others, scored.ids)
        _doubt_markup(role, texts[:SAMPLE_TEXTS], others[:SAMPLE_TEXTS], scored)
    if scored.settings.unit == "word" and _are_unspaced(references[:SAMPLE_TEXTS], scored.lengths):
        warn("most references have no spaces, so each is one word; --cer scores characters")
    if 2 * scored.errors.sum() >= scored.lengths.sum() > 0 and _case_explains(scored):
        warn("most errors differ only in letter case; --lowercase ignores that")


def _doubt_placeholders(
    role: str, texts: Sequence[str], others: Sequence[str], ids: Sequence[Any]
) -> None:
    unfilled = [
        f"{id} ({text})"
        for id, text, other in zip(ids, texts, others, strict=True)
        if text in _PLACEHOLDERS and text.lower() not in other.lower()
    ]
    if unfilled:
        warn(f"a mark for a missing {role} is scored as a word in {first_few(unfilled)}")


def _doubt_markup(role: str, texts: Sequence[str], others: Sequence[str], scored: Scored) -> None:
    patterns = dict(_MARKUP)
    if not any(map(_SUBWORDS.search, others)):  # on both sides, they are the units meant
        patterns["the marks of subword pieces"] = _SUBWORDS
    for markup, pattern in patterns.items():
        for id, text in zip(scored.ids, texts, strict=False):
            if pattern.search(text) and not _is_cleaned(text, pattern, scored.settings):
                warn(f"{role} {id} has {markup}, which are not speech")
                break


def _is_cleaned(text: str, markup: re.Pattern[str], settings: Settings) -> bool:
    """Whisper's normalizers delete whatever is in brackets, and so all of a printed list."""
    if settings.normalizer is None:
        return False
    left = normalised(text, settings)
    return not markup.search(left) if left else not text.lstrip().startswith("[")


def _are_unspaced(texts: Sequence[str], words: np.ndarray) -> bool:
    return mostly([n == 1 and _UNSPACED.search(it) for it, n in zip(texts, words, strict=False)])


def _case_explains(scored: Scored) -> bool:
    """Judged without aligning again, from how many more units the sides would have in common."""
    numbers: dict[str, int] = {}
    folded = np.array([numbers.setdefault(it.lower(), len(numbers)) for it in scored.vocabulary])
    sides = scored.references.values, scored.hypotheses.values

    def shared(first: np.ndarray, second: np.ndarray) -> int:
        counts = (np.bincount(side, minlength=len(folded)) for side in (first, second))
        return int(np.minimum(*counts).sum())

    return 2 * (shared(*(folded[side] for side in sides)) - shared(*sides)) > scored.errors.sum()
