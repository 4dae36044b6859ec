"""A whole search, whose tiles are its rounds, and a round, whose tiles are the workers' parts."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pairmill.kernels import back_end
from pairmill.kernels.cores import read_only
from pairmill.kernels.ragged import Ragged
from pairmill.kernels.trips.pieces import Ground, cut, is_cut, join
from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.job import Job, Rates, Result, Workspace
from pairmill.pipeline.planning import Plan, Tile, grid, split_count
from pairmill.workflows.trips.job import score_batch
from pairmill.workflows.trips.model import Model
from pairmill.workflows.trips.solve.schedule import Budget, temperatures
from pairmill.workflows.trips.tours import Batch

SECONDS = Rates(gpu=1, cpu=0.99)  # a second is a second, but a card is to be preferred
TILES_PER_ROUND = 4  # a round costs a cluster as much as a whole job does
# Stops that are annealed for a step each second, and the fewest that keep the device busy.
STOP_RATES, BUSY_STOPS = Rates(gpu=2e9, cpu=1e7), Rates(gpu=1e5, cpu=3e3)

# Longer bouts spend less on cutting, joining and scoring. Shorter ones catch more of the good tours
# that a small search passes, and move the cuts in long trips more often.
BOUT_SECONDS = 0.25
STOPS_PER_BOUT_STEP, SHORT_BOUT, LONG_BOUT = 16, 96, 8192


def cost_of(model: Model, tour: np.ndarray, workspace: Workspace) -> float:
    return float(score_batch(model, Batch(model.ids_of(tour)[None]), workspace)[0])


@dataclass(frozen=True)
class SolveJob(Job):
    """`start` holds a `tour`, which is empty if none was given."""

    name: ClassVar[str] = "solve"

    model: Model
    start: Dataset
    budget: Budget
    seed: int

    @property
    def unit(self) -> str:  # type: ignore[override]
        return "s" if self.budget.is_timed else "steps"

    @property
    def cost(self) -> float:
        return self.budget.ticks / (1000 if self.budget.is_timed else 1)

    @property
    def rates(self) -> Rates:
        stops = len(self.model.stops["ids"])
        steps = (rate / max(stops, busy) for rate, busy in zip(STOP_RATES, BUSY_STOPS, strict=True))
        return SECONDS if self.budget.is_timed else Rates(*steps)

    def plan(self, tile_cost: float, workspace: Workspace) -> Plan:
        tick = self.cost / max(self.budget.ticks, 1)
        rounds = split_count(self.budget.ticks, TILES_PER_ROUND * tile_cost / (tick or 1))
        return grid(rounds, band_weight=lambda ticks: len(ticks) * tick)

    def compute(self, tile: Tile, workspace: Workspace) -> Result:
        raise NotImplementedError("each round is a RoundJob")


@dataclass(frozen=True)
class RoundJob(Job):
    """Row i anneals tour i of `regions`, counting round and round, over `shares` of the search.

    It does so for `seconds`, or if that is None for `steps`. With `seconds`, `steps` is a guess.
    """

    name: ClassVar[str] = "solve"
    unit: ClassVar[str] = "s"

    model: Model
    ground: Dataset
    regions: Dataset
    rows: int
    has_start: bool
    shares: tuple[float, float]
    seconds: float | None
    steps: int
    seed: tuple[int, int]

    @property
    def cost(self) -> float:
        return self.rows

    @property
    def rates(self) -> Rates:
        return SECONDS

    def plan(self, tile_cost: float, workspace: Workspace) -> Plan:
        return grid(split_count(self.rows, 1))

    def compute(self, tile: Tile, workspace: Workspace) -> Result:
        """The `last` tour and the `best`, the `costs` of both, and the `steps` that were made."""
        (row,) = tile.rows
        kernels = back_end("trips", f"{workspace.device}_anneal")
        ground = Ground.of(self.ground)
        resident = workspace.cached(self.ground, "ground", lambda: kernels.load_ground(ground))
        regions = Ragged(self.regions["values"], self.regions["offsets"])
        tour = best = regions[row % len(regions)]
        cost = least = cost_of(self.model, tour, workspace)
        rng, steps = np.random.default_rng([*self.seed, row]), 0
        most = np.clip(len(tour) // STOPS_PER_BOUT_STEP, SHORT_BOUT, LONG_BOUT)
        for within in self._bouts(SHORT_BOUT if is_cut(tour) else int(most)):
            cooling = temperatures(np.interp(within, (0, 1), self.shares), self.has_start)
            seed = int(rng.integers(2**62))
            pieces = cut(ground, read_only(tour), seed)
            tour = join(kernels.anneal(resident, pieces, cooling, seed))
            cost, steps = cost_of(self.model, tour, workspace), steps + len(within)
            if cost < least:
                best, least = tour, cost
        costs = np.array([cost, least])
        return {"last": tour, "best": best, "costs": costs, "steps": np.array([steps])}

    def _bouts(self, most: int) -> Iterator[np.ndarray]:
        """For each bout, the share of the round that is over after each of its steps."""
        if self.seconds is None:
            for steps in split_count(self.steps, most):
                yield (np.array(steps) + 1) / self.steps
            return
        began, spent, pace = time.monotonic(), 0.0, self.steps / self.seconds
        while spent < self.seconds:
            count = max(1, min(int(pace * min(self.seconds - spent, BOUT_SECONDS)), most))
            yield (spent + np.arange(1, count + 1) / pace) / self.seconds
            before, spent = spent, time.monotonic() - began
            pace = count / (spent - before)
