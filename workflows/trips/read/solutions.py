"""Between submission tables, which have a row for each stop, and tours."""

import functools
import importlib.util
import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa

from pairmill.kernels.cuda import import_cudf
from pairmill.kernels.interop import to_host
from pairmill.kernels.trips.layout import DEPOT
from pairmill.pipeline.errors import InputError
from pairmill.workflows.files.columns import (
    MOST_ROWS,
    Columns,
    find_columns,
    read_columns,
)
from pairmill.workflows.files.parquet import is_parquet
from pairmill.workflows.trips.model import Model
from pairmill.workflows.trips.read.numbers import as_text, is_blank, real_numbers, whole_numbers
from pairmill.workflows.trips.read.stops import BARE_NAMES, STOP_NAMES, rival_ids

log = logging.getLogger("pairmill")

TRIP_NAMES = ("tripid", "routeid", "tourid", "vehicleid", "trip", "route", "tour", "vehicle")
SOLUTION_COLUMNS = {"stop id": STOP_NAMES, "trip id": TRIP_NAMES}
ORDER_NAMES = (
    *("stopsequence", "stopseq", "stoporder", "visitsequence", "visitorder", "deliverysequence"),
    *("sequence", "sequencenumber", "sequenceno", "seq", "seqno"),
)
# These have other meanings too, so they order the stops only if they count those of every trip.
LOOSE_ORDER_NAMES = ("order", "position", "step", "visit", "rank", "stopnumber", "stopindex")
_EXTRAS = (*ORDER_NAMES, *LOOSE_ORDER_NAMES, *BARE_NAMES, *TRIP_NAMES)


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
    columns = read_columns(source, SOLUTION_COLUMNS, "the solution", _EXTRAS)
    stops = _stops(columns, model)
    trips, names = _labels(columns, "trip id")
    _refuse_finer_trips(columns, trips)
    solution = _group(np, stops, trips, _visiting_order(columns, trips))
    return solution if names is None else Solution(solution.tour, names)


def _stops(columns: Columns, model: Model | None) -> np.ndarray:
    stops = whole_numbers(columns, "stop id")
    for rival, others in rival_ids(columns, stops):
        if model is None or (model.rows_of(others) >= 0).all():
            both = f"{columns.names['stop id']!r} or {rival!r}"
            raise InputError(
                f"{columns.source}: the stops may be {both}; name the right one StopId"
            )
    columns.refuse(stops == DEPOT, lambda _: "0 is the depot, which every trip implies")
    if model is not None:
        columns.refuse(model.rows_of(stops) < 0, lambda row: f"no stop has the id {stops[row]}")
    return stops


def _labels(columns: Columns, key: str) -> tuple[np.ndarray, np.ndarray | None]:
    """A number for each row and, if the column is of text, the text of each number."""
    try:
        return whole_numbers(columns, key), None
    except InputError:
        names = as_text(columns, key).combine_chunks().dictionary_encode()
    return names.indices.to_numpy(), names.dictionary.to_numpy(zero_copy_only=False)


def _refuse_finer_trips(columns: Columns, trips: np.ndarray) -> None:
    """Such as trips that each vehicle numbers from 1, which would be scored as one."""
    for key in filter(columns.arrays.__contains__, TRIP_NAMES):
        try:
            others, _ = _labels(columns, key)
        except InputError:  # it has blanks, so it does not label the rows
            continue
        _, first_rows, trip_of_row = np.unique(trips, return_index=True, return_inverse=True)
        if len(rows := np.flatnonzero(others != others[first_rows][trip_of_row])):
            cause = f"{columns.names[key]!r} changes within one {columns.names['trip id']!r}"
            advice = "keep one column, with an id for each trip"
            raise InputError(f"{columns.source}, {columns.place(rows[0])}: {cause}; {advice}")


def _visiting_order(columns: Columns, trips: np.ndarray) -> np.ndarray | None:
    """The rows, in the order that a column states. Ties keep their own."""
    for key in filter(columns.arrays.__contains__, ORDER_NAMES):
        if not is_blank(array := columns.arrays[key]):
            named = replace(columns, arrays={columns.names[key]: array})
            return real_numbers(named, list(named.arrays))[0].argsort(kind="stable")
    for key in filter(columns.arrays.__contains__, LOOSE_ORDER_NAMES):
        with suppress(InputError):
            places = whole_numbers(columns, key)
            rows = np.lexsort((places, trips))
            opens_trip = np.append(True, trips[rows][1:] != trips[rows][:-1])[: len(rows)]
            follows = np.diff(places[rows], prepend=0) == 1
            if np.where(opens_trip, np.isin(places[rows], (0, 1)), follows).all():
                return rows
    return None


def _group(xp: Any, stops: Any, trips: Any, rows: np.ndarray | None = None) -> Solution:
    """Trips in order of first appearance, each with its rows in their own order or in `rows`'."""
    names, first_rows, trip_of_row = xp.unique(trips, return_index=True, return_inverse=True)
    by_appearance = first_rows.argsort()
    numbers = by_appearance.argsort()[trip_of_row]
    if rows is not None:
        stops, numbers = stops[rows], numbers[rows]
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
    if len(find_columns(frame.columns, {key: [key] for key in STOP_NAMES + _EXTRAS})) > len(found):
        return None  # another column may bear on the tour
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
