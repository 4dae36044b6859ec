"""The public functions on transcripts. Those on arrays are in `tokens`, on strings in `strings`."""

import os
from dataclasses import replace
from typing import Any, Unpack

import pyarrow as pa

from pairmill.pipeline.options import RunOptions
from pairmill.workflows.chunks import takes_dask
from pairmill.workflows.edits.counting import score
from pairmill.workflows.edits.gathering import Texts, from_object, gather
from pairmill.workflows.edits.nbest import (
    as_lists,
    choose_by_risk,
    group_by_utterance,
    read_lists,
    score_oracle,
)
from pairmill.workflows.edits.pairing import pair
from pairmill.workflows.edits.read.transcripts import Transcripts
from pairmill.workflows.edits.scoring import ErrorRate, id_array, totals
from pairmill.workflows.edits.settings import CostsName, Format, Missing, Normalizer, Settings, Unit
from pairmill.workflows.edits.speakers import Speakers, with_speakers
from pairmill.workflows.files.tables import Output, check_output, to_output


@takes_dask()
def wer(
    reference: Texts,
    hypothesis: Texts | None = None,
    *,
    costs: CostsName = "kaldi",
    lowercase: bool = False,
    remove_punctuation: bool = False,
    normalizer: Normalizer | None = None,
    missing: Missing = "error",
    format: Format = "auto",
    id_column: str | None = None,
    reference_column: str | None = None,
    hypothesis_column: str | None = None,
    speakers: Speakers = None,
    output: Output = "pandas",
    **options: Unpack[RunOptions],
) -> ErrorRate:
    """The word error rate: summed errors over summed reference words, and each utterance's counts.

    Either side is a string, a sequence or column of strings, a mapping from ids to strings, a table
    with `text` and perhaps `id`, or a `pathlib.Path`. One table or manifest can stand for both.
    The `*_column` arguments choose among a table's columns, or a manifest's keys.
    With `missing="empty"`, an id that has no hypothesis counts as all deletions.

    `normalizer` is a function from text to text, or Whisper's "basic" or "english". `speakers` is a
    column's name, a pattern on the id, a mapping, a sequence, or the `pathlib.Path` of utt2spk.
    """
    settings = Settings(
        "word", costs, lowercase, remove_punctuation, missing, format, id_column, normalizer
    )
    columns = reference_column, hypothesis_column
    return _error_rate(reference, hypothesis, columns, speakers, settings, output, options)


@takes_dask()
def cer(
    reference: Texts,
    hypothesis: Texts | None = None,
    *,
    costs: CostsName = "kaldi",
    lowercase: bool = False,
    remove_punctuation: bool = False,
    normalizer: Normalizer | None = None,
    ignore_spaces: bool = False,
    missing: Missing = "error",
    format: Format = "auto",
    id_column: str | None = None,
    reference_column: str | None = None,
    hypothesis_column: str | None = None,
    speakers: Speakers = None,
    output: Output = "pandas",
    **options: Unpack[RunOptions],
) -> ErrorRate:
    """As `wer`, over code points. White space within an utterance counts, unless it is ignored."""
    settings = Settings(
        "character",
        costs,
        lowercase,
        remove_punctuation,
        missing,
        format,
        id_column,
        normalizer,
        ignore_spaces,
    )
    columns = reference_column, hypothesis_column
    return _error_rate(reference, hypothesis, columns, speakers, settings, output, options)


def _error_rate(
    reference: Texts,
    hypothesis: Texts,
    columns: tuple[str | None, str | None],
    speakers: Speakers,
    settings: Settings,
    output: Output,
    options: RunOptions,
) -> ErrorRate:
    check_output(output)
    chosen = [] if columns[1] is None else [columns[1]]
    sides = gather(reference, [hypothesis], settings, columns[0], chosen)
    paired = with_speakers(pair(sides[0], sides[1], settings), speakers, sides, settings)
    return totals(score(paired, settings, options), output)


@takes_dask()
def oracle(
    reference: Texts,
    nbest: Any,
    *,
    unit: Unit = "word",
    costs: CostsName = "kaldi",
    lowercase: bool = False,
    remove_punctuation: bool = False,
    normalizer: Normalizer | None = None,
    ignore_spaces: bool = False,
    missing: Missing = "error",
    speakers: Speakers = None,
    output: Output = "pandas",
    **options: Unpack[RunOptions],
) -> ErrorRate:
    """The error rate if each list gave its hypothesis with the fewest errors, the first of equals.

    `nbest` is a sequence or mapping of lists of strings, or the `pathlib.Path` of a file whose ids
    end in a rank (utt-1, utt-2). The result's table has each list's `choice`, counted from 0.
    """
    settings = Settings(
        unit,
        costs,
        lowercase,
        remove_punctuation,
        missing,
        normalizer=normalizer,
        ignore_spaces=ignore_spaces,
    )
    check_output(output)
    first, second = gather(reference, [nbest], settings)
    lists = group_by_utterance(second) if second.format else as_lists(replace(second, name="nbest"))
    paired = with_speakers(pair(first, lists, settings, [""]), speakers, [first], settings)
    return totals(score_oracle(paired, settings, options), output)


@takes_dask()
def mbr(
    nbest: Any,
    scores: Any = None,
    *,
    scale: float = 1.0,
    unit: Unit = "word",
    lowercase: bool = False,
    remove_punctuation: bool = False,
    normalizer: Normalizer | None = None,
    ignore_spaces: bool = False,
    output: Output = "pandas",
    **options: Unpack[RunOptions],
) -> Any:
    """Each list's hypothesis of least expected edit distance to the list: minimum Bayes risk.

    `nbest` is as for `oracle`, and `scores` holds log-probabilities in the same shape. Within a
    list, hypotheses weigh softmax(scale · score), or the same without scores. The table has `id`,
    `choice` (counted from 0; the first of equals), `text` and `risk`.
    """
    settings = Settings(
        unit,
        lowercase=lowercase,
        remove_punctuation=remove_punctuation,
        normalizer=normalizer,
        ignore_spaces=ignore_spaces,
    )
    check_output(output)
    lists = _lists("nbest", nbest)
    weighed = None if scores is None else _lists("scores", scores)
    choices, risks = choose_by_risk(lists, weighed, scale, settings, options)
    texts = [entries[choice] for entries, choice in zip(lists.texts, choices, strict=True)]
    columns = {"choice": choices, "text": pa.array(texts, pa.large_string()), "risk": risks}
    return to_output(pa.table({"id": id_array(lists.labels)} | columns), output)


def _lists(name: str, given: Any) -> Transcripts:
    if isinstance(given, os.PathLike):
        return read_lists(given)
    return as_lists(from_object(name, given))
