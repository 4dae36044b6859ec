"""The scores of paired transcripts, as users hold them. Pickles name this module."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa

from pairmill.kernels.ragged import Ragged
from pairmill.pipeline.errors import InputError, check_number, first_few
from pairmill.workflows.edits import bootstrap
from pairmill.workflows.edits.alignment import Steps, align
from pairmill.workflows.edits.settings import Settings
from pairmill.workflows.files.tables import Output, to_output

COUNT_COLUMNS = ("insertions", "deletions", "substitutions", "reference_length")


@dataclass(frozen=True)
class Scored:
    """Each utterance's units and counts. `choices` are places in n-best lists."""

    ids: Sequence[Any]
    references: Ragged
    hypotheses: Ragged
    vocabulary: list[str]
    counts: np.ndarray
    settings: Settings
    missing: int
    choices: np.ndarray | None = None

    @property
    def errors(self) -> np.ndarray:
        return self.counts[:, :3].sum(axis=1)

    @property
    def lengths(self) -> np.ndarray:
        return self.counts[:, 3]

    @cached_property
    def steps(self) -> Steps:
        return align(self.references, self.hypotheses, self.vocabulary, self.settings.costs)

    def table(self) -> pa.Table:
        columns = {"id": id_array(self.ids)}
        if self.choices is not None:
            columns["choice"] = self.choices
        columns |= dict(zip(COUNT_COLUMNS, self.counts.T, strict=True))
        rates = pa.array(self.errors / np.maximum(self.lengths, 1), mask=self.lengths == 0)
        return pa.table(columns | {"errors": self.errors, "error_rate": rates})


def id_array(ids: Sequence[Any]) -> pa.Array:
    integral = all(isinstance(id, int | np.integer) and abs(int(id)) < 2**63 for id in ids)
    return pa.array(ids, pa.int64()) if integral else pa.array(map(str, ids), pa.string())


@dataclass(frozen=True)
class ErrorRate:
    """Totals over a corpus. A rate is a fraction, and is None where it would divide by zero."""

    insertions: int
    deletions: int
    substitutions: int
    reference_length: int
    errors: int
    error_rate: float | None
    utterances: int
    wrong_utterances: int
    sentence_error_rate: float | None
    missing_hypotheses: int
    _scored: Scored = field(repr=False, compare=False)
    _output: Output = field(repr=False, compare=False)

    @cached_property
    def table(self) -> Any:
        """A row for each utterance, in the reference's order."""
        return to_output(self._scored.table(), self._output)

    def alignments(self) -> Any:
        """A row for each step of each alignment: id, operation, reference and hypothesis."""
        return to_output(self._scored.steps.table(id_array(self._scored.ids)), self._output)

    def confusions(self, *, top: int | None = None) -> Any:
        """Each distinct error with its count, the commonest first."""
        if top is not None:
            check_number("top", top, 0)
        return to_output(self._scored.steps.confusions().slice(0, top), self._output)

    def interval(
        self, *, confidence: float = 0.95, samples: int = 10_000, seed: int = 0
    ) -> tuple[float, float]:
        """A bootstrap interval for the error rate, from resampling whole utterances."""
        rates = bootstrap.resampled_rates(self._scored.errors, self._scored.lengths, samples, seed)
        low, high = bootstrap.normal_interval(rates, confidence)
        return max(low, 0.0), high


def totals(scored: Scored, output: Output) -> ErrorRate:
    insertions, deletions, substitutions, length = scored.counts.sum(axis=0).tolist()
    errors, utterances = insertions + deletions + substitutions, len(scored.counts)
    wrong = int(np.count_nonzero(scored.errors))
    return ErrorRate(
        insertions=insertions,
        deletions=deletions,
        substitutions=substitutions,
        reference_length=length,
        errors=errors,
        error_rate=errors / length if length else None,
        utterances=utterances,
        wrong_utterances=wrong,
        sentence_error_rate=wrong / utterances if utterances else None,
        missing_hypotheses=scored.missing,
        _scored=scored,
        _output=output,
    )


@dataclass(frozen=True)
class Comparison:
    """The second system's error rate minus the first's, with a bootstrap interval.

    `probability_of_improvement` is the share of resamples in which the second has fewer errors.
    """

    difference: float
    low: float
    high: float
    probability_of_improvement: float


def compare(
    first: ErrorRate,
    second: ErrorRate,
    *,
    confidence: float = 0.95,
    samples: int = 10_000,
    seed: int = 0,
) -> Comparison:
    """A paired bootstrap of two systems that were scored against the same references."""
    if not (isinstance(first, ErrorRate) and isinstance(second, ErrorRate)):
        raise InputError("compare takes two results of wer, cer or oracle")
    one, other = first._scored, second._scored
    places = {id: place for place, id in enumerate(other.ids)}
    if unshared := set(one.ids) ^ set(places):
        raise InputError(f"only one system has the ids {first_few(sorted(map(str, unshared)))}")
    order = np.array([places[id] for id in one.ids], np.int64)
    if unequal := list(compress(one.ids, one.lengths != other.lengths[order])):
        raise InputError(f"the systems' references differ in length for {first_few(unequal)}")
    change = other.errors[order] - one.errors
    differences = bootstrap.resampled_rates(change, one.lengths, samples, seed)
    low, high = bootstrap.normal_interval(differences, confidence)
    observed = int(change.sum()) / first.reference_length
    return Comparison(observed, low, high, float(np.mean(differences < 0)))
