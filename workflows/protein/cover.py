"""Greedy set cover, on a graph whose longest lists of neighbours are too many to hold.

The item with the most free neighbours takes them all, and so on until none is free. An item's count
can only fall, so it is brought up to date only when it leads. For a *crowded* item, a bound on that
count is then enough: its list is asked for when the bound leads, which for most members of a large
family is never. What is held, and when, has no bearing on the result.
"""

import heapq
from collections.abc import Callable, Iterable

import numpy as np

MOST_LISTED = 1024  # neighbours kept for one item: fewer save memory, but take more rounds
ASKED_PER_ITEM = 64  # of the graph, in one round: more take fewer rounds, but list more in vain
CROWDING_SHARE = 1 / 16  # of a small graph: with more neighbours, a list is likely to go unused
FREE = -1

Neighbours = Iterable[tuple[int, int, np.ndarray | None]]
"""An item, a bound on its number of neighbours and, unless it is crowded, their list."""


def worth_listing(count: int) -> int:
    """The most neighbours to list before they are asked for, in a graph of `count` items."""
    return min(MOST_LISTED, max(ASKED_PER_ITEM, int(count * CROWDING_SHARE)))


def greedy_cover(
    count: int, known: Neighbours, ask: Callable[[np.ndarray, np.ndarray], Neighbours]
) -> np.ndarray:
    """The item that took each of `count` items, perhaps itself. Ties go to the lower number.

    `known` may leave out the items that have no neighbour. `ask(some, free)` lists the neighbours
    of every one of `some` among `free`.
    """
    taker, bounds = np.full(count, FREE), np.zeros(count, np.int64)
    lists, asked = dict[int, np.ndarray](), list[int]()
    is_crowded = np.zeros(count, bool)

    def learn(neighbours: Neighbours) -> None:
        for item, bound, listed in neighbours:
            bounds[item], is_crowded[item] = bound, listed is None
            if listed is not None:
                lists[item] = listed

    learn(known)
    queue = [(-bound, item) for item, bound in enumerate(bounds.tolist()) if bound]
    heapq.heapify(queue)
    while queue:
        claimed, item = queue[0]
        if taker[item] != FREE:
            heapq.heappop(queue)
        elif is_crowded[item]:
            for crowded in (other for other in asked if len(lists[other]) > MOST_LISTED):
                bounds[crowded], is_crowded[crowded] = len(lists.pop(crowded)), True
            leaders = _leaders(np.flatnonzero(is_crowded & (taker == FREE)), bounds)
            learn(ask(leaders, np.flatnonzero(taker == FREE)))
            asked = leaders.tolist()
        else:
            free = lists[item] = lists[item][taker[lists[item]] == FREE]
            if len(free) == -claimed:
                taker[free] = taker[item] = item
            else:
                heapq.heapreplace(queue, (-len(free), item))
    return np.where(taker == FREE, np.arange(count), taker)


def _leaders(crowded: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Those with the highest bounds, as many as one round can list, in rising order."""
    ranked = crowded[np.argsort(-bounds[crowded], kind="stable")]
    return np.sort(ranked[bounds[ranked].cumsum() <= ASKED_PER_ITEM * len(bounds)])
