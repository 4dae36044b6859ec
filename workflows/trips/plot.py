"""Drawing a tour on a map of latitude and longitude."""

import importlib.util
import logging
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from pairmill.kernels.trips.layout import DEPOT, unit_vectors
from pairmill.pipeline.errors import InputError, check_choice
from pairmill.workflows.files.names import PathLike, printable
from pairmill.workflows.files.output import check_writable, open_output
from pairmill.workflows.trips.model import Model

FORMATS = ("png", "svg", "pdf", "jpg", "jpeg")
STEP = np.radians(1)  # between the points of a great circle
MOST_POINTS = 2_000_000  # beyond which the step grows
TINY = 1e-9


def check_plot(path: PathLike) -> str:
    """Call before the work starts. Returns the picture's format."""
    kind = Path(path).suffix.lower().lstrip(".")
    check_choice("picture format", kind, FORMATS)
    if importlib.util.find_spec("matplotlib") is None:
        raise InputError("a plot needs Matplotlib: install pairmill[plot]")
    check_writable(path)
    return kind


def great_circles(route: np.ndarray, step: float) -> np.ndarray:
    """Unit vectors along the legs between the unit vectors of `route`, at most `step` apart."""
    start, end = route[:-1], route[1:]
    cosine = np.einsum("ij,ij->i", start, end)
    heading = end - cosine[:, None] * start
    sine = np.linalg.norm(heading, axis=1)
    # Between antipodes every way is as short as any other.
    any_way = np.cross(start, np.eye(3)[abs(start).argmin(axis=1)])
    heading = np.where(sine[:, None] > TINY, heading, any_way)
    heading /= np.linalg.norm(heading, axis=1, keepdims=True)
    angles = np.arctan2(sine, cosine)
    counts = np.ceil(angles / step).astype(int).clip(min=1)
    leg = np.repeat(np.arange(len(start)), counts)
    along = (angles / counts)[leg] * (np.arange(len(leg)) - (counts.cumsum() - counts)[leg])
    points = np.cos(along)[:, None] * start[leg] + np.sin(along)[:, None] * heading[leg]
    return np.vstack([points, route[-1:]])


def map_lines(points: np.ndarray, centre: float) -> list[np.ndarray]:
    """A path of unit vectors as lines of (longitude, latitude), cut at the map's edges.

    The map spans 180° either side of `centre`. A pole is its whole top or bottom edge, so a line
    meets the pole at its own longitude, and the next may leave from another.
    """
    x, y, z = points.T
    level = np.hypot(x, y)
    latitudes = np.degrees(np.arctan2(z, level))
    longitudes = (np.degrees(np.arctan2(y, x)) - centre + 180) % 360 - 180
    path, at_pole = np.column_stack([longitudes, latitudes]), level < TINY
    # Over a pole, longitude jumps by half a turn between two points that are both beside it.
    jumps = abs(np.diff(longitudes))
    by_pole = at_pole[:-1] | at_pole[1:] | (abs(jumps - 180) < TINY**0.5)
    cuts = np.flatnonzero(by_pole | (jumps > 180)) + 1

    lines, opening = [], np.empty((0, 2))
    for start, stop in pairwise([0, *cuts, len(path)]):
        closing = following = np.empty((0, 2))
        if stop < len(path):
            closing, following = _ends_of_cut(path[stop - 1], path[stop], by_pole[stop - 1])
        if not at_pole[start]:
            lines.append(np.vstack([opening, path[start:stop], closing]) + np.array([centre, 0]))
        opening = following
    return lines


def _ends_of_cut(before: np.ndarray, after: np.ndarray, by_pole: bool) -> np.ndarray:
    if by_pole:
        pole = np.copysign(90, before[1] + after[1])
        return np.array([[before[0], pole], [after[0], pole]])
    edge = np.copysign(180, before[0])
    share = abs(edge - before[0]) / max(abs(after[0] + 2 * edge - before[0]), TINY)
    latitude = before[1] + share * (after[1] - before[1])
    return np.array([[edge, latitude], [-edge, latitude]])


def map_centre(longitudes: np.ndarray) -> float:
    """Greenwich for a map of the world; for a region, its middle, even across the date line."""
    around = np.sort(longitudes % 360)
    gaps = np.diff(around, append=around[0] + 360)
    widest = gaps.argmax()
    return 0.0 if gaps[widest] < 180 else float((around[widest] + gaps[widest] / 2) % 360 - 180)


def _line_width(stops: int) -> float:
    return float(np.clip(60 / np.sqrt(stops), 0.15, 1.5))  # crowded maps need thin lines


def plot_tour(model: Model, tour: np.ndarray, path: PathLike, title: str) -> None:
    kind = check_plot(path)
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)
    from matplotlib import colormaps
    from matplotlib.collections import LineCollection
    from matplotlib.figure import Figure

    tour = np.concatenate([[DEPOT], tour.astype(np.int64), [DEPOT]])
    degrees = model.stops["degrees"]
    places = np.vstack([degrees, model.depot])
    rows = model.rows_of(tour)  # the depot is row -1
    route, is_served = unit_vectors(places)[rows], np.isin(np.arange(len(places)), rows[rows >= 0])
    depot_at_pole = abs(model.depot[0]) == 90
    centre = map_centre((degrees if depot_at_pole else places)[:, 1])
    step = max(STEP, np.linalg.norm(np.diff(route, axis=0), axis=1).sum() / MOST_POINTS)
    trips = [ends for ends in pairwise(np.flatnonzero(tour == DEPOT)) if ends[1] - ends[0] > 1]
    lines, colours = [], []
    for number, (start, end) in enumerate(trips):
        own = map_lines(great_circles(route[start : end + 1], step), centre)
        lines += own
        colours += [colormaps["tab10"](number % 10)] * len(own)

    figure = Figure(figsize=(14, 7.5), layout="constrained")
    axes = figure.subplots()
    weight = _line_width(len(tour))
    axes.add_collection(LineCollection(lines, colors=colours, linewidths=weight, alpha=0.7))
    x, y = (places[:, 1] - centre + 180) % 360 - 180 + centre, places[:, 0]
    dots: dict[str, Any] = {"linewidths": 0, "rasterized": True}
    axes.scatter(x[is_served], y[is_served], (3 * weight) ** 2, "0.15", zorder=3, **dots)
    axes.scatter(
        centre if depot_at_pole else x[-1], y[-1], 160, "red", marker="*", zorder=4, clip_on=False
    )
    left, right = np.clip(axes.get_xlim(), centre - 180, centre + 180)
    bottom, top = np.clip(axes.get_ylim(), -90, 90)
    axes.set(xlim=(left, right), ylim=(bottom, top), xlabel="longitude", ylabel="latitude")
    # Stops that the tour leaves out are only a backdrop, and do not widen the map.
    left_out, size = np.flatnonzero(~is_served[:-1]), (1 + 2 * _line_width(len(places))) ** 2
    axes.scatter(x[left_out], y[left_out], size, "0.82", zorder=0, **dots)
    axes.xaxis.set_major_formatter(lambda at, _: f"{at - 360 * round(at / 360):.8g}°")
    axes.yaxis.set_major_formatter(lambda at, _: f"{at:.8g}°")
    axes.grid(alpha=0.3)
    axes.set_title(printable(title), parse_math=False, pad=14)
    with open_output(path) as file:
        figure.savefig(file, format=kind, dpi=130)
