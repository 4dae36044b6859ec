"""The GPU back end, on host arrays. `cpu.py` has the same functions."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import cupy
import cupyx
import numpy as np

from pairmill.kernels.cuda import WARP, DeviceArray, Kernel, c_type, ceil_div
from pairmill.kernels.edits import on_card
from pairmill.kernels.edits.on_card import THREADS
from pairmill.kernels.edits.sequences import KALDI, Costs, Markers, Spans
from pairmill.kernels.ragged import Ragged, offsets_of
from pairmill.kernels.transfer import upload

WORD_BITS = 32
BYTE_ALPHABET = 256
STRIPE_WORDS = 8  # of a query in registers: more would cost occupancy, fewer more border traffic
BATCH_BYTES = 2**30  # fills any card with work
BATCH_QUERIES = 2**16 - 1  # the height of a grid
# For choosing between the two kernels that can measure a distance.
THREAD_CELLS_PER_SECOND = 2e9
CARD_CELLS_PER_SECOND = 2e12
LISTED_PAIRS_PER_SECOND = 5e6
LISTING_SECONDS = 1e-3


def count_operations(
    reference: Spans, hypothesis: Spans, costs: Costs, markers: Markers
) -> np.ndarray:
    """Insertions, deletions, substitutions and reference length of each pair, as (N, 4) int32."""
    counts = np.empty((len(reference.starts), 4), np.int32)
    sides = [side._replace(values=upload(side.values)) for side in (reference, hypothesis)]
    for pairs in _of_like_size(reference.lengths, hypothesis.lengths):
        first, second = (_with_indices_on_card(side.take(pairs)) for side in sides)
        units = on_card.to_units(first, second, markers)
        counts[pairs] = on_card.count_operations(*units, costs).get()
    return counts


def _of_like_size(rows: np.ndarray, columns: np.ndarray) -> list[np.ndarray]:
    """The pairs in groups, since a launch is shaped for its largest pair."""
    row_class, column_class = (np.frexp(lengths // WARP)[1] for lengths in (rows, columns))
    classes = (row_class * WARP + column_class).astype(np.int16)
    order = np.argsort(classes, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(classes[order])) + 1)


def _with_indices_on_card(spans: Spans) -> Spans:
    return spans._replace(starts=cupy.asarray(spans.starts), lengths=cupy.asarray(spans.lengths))


@dataclass(frozen=True)
class Targets:
    """Strings on the card, laid out as distances.cu describes."""

    strings: Ragged
    alphabet: int
    interleaved: DeviceArray
    group_starts: DeviceArray
    order: DeviceArray
    sorted_lengths: DeviceArray

    @property
    def nbytes(self) -> int:
        arrays = self.interleaved, self.group_starts, self.order, self.sorted_lengths
        return sum(array.nbytes for array in arrays)


def _distance_kernel(name: str, *types: np.dtype) -> Kernel:
    instance = f"{name}<{', '.join(map(c_type, types))}>"
    return Kernel("edits/distances.cu", instance, (("STRIPE_WORDS", STRIPE_WORDS),))


def _selection_kernel(distance: np.dtype) -> Kernel:
    return Kernel("edits/nearest.cu", f"select_nearest<{c_type(distance)}>")


def prepare_targets(strings: Ragged, alphabet: int) -> Targets:
    """`strings` holds unsigned symbols below `alphabet`, as the queries will."""
    order = np.argsort(-strings.lengths, kind="stable").astype(np.int32)
    lengths = strings.lengths[order]
    group_starts = offsets_of(lengths[::WARP] * WARP)
    targets = Targets(
        strings,
        max(alphabet, BYTE_ALPHABET),
        cupy.empty(int(group_starts[-1]), strings.values.dtype),
        *map(cupy.asarray, (group_starts, order, lengths.astype(np.int32))),
    )
    _distance_kernel("interleave", strings.values.dtype).launch(
        ceil_div(len(strings), THREADS),
        THREADS,
        cupy.asarray(strings.values),
        cupy.asarray(strings.offsets),
        targets.order,
        np.int32(len(strings)),
        targets.group_starts,
        targets.interleaved,
    )
    return targets


def distances(queries: Ragged, targets: Targets, dtype: np.dtype, scratch_bytes: int) -> np.ndarray:
    """The matrix of Levenshtein distances, in an unsigned `dtype` that holds them."""
    matrix = cupyx.empty_pinned((len(queries), len(targets.strings)), dtype)
    for rows, block in _distance_blocks(queries, targets, dtype, scratch_bytes):
        block.get(out=matrix[rows])
    return matrix


def nearest(
    queries: Ragged, targets: Targets, k: int, dtype: np.dtype, scratch_bytes: int
) -> tuple[np.ndarray, np.ndarray]:
    """The distances and indices of each query's k nearest targets, in the targets' order."""
    found, indices = np.empty((len(queries), k), dtype), np.empty((len(queries), k), np.int32)
    for rows, block in _distance_blocks(queries, targets, dtype, scratch_bytes):
        height, width = block.shape
        best = cupy.empty((height, k), dtype), cupy.empty((height, k), np.int32)
        _selection_kernel(dtype).launch(height, WARP, block, np.int32(width), np.int32(k), *best)
        found[rows], indices[rows] = (array.get() for array in best)
        del block  # before the next is allocated
    return found, indices


def _distance_blocks(
    queries: Ragged, targets: Targets, dtype: np.dtype, scratch_bytes: int
) -> Iterator[tuple[slice, DeviceArray]]:
    words = -(-queries.lengths // WORD_BITS)
    border_bytes = np.where(words > STRIPE_WORDS, targets.interleaved.size, 0)
    needs = words * targets.alphabet * 4 + border_bytes + len(targets.strings) * dtype.itemsize
    budget = min(scratch_bytes, BATCH_BYTES)
    ends, cuts = offsets_of(needs), [0]
    while (start := cuts[-1]) < len(queries):
        fitting = int(np.searchsorted(ends, ends[start] + budget, side="right")) - 1
        cuts.append(min(max(fitting, start + 1), start + BATCH_QUERIES))
    for start, stop in pairwise(cuts):
        rows, batch = slice(start, stop), queries.part(range(start, stop))
        if needs[start] > budget or _few_and_long(batch, targets.strings):
            yield rows, cupy.asarray(_by_operations(batch, targets.strings).astype(dtype))
        else:
            yield rows, _by_bit_vectors(batch, targets, words[rows], border_bytes[rows], dtype)


def _few_and_long(queries: Ragged, targets: Ragged) -> bool:
    """Whether one thread would still be on the largest pair when the whole card could be done."""
    largest = int(queries.lengths.max()) * int(targets.lengths.max())
    cells, pairs = len(queries.values) * len(targets.values), len(queries) * len(targets)
    shared_seconds = cells / CARD_CELLS_PER_SECOND + pairs / LISTED_PAIRS_PER_SECOND
    return largest / THREAD_CELLS_PER_SECOND > shared_seconds + LISTING_SECONDS


def _by_operations(queries: Ragged, targets: Ragged) -> np.ndarray:
    rows, columns = np.indices((len(queries), len(targets))).reshape(2, -1)
    pairs = Spans.from_ragged(queries).take(rows), Spans.from_ragged(targets).take(columns)
    errors = count_operations(*pairs, KALDI, Markers())[:, :3].sum(axis=1)
    return errors.reshape(len(queries), len(targets))


def _by_bit_vectors(
    queries: Ragged, targets: Targets, words: np.ndarray, border_bytes: np.ndarray, dtype: np.dtype
) -> DeviceArray:
    symbol, count = queries.values.dtype, len(targets.strings)
    offsets, first_words = cupy.asarray(queries.offsets), cupy.asarray(offsets_of(words))
    masks = cupy.zeros((int(words.sum()), targets.alphabet), np.uint32)
    alphabet = np.int32(targets.alphabet)
    _distance_kernel("mark_symbols", symbol).launch(
        len(queries), THREADS, cupy.asarray(queries.values), offsets, first_words, alphabet, masks
    )
    block = cupy.empty((len(queries), count), dtype)
    _distance_kernel("measure_distances", symbol, dtype).launch(
        (ceil_div(count, THREADS), len(queries)),
        THREADS,
        offsets,
        first_words,
        masks,
        alphabet,
        targets.interleaved,
        targets.group_starts,
        targets.order,
        targets.sorted_lengths,
        np.int32(count),
        cupy.asarray(offsets_of(border_bytes)),
        cupy.empty(int(border_bytes.sum()), np.uint8),
        block,
    )
    return block


_BYTE, _SHORT = np.dtype(np.uint8), np.dtype(np.uint16)
COMPILE_CHECKS = [
    *on_card.COMPILE_CHECKS,
    _distance_kernel("mark_symbols", _BYTE),
    _distance_kernel("interleave", _BYTE),
    _distance_kernel("measure_distances", _BYTE, _SHORT),
    _selection_kernel(_SHORT),
]
