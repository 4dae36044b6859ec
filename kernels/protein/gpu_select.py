"""Launching `select.cu`, which picks cells from a matrix of scores that is on the card."""

from dataclasses import dataclass

import cupy
import numpy as np

from pairmill.kernels.cuda import WARP, DeviceArray, Kernel, as_struct, ceil_div
from pairmill.kernels.protein.model import Hits, Selection
from pairmill.kernels.protein.resident import ResidentQueries, ResidentTargets

SEGMENT_MAXIMA = Kernel("protein/select.cu", "segment_maxima")
KTH_LARGEST = Kernel("protein/select.cu", "kth_largest")
COLLECT = Kernel("protein/select.cu", "collect")

THREADS = 256
SEGMENTS_PER_HIT = 4  # more give a tighter bound, but take longer to rank
FEWEST_SEGMENTS = 8192  # over all owners: enough threads to keep the card busy
FIRST_CAPACITY = 1024
NO_SELF = -(2**30)


@dataclass(frozen=True)
class Matrix:
    """`scores` has a row for each query, and its columns are in stream order.

    Hits are chosen for each query, or if `mirrored`, for each target.
    """

    scores: DeviceArray
    queries: ResidentQueries
    targets: ResidentTargets
    mirrored: bool = False

    def candidates(self, selection: Selection) -> Hits:
        owners, partners = self.scores.shape[:: -1 if self.mirrored else 1]
        top, bounds = selection.top, None
        if 0 < top * SEGMENTS_PER_HIT < partners:
            segments = min(max(top * SEGMENTS_PER_HIT, FEWEST_SEGMENTS // owners), partners)
            bounds = self._bounds(selection, owners, segments)
        expected = min(2 * top * owners, self.scores.size)
        query, column, score = self.cells(
            selection.possible, selection.self_shift, bounds, expected
        )
        target = self.targets.host_order[column]
        return Hits(target, query, score) if self.mirrored else Hits(query, target, score)

    def cells(
        self,
        floors: np.ndarray,
        self_shift: int | None,
        bounds: DeviceArray | None = None,
        expected: int = 0,
    ) -> np.ndarray:
        """The rows, columns and scores of the cells that reach `floors` and `bounds`."""
        capacity, blocks = max(expected, FIRST_CAPACITY), ceil_div(self.scores.size, THREADS)
        on_card = cupy.asarray(np.ascontiguousarray(floors))
        view = self._view(on_card, self_shift)
        while True:
            counter, triples = cupy.zeros(1, np.int32), cupy.empty((capacity, 3), np.int32)
            COLLECT.launch(blocks, THREADS, view, bounds, np.int32(capacity), counter, triples)
            if (count := int(counter.get()[0])) <= capacity:
                return triples[:count].get().T
            capacity = count
            del triples  # before the next are allocated

    def _bounds(self, selection: Selection, owners: int, segments: int) -> DeviceArray:
        """For each owner, a key that `top` of its certain hits reach, or 0."""
        maxima, bounds = cupy.empty((owners, segments), np.uint64), cupy.empty(owners, np.uint64)
        floors = cupy.asarray(np.ascontiguousarray(selection.certain))
        view, blocks = self._view(floors, selection.self_shift), ceil_div(maxima.size, THREADS)
        SEGMENT_MAXIMA.launch(blocks, THREADS, view, np.int32(segments), maxima)
        sizes = map(np.int32, (owners, segments, selection.top))
        KTH_LARGEST.launch(ceil_div(owners, THREADS // WARP), THREADS, maxima, *sizes, bounds)
        return bounds

    def _view(self, floors: DeviceArray, self_shift: int | None) -> np.ndarray:
        """The kernels' `Scores`."""
        partners = self.queries if self.mirrored else self.targets
        return as_struct(
            *(self.scores, self.targets.order, floors, partners.spans, *self.scores.shape),
            *(NO_SELF if self_shift is None else self_shift, int(self.mirrored)),
        )
