"""A job's hits with what gives them meaning: real letters, and places in the queries as given."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pairmill.kernels.protein.model import Scoring, Step
from pairmill.kernels.ragged import gather, offsets_of, positions_in
from pairmill.pipeline.job import Result
from pairmill.pipeline.planning import split_weighted
from pairmill.workflows.protein.job.ranking import taken
from pairmill.workflows.protein.residues import ASCII_OF_CODE
from pairmill.workflows.protein.sequences import Sequences
from pairmill.workflows.protein.statistics import Statistics
from pairmill.workflows.protein.translation import FRAMES


@dataclass(frozen=True)
class Found:
    """`result` counts in `queries` and `targets`. The queries may be frames of `reads`."""

    result: Result
    queries: Sequences
    targets: Sequences
    scoring: Scoring
    statistics: Statistics | None
    reads: Sequences | None

    def __getitem__(self, name: str) -> np.ndarray:
        return self.result[name]

    def __len__(self) -> int:
        return len(self["query"])

    def sequences(self, side: str) -> Sequences:
        return self.queries if side == "query" else self.targets

    def lengths(self, side: str) -> np.ndarray:
        """In residues, as they were scored."""
        return self.sequences(side).data["lengths"][self[side]]

    def _reads(self, side: str) -> Sequences | None:
        return self.reads if side == "query" else None

    def numbers(self, side: str) -> np.ndarray:
        """Each row's sequence among those given, by which labels go."""
        return self[side] if self._reads(side) is None else self[side] // len(FRAMES)

    def given_lengths(self, side: str) -> np.ndarray:
        reads = self._reads(side)
        return self.lengths(side) if reads is None else reads.data["lengths"][self.numbers(side)]

    @cached_property
    def frames(self) -> np.ndarray:
        if self.reads is None:
            return np.ones(len(self), np.int32)
        return FRAMES[self["query"] % len(FRAMES)]

    def first(self, side: str) -> np.ndarray:
        """Where the alignment starts, from 1. On a read's other strand that is its greater end."""
        start = self[f"{side}_start"]
        return start + 1 if self._reads(side) is None else self._in_read(3 * start + 1)

    def last(self, side: str) -> np.ndarray:
        end = self[f"{side}_end"]
        return end if self._reads(side) is None else self._in_read(3 * end)

    def _in_read(self, in_frame: np.ndarray) -> np.ndarray:
        on_strand = in_frame + abs(self.frames) - 1
        return np.where(self.frames > 0, on_strand, self.given_lengths("query") + 1 - on_strand)

    def span(self, side: str) -> tuple[np.ndarray, np.ndarray]:
        """The start and stop of what is aligned, in the sequence as it was given."""
        first, last = self.first(side), self.last(side)
        if self._reads(side) is None:
            return first - 1, last
        is_forward = self.frames > 0
        return np.where(is_forward, first, last) - 1, np.where(is_forward, last, first)

    def share_of_length(self, field: str) -> np.ndarray:
        return 100 * self[field].astype(float) / np.maximum(self["length"], 1)

    def coverage(self, side: str) -> np.ndarray:
        start, stop = self.span(side)
        return 100 * (stop - start).astype(float) / np.maximum(self.given_lengths(side), 1)

    @cached_property
    def pair_offsets(self) -> np.ndarray:
        """A pair's rows are adjacent."""
        changes = np.diff([self.numbers("query"), self["target"]], prepend=-1, append=-1)
        return np.flatnonzero(changes.any(axis=0)) if len(self) else np.zeros(1, np.int64)

    def pair_coverage(self) -> np.ndarray:
        """The per cent of the query that any of its pair's rows aligns."""
        (start, stop), lengths = self.span("query"), self.given_lengths("query")
        firsts, counts = self.pair_offsets[:-1], np.diff(self.pair_offsets)
        shift = np.repeat(offsets_of(lengths[firsts])[:-1], counts)  # lays the pairs end to end
        order = np.lexsort((start, np.repeat(firsts, counts)))
        reached = np.maximum.accumulate(np.append(0, (stop + shift)[order]))
        gained = reached[1:] - np.maximum(reached[:-1], (start + shift)[order])
        covered = np.diff(offsets_of(gained)[self.pair_offsets])
        return 100 * np.repeat(covered, counts) / np.maximum(lengths, 1)

    @cached_property
    def path_offsets(self) -> np.ndarray:
        return offsets_of(self["length"])

    def along_path(self, side: str, per_residue: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The steps at which this side has a residue, and `per_residue` for those residues."""
        start, end = self[f"{side}_start"], self[f"{side}_end"]
        first = self.sequences(side).data["offsets"][self[side]] + start
        gap = Step.TARGET_ONLY if side == "query" else Step.QUERY_ONLY
        return self["steps"] != gap, gather(per_residue, first, end - start).values

    def letters(self, side: str) -> np.ndarray:
        present, codes = self.along_path(side, self.sequences(side).data["codes"])
        letters = np.full(len(present), ord("-"), np.uint8)
        letters[present] = ASCII_OF_CODE[codes]
        return letters

    def is_positive(self) -> np.ndarray:
        """For each step, whether it pairs letters that score above 0."""
        queries, paired = self.queries, self["steps"] == Step.PAIRED
        has_query, rows = self.along_path("query", queries.data["codes"])
        if queries.profile is not None:
            first = queries.data["offsets"][self["query"]] + self["query_start"]
            rows = positions_in(first, self["query_end"] - self["query_start"])
        has_target, codes = self.along_path("target", self.targets.data["codes"])
        table = self.scoring.matrix if queries.profile is None else queries.profile
        positive = np.zeros(len(paired), bool)
        positive[paired] = table[rows[paired[has_query]], codes[paired[has_target]]] > 0
        return positive

    def recounted(self) -> "Found":
        """With the identities and positives of the real letters, where the job saw masks."""
        is_equal = self.letters("query") == self.letters("target")
        marks = {"identities": is_equal, "positives": is_equal | self.is_positive()}
        counts = {
            name: np.diff(np.searchsorted(np.flatnonzero(marked), self.path_offsets))
            for name, marked in marks.items()
        }
        return replace(self, result=self.result | counts)

    def only(self, is_kept: np.ndarray) -> "Found":
        return replace(self, result=taken(self.result, is_kept))

    def batches(self, most: int) -> Iterator["Found"]:
        """Of whole pairs."""
        offsets = self.pair_offsets if len(self) > most else np.unique([0, len(self)])
        for pairs in split_weighted(offsets, most):
            start, stop = offsets[[pairs.start, pairs.stop]]
            result = {name: rows[start:stop] for name, rows in self.result.items()}
            if "steps" in result:
                result["steps"] = self["steps"][slice(*self.path_offsets[[start, stop]])]
            yield replace(self, result=result)
