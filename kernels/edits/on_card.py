"""Launchers for token arrays that are on the card. All work goes on the current stream."""

import functools
import threading

import cupy
import cupyx
import numpy as np
from numpy.typing import DTypeLike

from pairmill.kernels.cuda import (
    WARP,
    DeviceArray,
    Kernel,
    c_type,
    card_attribute,
    ceil_div,
    constant,
)
from pairmill.kernels.edits.sequences import Costs, Markers, Rule, Spans

THREADS = 128
# Rows in a lane's registers. More choices waste fewer rows, but each is compiled when first used.
STRIP_ROWS = (4, 8, 13, 16, 20, 25, 32)
LONG_STRIP_ROWS = 16  # fewer would spread one pair over more warps, at more overhead a cell
NARROW_CELL_LIMIT = 2**14
# A model of `count_short`, for choosing among STRIP_ROWS.
STEP_OVERHEAD_ROWS = 3
BUSY_WARPS_PER_MULTIPROCESSOR = 10
MEASURED_FROM_CELLS = 2**32  # from here, finding the true longest row costs little beside the work

_ROWS = np.dtype([("fields", np.int64, 8)])  # the struct of rows.cuh


@functools.cache
def _kernel(file: str, name: str, *parameters: np.dtype | int) -> Kernel:
    spelled = (str(each) if isinstance(each, int) else c_type(each) for each in parameters)
    return Kernel(f"edits/{file}.cu", f"{name}<{', '.join(spelled)}>")


class _Alarm(threading.local):
    """Where this thread's kernels report a length that is out of bounds."""

    def __init__(self) -> None:
        self.flag = cupyx.zeros_pinned(1, np.int32)
        self.address = self.flag.ctypes.data


_alarm = functools.cache(_Alarm)  # made on first use, since it needs a context


def saw_bad_length() -> bool:
    """Waits for the stream. Whether a length was negative or above its spans' `longest`."""
    cupy.cuda.get_current_stream().synchronize()
    flag = _alarm().flag
    raised, flag[0] = bool(flag[0]), 0
    return raised


def _count(spans: Spans) -> int:
    return len(spans.values if spans.starts is None else spans.starts)


def _rows(spans: Spans) -> np.ndarray:
    values, starts, lengths, longest = spans
    pointers = [0 if array is None else array.data.ptr for array in (values, starts, lengths)]
    sizes = _count(spans), values.shape[-1], 0 if lengths is None else lengths.itemsize, longest
    return np.array([*pointers, _alarm().address, *sizes], np.int64).view(_ROWS)


def _token_set(tokens: np.ndarray) -> tuple[DeviceArray, np.int32]:
    return constant(tokens), np.int32(len(tokens))


def compact(
    spans: Spans, rule: Rule, marked: np.ndarray, width: int = 0, padding: int = 0
) -> Spans:
    """A copy without the tokens that `rule` drops. Rows are padded up to `width`."""
    kept = _room_for(spans, spans.values.dtype, spans.longest)
    _kernel("tokens", "compact", spans.values.dtype).launch(
        ceil_div(_count(spans) * WARP, THREADS),
        THREADS,
        _rows(spans),
        np.int32(rule),
        *_token_set(marked),
        np.int64(width),
        spans.values.dtype.type(padding),
        kept.values,
        kept.lengths,
    )
    return kept


def _room_for(spans: Spans, dtype: DTypeLike, longest: int) -> Spans:
    values, lengths = cupy.empty(spans.values.shape, dtype), cupy.empty(_count(spans), np.int32)
    return Spans(values, spans.starts, lengths, longest)


def to_units(reference: Spans, hypothesis: Spans, markers: Markers) -> tuple[Spans, Spans]:
    """Both sides without blanks and, if there are separators, with a number for each word."""
    sides = reference, hypothesis
    if not markers.by_words:
        if len(markers.blanks):
            reference, hypothesis = (compact(side, Rule.BLANKS, markers.blanks) for side in sides)
        return reference, hypothesis
    first, second = (_room_for(side, np.int32, ceil_div(side.longest, 2)) for side in sides)
    _kernel("tokens", "number_words", reference.values.dtype).launch(
        ceil_div(_count(reference) * WARP, THREADS),
        THREADS,
        *map(_rows, sides),
        *_token_set(markers.blanks),
        *_token_set(markers.separators),
        cupy.empty(reference.values.size, np.int32),
        first.values,
        first.lengths,
        second.values,
        second.lengths,
    )
    return first, second


def count_operations(reference: Spans, hypothesis: Spans, costs: Costs) -> DeviceArray:
    """Insertions, deletions, substitutions and reference length of each pair, as (N, 4) int32."""
    pairs, token = _count(reference), reference.values.dtype
    counts = cupy.empty((pairs, 4), np.int32)
    scoring = np.int32(costs.match_score), np.int32(costs.diagonal_first)
    common = (_rows(reference), _rows(hypothesis), *scoring, counts)
    height, width = reference.longest, hypothesis.longest
    # A launch is shaped for the longest reference, and padding may overstate it.
    if reference.lengths is not None and pairs * height * width >= MEASURED_FROM_CELLS:
        height = min(max(int(reference.lengths.max()), 0), height)
    if height <= WARP * STRIP_ROWS[-1]:
        rows, lanes = _team_shape(pairs, height, width)
        blocks = ceil_div(pairs, WARP // lanes * (THREADS // WARP))
        _kernel("operations", "count_short", token, rows).launch(
            blocks, THREADS, *common, np.int32(lanes)
        )
        return counts
    cell = np.dtype(np.uint32 if min(height, width) < NARROW_CELL_LIMIT else np.uint64)
    stripes = ceil_div(height, WARP * LONG_STRIP_ROWS)
    _kernel("operations", "count_long", token, cell, LONG_STRIP_ROWS).launch(
        pairs * stripes,
        WARP,
        *common,
        np.int32(stripes),
        cupy.empty((pairs, width), cell),
        cupy.zeros(1 + pairs * stripes, np.int32),
    )
    return counts


@functools.lru_cache(maxsize=4096)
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
    _kernel("tokens", "compact", _BYTE),
    _kernel("tokens", "number_words", _LONG),
    _kernel("operations", "count_short", _BYTE, STRIP_ROWS[0]),
    _kernel("operations", "count_long", _LONG, np.dtype(np.uint64), LONG_STRIP_ROWS),
]
