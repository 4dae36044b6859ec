"""What finished steps tell of those to come: how many make a task, and how far to run ahead."""

import math

from pairmill.pipeline.execute.ledger import PARTS_PER_GATHER
from pairmill.pipeline.execute.tasks import (
    MOST_RETURNED_BYTES,
    Done,
    Gather,
    Groups,
    Step,
    bytes_in_memory,
    bytes_on_disk,
)

# A task costs the scheduler about 5 ms. Long ones keep its load low; short ones end a run evenly.
LONG_TASK_SECONDS, SHORT_TASK_SECONDS = 3.0, 0.05
TASKS_A_SECOND, MOST_TASKS_A_SECOND = 20, 160  # over all workers: as a rule, and at the end
TASKS_IN_HAND = 2.5  # for each worker, a task leaves about so many of its size to the others
THREADS_PER_FIRST_STEP = 16
MOST_STEPS = 2048
# Workers run ahead of a slow tile or a slow reader until so much waits in the client, or on disk.
MOST_HELD_BYTES, MOST_PARKED_BYTES = 2**28, 2**34
MEMORY = 0.9  # the weight that an average keeps at each step


class _Ratio:
    """A moving average of one sum over another, which is `guess` until there is a sample."""

    def __init__(self, guess: float) -> None:
        self.value, self._above, self._below = guess, 0.0, 0.0

    def add(self, above: float, below: float = 1) -> None:
        self._above, self._below = MEMORY * self._above + above, MEMORY * self._below + below
        if self._below:
            self.value = self._above / self._below


class Pace:
    """`slowest` is the longest that a step has taken."""

    def __init__(self, groups: Groups, rate: float) -> None:
        self.slowest = 0.0
        self._groups = groups
        self._seconds_per_cost, self._gather_seconds = _Ratio(1 / rate), _Ratio(SHORT_TASK_SECONDS)
        self._returned = _Ratio(0)
        # As shares of what may wait.
        self._tile_share, self._gather_share = _Ratio(math.nan), _Ratio(0)

    def observe(self, step: Step, done: Done) -> None:
        self.slowest = max(self.slowest, done.seconds)
        self._returned.add(bytes_in_memory(done.held))
        share = bytes_in_memory(done.held) / MOST_HELD_BYTES
        share += bytes_on_disk(done.held) / MOST_PARKED_BYTES
        if isinstance(step, Gather):
            self._gather_seconds.add(done.seconds)
        else:
            self._seconds_per_cost.add(done.seconds, self._groups.plan.cost_of(step))
        is_gather = isinstance(step, Gather) and self._groups.merging
        (self._gather_share if is_gather else self._tile_share).add(share)

    def seconds(self, step: Step) -> float:
        if isinstance(step, Gather):
            return self._gather_seconds.value
        return self._groups.plan.cost_of(step) * self._seconds_per_cost.value

    def fits_a_task(self, cost: float) -> bool:
        return cost * self._seconds_per_cost.value < LONG_TASK_SECONDS

    def task_seconds(self, cost_left: float, gathers_due: int, threads: int) -> float:
        """Long at first, and shorter towards the end."""
        left = cost_left * self._seconds_per_cost.value + gathers_due * self._gather_seconds.value
        least = max(SHORT_TASK_SECONDS, threads / MOST_TASKS_A_SECOND)
        most = max(LONG_TASK_SECONDS, threads / TASKS_A_SECOND)
        return min(max(left / threads / TASKS_IN_HAND, least), most)

    def most_steps(self, steps_left: int, threads: int) -> int:
        """In a task, so that it leaves some to the others, and its results are not too large."""
        in_reach = self.open_bands(threads) * self._groups.plan.blocks / TASKS_IN_HAND
        if not self.slowest:  # nothing has been timed yet
            in_reach = min(in_reach, steps_left)
        fitting = MOST_RETURNED_BYTES / 2 / (self._returned.value or 1)
        return math.ceil(min(MOST_STEPS, in_reach / threads, fitting))

    def open_bands(self, threads: int) -> int:
        """How many bands may be under way: enough for every worker, more if they are small."""
        blocks = self._groups.plan.blocks
        least = 1 + math.ceil(TASKS_IN_HAND * threads / blocks)
        if not self.slowest:  # the first tasks must outlast the handing out of them all
            return least * math.ceil(threads / THREADS_PER_FIRST_STEP)
        waiting = min(blocks, PARTS_PER_GATHER * threads) if self._groups.merging else blocks
        share = waiting * self._tile_share.value + self._gather_share.value
        return max(least, int(1 / share)) if share > 0 else least
