"""Posting warps to the queues of `queues.cuh`, within a budget."""

from collections.abc import Sequence
from typing import NamedTuple

import cupy
import numpy as np

from pairmill.kernels.cuda import DeviceArray, ceil_div
from pairmill.kernels.ragged import offsets_of

MOST_SCRATCH_BYTES = 2**31  # more would take longer to allocate than it saves
ALIGNMENT = 256


class Crew(NamedTuple):
    """The three last arguments of a kernel that has a block for each of `posts`."""

    posts: DeviceArray
    taken: DeviceArray
    scratch: DeviceArray


def post_warps(tickets: Sequence[int], needs: Sequence[int], warps: int, budget: int) -> Crew:
    """Queue q has `tickets[q]` pieces of work, and none takes over `needs[q]` bytes of scratch.

    A piece that exceeds the budget by itself still runs, alone.
    """
    budget = min(budget, MOST_SCRATCH_BYTES)
    sizes: list[int] = []
    counts: list[int] = []
    for queue, waiting in enumerate(tickets):
        size = ceil_div(max(1, *needs[queue:]), ALIGNMENT) * ALIGNMENT
        count, later = min(waiting, warps), sum(tickets[queue + 1 :])
        if size * min(waiting + later, warps) > budget:
            affordable = (budget // 2 if later else budget) // size
            count = min(count, max(affordable, 0 if any(counts) else 1))
        warps, budget = warps - count, budget - count * size
        sizes.append(size)
        counts.append(count)
    offsets = offsets_of(np.repeat(sizes, counts))
    posts = np.column_stack([np.repeat(np.arange(len(counts)), counts), offsets[:-1]])
    taken = cupy.zeros(len(counts), np.int32)
    return Crew(cupy.asarray(posts), taken, cupy.empty(int(offsets[-1]), np.uint8))
