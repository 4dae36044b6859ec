"""Scoring as tiles. Rows are whole tours, or whole files, so there is nothing to merge."""

import hashlib
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import xxhash

from pairmill.kernels.interop import to_host
from pairmill.kernels.ragged import Ragged, offsets_of
from pairmill.kernels.transfer import upload
from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.errors import InputError, RunError
from pairmill.pipeline.job import INCIDENTAL, Job, Rates, Result, Workspace
from pairmill.pipeline.planning import Plan, Tile, grid, spanned, split_count, split_weighted
from pairmill.workflows.files.npy import release_pages
from pairmill.workflows.trips.feasibility import check_solution
from pairmill.workflows.trips.model import Model
from pairmill.workflows.trips.read.solutions import has_cudf, read_solution
from pairmill.workflows.trips.tours import Batch, refuse_unknown

LEG_RATES = Rates(gpu=5e9, cpu=1e9)  # from host memory
# Ids at a time. This bounds the resident part of a mapped file; the bus needs more to stay busy.
PIECE_BYTES = {"cpu": 2**27, "gpu": 2**29}
TOUR_BYTES = 64  # of scratch for each tour, however short


def on_device(array: Any, workspace: Workspace) -> Any:
    """C-contiguous and in native byte order, as the kernels want it."""
    if not isinstance(array, np.ndarray):
        if workspace.device == "gpu":
            return array if array.flags.c_contiguous else array.copy(order="C")
        array = array.get()
    array = np.require(array, array.dtype.newbyteorder("="), ["C", "A"])
    return upload(array) if workspace.device == "gpu" else array


def score_batch(model: Model, batch: Batch, workspace: Workspace, first_tour: int = 0) -> Any:
    """The scores, on the workspace's device. Messages count tours from `first_tour`."""
    kernels, atlas = model.back_end(workspace)
    ids = on_device(batch.ids, workspace)
    offsets = None if batch.offsets is None else on_device(batch.offsets, workspace)
    scores = kernels.score(atlas, ids, offsets, model.vehicle_weight, model.radius)
    if math.isnan(scores.sum()):
        tour = int(np.isnan(to_host(scores)).argmax())
        refuse_unknown(model, batch[tour], batch.name(first_tour + tour))
    return scores


@dataclass(frozen=True)
class ScoreJob(Job):
    """`tours` holds `ids`, and for a ragged batch `offsets`."""

    name: ClassVar[str] = "trips"
    unit: ClassVar[str] = "legs"

    model: Model
    tours: Dataset
    single: bool = field(metadata=INCIDENTAL)
    source: str = field(metadata=INCIDENTAL)

    @classmethod
    def of(cls, model: Model, batch: Batch) -> "ScoreJob":
        offsets = {} if batch.offsets is None else {"offsets": batch.offsets}
        return cls(model, Dataset(ids=batch.ids, **offsets), batch.single, batch.source)

    @property
    def _rows(self) -> range:
        return range(len(self.tours["offsets"]) - 1 if self._ragged else len(self.tours["ids"]))

    @property
    def _ragged(self) -> bool:
        return "offsets" in self.tours.names

    def _legs(self, rows: range) -> int:
        if not self._ragged:
            return len(rows) * (self.tours["ids"].shape[1] + 1)
        return int(self.tours["offsets"][rows.stop] - self.tours["offsets"][rows.start]) + len(rows)

    @property
    def cost(self) -> float:
        return self._legs(self._rows)

    @property
    def rates(self) -> Rates:
        return LEG_RATES

    def plan(self, tile_cost: float, workspace: Workspace) -> Plan:
        runs = self._split(self._rows, tile_cost, workspace)
        return grid(runs, band_weight=self._legs)

    def _split(self, rows: range, most_ids: float, workspace: Workspace) -> list[range]:
        most_tours = workspace.scratch_bytes / 2 / TOUR_BYTES
        if self._ragged:
            offsets = self.tours["offsets"][rows.start : rows.stop + 1]
            runs = split_weighted(offsets, most_ids, most_tours)
        else:
            runs = split_count(len(rows), min(most_ids / self._legs(range(1)), most_tours))
        return [rows[run.start : run.stop] for run in runs]

    def compute(self, tile: Tile, workspace: Workspace) -> Result:
        most_bytes = min(PIECE_BYTES[workspace.device], workspace.scratch_bytes / 2)
        pieces = self._split(tile.rows, most_bytes / self.tours["ids"].itemsize, workspace)
        return {"scores": np.concatenate([self._score(rows, workspace) for rows in pieces])}

    def _score(self, rows: range, workspace: Workspace) -> np.ndarray:
        if self._ragged:
            part = Ragged(self.tours["ids"], self.tours["offsets"]).part(rows)
            batch = Batch(part.values, part.offsets, self.single, self.source)
        else:
            batch = Batch(self.tours["ids"][rows.start : rows.stop], None, self.single, self.source)
        scores = to_host(score_batch(self.model, batch, workspace, rows.start))
        release_pages(batch.ids)
        return scores


@dataclass(frozen=True)
class SolutionFile:
    """`name` is what the user called it. `digest` lets a run directory notice a change."""

    name: str = field(metadata=INCIDENTAL)
    path: str = field(metadata=INCIDENTAL)
    size: int
    digest: str


def digest_of(path: Path, name: str) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()  # type: ignore[arg-type]
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from error


@dataclass(frozen=True)
class RankJob(Job):
    """Workers read the files themselves: parsing is nearly all of the work."""

    name: ClassVar[str] = "trips"
    unit: ClassVar[str] = "bytes"

    model: Model
    files: tuple[SolutionFile, ...]

    @property
    def cost(self) -> float:
        return sum(file.size for file in self.files)

    @property
    def rates(self) -> Rates:
        return Rates(gpu=25e6, cpu=20e6)

    def plan(self, tile_cost: float, workspace: Workspace) -> Plan:
        offsets = offsets_of(np.array([file.size for file in self.files]))
        return grid(split_weighted(offsets, tile_cost), band_weight=spanned(offsets))

    def compute(self, tile: Tile, workspace: Workspace) -> Result:
        rows = [self._judge(self.files[row], workspace) for row in tile.rows]
        return {column: np.array([row[column] for row in rows]) for column in rows[0]}

    def _judge(self, file: SolutionFile, workspace: Workspace) -> dict[str, Any]:
        on_card = workspace.device == "gpu" and has_cudf()
        try:
            solution = read_solution(file.path, self.model, on_card=on_card)
        except InputError as error:
            raise InputError(str(error).replace(file.path, file.name, 1)) from error
        if digest_of(Path(file.path), file.name) != file.digest:
            raise RunError(f"{file.name} was replaced or rewritten while it was in use")
        verdict = check_solution(self.model, solution)
        assert solution.trip_names is not None
        return {
            "weariness": float(score_batch(self.model, Batch(solution.tour[None]), workspace)[0]),
            "trips": len(solution.trip_names),
            "feasible": verdict.feasible,
            "faults": "" if verdict else str(verdict),
        }
