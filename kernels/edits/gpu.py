"""The GPU back end, on host arrays. `cpu.py` has the same functions."""

from collections.abc import Iterator
from dataclasses import dataclass

import cupy
import cupyx
import numpy as np

from pairmill.kernels.cuda import WARP, DeviceArray, Kernel, as_struct, c_type, ceil_div
from pairmill.kernels.edits import on_card
from pairmill.kernels.edits.on_card import THREADS
from pairmill.kernels.edits.scorers import JARO_WINKLER, LEVENSHTEIN, RATIO, SCORERS, Scorer
from pairmill.kernels.edits.sequences import KALDI, Costs, Markers, Spans
from pairmill.kernels.ragged import Ragged, offsets_of
from pairmill.kernels.transfer import upload

WORD_BITS = 32
BYTE_ALPHABET = 256
STRIPE_WORDS = 8  # of a query in registers: more would cost occupancy, fewer more border traffic
BATCH_BYTES = 2**30  # fills any card with work
BATCH_QUERIES = 2**16 - 1  # the height of a grid
BUSY_WARPS = 2**14  # fill any card twice; slicing further would only loosen each warp's limit
SEARCH_THREADS = 64  # a block lasts as long as its slowest query
# For choosing between the two kernels that can measure a distance.
THREAD_CELLS_PER_SECOND = 2e9
CARD_CELLS_PER_SECOND = 2e12
LISTED_PAIRS_PER_SECOND = 5e6
LISTING_SECONDS = 1e-3

_BYTE, _SHORT, _FLOAT = map(np.dtype, (np.uint8, np.uint16, np.float32))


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
    """Strings on the card, laid out as scorers.cuh describes."""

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


def _kernel(file: str, name: str, *arguments: Scorer | np.dtype) -> Kernel:
    names = (it.name if isinstance(it, Scorer) else c_type(it) for it in arguments)
    instance = f"{name}<{', '.join(names)}>"
    return Kernel(f"edits/{file}.cu", instance, (("STRIPE_WORDS", STRIPE_WORDS),))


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
    _kernel("distances", "interleave", strings.values.dtype).launch(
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


def scores(
    queries: Ragged, targets: Targets, scorer: Scorer, dtype: np.dtype, scratch_bytes: int
) -> np.ndarray:
    """The matrix of scores, in a `dtype` that holds them."""
    matrix = cupyx.empty_pinned((len(queries), len(targets.strings)), dtype)
    for rows, block in _blocks(queries, targets, scorer, dtype, scratch_bytes):
        block.get(out=matrix[rows])
    return matrix


def within(
    queries: Ragged, targets: Targets, scorer: Scorer, cutoff: float, scratch_bytes: int
) -> tuple[np.ndarray, ...]:
    """The row, column and score of each pair that reaches the cutoff."""
    parts = []
    # Finding a block's pairs takes a few times its own size.
    for rows, block in _blocks(queries, targets, scorer, _FLOAT, scratch_bytes // 4):
        places = cupy.flatnonzero(scorer.reaches(block, cutoff))
        down, across = np.divmod(places.get(), block.shape[1])
        parts.append((down + rows.start, across, block.take(places).get()))
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


def nearest(
    queries: Ragged, targets: Targets, scorer: Scorer, k: int, scratch_bytes: int
) -> np.ndarray:
    """The `Scorer.keys` of each query's k best targets, in order."""
    count, best = len(targets.strings), np.empty((len(queries), k), np.uint64)
    borders = _border_bytes(queries, scorer, WARP * int(targets.strings.lengths.max()))
    needs = _mask_bytes(queries, targets) + borders + k * best.itemsize
    for rows, batch, room in _batches(queries, needs, scratch_bytes):
        if _by_listing(batch, targets.strings, scorer, room):
            keys = scorer.keys(_by_operations(batch, targets.strings), np.arange(count))
        else:
            slices = max(1, min(BUSY_WARPS // len(batch), count // (WARP * k), room))
            keys = _keep_best(batch, targets, scorer, k, slices, borders[rows])
        best[rows] = np.sort(keys, axis=1)[:, :k]
    return best


def _blocks(
    queries: Ragged, targets: Targets, scorer: Scorer, dtype: np.dtype, scratch_bytes: int
) -> Iterator[tuple[slice, DeviceArray]]:
    borders = _border_bytes(queries, scorer, targets.interleaved.size)
    needs = _mask_bytes(queries, targets) + borders + len(targets.strings) * dtype.itemsize
    for rows, batch, room in _batches(queries, needs, scratch_bytes):
        if _by_listing(batch, targets.strings, scorer, room):
            yield rows, cupy.asarray(_by_operations(batch, targets.strings).astype(dtype))
        else:
            yield rows, _score_all(batch, targets, scorer, dtype, borders[rows])


def _words(queries: Ragged) -> np.ndarray:
    return -(-queries.lengths // WORD_BITS)


def _mask_bytes(queries: Ragged, targets: Targets) -> np.ndarray:
    return _words(queries) * targets.alphabet * (WORD_BITS // 8)


def _border_bytes(queries: Ragged, scorer: Scorer, size: int) -> np.ndarray:
    return np.where((_words(queries) > STRIPE_WORDS) | (scorer == JARO_WINKLER), size, 0)


def _batches(
    queries: Ragged, needs: np.ndarray, scratch_bytes: int
) -> Iterator[tuple[slice, Ragged, int]]:
    """Runs of queries, each with how many times over it fits. One that does not fit is alone."""
    budget = min(scratch_bytes, BATCH_BYTES)
    ends, start = offsets_of(needs), 0
    while start < len(queries):
        fitting = int(np.searchsorted(ends, ends[start] + budget, side="right")) - 1
        stop = min(max(fitting, start + 1), start + BATCH_QUERIES)
        room = budget // int(ends[stop] - ends[start])
        yield slice(start, stop), queries.part(range(start, stop)), room
        start = stop


def _by_listing(queries: Ragged, targets: Ragged, scorer: Scorer, room: int) -> bool:
    """Whether distances had better come from operations.cu, which shares a pair among threads."""
    return scorer == LEVENSHTEIN and (not room or _few_and_long(queries, targets))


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


def _strings(queries: Ragged, targets: Targets) -> tuple[DeviceArray | int, ...]:
    """The fields of `Strings` in scorers.cuh."""
    words = offsets_of(_words(queries))
    offsets, first_words = cupy.asarray(queries.offsets), cupy.asarray(words)
    masks = cupy.zeros((int(words[-1]), targets.alphabet), np.uint32)
    symbols, alphabet = cupy.asarray(queries.values), np.int32(targets.alphabet)
    _kernel("distances", "mark_symbols", symbols.dtype).launch(
        len(queries), THREADS, symbols, offsets, first_words, alphabet, masks
    )
    layout = targets.interleaved, targets.group_starts, targets.order, targets.sorted_lengths
    return offsets, first_words, masks, *layout, targets.alphabet, len(targets.strings)


def _score_all(
    queries: Ragged, targets: Targets, scorer: Scorer, dtype: np.dtype, borders: np.ndarray
) -> DeviceArray:
    strings, count = _strings(queries, targets), len(targets.strings)
    block = cupy.empty((len(queries), count), dtype)
    _kernel("distances", "score_all", scorer, queries.values.dtype, dtype).launch(
        (ceil_div(count, THREADS), len(queries)),
        THREADS,
        as_struct(*strings),
        cupy.asarray(offsets_of(borders)),
        cupy.empty(int(borders.sum()), np.uint8),
        block,
    )
    return block


def _keep_best(
    queries: Ragged, targets: Targets, scorer: Scorer, k: int, slices: int, borders: np.ndarray
) -> np.ndarray:
    strings = _strings(queries, targets)
    heaps = cupy.empty((len(queries), slices * k), np.uint64)
    _kernel("nearest", "keep_best", scorer, queries.values.dtype).launch(
        ceil_div(len(queries) * slices * WARP, SEARCH_THREADS),
        SEARCH_THREADS,
        as_struct(*strings),
        cupy.asarray(np.argsort(-queries.lengths).astype(np.int32)),
        np.int32(len(queries)),
        np.int32(slices),
        cupy.asarray(offsets_of(borders)),
        cupy.empty(int(borders.sum()) * slices, np.uint8),
        np.int32(k),
        heaps,
    )
    return heaps.get()


COMPILE_CHECKS = [
    *on_card.COMPILE_CHECKS,
    _kernel("distances", "mark_symbols", _BYTE),
    _kernel("distances", "interleave", _BYTE),
    _kernel("distances", "score_all", RATIO, _SHORT, _FLOAT),
    *(_kernel("nearest", "keep_best", scorer, _BYTE) for scorer in SCORERS.values()),
]
