"""What a domain tells the engine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, ClassVar, Literal, NamedTuple

import numpy as np

from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.execute import cache
from pairmill.pipeline.planning import Plan, Tile

Device = Literal["gpu", "cpu"]

Result = dict[str, np.ndarray]
"""Plain host arrays, never objects, so that nothing on disk is a pickle."""

INCIDENTAL = {"pairmill": "incidental"}
"""The metadata of a field that may differ when a run resumes: a file's name, or an estimate."""


def joined(parts: Sequence[Result]) -> Result:
    """Each array of one or more results, end to end."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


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
        place = (self.device, self.card(), key)
        return cache.fetch(owner.token, place, build, nbytes, self.cache_bytes)

    def holds(self, owner: Dataset, key: Hashable) -> bool:
        """Whether `cached` would have nothing to build."""
        return cache.holds(owner.token, (self.device, self.card(), key))

    def card(self) -> int | None:
        """The number of this thread's current card."""
        if self.device == "cpu":
            return None
        import cupy

        return cupy.cuda.Device().id


class Job(ABC):
    """One comparison. Subclasses are frozen dataclasses that travel to the workers.

    Large inputs are fields of type `Dataset`, which travel as references. The other fields are
    small. Together, those that are not `INCIDENTAL` determine the answer. A field that is
    added after a release needs a default that gives the old answer; stored runs then resume.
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

    def takes_under(self, seconds: float, device: Device) -> bool:
        """By its rates. A job that cannot know them says no."""
        return self.cost < getattr(self.rates, device) * seconds

    @abstractmethod
    def plan(self, tile_cost: float, workspace: Workspace) -> Plan:
        """Tiles of about `tile_cost` that fit `workspace`."""

    @abstractmethod
    def compute(self, tile: Tile, workspace: Workspace) -> Result:
        """Must accept any rectangle, not only those of `plan`."""

    @property
    def merges(self) -> bool:
        """Whether tiles that share rows are merged, or else handed over one by one."""
        return False

    @property
    def splits_columns(self) -> bool:
        """Whether a tile that does not fit may be halved by columns, and the halves merged."""
        return self.merges

    def merge(self, parts: Sequence[Result]) -> Result:
        """Combine results for the same rows, lower columns first. The first may be a merge."""
        raise NotImplementedError(f"{self.name} does not merge")

    def share(self, result: Result, rows: range) -> Result:
        """What a mirrored tile found for `rows`, which are its rows or its columns."""
        raise NotImplementedError(f"{self.name} has no triangular plan")

    @property
    def finishes(self) -> bool:
        """Whether merged rows go through `finish`."""
        return False

    def finish(self, tile: Tile, merged: Result, workspace: Workspace) -> Result:
        """Work that only the winners of a merge deserve, such as a traceback."""
        raise NotImplementedError(f"{self.name} has no finishing step")


class Writer(ABC):
    """How a job's results become a file, or a folder of them. It travels to the workers."""

    in_place: ClassVar[bool] = False
    """Whether each tile's place in the file is known beforehand, so that `place` can fill it."""

    @property
    def fills_folder(self) -> bool:
        """Whether the target is a folder, and each result becomes `files` in it."""
        return False

    def head(self) -> bytes:
        return b""

    @abstractmethod
    def render(self, tile: Tile, result: Result) -> Iterable[bytes | memoryview]:
        """The file's parts for one result. Several keep a large one's memory down."""

    def join(self, parts: Iterator[bytes | memoryview], file: IO[bytes]) -> None:
        first = next(parts, b"")  # so that a job that cannot start prints nothing
        file.write(self.head())
        file.write(first)
        for part in parts:
            file.write(part)

    def place(self, tile: Tile, result: Result, descriptor: int) -> None:
        """Write one tile, unmerged, into a file that has its `head`."""
        raise NotImplementedError

    def files(self, tile: Tile, result: Result) -> Iterable[tuple[str, Iterable[memoryview]]]:
        """The name and the parts of each file that this result alone makes."""
        raise NotImplementedError
