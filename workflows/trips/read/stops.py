"""From a table of stops and a vehicle's figures to a checked `Model`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from pairmill.kernels.trips.layout import DEPOT, build_atlas
from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.errors import InputError, check_number, warn
from pairmill.workflows.files.columns import Columns, find_columns, read_columns
from pairmill.workflows.trips.model import Model
from pairmill.workflows.trips.read.numbers import real_numbers, whole_numbers

# A plain "id" goes before these, yet beside one of them it may only number the rows.
BARE_NAMES = ("gift", "stop", "customer", "node")
STOP_NAMES = (
    *("giftid", "stopid", "customerid", "nodeid", "locationid", "orderid", "id"),
    *BARE_NAMES,
)
STOP_COLUMNS = {
    "stop id": STOP_NAMES,
    "latitude": ("latitude", "lat", "stoplat", "latitudedeg", "latdeg"),
    "longitude": ("longitude", "lon", "lng", "long", "stoplon", "longitudedeg", "londeg"),
    "weight": ("weight", "weightkg", "giftweight", "demand", "load", "mass", "wt"),
}

SMALLEST, LARGEST = 1e-30, 1e30  # of a weight or radius: no product or sum of these overflows


def build_model(
    stops: Any, depot: Any, vehicle_weight: float, capacity: float, radius: float
) -> Model:
    try:
        latitude, longitude = depot
    except (TypeError, ValueError) as error:
        raise InputError(f"depot must be (latitude, longitude), not {depot!r}") from error
    depot = (
        _within("the depot's latitude", latitude, -90, 90),
        _within("the depot's longitude", longitude, -360, 360),
    )
    settings = (
        _within("the vehicle's weight", vehicle_weight, 0, LARGEST),
        _within("the capacity", capacity, 0, np.inf),
        _within("the radius", radius, SMALLEST, LARGEST),
    )
    ids, degrees, weights = _read_stops(stops)
    atlas = build_atlas(ids, degrees, weights, depot)
    data = Dataset(ids=ids, degrees=degrees, weights=weights).with_derived(**atlas._asdict())
    return Model(data, depot, *settings)


def _within(name: str, value: Any, low: float, high: float) -> float:
    check_number(name, value, low, high, whole=False)
    return float(value)


def rival_ids(columns: Columns, ids: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """The name and values of each column that says otherwise than a plain "id"."""
    if find_columns([columns.names["stop id"]], {"plain": ["id"]}):
        for key in filter(columns.arrays.__contains__, BARE_NAMES):
            with suppress(InputError):  # a customer's name is no rival
                if ((others := whole_numbers(columns, key)) != ids).any():
                    yield columns.names[key], others


def _read_stops(source: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    columns = read_columns(source, STOP_COLUMNS, "the stops", BARE_NAMES)
    ids = whole_numbers(columns, "stop id")
    if not len(ids):
        raise InputError(f"{columns.source}: there are no stops")
    for rival, _ in rival_ids(columns, ids):
        warn(
            f"{columns.source}: the stops go by the column {columns.names['stop id']!r}; "
            f"if solutions go by {rival!r}, name that one StopId"
        )
    for name in (columns.names["latitude"], columns.names["longitude"]):
        if re.search(r"[(\[]rad", name, re.IGNORECASE):
            raise InputError(f"{columns.source}: the column {name!r} must be in degrees")
    latitudes, longitudes, weights = real_numbers(columns, ["latitude", "longitude", "weight"])
    refuse = columns.refuse
    refuse(ids == DEPOT, lambda _: "the id 0 stands for the depot, so no stop may have it")
    refuse(abs(latitudes) > 90, lambda row: f"the latitude {latitudes[row]} is beyond ±90")
    refuse(abs(longitudes) > 360, lambda row: f"the longitude {longitudes[row]} is beyond ±360")
    refuse(weights < 0, lambda row: f"the weight {weights[row]} is negative")
    refuse(weights > LARGEST, lambda row: f"the weight {weights[row]} is over {LARGEST:g}")

    order = np.argsort(ids, kind="stable")
    repeats = np.zeros(len(ids), bool)
    repeats[order[1:]] = ids[order[1:]] == ids[order[:-1]]
    refuse(
        repeats,
        lambda row: (
            f"the id {ids[row]} is repeated from {columns.place(int(np.argmax(ids == ids[row])))}"
        ),
    )
    return ids[order], np.column_stack([latitudes, longitudes])[order], weights[order]
