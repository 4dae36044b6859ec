"""The tiles that no worker has yet, and who should get which.

Every block of columns has a home: the worker that loads it and keeps it. Homes depend only on the
blocks and the workers, so the next search of the same targets finds each block where it is.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator

import numpy as np

from pairmill.pipeline.planning import Plan

SLIVER = 0.02  # of a worker's share: so little of a block is not worth a second copy of it


def deal(weights: np.ndarray, workers: int) -> list[list[int]]:
    """Each worker's blocks: equal shares of the weight, with a block on a border in both.

    They are dealt in turn, as cards are, so that neighbours, which merge, finish together.
    """
    order = np.argsort(np.arange(len(weights)) % workers, kind="stable")
    floor = (weights.max(initial=0) or 1) / 1000  # even an empty block needs a home
    shares = np.maximum(weights[order], floor)
    ends = np.cumsum(shares) * (workers / shares.sum())
    homes: list[list[int]] = [[] for _ in range(workers)]
    for block, start, end in zip(order.tolist(), [0, *ends], ends.tolist(), strict=False):
        margin = min(SLIVER, (end - start) / 2)
        first = min(int(start + margin), workers - 1)
        for worker in range(first, max(first, int(end - margin)) + 1):
            homes[worker].append(block)
    return homes


class Backlog:
    """`count` and `cost` are of the tiles that are left. `needed` is asked as each is drawn."""

    def __init__(self, plan: Plan, count: int, cost: float, needed: Callable[[int], bool]) -> None:
        self.count, self.cost = count, cost
        self._plan, self._needed = plan, needed
        self._next = [0] * plan.blocks  # each block's first band that was never drawn
        self._returned: dict[int, list[int]] = defaultdict(list)  # heaps of bands
        self._homes: dict[str, set[int]] = {}

    def settle(self, workers: Collection[str]) -> None:
        homes = deal(self._plan.block_weights, len(workers)) if workers else []
        self._homes = dict(zip(sorted(workers), map(set, homes), strict=True))

    def draw(self, worker: str, horizon: int, *, deep: bool) -> Iterator[int]:
        """The worker's own tiles in the bands before `horizon`. Each that is drawn must be used.

        They come band by band, which lets results out early. Where the blocks outgrow the cache,
        `deep` takes all that it can of one block before the next.
        """
        return self._draw(self._homes[worker], horizon, deep)

    def steal(self, worker: str, horizon: int) -> Iterator[int]:
        """Tiles of the block that lags most, which then has a second home."""
        for tile in self._draw(range(self._plan.blocks), horizon, deep=True):
            self._homes[worker].add(tile % self._plan.blocks)
            yield tile

    def put_back(self, tile: int) -> None:
        band, block = divmod(tile, self._plan.blocks)
        heapq.heappush(self._returned[block], band)
        self.count, self.cost = self.count + 1, self.cost + self._plan.cost_of(tile)

    def _draw(self, blocks: Collection[int], horizon: int, deep: bool) -> Iterator[int]:
        queue = [(band, block) for block in blocks if (band := self._front(block)) < horizon]
        heapq.heapify(queue)
        while queue:
            _, block = heapq.heappop(queue)
            tile = self._pop(block) * self._plan.blocks + block
            if (band := self._front(block)) < horizon:
                heapq.heappush(queue, (-1 if deep else band, block))
            if self._needed(tile):
                self.count, self.cost = self.count - 1, self.cost - self._plan.cost_of(tile)
                yield tile

    def _front(self, block: int) -> int:
        """The block's first band that is left, or else the number of bands."""
        if self._returned.get(block):
            return self._returned[block][0]
        below_diagonal = self._plan.triangular and self._next[block] > block
        return self._plan.bands if below_diagonal else self._next[block]

    def _pop(self, block: int) -> int:
        if self._returned.get(block):
            return heapq.heappop(self._returned[block])
        self._next[block] += 1
        return self._next[block] - 1
