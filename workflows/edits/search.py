"""Strings that are ready to be compared, and the jobs and results of comparing them."""

import math
import operator
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import get_args

import numpy as np

from pairmill.kernels.edits.scorers import SCORERS
from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.errors import InputError, check_choice, check_number, first_few, warn
from pairmill.pipeline.job import Result
from pairmill.pipeline.planning import Tile
from pairmill.workflows.edits.job import FindNearest, FindWithin, MeasureDistances
from pairmill.workflows.edits.settings import (
    MAX_LENGTH,
    MAX_SIMILAR_LENGTH,
    Processor,
    ScorerName,
)
from pairmill.workflows.edits.text import applied, check_size, encode_characters, letters_and_digits

_HIGHEST = {"levenshtein": math.inf, "ratio": 100, "token_sort_ratio": 100, "jaro_winkler": 1}


@dataclass(frozen=True)
class Search:
    """`every_pair` is the job that scores all of them. With `itself`, both sides are one set."""

    every_pair: MeasureDistances
    itself: bool

    @classmethod
    def of(
        cls,
        sides: Sequence[tuple[str, Sequence[str]]],
        scorer: ScorerName,
        processor: Processor | None,
    ) -> "Search":
        """`sides` holds the queries and perhaps other targets, with their names for messages."""
        groups = [_processed(name, texts, processor) for name, texts in sides]
        if scorer == "token_sort_ratio":
            groups = [[" ".join(sorted(text.split())) for text in group] for group in groups]
        encoded = encode_characters(groups)
        limit = MAX_LENGTH if scorer == "levenshtein" else MAX_SIMILAR_LENGTH
        for (name, _), group in zip(sides, encoded.groups, strict=True):
            check_size(f"{name}: string", group, range(len(group)), "character", limit)
        data = [Dataset(values=group.values, offsets=group.offsets) for group in encoded.groups]
        longest = max(int(group.lengths.max(initial=0)) for group in encoded.groups)
        measured = scorer.removeprefix("token_sort_")
        job = MeasureDistances(data[0], data[-1], len(encoded.vocabulary), longest, scorer=measured)
        return cls(job, itself=len(sides) == 1)

    @property
    def shape(self) -> tuple[int, int]:
        job = self.every_pair
        return len(job.queries["offsets"]) - 1, len(job.targets["offsets"]) - 1

    @property
    def candidates(self) -> int:
        """How many matches a query could have."""
        return max(self.shape[1] - self.itself, 0)

    def job(self, k: int | None, cutoff: float | None) -> MeasureDistances:
        """Its results go through a `Selection`."""
        fields = vars(self.every_pair)
        if k is None and cutoff is not None:
            return FindWithin(**fields, cutoff=float(cutoff))
        return FindNearest(**fields, k=int(k or 0) + self.itself)

    def selection(self, cutoff: float | None) -> "Selection":
        return Selection(self.every_pair.scorer, cutoff, self.itself)


def check_choices(
    scorer: ScorerName, processor: Processor | None, k: int | None = 1, cutoff: float | None = None
) -> None:
    check_choice("scorer", scorer, get_args(ScorerName))
    if not (processor is None or callable(processor)):
        check_choice("processor", processor, ["default"])
    if cutoff is not None:
        check_number(f"the cutoff of {scorer}", cutoff, 0, _HIGHEST[scorer], whole=False)
        if _HIGHEST[scorer] == 100 and 0 < cutoff < 1:
            warn(f"{scorer} runs from 0 to 100, so a cutoff of {cutoff} keeps nearly every pair")
    if k is not None:
        check_number("k", k, 1)
    elif cutoff is None:
        raise InputError("k=None gives every pair within a cutoff, so it needs cutoff=")


def _processed(name: str, given: Sequence[str], processor: Processor | None) -> list[str]:
    texts = [unicodedata.normalize("NFC", text) for text in given]
    if processor is None:
        return texts
    if callable(processor):
        made = [applied("processor", processor, text) for text in texts]
    else:
        made = list(map(letters_and_digits, texts))
    if lost := [repr(text) for text in compress(texts, map(operator.not_, made)) if text.strip()]:
        warn(f"{name}: the processor leaves nothing of {first_few(lost)}; empty strings all match")
    return made


@dataclass(frozen=True)
class Selection:
    """Which of a job's finds are reported. It is small enough to travel with a writer."""

    scorer: str
    cutoff: float | None
    itself: bool

    def nearest(self, tile: Tile, found: Result) -> tuple[Tile, Result]:
        """A search of one set has found one neighbour too many: the string itself."""
        if not self.itself:
            return tile, found
        others = found["indices"] != np.arange(tile.rows.start, tile.rows.stop)[:, None]
        others[others.all(axis=1), -1] = False  # earlier duplicates crowded it out
        return tile, {name: array[others].reshape(len(others), -1) for name, array in found.items()}

    def pairs(self, tile: Tile, found: Result) -> tuple[Tile, Result]:
        """Flat `rows`, `indices` and `distances`, from either job."""
        if "rows" not in found:
            _, best = self.nearest(tile, found)
            rows = np.arange(tile.rows.start, tile.rows.stop).repeat(best["indices"].shape[1])
            found = {"rows": rows} | {name: array.ravel() for name, array in best.items()}
        kept = (found["rows"] != found["indices"]) | (not self.itself)
        if self.cutoff is not None:
            kept &= SCORERS[self.scorer].reaches(found["distances"], self.cutoff)
        return tile, {name: array[kept] for name, array in found.items()}
