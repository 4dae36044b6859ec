"""What annealing starts from: the stops' neighbours, a first tour, and a scale of temperature."""

import math

import numpy as np
from scipy.spatial import KDTree

from pairmill.kernels.cores import compiled, core_count, on_all_cores, read_only
from pairmill.kernels.trips.layout import DEPOT
from pairmill.kernels.trips.pieces import TOLL, Ground, arc

NEIGHBOURS = 10  # more lead to partners that have less to trade
JITTER = 1e-10  # radians; parts stops at one place, among which a tree could not search
FILL = 0.99  # of the capacity; full trips could trade nothing, and spare ones are slow to go
BRIM_GAIN = 0.003  # unless filling trips to the brim saves so much of the cost
RING_CUTS = 8  # places at which a ring is tried in two
RING_GAIN = 1e-4  # the least share of its cost that a cut must save
CURVE_BITS = 30
BLURS = 4  # times that each stop's detour is replaced by the mean of its neighbours'
# Heat follows the detours only so far, or stops would drift from cold trips into hot ones.
HEAT_POWER, LEAST_DETOUR = 0.1, 0.01
USUAL_DETOURS = 0.99  # the rest count as no larger, or one far stop would overheat all others


def survey(points: np.ndarray, weights: np.ndarray, vehicle: float, capacity: float) -> Ground:
    """`points` are unit vectors. They and `weights` start with the depot's. The heats are 0."""
    depot, stops = points[0], points[1:]
    chords = (np.linalg.norm(points + sign * depot, axis=1) for sign in (-1, 1))
    spots = np.column_stack([points - stops.mean(axis=0), 2 * np.arctan2(*chords)])
    apart = stops + np.random.default_rng(0).normal(0, JITTER, stops.shape)
    ranks = np.arange(min(2, len(stops)), min(NEIGHBOURS + 1, len(stops)) + 1)
    tree, near = KDTree(apart, balanced_tree=False), np.zeros((len(points), len(ranks)), np.int32)
    # In the tree's own order, which stays in the cache.
    near[tree.indices + 1] = tree.query(apart[tree.indices], ranks, workers=core_count())[1] + 1
    by_bearing = np.argsort(bearings(apart, depot)).astype(np.int32) + 1
    bearing_ranks = np.zeros(len(points), np.int32)
    bearing_ranks[by_bearing] = np.arange(len(stops))
    capacity = min(capacity, 2 * weights.sum())
    unit = 2.0 ** math.frexp(vehicle + capacity)[1]  # a power of two rounds nothing
    heats = np.zeros(len(points), np.float32)
    tables = spots.astype(np.float32), weights / unit, near, by_bearing, bearing_ranks, heats
    masses = vehicle / unit, capacity / unit, TOLL / (weights[1:].mean() / unit or 1)
    return Ground._make([*map(read_only, tables), *masses])


def bearings(points: np.ndarray, depot: np.ndarray) -> np.ndarray:
    across = np.cross(depot, np.eye(3)[abs(depot).argmin()])
    return np.arctan2(points @ np.cross(depot, across), points @ across)


def first_tour(ground: Ground, points: np.ndarray) -> np.ndarray:
    """The cheaper of two plain tours.

    Where the load counts, good trips head straight out: so rings round the depot are cut into
    wedges. Where only distance does, they are compact: so a Hilbert curve is cut into lengths.
    """
    angles = bearings(points[1:], points[0])
    plane = ground.spots[1:, 3] * np.array([np.cos(angles), np.sin(angles)])
    plane -= plane.min(axis=1, keepdims=True)
    cells = (plane / (plane.max() or 1) * (2**CURVE_BITS - 1)).astype(np.int64)
    curve = np.argsort(_along_curve(cells[0], cells[1]), kind="stable").astype(np.int32) + 1
    compact, _ = _best_filled(ground, read_only(curve), outwards=False)
    whole, load = _best_filled(ground, ground.by_bearing, outwards=True)
    return min(compact, _in_rings(ground, ground.by_bearing, load, whole), key=_cost)[1]


Priced = tuple[float, np.ndarray]


def _cost(priced: Priced) -> float:
    return priced[0]


def _best_filled(ground: Ground, order: np.ndarray, outwards: bool) -> tuple[Priced, float]:
    """Also the load at which trips are closed. A light vehicle does better part empty."""
    load = FILL * ground.capacity
    best = _in_trips(ground, order, load, outwards)
    if (full := _in_trips(ground, order, ground.capacity, outwards))[0] < (1 - BRIM_GAIN) * best[0]:
        best, load = full, ground.capacity
    while (lighter := _in_trips(ground, order, load / 3, outwards))[0] < best[0]:
        best, load = lighter, load / 3
    return best, load


def _in_rings(ground: Ground, ring: np.ndarray, load: float, whole: Priced) -> Priced:
    """Cut the ring in two, and those again, as long as that is cheaper than `whole`."""
    reaches = ground.spots[ring, 3]

    def halves(border: float) -> list[tuple[np.ndarray, Priced]]:
        parts = ring[reaches <= border], ring[reaches > border]
        return [(part, _in_trips(ground, read_only(part), load, True)) for part in parts]

    borders = np.linspace(reaches.min(), reaches.max(), RING_CUTS + 2)[1:-1]
    tried = on_all_cores(halves, borders)
    best = min(tried, key=lambda parts: sum(_cost(priced) for _, priced in parts))
    if sum(_cost(priced) for _, priced in best) >= (1 - RING_GAIN) * _cost(whole):
        return whole
    inner, outer = (_in_rings(ground, part, load, priced) for part, priced in best)
    return inner[0] + outer[0], np.append(inner[1], outer[1][1:])


@compiled
def _in_trips(ground: Ground, order: np.ndarray, load: float, outwards: bool) -> Priced:
    """Cut `order` into trips, each sorted by distance from the depot or else left in its order."""
    spots, weights = ground.spots, ground.weights
    tour, length, first, cost = np.zeros(2 * len(order) + 1, np.int32), 1, 0, 0.0
    while first < len(order):
        end, aboard = first + 1, weights[order[first]]
        while end < len(order) and aboard + weights[order[end]] <= ground.capacity:
            if aboard + weights[order[end]] / 2 > load:
                break
            aboard += weights[order[end]]
            end += 1
        trip = tour[length : length + end - first]
        reaches = np.empty(len(trip), np.float32)
        for at in range(len(trip)):
            reaches[at] = spots[order[first + at], 3]
        ranks = np.argsort(reaches, kind="mergesort") if outwards else np.arange(len(trip))
        backwards = not outwards and reaches[0] > reaches[-1]
        for at in range(len(trip)):
            trip[at] = order[first + ranks[len(trip) - 1 - at if backwards else at]]
        for at in range(length, length + len(trip) + 1):
            cost += arc(spots, tour[at - 1], tour[at]) * (aboard + ground.vehicle)
            aboard -= weights[tour[at]]
        first, length = end, length + len(trip) + 1
    return cost, tour[:length]


@compiled
def _along_curve(columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """How far along Hilbert's curve each cell is."""
    places = np.zeros(len(columns), np.int64)
    for cell in range(len(columns)):
        x, y = columns[cell], rows[cell]
        for bit in range(CURVE_BITS - 1, -1, -1):
            right, up = x >> bit & 1, y >> bit & 1
            places[cell] = 4 * places[cell] + (3 * right ^ up)
            if not up:
                x, y = (~y, ~x) if right else (y, x)
    return places


def with_heats(ground: Ground, tour: np.ndarray) -> Ground:
    """Moves cost about as much as the detours of a plain tour, which differ from place to place."""
    detours = _detours(ground, read_only(tour))
    for _ in range(BLURS):
        detours = detours[ground.near].mean(axis=1)
    usual = detours.clip(max=np.quantile(detours, USUAL_DETOURS)).mean() or detours.mean()
    heats = usual * (detours / (usual or 1) + LEAST_DETOUR) ** HEAT_POWER
    return ground._replace(heats=read_only(heats.astype(np.float32)))


@compiled
def _detours(ground: Ground, tour: np.ndarray) -> np.ndarray:
    """What each stop costs the weight that goes on from it."""
    costs, aboard = np.zeros(len(ground.weights)), ground.vehicle
    for at in range(len(tour) - 2, 0, -1):
        before, stop, after = tour[at - 1], tour[at], tour[at + 1]
        by_way = arc(ground.spots, before, stop) + arc(ground.spots, stop, after)
        costs[stop] = max(by_way - arc(ground.spots, before, after), 0) * aboard
        aboard = ground.vehicle if stop == DEPOT else aboard + ground.weights[stop]
    return costs
