"""The stops and the vehicle, checked, and their place on each device."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from pairmill.kernels import back_end
from pairmill.kernels.trips.layout import DEPOT, Atlas
from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.errors import InputError
from pairmill.pipeline.job import Workspace

LOAD_TOLERANCE = 1e-12  # relative, so that 0.1 + 0.2 fits in 0.3


@dataclass(frozen=True)
class Model:
    """`stops` holds `ids`, `degrees` and `weights`, sorted by id, and the `Atlas`'s arrays."""

    stops: Dataset
    depot: tuple[float, float]
    vehicle_weight: float
    capacity: float
    radius: float

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "ids" not in state["stops"].names:
            raise InputError(
                "this Problem was pickled without its stops, as pairmill 0.1.0 did after a run on "
                "a cluster; make it again from the stops"
            )
        vars(self).update(state)

    @property
    def heaviest_load(self) -> float:
        return self.capacity * (1 + LOAD_TOLERANCE)

    def rows_of(self, ids: np.ndarray) -> np.ndarray:
        """Each id's row in `stops`, or -1."""
        known, ids = self.stops["ids"], ids.astype(np.int64, copy=False)
        if int(known[-1]) - int(known[0]) == len(known) - 1:  # consecutive, as they mostly are
            rows = ids.clip(known[0], known[-1]) - known[0]
        else:
            rows = np.searchsorted(known, ids).clip(max=len(known) - 1)
        return np.where(known[rows] == ids, rows, -1)

    def ids_of(self, tour: np.ndarray) -> np.ndarray:
        """For a tour in which each stop is its row plus 1."""
        return np.append(DEPOT, self.stops["ids"])[tour]

    def back_end(self, workspace: Workspace) -> tuple[ModuleType, Atlas]:
        """The kernels of the workspace's device, and the stops there."""
        atlas = Atlas(self.stops["places"], self.stops["keys"])
        kernels = back_end("trips", workspace.device)
        if workspace.device == "cpu":
            return kernels, atlas
        return kernels, workspace.cached(self.stops, "atlas", lambda: kernels.upload_atlas(atlas))
