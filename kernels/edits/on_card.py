"""Launchers for token arrays that are on the card. All work goes on the current stream."""

import functools
from collections.abc import Sequence

import cupy
import numpy as np

from pairmill.kernels.cuda import WARP, DeviceArray, Kernel, card_attribute, ceil_div
from pairmill.kernels.edits.sequences import Costs, Markers, Rule, Spans, as_signed

THREADS = 128
# Rows in a lane's registers. More choices waste fewer rows, but each is compiled when first used.
STRIP_ROWS = (4, 8, 13, 16, 20, 25, 32)
LONG_STRIP_ROWS = 16  # fewer would spread one pair over more warps, at more overhead a cell
NARROW_CELL_LIMIT = 2**14
# A model of `count_short`, for choosing among STRIP_ROWS.
STEP_OVERHEAD_ROWS = 3
BUSY_WARPS_PER_MULTIPROCESSOR = 10

_SIGNED = {1: "signed char", 2: "short", 4: "int", 8: "long long"}
_UNSIGNED = {1: "unsigned char", 2: "unsigned short", 4: "unsigned", 8: "unsigned long long"}


def c_type(dtype: np.dtype) -> str:
    return (_SIGNED if dtype.kind == "i" else _UNSIGNED)[dtype.itemsize]


@functools.cache
def _kernel(file: str, name: str, *parameters: np.dtype | int) -> Kernel:
    spelled = (str(each) if isinstance(each, int) else c_type(each) for each in parameters)
    return Kernel(f"edits/{file}.cu", f"{name}<{', '.join(spelled)}>")


def padded_spans(batches: Sequence[tuple[DeviceArray, DeviceArray]], limit: int) -> list[Spans]:
    """Spans for each (tokens, lengths). Waits for the stream once, to learn the longest rows.

    A batch with a length that is negative, past its width or past `limit` comes back with a
    `longest` that is too large, and must go to no other kernel.
    """
    longest = cupy.zeros(len(batches), np.int32)
    parts = []
    for index, (tokens, given) in enumerate(batches):
        rows, width = tokens.shape
        starts, lengths = cupy.empty(rows, np.int64), cupy.empty(rows, np.int32)
        _kernel("tokens", "measure", given.dtype).launch(
            ceil_div(rows, THREADS),
            THREADS,
            cupy.ascontiguousarray(given),
            np.int64(rows),
            np.int64(width),
            np.int32(min(width, limit)),
            starts,
            lengths,
            longest[index:],
        )
        parts.append((as_signed(cupy.ascontiguousarray(tokens)), starts, lengths))
    return [Spans(*part, most) for part, most in zip(parts, longest.get().tolist(), strict=True)]


def compact(
    spans: Spans, rule: Rule, marked: DeviceArray, width: int = 0, padding: int = 0
) -> Spans:
    """A copy without the tokens that `rule` drops. Rows are padded up to `width`."""
    rows, dtype = len(spans.starts), spans.values.dtype
    values, lengths = cupy.empty(spans.values.shape, dtype), cupy.empty(rows, np.int32)
    _kernel("tokens", "compact", dtype).launch(
        ceil_div(rows * WARP, THREADS),
        THREADS,
        *spans[:3],
        np.int64(rows),
        np.int32(rule),
        cupy.asarray(marked),
        np.int32(len(marked)),
        np.int64(width),
        dtype.type(padding),
        values,
        lengths,
    )
    return Spans(values, spans.starts, lengths, spans.longest)


def to_units(reference: Spans, hypothesis: Spans, markers: Markers) -> tuple[Spans, Spans]:
    """Both sides without blanks and, if there are separators, with a number for each word."""
    if len(markers.blanks):
        blanks = cupy.asarray(markers.blanks)
        reference = compact(reference, Rule.BLANKS, blanks)
        hypothesis = compact(hypothesis, Rule.BLANKS, blanks)
    if not markers.by_words:
        return reference, hypothesis
    pairs = len(reference.starts)
    reference_words, hypothesis_words = (
        Spans(
            cupy.empty(side.values.size, np.int32),
            side.starts,
            cupy.empty(pairs, np.int32),
            ceil_div(side.longest, 2),
        )
        for side in (reference, hypothesis)
    )
    _kernel("tokens", "number_words", reference.values.dtype).launch(
        ceil_div(pairs * WARP, THREADS),
        THREADS,
        *reference[:3],
        *hypothesis[:3],
        np.int64(pairs),
        cupy.asarray(markers.separators),
        np.int32(len(markers.separators)),
        cupy.empty(reference.values.size, np.int32),
        reference_words.values,
        reference_words.lengths,
        hypothesis_words.values,
        hypothesis_words.lengths,
    )
    return reference_words, hypothesis_words


def count_operations(reference: Spans, hypothesis: Spans, costs: Costs) -> DeviceArray:
    """Insertions, deletions, substitutions and reference length of each pair, as (N, 4) int32."""
    pairs, token = len(reference.starts), reference.values.dtype
    counts = cupy.empty((pairs, 4), np.int32)
    scoring = np.int32(costs.match_score), np.int32(costs.diagonal_first)
    common = (*reference[:3], *hypothesis[:3], *scoring, counts)
    if reference.longest <= WARP * STRIP_ROWS[-1]:
        rows, lanes = _team_shape(pairs, reference.longest, hypothesis.longest)
        blocks = ceil_div(pairs, WARP // lanes * (THREADS // WARP))
        _kernel("operations", "count_short", token, rows).launch(
            blocks, THREADS, *common, np.int64(pairs), np.int32(lanes)
        )
        return counts
    narrow = min(reference.longest, hypothesis.longest) < NARROW_CELL_LIMIT
    cell = np.dtype(np.uint32 if narrow else np.uint64)
    stripes = ceil_div(reference.longest, WARP * LONG_STRIP_ROWS)
    _kernel("operations", "count_long", token, cell, LONG_STRIP_ROWS).launch(
        pairs * stripes,
        WARP,
        *common,
        np.int32(stripes),
        cupy.empty((pairs, hypothesis.longest), cell),
        np.int64(hypothesis.longest),
        cupy.zeros(1 + pairs * stripes, np.int32),
    )
    return counts


def _team_shape(pairs: int, rows: int, columns: int) -> tuple[int, int]:
    """The quickest (rows a lane, lanes a pair): wide teams for few pairs, narrow ones for many."""
    busy_warps = BUSY_WARPS_PER_MULTIPROCESSOR * card_attribute("MultiProcessorCount")

    def duration(shape: tuple[int, int]) -> float:
        strip, lanes = shape
        warps = max(pairs / (WARP // lanes), busy_warps)
        return warps * (columns + lanes) * (strip + STEP_OVERHEAD_ROWS)

    shapes = ((strip, max(1, ceil_div(rows, strip))) for strip in STRIP_ROWS)
    return min((shape for shape in shapes if shape[1] <= WARP), key=duration)


_BYTE, _LONG = np.dtype(np.int8), np.dtype(np.int64)
COMPILE_CHECKS = [
    _kernel("tokens", "measure", _LONG),
    _kernel("tokens", "compact", _BYTE),
    _kernel("tokens", "number_words", _LONG),
    _kernel("operations", "count_short", _BYTE, STRIP_ROWS[0]),
    _kernel("operations", "count_long", _LONG, np.dtype(np.uint64), LONG_STRIP_ROWS),
]
