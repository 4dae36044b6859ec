"""What a domain tells the engine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.execute import cache

Device = Literal["gpu", "cpu"]

Result = dict[str, np.ndarray]
"""Plain host arrays, never objects, so that nothing on disk is a pickle."""

INCIDENTAL = {"pairmill": "incidental"}
"""The metadata of a field that may differ when a run resumes: a file's name, or an estimate."""


@dataclass(frozen=True, slots=True)
class Tile:
    """A rectangle of the work, and its cost in the job's unit."""

    rows: range
    columns: range
    cost: float

    def __str__(self) -> str:
        rows, columns = self.rows, self.columns
        return f"rows {rows.start}:{rows.stop}, columns {columns.start}:{columns.stop}"


class Rates(NamedTuple):
    """Units a second, roughly: on a recent data-centre card, and on eight CPU cores."""

    gpu: float
    cpu: float


@dataclass(frozen=True)
class Workspace:
    """Where a tile is computed. `memory` is a worker's budget: half scratch, half cache."""

    device: Device
    memory: int

    @property
    def scratch_bytes(self) -> int:
        return self.memory // 2

    @property
    def cache_bytes(self) -> int:
        return self.memory - self.scratch_bytes

    def cached(
        self, owner: Dataset, key: Hashable, build: Callable[[], cache.Value], *, nbytes: int = 0
    ) -> cache.Value:
        """What `build` derives from the dataset `owner`, kept for later tiles and later calls.

        Pass an estimate as `nbytes` to make room before building. A value larger than the whole
        cache is returned but not kept.
        """
        place = (self.device, self._card(), key)
        return cache.fetch(owner.token, place, build, nbytes, self.cache_bytes)

    def _card(self) -> int | None:
        if self.device == "cpu":
            return None
        import cupy

        return cupy.cuda.Device().id


class Job(ABC):
    """One comparison. Subclasses are frozen dataclasses that travel to the workers.

    Large inputs are fields of type `Dataset`, which travel as references. The other fields are
    small. Together, those that are not `INCIDENTAL` determine the answer.
    """

    name: ClassVar[str]
    unit: ClassVar[str]

    @property
    @abstractmethod
    def cost(self) -> float:
        """The whole job, in `unit`."""

    @property
    @abstractmethod
    def rates(self) -> Rates:
        """They size the tiles, and keep `device="auto"` on the CPU where that is quicker."""

    @abstractmethod
    def plan(self, tile_cost: float, workspace: Workspace) -> Sequence[Tile]:
        """Tiles of about `tile_cost` that fit `workspace`, in row order, then column order."""

    @abstractmethod
    def compute(self, tile: Tile, workspace: Workspace) -> Result:
        """Runs on a worker. Must accept any rectangle, not only those of `plan`."""

    @property
    def merges(self) -> bool:
        """Whether tiles that share rows are merged, or else handed over one by one."""
        return False

    def merge(self, left: Result, right: Result) -> Result:
        """Combine results for the same rows; `left` has the lower columns and wins ties."""
        raise NotImplementedError(f"{self.name} does not merge")

    @property
    def finishes(self) -> bool:
        """Whether merged rows go back to a worker for `finish`."""
        return False

    def finish(self, tile: Tile, merged: Result, workspace: Workspace) -> Result:
        """Work that only the winners of a merge deserve, such as a traceback."""
        raise NotImplementedError(f"{self.name} has no finishing step")
