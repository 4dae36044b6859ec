"""`Problem`, and the conversions that need none."""

import math
import os
from collections import deque
from collections.abc import Iterable
from typing import Any, Literal, Unpack

import numpy as np
import pyarrow as pa

from pairmill.kernels.interop import to_host
from pairmill.kernels.trips.layout import DEPOT, MOVES, Trace
from pairmill.pipeline.errors import InputError, check_choice, check_number
from pairmill.pipeline.job import Workspace
from pairmill.pipeline.options import DeviceChoice, RunOptions
from pairmill.pipeline.run import concatenate, local_workspace, resident_workspace, run
from pairmill.workflows.cards import beside, place_of
from pairmill.workflows.chunks import takes_dask
from pairmill.workflows.files.names import PathLike
from pairmill.workflows.files.tables import Output, check_output, to_output
from pairmill.workflows.trips.feasibility import Feasibility, check_solution
from pairmill.workflows.trips.job import LEG_RATES, ScoreJob, on_device, score_batch
from pairmill.workflows.trips.plot import plot_tour
from pairmill.workflows.trips.ranking import rank_files, solution_files
from pairmill.workflows.trips.read.solutions import read_solution, submission_of
from pairmill.workflows.trips.read.stops import build_model
from pairmill.workflows.trips.solve.schedule import Budget
from pairmill.workflows.trips.solve.search import search
from pairmill.workflows.trips.tours import (
    Batch,
    as_batch,
    as_integers,
    as_solution,
    example_of,
    refuse_unknown,
    staged,
)

Move = Literal["relocate", "swap", "two_opt"]


class Problem:
    """Stops to serve from one depot, where a leg costs its length times the weight carried.

    `stops` is a table, or a CSV or Parquet file, with columns for id, latitude, longitude and
    weight. `depot` is (latitude, longitude). `capacity` does not include `vehicle_weight`.
    Lengths are along great circles, in the unit of `radius`.

    A tour lists stop ids, with 0 for each return to the depot; the first and last 0 are implied.
    Wherever one tour is taken, a submission table or its file will do.
    """

    @takes_dask()
    def __init__(
        self,
        stops: Any,
        *,
        depot: tuple[float, float] = (90, 0),
        vehicle_weight: float = 10,
        capacity: float = 1000,
        radius: float = 6371,
    ) -> None:
        self._model = build_model(stops, depot, vehicle_weight, capacity, radius)

    def __repr__(self) -> str:
        model = self._model
        return (
            f"Problem({len(model.stops['ids']):,} stops, depot={model.depot}, "
            f"vehicle_weight={model.vehicle_weight}, capacity={model.capacity}, "
            f"radius={model.radius})"
        )

    def stops(self, *, output: Output = "pandas") -> Any:
        """The stops as they were read, sorted by id: id, latitude, longitude and weight."""
        check_output(output)
        stops = self._model.stops
        latitudes, longitudes = stops["degrees"].T
        columns = {"id": stops["ids"], "latitude": latitudes, "longitude": longitudes}
        columns["weight"] = stops["weights"]
        return to_output(pa.table({key: array.copy() for key, array in columns.items()}), output)

    @takes_dask()
    def solve(
        self,
        seconds: float | None = None,
        start: Any = None,
        seed: int = 0,
        *,
        steps: int | None = None,
        **options: Unpack[RunOptions],
    ) -> Any:
        """A feasible tour of little weariness, found by annealing for `seconds`: by default 60.

        It is never worse than `start`, a feasible tour. With `steps` in place of `seconds`, the
        same call gives the same tour on the same kind of device and number of workers.
        """
        with place_of(start):
            found = search(self._model, Budget.of(seconds, steps), start, seed, options)
            ((tour, _),) = deque(found, maxlen=1)
        return tour

    @takes_dask("tours")
    def score(self, tours: Any, *, offsets: Any = None, **options: Unpack[RunOptions]) -> Any:
        """The cost of one tour as a float, or of each in a batch as a float64 array.

        A batch is a 2-D array, the path of one in a `.npy` file, a list of tours, or all their
        ids in one array with the `offsets` at which each starts and the last ends. For CuPy or
        PyTorch arrays the scores are of the same kind, on the same device.
        """
        tours, offsets = staged(tours, offsets, options)
        example = example_of(tours)
        with place_of(example):
            batch = as_batch(tours, offsets, self._model)
            scores = self._scores(batch, options)
            return float(scores[0]) if batch.single else beside(scores, example)

    @takes_dask("tours")
    def best(
        self, tours: Any, k: int = 1, *, offsets: Any = None, **options: Unpack[RunOptions]
    ) -> tuple[Any, Any]:
        """The (scores, indices) of the k cheapest tours, cheapest first; ties go to the earlier."""
        check_number("k", k, 1)
        tours, offsets = staged(tours, offsets, options)
        example = example_of(tours)
        with place_of(example):
            scores = self._scores(as_batch(tours, offsets, self._model), options)
            # NumPy hands these functions over to CuPy for an array on the card.
            cutoff = np.partition(scores, k - 1)[k - 1] if k < len(scores) else math.inf
            near = np.flatnonzero(scores <= cutoff)
            indices = near[np.argsort(scores[near], kind="stable")[:k]]
            return beside(scores[indices], example), beside(indices, example)

    def _scores(self, batch: Batch, options: RunOptions) -> Any:
        if batch.on_card and (workspace := resident_workspace(options)):
            return score_batch(self._model, batch, workspace)
        job = ScoreJob.of(self._model, batch.to_host())
        return concatenate(run(job, options)).get("scores", np.empty(0))

    @takes_dask()
    def check(self, tour: Any) -> Feasibility:
        """The tour's overweight trips, and the stops that it misses or repeats."""
        with place_of(tour):
            return check_solution(self._model, as_solution(tour, self._model))

    @takes_dask()
    def per_trip(
        self, tour: Any, *, device: DeviceChoice = "auto", output: Output = "pandas"
    ) -> Any:
        """A row for each trip that has a stop: trip, stops, load and weariness."""
        check_output(output)
        with place_of(tour):
            solution = as_solution(tour, self._model)
            trace, _ = self._trace(solution.tour, device)
            slots, loads, costs = map(to_host, (trace.slots, trace.loads, trace.costs))
        counts = np.diff(np.flatnonzero(slots == DEPOT)) - 1
        used = counts > 0
        names = np.arange(used.sum()) if solution.trip_names is None else solution.trip_names
        columns = {"stops": counts[used], "load": loads[used], "weariness": costs[used]}
        return to_output(pa.table({"trip": names, **columns}), output)

    @takes_dask()
    def cost_changes(
        self,
        tour: Any,
        move: Move,
        i: Any,
        j: Any,
        *,
        within_capacity: bool = False,
        device: DeviceChoice = "auto",
    ) -> Any:
        """What each move alone would add to the tour's cost. `apply_move` defines the moves.

        `i` and `j` are positions in the tour, or arrays of them that broadcast together. With
        `within_capacity`, a move that leaves a trip it changes overweight costs infinity.
        """
        check_choice("move", move, MOVES)
        model = self._model
        with place_of(tour):
            ids = as_solution(tour, model).tour
            trace, workspace = self._trace(ids, device)
            pair = [on_device(_positions(at, len(ids)), workspace) for at in (i, j)]
            try:
                shape = np.broadcast_shapes(pair[0].shape, pair[1].shape)
            except ValueError as error:
                raise InputError(f"i and j do not broadcast together: {error}") from error
            sources, targets = (np.broadcast_to(at, shape).ravel() for at in pair)
            kernels, atlas = model.back_end(workspace)
            capacity = model.heaviest_load if within_capacity else math.inf
            settings = model.vehicle_weight, model.radius, capacity
            changes = kernels.price_moves(atlas, trace, move, sources, targets, *settings)
            return beside(changes.reshape(shape), tour) if shape else float(changes[0])

    def _trace(self, ids: Any, device: DeviceChoice) -> tuple[Trace, Workspace]:
        model, workspace = self._model, local_workspace({"device": device}, LEG_RATES)
        kernels, atlas = model.back_end(workspace)
        trace = kernels.trace(atlas, on_device(ids, workspace), model.vehicle_weight, model.radius)
        if math.isnan(trace.costs.sum()):
            refuse_unknown(model, ids, "the tour")
        return trace, workspace

    @takes_dask()
    def rank(
        self,
        files: PathLike | Iterable[PathLike],
        *,
        output: Output = "pandas",
        **options: Unpack[RunOptions],
    ) -> Any:
        """A row for each submission file: rank, file, weariness, trips, feasible and faults.

        The cheapest comes first, and infeasible ones come after all the others.
        """
        check_output(output)
        paths = [files] if isinstance(files, str | os.PathLike) else list(files)
        with solution_files(paths) as described:
            return to_output(rank_files(self._model, described, options).sort_by("rank"), output)

    @takes_dask()
    def plot(self, tour: Any, path: PathLike, *, title: str = "") -> None:
        """Draw the trips on a map, in a PNG, SVG, PDF or JPEG file."""
        with place_of(tour):
            ids = to_host(as_solution(tour, self._model).tour)
        if (self._model.rows_of(ids[ids != DEPOT]) < 0).any():
            refuse_unknown(self._model, ids, "the tour")
        plot_tour(self._model, ids, path, title)


@takes_dask()
def to_tour(submission: Any) -> Any:
    """The tour of a table or file of stop ids and trip ids, with a 0 around every trip.

    Trips come in order of first appearance, each with its rows in their own order, unless a
    column such as stop_sequence states another.
    """
    return read_solution(submission, None).tour


@takes_dask()
def to_submission(tour: Any, *, output: Output = "pandas") -> Any:
    """A table of GiftId and TripId. The trips that have a stop are numbered from 0."""
    check_output(output)
    with place_of(tour):
        return to_output(submission_of(to_host(as_solution(tour, None).tour)), output)


@takes_dask()
def apply_move(tour: Any, move: Move, i: int, j: int) -> Any:
    """A copy of the tour after one move. Positions count from 0, and may hold the depot.

    relocate: the item at i is taken out, and put back so that it is at j.
    swap: the items at i and j change places.
    two_opt: the items from i to j, both included, are reversed.
    """
    check_choice("move", move, MOVES)
    with place_of(tour):
        ids = as_solution(tour, None).tour
        positions = [_positions(at, len(ids)) for at in (i, j)]
        if any(at.ndim for at in positions):
            raise InputError("apply_move makes one move: i and j must be single positions")
        i, j = map(int, positions)
        span, moved = slice(min(i, j), max(i, j) + 1), ids.copy()
        if move == "swap":
            moved[i], moved[j] = ids[j], ids[i]
        elif move == "two_opt":
            moved[span] = ids[span][::-1]
        else:
            moved[span] = np.roll(ids[span], -1 if i < j else 1)
        return beside(moved, tour)


def _positions(values: Any, length: int) -> Any:
    positions = as_integers(values, "positions")
    for position in (int(positions.min()), int(positions.max())) if positions.size else ():
        if not 0 <= position < length:
            raise InputError(f"position {position} is outside a tour of {length:,} items")
    return positions.astype(np.int64, copy=False)
