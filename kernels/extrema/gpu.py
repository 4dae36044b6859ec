"""Launching `extrema.cu`."""

import functools
from typing import NamedTuple

import cupy
import numpy as np

from pairmill.kernels.cuda import WARP, DeviceArray, Kernel, c_type, ceil_div
from pairmill.kernels.extrema.order import order_of

THREADS = 256
VECTOR_BYTES = 16
LEAST_LOADS = 8  # for each thread, to repay its share of the merge
MOST_COLUMNS = 4  # for each thread: more would cost registers, and so loads in flight


class _Kernels(NamedTuple):
    rows: Kernel
    columns: Kernel
    grouped_columns: Kernel
    merge: Kernel


def _group_size(itemsize: int) -> int:
    return min(MOST_COLUMNS, VECTOR_BYTES // itemsize)


@functools.cache
def _kernels(dtype: np.dtype) -> _Kernels:
    order = order_of(dtype, True)
    defines = ("BITS", c_type(order.bits)), ("INFINITY_BITS", order.infinity), ("THREADS", THREADS)
    grouped = f"search_columns<{_group_size(dtype.itemsize)}>"
    names = ("search_rows", "search_columns<1>", grouped, "merge_parts")
    return _Kernels(*(Kernel("extrema/extrema.cu", name, defines) for name in names))


COMPILE_CHECKS = [_kernels(np.dtype(name)).grouped_columns for name in ("i1", "f2", "f8")]


class _Launch(NamedTuple):
    """Working one out takes as long as reading 50 MB, so they are cached."""

    kernel: Kernel
    blocks: int
    parts: int
    sizes: tuple[np.integer, ...]


def best_along(
    array: DeviceArray, shape: tuple[int, int, int], largest: bool
) -> tuple[DeviceArray, DeviceArray]:
    """Flat (values, indices) of the best along axis 1 of a C-contiguous array seen as `shape`."""
    dtype, outputs, memory = array.dtype, shape[0] * shape[2], array.data
    flip = _repeated_flip(dtype, largest)
    search = _plan(dtype, shape, memory.ptr % VECTOR_BYTES == 0, memory.device_id)
    found = _winners(outputs * search.parts, dtype)
    search.kernel.launch(search.blocks, THREADS, array, *search.sizes, flip, *found)
    if search.parts == 1:
        return found
    team = THREADS if search.parts > THREADS else _team_within_warp(search.parts // 2)
    sizes = np.int64(outputs), np.int32(team), np.int32(search.parts)
    merged = _winners(outputs, dtype)
    blocks = ceil_div(outputs * team, THREADS)
    _kernels(dtype).merge.launch(blocks, THREADS, *found, *sizes, flip, *merged)
    return merged


def _winners(count: int, dtype: np.dtype) -> tuple[DeviceArray, DeviceArray]:
    return cupy.empty(count, dtype), cupy.empty(count, np.int64)


@functools.cache
def _repeated_flip(dtype: np.dtype, largest: bool) -> np.uint64:
    order = order_of(dtype, largest)
    return np.full(8 // dtype.itemsize, order.flip, order.bits).view(np.uint64)[0]


@functools.lru_cache(maxsize=256)
def _plan(dtype: np.dtype, shape: tuple[int, int, int], aligned: bool, card: int) -> _Launch:
    outer, length, inner = shape
    if inner == 1:
        return _plan_rows(dtype, outer, length)
    group = _group_size(dtype.itemsize)
    if aligned and inner % group == 0:
        kernel, threads = _kernels(dtype).grouped_columns, outer * inner // group
    else:
        kernel, threads = _kernels(dtype).columns, outer * inner
    room = kernel.resident_blocks(THREADS) * THREADS
    parts = max(1, min(room // threads, length // LEAST_LOADS))
    sizes = np.int64(outer), np.int64(length), np.int64(inner), np.int32(parts)
    return _Launch(kernel, ceil_div(threads * parts, THREADS), parts, sizes)


def _plan_rows(dtype: np.dtype, rows: int, length: int) -> _Launch:
    kernel = _kernels(dtype).rows
    useful_threads = length * dtype.itemsize // (VECTOR_BYTES * LEAST_LOADS)
    room = kernel.resident_blocks(THREADS)
    if useful_threads >= THREADS and rows * WARP < room * THREADS:
        team, parts = THREADS, max(1, min(room // rows, useful_threads // THREADS))
    else:
        team, parts = _team_within_warp(useful_threads), 1
    sizes = np.int64(rows), np.int64(length), np.int32(team), np.int32(parts)
    return _Launch(kernel, ceil_div(rows * parts * team, THREADS), parts, sizes)


def _team_within_warp(threads: int) -> int:
    return min(WARP, 1 << threads.bit_length())
