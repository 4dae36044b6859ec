"""The CPU twin of tokens.cu."""

import numpy as np

from pairmill.kernels.cores import compiled, over_ranges
from pairmill.kernels.edits.sequences import Markers, Rule, Spans

NO_WORD = -1
ROWS_PER_PART = 256
GOLDEN_RATIO, HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)


def compact(
    spans: Spans, rule: Rule, marked: np.ndarray, width: int = 0, padding: int = 0
) -> Spans:
    """A copy without the tokens that `rule` drops. Rows are padded up to `width`."""
    flat = spans.values
    kept, lengths = np.full_like(flat, padding), np.empty_like(spans.lengths)
    if rule == Rule.REPEATS:
        dropped = np.zeros(len(flat), bool)
        dropped[1:] = flat[1:] == flat[:-1]
    else:
        dropped = np.isin(flat, marked)
    _compact(flat, spans.starts, spans.lengths, dropped, int(rule), kept, lengths)
    return Spans(kept, spans.starts, lengths, spans.longest)


@compiled
def _compact(
    values: np.ndarray,
    starts: np.ndarray,
    lengths: np.ndarray,
    flagged: np.ndarray,
    rule: int,
    kept: np.ndarray,
    counts: np.ndarray,
) -> None:
    for row, start in enumerate(starts):
        stop, count = start + lengths[row], 0
        while rule == Rule.SPARE_SEPARATORS and stop > start and flagged[stop - 1]:
            stop -= 1
        for i in range(start, stop):
            if (
                not flagged[i]
                or (rule == Rule.REPEATS and i == start)
                or (rule == Rule.SPARE_SEPARATORS and i > start and not flagged[i - 1])
            ):
                kept[start + count] = values[i]
                count += 1
        counts[row] = count


def to_units(reference: Spans, hypothesis: Spans, markers: Markers) -> tuple[Spans, Spans]:
    """Both sides without blanks and, if there are separators, with a number for each word."""
    if len(markers.blanks):
        reference = compact(reference, Rule.BLANKS, markers.blanks)
        hypothesis = compact(hypothesis, Rule.BLANKS, markers.blanks)
    if not markers.by_words:
        return reference, hypothesis
    sides = reference, hypothesis
    in_word = [np.isin(side.values, markers.separators, invert=True) for side in sides]
    first, second = (
        side._replace(values=np.zeros(len(side.values), np.int32), lengths=side.lengths.copy())
        for side in sides
    )
    over_ranges(
        lambda start, stop: _number_words(*sides, *in_word, first, second, start, stop),
        len(reference.starts),
        ROWS_PER_PART,
    )
    return first, second


@compiled
def _number_words(
    reference: Spans,
    hypothesis: Spans,
    in_reference_word: np.ndarray,
    in_hypothesis_word: np.ndarray,
    reference_words: Spans,
    hypothesis_words: Spans,
    start: int,
    stop: int,
) -> None:
    for pair in range(start, stop):
        known = reference.values[reference.starts[pair] :]
        table = np.full((reference.lengths[pair] + 1, 2), NO_WORD, np.int32)
        _number_row(reference, in_reference_word, pair, known, table, True, reference_words)
        _number_row(hypothesis, in_hypothesis_word, pair, known, table, False, hypothesis_words)


@compiled
def _number_row(
    side: Spans,
    in_word: np.ndarray,
    row: int,
    known: np.ndarray,
    table: np.ndarray,
    enter: bool,
    words: Spans,
) -> None:
    """`table` holds where words of `known` start and stop; a hash only picks where to look."""
    start, count = side.starts[row], 0
    stop, i = start + side.lengths[row], start
    while i < stop:
        first, state = i, np.uint64(0)
        while i < stop and in_word[i]:
            state = (state + np.uint64(side.values[i] + 1)) * GOLDEN_RATIO
            state ^= state >> HALF
            i += 1
        if i > first:
            word, slot = side.values[first:i], np.int64(state % np.uint64(len(table)))
            while table[slot, 0] != NO_WORD and not _same(
                word, known[table[slot, 0] : table[slot, 1]]
            ):
                slot = (slot + 1) % len(table)
            if enter:
                table[slot, 0], table[slot, 1] = first - start, i - start
            words.values[start + count] = NO_WORD if table[slot, 0] == NO_WORD else slot
            count += 1
        i += 1
    words.lengths[row] = count


@compiled
def _same(word: np.ndarray, other: np.ndarray) -> bool:
    same = len(word) == len(other)
    for i in range(len(word) if same else 0):
        same &= word[i] == other[i]
    return same
