"""Choosing from n-best lists: with the reference (the oracle), or without it (least Bayes risk)."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from pairmill.kernels.edits.sequences import Markers
from pairmill.kernels.ragged import Ragged, offsets_of
from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.errors import InputError, first_few
from pairmill.pipeline.options import RunOptions
from pairmill.pipeline.run import concatenate, run
from pairmill.workflows.edits.counting import as_sequences, count, score
from pairmill.workflows.edits.doubts import doubt
from pairmill.workflows.edits.gathering import from_object
from pairmill.workflows.edits.ids import respelled
from pairmill.workflows.edits.job import WeighRisks, sequences
from pairmill.workflows.edits.pairing import Paired, check_strings
from pairmill.workflows.edits.read import read_transcripts
from pairmill.workflows.edits.read.transcripts import Source, Transcripts
from pairmill.workflows.edits.scoring import Scored
from pairmill.workflows.edits.settings import MAX_LIST, Settings
from pairmill.workflows.edits.text import check_size, encode
from pairmill.workflows.files.names import PathLike


def group_by_utterance(entries: Transcripts) -> Transcripts:
    """Lists from ids that are numbered as Kaldi's lattice-to-nbest does: utt-1, utt-2 and so on."""
    if entries.ids is None or entries.numbered:
        raise InputError(f"{entries.name}: n-best lists need ids, such as utt-1 and utt-2")
    lists = defaultdict(list)
    for id, text in zip(entries.ids, entries.texts, strict=True):
        utterance, _, rank = str(id).rpartition("-")
        if not (utterance and rank.isdecimal() and len(rank) < 10):
            raise InputError(f"{entries.name}: the id {id} does not end in a rank, as utt-1 does")
        lists[utterance].append((int(rank), id, text))
    texts = [[text for *_, text in sorted(ranked)] for ranked in lists.values()]
    return Transcripts(entries.name, texts, list(lists), entries.format)


def read_lists(path: PathLike) -> Transcripts:
    [entries] = read_transcripts([Source(path, "hypothesis")], Settings(), keyed=True)
    return group_by_utterance(entries)


def as_lists(outer: Transcripts) -> Transcripts:
    """Checks that each utterance has a list where a text would be."""
    lists = []
    for id, entries in zip(outer.labels, outer.texts, strict=True):
        place = f"{outer.name}[{id!r}]"
        if isinstance(entries, str):
            raise InputError(f"{place} is a string, not a list")
        lists.append(from_object(place, entries).texts)
    without_ids = outer.without_ids and as_lists(outer.without_ids)
    return replace(outer, texts=lists, without_ids=without_ids)


def _flattened(lists: Sequence[Sequence[Any]], ids: Sequence[Any]) -> tuple[list[str], np.ndarray]:
    """The hypotheses, and the offsets of their lists."""
    for id, entries in zip(ids, lists, strict=True):
        if not 1 <= len(entries) <= MAX_LIST:
            raise InputError(f"{id} has {len(entries):,} hypotheses, not 1 to {MAX_LIST:,}")
        check_strings(f"nbest[{id!r}]", entries, range(len(entries)))
    return list(chain.from_iterable(lists)), offsets_of(np.fromiter(map(len, lists), np.int64))


def _owners(offsets: np.ndarray) -> np.ndarray:
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def _check_sizes(hypotheses: Ragged, ids: Sequence[Any], offsets: np.ndarray, unit: str) -> None:
    owners = [ids[owner] for owner in _owners(offsets).tolist()]
    check_size("a hypothesis for", hypotheses, owners, unit)


def _least(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The index of each list's smallest value; ties go to the earlier."""
    return np.lexsort((values, _owners(offsets)))[offsets[:-1]]


def score_oracle(paired: Paired, settings: Settings, options: RunOptions) -> Scored:
    check_strings("reference", paired.references, paired.ids)
    texts, offsets = _flattened(paired.hypotheses, paired.ids)
    encoded = encode([paired.references, texts], settings)
    references, hypotheses = encoded.groups
    check_size("reference", references, paired.ids, settings.unit)
    _check_sizes(hypotheses, paired.ids, offsets, settings.unit)
    owners = _owners(offsets)
    repeated = sequences(references.values, references.offsets[owners], references.lengths[owners])
    counts = count(repeated, as_sequences(hypotheses), settings.costs, Markers(), options)
    best = _least(counts[:, :3].sum(axis=1), offsets)
    scored = Scored(
        paired.ids,
        references,
        hypotheses.take(best),
        encoded.vocabulary,
        counts[best],
        settings,
        paired.missing,
        choices=best - offsets[:-1],
        speakers=paired.speakers,
    )
    doubt(scored, paired.references, [texts[place] for place in best])
    return scored


def choose_by_risk(
    nbest: Transcripts,
    scores: Transcripts | None,
    scale: float,
    settings: Settings,
    options: RunOptions,
) -> tuple[np.ndarray, np.ndarray]:
    """Each list's choice, and its expected number of errors."""
    texts, offsets = _flattened(nbest.texts, nbest.labels)
    owners, sizes = _owners(offsets), np.diff(offsets)
    logs = np.zeros(len(texts)) if scores is None else _log_weights(nbest, scores, scale)
    weights = np.exp(logs)
    [hypotheses] = encode([texts], settings).groups
    _check_sizes(hypotheses, nbest.labels, offsets, settings.unit)
    lists = Dataset(log_weights=logs, firsts=offsets[owners], sizes=sizes[owners])
    job = WeighRisks(as_sequences(hypotheses), lists.with_derived(weights=weights))
    risks = concatenate(run(job, options)).get("risks", np.empty(0))
    best = _least(risks, offsets)
    return best - offsets[:-1], risks[best] / np.bincount(owners, weights)


def score_choices(
    paired: Paired, nbest: Transcripts, choices: np.ndarray, settings: Settings, options: RunOptions
) -> Scored:
    """Scores one hypothesis from each of `paired`'s lists. `choices` follow `nbest`'s order."""
    spelled = respelled(nbest.labels, paired.ids, settings.lowercase)
    by_id = dict(zip(spelled, choices.tolist(), strict=True))
    places = [by_id.get(id, 0) for id in paired.ids]
    texts = [entries[place] for entries, place in zip(paired.hypotheses, places, strict=True)]
    scored = score(replace(paired, hypotheses=texts), settings, options)
    return replace(scored, choices=np.array(places))


def _log_weights(nbest: Transcripts, scores: Transcripts, scale: float) -> np.ndarray:
    """scale · score, shifted so that each list's likeliest has 0."""
    if not math.isfinite(scale):
        raise InputError(f"scale is {scale}; it must be finite")
    by_id = dict(zip(scores.labels, scores.texts, strict=True))
    if unshared := sorted(map(str, set(nbest.labels) ^ set(by_id))):
        raise InputError(f"only one of {nbest.name} and {scores.name} has {first_few(unshared)}")
    shifted = [np.empty(0)]
    for id, entries in zip(nbest.labels, nbest.texts, strict=True):
        place = f"{scores.name}, utterance {id}"
        try:
            with np.errstate(all="ignore"):
                logits = scale * np.array(by_id[id], np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"{place}: a score is not a number ({error})") from error
        if logits.shape != (len(entries),):
            raise InputError(f"{place}: {logits.size} scores for {len(entries)} hypotheses")
        if not np.isfinite(logits.max()):
            raise InputError(f"{place}: scores must not be NaN, nor the likeliest infinite")
        shifted.append(logits - logits.max())
    return np.concatenate(shifted)
