"""The Numba twin of `extrema.cu`.

A plain maximum vectorises and a maximum with its index does not. So a row is searched in spans,
and only the winning span is read again; columns are searched many at a time.
"""

import functools
from typing import Any

import numpy as np

from pairmill.kernels.cores import (
    compiled,
    core_count,
    inlined,
    on_all_cores,
    over_ranges,
    read_only,
)
from pairmill.kernels.extrema.order import Order, order_of

COARSE_SPAN, FINE_SPAN = 8192, 256  # of a row: long ones vectorise best, short ones rescan soonest
SPAN = 2048  # rows or columns that stay in the cache between passes
SHORT = 64  # a row shorter than this does not repay vector instructions
NARROW = 16  # nor do fewer columns than this
THREAD_BYTES = 2**20  # less does not repay waking a thread
SHORTEST_PART = 16  # shorter parts would cost more to merge than to search


def best_along(
    array: np.ndarray, shape: tuple[int, int, int], largest: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Flat (values, indices) of the best along axis 1 of a C-contiguous array seen as `shape`."""
    array, order = array.reshape(shape), order_of(array.dtype, largest)
    outer, length, _ = shape
    # Parts cost the same, so one for each core will do; each takes the interpreter's lock in turn.
    wanted = min(core_count(), array.nbytes // THREAD_BYTES)
    parts = min(wanted // outer, length // SHORTEST_PART)
    if parts > 1:
        values, indices = _best_of_parts(array, parts, order)
    else:
        least = max(THREAD_BYTES // array[0].nbytes, outer // core_count())
        found = over_ranges(lambda start, stop: _search(array[start:stop], order), outer, least)
        values, indices = (np.concatenate(arrays) for arrays in zip(*found, strict=True))
    return values.ravel(), indices.ravel()


def _best_of_parts(array: np.ndarray, parts: int, order: Order) -> tuple[np.ndarray, np.ndarray]:
    outer, length, inner = array.shape

    def search_part(task: int) -> tuple[np.ndarray, np.ndarray]:
        matrix, part = divmod(task, parts)
        start, stop = length * part // parts, length * (part + 1) // parts
        values, indices = _search(array[matrix : matrix + 1, start:stop], order)
        return values, indices + start

    found = zip(*on_all_cores(search_part, range(outer * parts)), strict=True)
    values, indices = (np.concatenate(arrays).reshape(outer, parts, inner) for arrays in found)
    best, part = _search(values, order)
    return best, np.take_along_axis(indices, part[:, None], 1)


def _search(array: np.ndarray, order: Order) -> tuple[np.ndarray, np.ndarray]:
    outer, length, inner = array.shape
    bits = read_only(array.view(order.bits))
    values, indices = np.empty((outer, inner), order.bits), np.empty((outer, inner), np.int64)
    rule = _rule(order)
    if inner == 1 and length >= SHORT:
        _search_rows(bits.reshape(outer, length), rule, values.ravel(), indices.ravel())
    elif inner < NARROW:
        _search_singly(bits, rule, values, indices)
    else:
        _search_columns(bits, rule, values, indices)
    return values.view(array.dtype), indices


@functools.cache
def _rule(order: Order) -> tuple[Any, ...]:
    limits = np.iinfo(order.bits)
    magnitude = limits.max if order.infinity else 0
    return tuple(map(order.bits.type, (order.flip, magnitude, order.infinity, limits.min)))


@inlined
def _key(bits: Any, rule: tuple[Any, ...]) -> Any:
    """Numba widens every result to 64 bits; the casts back keep the vectors narrow."""
    flip, magnitude_mask, infinity, _ = rule
    narrow = type(bits)
    flipped = narrow(bits ^ flip)
    if magnitude_mask == 0:
        return flipped
    magnitude = narrow(flipped & magnitude_mask)
    signed = narrow(-magnitude) if flipped < narrow(0) else magnitude
    return magnitude_mask if magnitude > infinity else signed


@inlined
def _best_span(
    row: np.ndarray, start: int, stop: int, size: int, rule: tuple[Any, ...]
) -> tuple[Any, int]:
    """The best key of `row[start:stop]`, and the start of the first span of `size` that has it."""
    best, found, stop = rule[-1], start, min(stop, len(row))
    for first in range(start, stop, size):
        key = rule[-1]
        # Unsigned indices spare Numba its test for negative ones.
        for at in range(np.uint64(first), np.uint64(min(first + size, stop))):
            key = max(key, _key(row[at], rule))
        if key > best:
            best, found = key, first
    return best, found


@compiled
def _search_rows(
    rows: np.ndarray, rule: tuple[Any, ...], values: np.ndarray, indices: np.ndarray
) -> None:
    for number in range(len(rows)):
        row, found = rows[number], 0
        if len(row) > COARSE_SPAN:
            _, found = _best_span(row, 0, len(row), COARSE_SPAN, rule)
        best, found = _best_span(row, found, found + COARSE_SPAN, FINE_SPAN, rule)
        while found < len(row) - 1 and _key(row[found], rule) != best:
            found += 1
        values[number], indices[number] = row[found], found


@compiled
def _search_singly(
    array: np.ndarray, rule: tuple[Any, ...], values: np.ndarray, indices: np.ndarray
) -> None:
    outer, length, inner = array.shape
    for matrix in range(outer):
        for start in range(0, length, SPAN):
            for column in range(inner):
                found = indices[matrix, column] if start else 0
                best = _key(array[matrix, found, column], rule)
                for step in range(start, min(start + SPAN, length)):
                    key = _key(array[matrix, np.uint64(step), column], rule)
                    found, best = step if key > best else found, max(key, best)
                values[matrix, column] = array[matrix, found, column]
                indices[matrix, column] = found


@compiled
def _search_columns(
    array: np.ndarray, rule: tuple[Any, ...], values: np.ndarray, indices: np.ndarray
) -> None:
    outer, length, inner = array.shape
    keys = np.empty(min(inner, SPAN), values.dtype)
    for matrix in range(outer):
        for start in range(0, inner, SPAN):
            found = indices[matrix, start : start + SPAN]
            keys[:], found[:] = rule[-1], 0
            for step in range(length):
                span = array[matrix, step, start : start + SPAN]
                improves = False
                for at in range(len(span)):
                    improves |= _key(span[at], rule) > keys[at]
                if improves:  # rare after the first rows, and the stores are the slow part
                    for at in range(len(span)):
                        key = _key(span[at], rule)
                        found[at] = step if key > keys[at] else found[at]
                        keys[at] = max(key, keys[at])
            for at in range(len(found)):
                values[matrix, start + at] = array[matrix, found[at], start + at]
