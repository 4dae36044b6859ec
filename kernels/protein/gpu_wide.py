"""Launching the 32-bit kernel, `wide.cu`, within a budget."""

from collections.abc import Iterator

import cupy
import numpy as np

from pairmill.kernels.cuda import WARP, DeviceArray, Kernel, c_type, ceil_div
from pairmill.kernels.protein.model import (
    BORDER_BYTES,
    FIELDS,
    Alignments,
    Detail,
    Mode,
    Scoring,
    field_count,
)
from pairmill.kernels.protein.resident import Resident, ResidentQueries, ResidentTargets
from pairmill.kernels.ragged import gather, offsets_of

MOST_SCRATCH_BYTES = 2**30  # more would take longer to allocate than it saves
SIZE_SPREAD = 4  # pairs share a launch, and so a scratch size, if within this factor


def wide_kernel(entry: np.dtype, rows: int, mode: Mode, detail: Detail) -> Kernel:
    defines = (("ROWS", rows), ("MODE", int(mode)), ("DETAIL", int(detail)))
    return Kernel("protein/wide.cu", f"align<{c_type(entry)}>", defines)


class _Launcher:
    def __init__(
        self,
        queries: ResidentQueries,
        targets: Resident,
        scoring: Scoring,
        detail: Detail,
        scratch_bytes: int,
    ) -> None:
        table = queries.table_arguments(scoring)
        rows = 4 if queries.longest <= 4 * WARP else 8
        gaps = (np.int32(scoring.gap_open), np.int32(scoring.gap_extend))
        self._inputs = (*table, queries.spans, targets.codes, targets.spans, *gaps)
        self._kernel = wide_kernel(table[0].dtype, rows, scoring.mode, detail)
        self._stripe, self._traces = rows * WARP, detail >= Detail.COUNTS
        self.budget = min(scratch_bytes, MOST_SCRATCH_BYTES)
        self.warps = self._kernel.resident_blocks(WARP)

    def need(self, m: np.ndarray, n: np.ndarray) -> np.ndarray:
        """A pair's scratch in bytes: the borders, and for a traceback one stripe's notes."""
        borders = np.maximum(m - 1, 0) // self._stripe
        if self._traces:
            return BORDER_BYTES * n * borders + 4 * WARP * (n + WARP)
        return BORDER_BYTES * (n * np.minimum(borders, 1) + 1)

    def launch(
        self,
        pairs: tuple[DeviceArray | None, DeviceArray],
        need: int,
        fields: DeviceArray,
        paths: tuple[DeviceArray, DeviceArray] | tuple[None, None] = (None, None),
    ) -> None:
        # A pair that exceeds the budget by itself still runs, alone.
        blocks = max(1, min(self.warps, len(fields), self.budget // need))
        self._kernel.launch(
            blocks,
            WARP,
            *self._inputs,
            *(*pairs, np.int32(len(pairs[1])), np.int32(len(fields)), cupy.zeros(1, np.int32)),
            *(cupy.empty(blocks * need, np.uint8), np.int64(need), fields, *paths),
        )

    def batches(self, falling_needs: np.ndarray) -> Iterator[slice]:
        """Runs of pairs such that a few giants do not starve the rest of warps."""
        start, count = 0, len(falling_needs)
        while start < count:
            need, stop = int(falling_needs[start]), count
            if need * min(self.warps, count - start) > self.budget:
                stop = int(np.count_nonzero(falling_needs >= ceil_div(need, SIZE_SPREAD)))
            yield slice(start, stop)
            start = stop


def grid_scores(
    queries: ResidentQueries, targets: ResidentTargets, scoring: Scoring, scratch_bytes: int
) -> DeviceArray:
    """Every query against every target, with the columns in stream order."""
    scores = cupy.empty((len(queries), len(targets)), np.int32)
    launcher = _Launcher(queries, targets, scoring, Detail.SCORE, scratch_bytes - scores.nbytes)
    need = int(launcher.need(np.array(queries.longest), np.array(targets.longest)))
    launcher.launch((None, targets.order), need, scores.ravel())
    return scores


def align(
    queries: ResidentQueries,
    targets: Resident,
    pairs: tuple[np.ndarray, np.ndarray],
    scoring: Scoring,
    detail: Detail,
    scratch_bytes: int,
) -> Alignments:
    """Query `pairs[0][i]` against target `pairs[1][i]`."""
    m, n = queries.lengths[pairs[0]], targets.lengths[pairs[1]]
    path_room = int((m + n).sum()) if detail == Detail.PATH else 0
    launcher = _Launcher(queries, targets, scoring, detail, scratch_bytes - path_room)
    needs = launcher.need(m, n)
    order = np.argsort(-needs, kind="stable")
    query_of, target_of = (cupy.asarray(side[order].astype(np.int32)) for side in pairs)
    path_ends = offsets_of(m + n)[1:]
    paths, ordered_ends = cupy.empty(path_room, np.uint8), cupy.asarray(path_ends[order])

    found = cupy.empty((len(order), field_count(detail)), np.int32)
    for batch in launcher.batches(needs[order]):
        need = int(needs[order[batch.start]])
        chosen = (query_of[batch], target_of[batch])
        launcher.launch(chosen, need, found[batch], (paths, ordered_ends[batch]))
    fields = np.empty(found.shape, np.int32)
    fields[order] = found.get()
    if detail < Detail.PATH:
        return Alignments(fields)
    lengths = fields[:, FIELDS.index("length")]
    return Alignments(fields, gather(paths.get(), path_ends - lengths, lengths))
