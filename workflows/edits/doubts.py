"""Warnings about scores that are well defined, but surely not what was meant."""

import re
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from pairmill.pipeline.errors import first_few, warn
from pairmill.workflows.edits.scoring import Scored

SAMPLE_TEXTS = 2000
_PLACEHOLDERS = {"nan", "NaN", "NA", "<NA>", "N/A", "#N/A", "None", "null", "NULL"}
_MARKUP = {
    "Whisper's special tokens": re.compile(r"<\|[\w.]+\|>"),
    "the brackets and quotes of a list": re.compile(r"""^\s*\[['"].*['"]\]\s*$"""),
}


def doubt(scored: Scored, references: Sequence[str], hypotheses: Sequence[str]) -> None:
    """The texts are those that were scored, before they were normalised."""
    for role, texts, others in [
        ("reference", references, hypotheses),
        ("hypothesis", hypotheses, references),
    ]:
        _doubt_placeholders(role, texts, others, scored.ids)
        if scored.settings.normalizer is None:
            _doubt_markup(role, texts, scored.ids)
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


def _doubt_markup(role: str, texts: Sequence[str], ids: Sequence[Any]) -> None:
    for markup, pattern in _MARKUP.items():
        if marked := list(compress(ids, map(pattern.search, texts[:SAMPLE_TEXTS]))):
            warn(f"{role} {marked[0]} has {markup}, which are not speech")


def _case_explains(scored: Scored) -> bool:
    """Judged without aligning again, from how many more units the sides would have in common."""
    numbers: dict[str, int] = {}
    folded = np.array([numbers.setdefault(it.lower(), len(numbers)) for it in scored.vocabulary])
    sides = scored.references.values, scored.hypotheses.values

    def shared(first: np.ndarray, second: np.ndarray) -> int:
        counts = (np.bincount(side, minlength=len(folded)) for side in (first, second))
        return int(np.minimum(*counts).sum())

    return 2 * (shared(*(folded[side] for side in sides)) - shared(*sides)) > scored.errors.sum()
