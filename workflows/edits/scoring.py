"""The scores of paired transcripts, as users hold them. Pickles name this module."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, compress
from typing import Any

import numpy as np
import pyarrow as pa

from pairmill.kernels.ragged import Ragged, offsets_of
from pairmill.pipeline.errors import InputError, check_number, first_few
from pairmill.workflows.edits import bootstrap
from pairmill.workflows.edits.alignment import Steps, align
from pairmill.workflows.edits.settings import Settings
from pairmill.workflows.files.tables import Output, to_output

COUNT_COLUMNS = ("insertions", "deletions", "substitutions", "reference_length")
_ADDITIVE = (*COUNT_COLUMNS, "utterances", "wrong_utterances", "missing_hypotheses")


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
    speakers: Sequence[str] | None = None

    @property
    def errors(self) -> np.ndarray:
        return self.counts[:, :3].sum(axis=1)

    @property
    def lengths(self) -> np.ndarray:
        return self.counts[:, 3]

    @cached_property
    def steps(self) -> Steps:
        return align(self.references, self.hypotheses, self.vocabulary, self.settings.costs)

    def take(self, places: np.ndarray) -> "Scored":
        return replace(
            self,
            ids=[self.ids[place] for place in places],
            references=self.references.take(places),
            hypotheses=self.hypotheses.take(places),
            counts=self.counts[places],
            choices=None if self.choices is None else self.choices[places],
            speakers=self.speakers and [self.speakers[place] for place in places],
        )

    def table(self) -> pa.Table:
        columns = {"id": id_array(self.ids)}
        if self.speakers is not None:
            columns["speaker"] = pa.array(self.speakers, pa.string())
        if self.choices is not None:
            columns["choice"] = self.choices
        return pa.table(columns | _count_columns(self.counts))

    def speaker_table(self) -> pa.Table:
        if self.speakers is None:
            raise InputError("these utterances were scored without speakers=")
        sizes = Counter(self.speakers)
        columns = {"speaker": pa.array(sizes, pa.string()), "utterances": [*sizes.values()]}
        return pa.table(columns | _count_columns(_summed(self.counts, self.speakers)))


def _count_columns(counts: np.ndarray) -> dict[str, Any]:
    errors, lengths = counts[:, :3].sum(axis=1), counts[:, 3]
    rates = pa.array(errors / np.maximum(lengths, 1), mask=lengths == 0)
    return dict(zip(COUNT_COLUMNS, counts.T, strict=True)) | {"errors": errors, "error_rate": rates}


def _summed(values: np.ndarray, speakers: Sequence[str] | None) -> np.ndarray:
    """A row for each speaker, in the order that they first speak, or else for each utterance."""
    if speakers is None:
        return values
    numbers = {speaker: number for number, speaker in enumerate(dict.fromkeys(speakers))}
    sums = np.zeros((len(numbers), *values.shape[1:]), np.int64)
    np.add.at(sums, np.fromiter(map(numbers.__getitem__, speakers), np.int64), values)
    return sums


def _resampled(
    errors: np.ndarray, lengths: np.ndarray, speakers: Sequence[str] | None, samples: int, seed: int
) -> np.ndarray:
    sums = _summed(errors, speakers), _summed(lengths, speakers)
    return bootstrap.resampled_rates(*sums, samples, seed)


def _joined(parts: Sequence[Scored]) -> Scored:
    """Positions count on from one part to the next; other ids stay as they are."""
    if len(parts) == 1:
        return parts[0]
    vocabulary = list(dict.fromkeys(chain.from_iterable(part.vocabulary for part in parts)))
    numbers = {unit: number for number, unit in enumerate(vocabulary)}
    renumberings = [np.array([numbers[it] for it in part.vocabulary], np.int32) for part in parts]

    def units(sides: Sequence[Ragged]) -> Ragged:
        values = [new[side.values] for new, side in zip(renumberings, sides, strict=True)]
        lengths = np.concatenate([side.lengths for side in sides])
        return Ragged(np.concatenate(values), offsets_of(lengths))

    ids: Sequence[Any] = [id for part in parts for id in part.ids]
    if all(isinstance(part.ids, range) for part in parts):
        ids = range(ids[0], ids[0] + len(ids))
    choices = [part.choices for part in parts if part.choices is not None]
    return Scored(
        ids,
        units([part.references for part in parts]),
        units([part.hypotheses for part in parts]),
        vocabulary,
        np.concatenate([part.counts for part in parts]),
        parts[0].settings,
        sum(part.missing for part in parts),
        np.concatenate(choices) if len(choices) == len(parts) else None,
        [speaker for part in parts for speaker in part.speakers or ()] or None,
    )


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
    _later: tuple[Scored, ...] = field(default=(), repr=False, compare=False)  # in a sum

    @cached_property
    def _whole(self) -> Scored:
        return _joined([self._scored, *self._later])

    @cached_property
    def table(self) -> Any:
        """A row for each utterance, in the reference's order."""
        return to_output(self._whole.table(), self._output)

    def by_speaker(self) -> Any:
        """A row for each speaker, in the order that they first speak."""
        return to_output(self._whole.speaker_table(), self._output)

    def alignments(self) -> Any:
        """A row for each step of each alignment: id, operation, reference and hypothesis."""
        return to_output(self._whole.steps.table(id_array(self._whole.ids)), self._output)

    def confusions(self, *, top: int | None = None) -> Any:
        """Each distinct error with its count, the commonest first."""
        if top is not None:
            check_number("top", top, 0)
        return to_output(self._whole.steps.confusions().slice(0, top), self._output)

    def interval(
        self, *, confidence: float = 0.95, samples: int = 10_000, seed: int = 0
    ) -> tuple[float, float]:
        """A bootstrap interval for the rate. It resamples speakers if known, or else utterances."""
        whole = self._whole
        rates = _resampled(whole.errors, whole.lengths, whole.speakers, samples, seed)
        low, high = bootstrap.normal_interval(rates, confidence)
        return max(low, 0.0), high

    def __add__(self, other: "ErrorRate | int") -> "ErrorRate":
        """The result of scoring both sets of utterances at once. 0 adds nothing, as in `sum`."""
        if not isinstance(other, ErrorRate):
            return self if isinstance(other, int) and other == 0 else NotImplemented
        if not (self.utterances and other.utterances):
            return self if self.utterances else other
        if (mine := _kind(self._scored)) != (theirs := _kind(other._scored)):
            raise InputError(f"a rate {mine} and one {theirs} do not add up")
        parts = [self._scored, *self._later]
        for part in (other._scored, *other._later):
            parts.append(part)
            # Each part stays over twice the next, so a long loop copies little and holds few.
            while len(parts) > 1 and len(parts[-2].ids) <= 2 * len(parts[-1].ids):
                parts[-2:] = [_joined(parts[-2:])]
        sums = [getattr(self, name) + getattr(other, name) for name in _ADDITIVE]
        return _rate(sums, parts, self._output)

    __radd__ = __add__


def _kind(scored: Scored) -> str:
    speakers = "without" if scored.speakers is None else "with"
    return f"of {scored.settings.unit}s, at {scored.settings.costs}'s costs, {speakers} speakers"


def totals(scored: Scored, output: Output) -> ErrorRate:
    utterances = [len(scored.counts), int(np.count_nonzero(scored.errors)), scored.missing]
    return _rate(scored.counts.sum(axis=0).tolist() + utterances, [scored], output)


def _rate(sums: Sequence[int], parts: Sequence[Scored], output: Output) -> ErrorRate:
    """`sums` are the fields that `_ADDITIVE` names."""
    insertions, deletions, substitutions, length, utterances, wrong, missing = sums
    errors = insertions + deletions + substitutions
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
        missing_hypotheses=missing,
        _scored=parts[0],
        _output=output,
        _later=tuple(parts[1:]),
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
    """A paired bootstrap of two systems that were scored against the same references.

    It resamples speakers if either result has them, or else utterances.
    """
    if not (isinstance(first, ErrorRate) and isinstance(second, ErrorRate)):
        raise InputError("compare takes two results of wer, cer or oracle")
    one, other = first._whole, second._whole
    order = _places_in(other.ids, one.ids)
    if unequal := list(compress(one.ids, one.lengths != other.lengths[order])):
        raise InputError(f"the systems' references differ in length for {first_few(unequal)}")
    change = other.errors[order] - one.errors
    theirs = other.speakers and [other.speakers[place] for place in order]
    if one.speakers and theirs and list(one.speakers) != theirs:
        raise InputError("the two systems were scored with different speakers")
    differences = _resampled(change, one.lengths, one.speakers or theirs, samples, seed)
    low, high = bootstrap.normal_interval(differences, confidence)
    observed = int(change.sum()) / first.reference_length
    return Comparison(observed, low, high, float(np.mean(differences < 0)))


def _places_in(ids: Sequence[Any], wanted: Sequence[Any]) -> np.ndarray:
    if list(ids) == list(wanted):
        return np.arange(len(ids))
    places = {id: place for place, id in enumerate(ids)}
    if unshared := set(wanted) ^ set(places):
        raise InputError(f"only one system has the ids {first_few(sorted(map(str, unshared)))}")
    if not len(ids) == len(wanted) == len(places):
        raise InputError("ids repeat in these sums, so their terms must come in the same order")
    return np.array([places[id] for id in wanted], np.int64)
