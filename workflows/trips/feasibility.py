"""What is wrong with a solution, whatever it costs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pairmill.kernels.interop import to_host
from pairmill.pipeline.errors import first_few
from pairmill.workflows.trips.model import Model
from pairmill.workflows.trips.read.solutions import Solution, number_trips
from pairmill.workflows.trips.tours import refuse_unknown


@dataclass(frozen=True)
class Feasibility:
    """True if nothing is wrong; as text, it names the first few faults of each kind.

    overweight: the load of each trip that is over capacity, by its id or its number from 0.
    missed, repeated: the ids of the stops that are visited never, and more than once.
    """

    overweight: dict[Any, float]
    missed: list[int]
    repeated: list[int]

    @property
    def feasible(self) -> bool:
        return not (self.overweight or self.missed or self.repeated)

    def __bool__(self) -> bool:
        return self.feasible

    def __str__(self) -> str:
        faults: dict[str, Any] = {
            "overweight trips": [f"{trip} ({load:.12g})" for trip, load in self.overweight.items()],
            "stops missed": self.missed,
            "stops repeated": self.repeated,
        }
        named = [f"{kind}: {first_few(names)}" for kind, names in faults.items() if names]
        return "; ".join(named) or "feasible"


def check_solution(model: Model, solution: Solution) -> Feasibility:
    tour, ids = to_host(solution.tour), model.stops["ids"]
    stops, trips = number_trips(tour)
    rows = model.rows_of(stops)
    if (rows < 0).any():
        refuse_unknown(model, tour, "the tour")
    loads = np.bincount(trips, model.stops["weights"][rows])
    heavy = np.flatnonzero(loads > model.heaviest_load)
    names = heavy if solution.trip_names is None else solution.trip_names[heavy]
    visits = np.bincount(rows, minlength=len(ids))
    overweight = dict(zip(names.tolist(), loads[heavy].tolist(), strict=True))
    return Feasibility(overweight, ids[visits == 0].tolist(), ids[visits > 1].tolist())
