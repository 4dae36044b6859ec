"""Between submission tables, which have a row for each stop, and tours."""

import functools
import importlib.util
import logging
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa

from pairmill.kernels.cuda import import_cudf
from pairmill.kernels.interop import to_host
from pairmill.kernels.trips.layout import DEPOT
from pairmill.pipeline.errors import InputError
from pairmill.workflows.files.columns import MOST_ROWS, find_columns, is_parquet, read_columns
from pairmill.workflows.trips.model import Model
from pairmill.workflows.trips.read.numbers import as_text, whole_numbers
from pairmill.workflows.trips.read.stops import STOP_NAMES

log = logging.getLogger("pairmill")

SOLUTION_COLUMNS = {
    "stop id": STOP_NAMES,
    "trip id": ("tripid", "routeid", "tourid", "vehicleid", "trip", "route", "tour", "vehicle"),
}


@dataclass(frozen=True)
class Solution:
    """A tour, on the host or the card, and a name for each of its trips that has a stop."""

    tour: Any
    trip_names: np.ndarray | None = None  # by default they are numbered from 0


def read_solution(source: Any, model: Model | None, *, on_card: bool = False) -> Solution:
    """From a table or a file. A cuDF table, or with `on_card` a file, is grouped on the card."""
    frame = _read_with_cudf(source) if on_card else source
    if nw.dependencies.is_cudf_dataframe(frame) and (solution := _group_cudf(frame, model)):
        return solution
    columns = read_columns(source, SOLUTION_COLUMNS, "the solution")
    stops = whole_numbers(columns, "stop id")
    columns.refuse(stops == DEPOT, lambda _: "0 is the depot, which every trip implies")
    if model is not None:
        columns.refuse(model.rows_of(stops) < 0, lambda row: f"no stop has the id {stops[row]}")
    try:
        return _group(np, stops, whole_numbers(columns, "trip id"))
    except InputError:  # trips may have names
        names = as_text(columns, "trip id").combine_chunks().dictionary_encode()
    tour = _group(np, stops, names.indices.to_numpy()).tour
    return Solution(tour, names.dictionary.to_numpy(zero_copy_only=False))


def _group(xp: Any, stops: Any, trips: Any) -> Solution:
    """Trips in order of first appearance, each with its rows in their own order."""
    names, first_rows, trip_of_row = xp.unique(trips, return_index=True, return_inverse=True)
    by_appearance = first_rows.argsort()
    numbers = by_appearance.argsort()[trip_of_row]
    order = xp.argsort(numbers, kind="stable")
    tour = xp.full(len(stops) + len(names) + 1, DEPOT, np.int64)
    tour[xp.arange(len(stops)) + numbers[order] + 1] = stops[order]
    return Solution(tour, to_host(names[by_appearance]))


@functools.cache
def has_cudf() -> bool:
    return importlib.util.find_spec("cudf") is not None


def _read_with_cudf(path: str) -> Any:
    try:
        cudf = import_cudf()
        # Integers are inferred, not asked for: asked for, they would be made of any text at all.
        return cudf.read_parquet(path) if is_parquet(path) else cudf.read_csv(path)
    except Exception as error:  # libcudf's failures arrive as many kinds
        log.debug("cuDF did not read %s, so the host does: %s", path, error)
        return None


def _group_cudf(frame: Any, model: Model | None) -> Solution | None:
    """None unless the table is faultless: the host's reader copes with the rest, or says why."""
    import cupy

    found = find_columns(frame.columns, SOLUTION_COLUMNS)
    series = [frame[frame.columns[at]] for positions in found.values() for at in positions]
    if not (len(found) == len(series) == len(SOLUTION_COLUMNS) and 0 < len(frame) <= MOST_ROWS):
        return None
    if any(column.has_nulls or column.dtype.kind != "i" for column in series):
        return None
    stops, trips = (column.to_cupy() for column in series)
    if (stops == DEPOT).any() or (model is not None and (model.rows_of(stops.get()) < 0).any()):
        return None
    return _group(cupy, stops, trips)


def number_trips(tour: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A tour's stops, and the number of each one's trip. Empty trips get none."""
    is_stop = tour != DEPOT
    opens_trip = is_stop & ~np.append(False, is_stop[:-1])[: len(tour)]
    return tour[is_stop], opens_trip.cumsum()[is_stop] - 1


def submission_of(tour: np.ndarray) -> pa.Table:
    stops, trips = number_trips(tour)
    return pa.table({"GiftId": stops.astype(np.int64), "TripId": trips})
