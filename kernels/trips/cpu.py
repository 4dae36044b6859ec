"""The Numba twins of `score.cu` and `moves.cu`, which explain the arithmetic."""

import math

import numpy as np

from pairmill.kernels.cores import compiled, inlined, over_ranges, read_only
from pairmill.kernels.trips.layout import (
    ABOARD,
    DELIVERED,
    DEPOT,
    FROM_DEPOT,
    MOVES,
    TO_DEPOT,
    TURN,
    WEIGHT,
    Atlas,
    Trace,
    X,
    Y,
    Z,
    scramble,
)

BLOCK = 256  # legs gathered, then measured, then summed; each pass alone runs without stalls
THREAD_LEGS = 50_000  # fewer do not repay waking a thread
THREAD_MOVES = 5_000

RELOCATE, SWAP, TWO_OPT = range(len(MOVES))

# Taylor's series of asin(x) / x in x², highest power first: exact to rounding up to sin(π/8).
TERMS = 17
_ARCSINE = np.array([math.comb(2 * n, n) / (4**n * (2 * n + 1)) for n in reversed(range(TERMS))])

Span = tuple[int, int]
_scramble = inlined(scramble)


def score(
    atlas: Atlas, ids: np.ndarray, offsets: np.ndarray | None, vehicle: float, radius: float
) -> np.ndarray:
    """The cost of each row of `ids`, or of each run between `offsets`; NaN for an unknown id."""
    starts = np.arange(len(ids) + 1) * ids.shape[1] if offsets is None else offsets
    scores = np.empty(len(starts) - 1)
    atlas, flat, starts = _read_only_atlas(atlas), read_only(ids.reshape(-1)), read_only(starts)

    def score_part(start: int, stop: int) -> None:
        _score(atlas, flat, starts[start : stop + 1], vehicle, scores[start:stop])

    over_ranges(score_part, len(scores), THREAD_LEGS * len(scores) // (flat.size + 1))
    return scores * radius


def trace(atlas: Atlas, ids: np.ndarray, vehicle: float, radius: float) -> Trace:
    """Follow one tour, with a visit to the depot added at each end."""
    atlas, slots = _read_only_atlas(atlas), np.full(len(ids) + 2, DEPOT, np.uint32)
    _find_slots(atlas, read_only(ids), slots[1:-1])
    at_depot = slots == DEPOT
    depots = np.flatnonzero(at_depot)
    marks = np.zeros((len(slots), TURN + 1))
    costs, loads, turns = np.empty((3, len(depots) - 1))
    _trace_trips(atlas.places, slots, depots, vehicle, marks, costs, loads, turns)
    turns_before = np.append(0, turns.cumsum())
    return Trace(slots, marks, at_depot.cumsum() - 1, costs * radius, loads, turns_before)


def price_moves(
    atlas: Atlas,
    tour: Trace,
    move: str,
    sources: np.ndarray,
    targets: np.ndarray,
    vehicle: float,
    radius: float,
    capacity: float,
) -> np.ndarray:
    """Each move's change in cost, or infinity if it leaves a trip heavier than `capacity`."""
    changes = np.empty(len(sources))
    places, kind = read_only(atlas.places), MOVES.index(move)

    def price_part(start: int, stop: int) -> None:
        moves = read_only(sources[start:stop]), read_only(targets[start:stop])
        _price_moves(places, tour, kind, *moves, vehicle, capacity, changes[start:stop])

    over_ranges(price_part, len(changes), THREAD_MOVES)
    return changes * radius


def _read_only_atlas(atlas: Atlas) -> Atlas:
    return Atlas(read_only(atlas.places), read_only(atlas.keys))


@compiled
def _find_slots(atlas: Atlas, ids: np.ndarray, slots: np.ndarray) -> None:
    unknown, keys = len(atlas.places) - 1, atlas.keys
    if len(keys) == 0:
        for position in range(len(ids)):
            slots[position] = min(np.uint64(np.int64(ids[position])), np.uint64(unknown))
        return
    for position in range(len(ids)):
        stop = np.int64(ids[position])
        at = np.int64(_scramble(np.uint64(stop))) & (len(keys) - 1)
        while keys[at] != stop and keys[at] != 0:
            at = (at + 1) & (len(keys) - 1)
        slots[position] = DEPOT if stop == DEPOT else at + 1 if keys[at] == stop else unknown


@inlined
def _chord(places: np.ndarray, a: int, b: int) -> float:
    """The squared chord from a to b, or, negated, to b's antipode if that is nearer."""
    ax, ay, az = places[a, X], places[a, Y], places[a, Z]
    bx, by, bz = places[b, X], places[b, Y], places[b, Z]
    side = math.copysign(1.0, ax * bx + ay * by + az * bz)
    return side * ((ax - side * bx) ** 2 + (ay - side * by) ** 2 + (az - side * bz) ** 2)


@inlined
def _arc(places: np.ndarray, a: int, b: int) -> float:
    chord = _chord(places, a, b)
    return _unfold(2 * math.asin(math.sqrt(abs(chord)) / 2), chord)


@inlined
def _unfold(angle: float, chord: float) -> float:
    return math.pi - angle if math.copysign(1.0, chord) < 0 else angle


@inlined
def _angle(chord: float) -> float:
    """`_arc` for loops that vectorise, as `asin` does not. Halving it shortens the series."""
    half_sine_squared = abs(chord) / 4
    quarter_sine_squared = half_sine_squared / (2 + 2 * math.sqrt(1 - half_sine_squared))
    series = 0.0
    for term in range(TERMS):
        series = series * quarter_sine_squared + _ARCSINE[term]
    return _unfold(4 * math.sqrt(quarter_sine_squared) * series, chord)


@compiled
def _score(
    atlas: Atlas, ids: np.ndarray, offsets: np.ndarray, vehicle: float, scores: np.ndarray
) -> None:
    places = atlas.places
    slots, legs, weights = np.empty(BLOCK + 1, np.uint32), np.empty(BLOCK), np.empty(BLOCK)
    for tour in range(len(scores)):
        end = offsets[tour + 1]
        slots[0], distance, total = DEPOT, 0.0, 0.0
        for start in range(offsets[tour], end + 1, BLOCK):
            count = min(BLOCK, end + 1 - start)
            slots[count] = DEPOT
            _find_slots(atlas, ids[start : min(start + BLOCK, end)], slots[1:])
            for at in range(count):
                weights[at] = places[slots[at + 1], WEIGHT]
            for at in range(count):
                legs[at] = _chord(places, slots[at], slots[at + 1])
            for at in range(count):
                legs[at] = _angle(legs[at])
            cost = 0.0
            for at in range(count):
                distance += legs[at]
                cost += vehicle * legs[at] + weights[at] * distance
                if slots[at + 1] == DEPOT:
                    distance = 0.0
            slots[0], total = slots[count], total + cost
        scores[tour] = total


@compiled
def _trace_trips(
    places: np.ndarray,
    slots: np.ndarray,
    depots: np.ndarray,
    vehicle: float,
    marks: np.ndarray,
    costs: np.ndarray,
    loads: np.ndarray,
    turns: np.ndarray,
) -> None:
    for trip in range(len(costs)):
        start, end = depots[trip], depots[trip + 1]
        distance = load = cost = turn = 0.0
        for at in range(start + 1, end + 1):
            weight = places[slots[at], WEIGHT]
            distance += _arc(places, slots[at - 1], slots[at])
            load += weight
            cost += weight * distance
            if at < end:
                marks[at, FROM_DEPOT], marks[at, DELIVERED] = distance, load
        for at in range(start + 1, end):
            weight = places[slots[at], WEIGHT]
            marks[at, TO_DEPOT] = distance - marks[at, FROM_DEPOT]
            marks[at, ABOARD] = load - marks[at, DELIVERED] + weight
            turn += weight * (marks[at, TO_DEPOT] - marks[at, FROM_DEPOT])
            marks[at, TURN] = turn
        costs[trip], loads[trip], turns[trip] = cost + vehicle * distance, load, turn


@inlined
def _ends(tour: Trace, span: Span) -> tuple[bool, float, float]:
    """Whether a span visits the depot, and the weight delivered before and after those visits."""
    first, last = span
    if tour.trip_of[first - 1] != tour.trip_of[last]:
        return True, tour.marks[first, ABOARD], tour.marks[last, DELIVERED]
    within = tour.marks[last, DELIVERED] - tour.marks[first - 1, DELIVERED]
    return False, within, within


@inlined
def _reversal(tour: Trace, span: Span) -> float:
    first, last = span
    _, head, tail = _ends(tour, span)
    turn = tour.marks[last, TURN] - tour.marks[first - 1, TURN]
    turn += tour.turns_before[tour.trip_of[last]] - tour.turns_before[tour.trip_of[first - 1]]
    return turn + head * tour.marks[first, FROM_DEPOT] - tail * tour.marks[last, TO_DEPOT]


@inlined
def _drive(
    places: np.ndarray,
    tour: Trace,
    vehicle: float,
    between: Span,
    spans: tuple[Span, Span, Span],
    back: bool,
) -> tuple[float, float]:
    """The cost of the joints, and the heaviest trip that has one."""
    marks, slots = tour.marks, tour.slots
    at, after = between
    distance, load = marks[at, FROM_DEPOT], marks[at, DELIVERED]
    cost = heaviest = 0.0
    for first, last in spans:
        if first > last:
            continue
        visits_depot, head, tail = _ends(tour, (first, last))
        if back:
            head, tail = tail, head
        leg = _arc(places, slots[at], slots[last if back else first])
        distance, load, at = distance + leg, load + head, first if back else last
        cost, heaviest = cost + vehicle * leg + head * distance, max(heaviest, load)
        if visits_depot:
            distance, load = marks[at, TO_DEPOT if back else FROM_DEPOT], tail
        else:
            distance += marks[last, FROM_DEPOT] - marks[first, FROM_DEPOT]
    leg, rest = _arc(places, slots[at], slots[after]), marks[after, ABOARD]
    return cost + vehicle * leg + rest * (distance + leg), max(heaviest, load + rest)


@compiled
def _price_moves(
    places: np.ndarray,
    tour: Trace,
    move: int,
    sources: np.ndarray,
    targets: np.ndarray,
    vehicle: float,
    capacity: float,
    changes: np.ndarray,
) -> None:
    for number in range(len(changes)):
        source, target = sources[number] + 1, targets[number] + 1
        low, high = min(source, target), max(source, target)
        moves_low = low < high if move == SWAP else move == RELOCATE and source < target
        moves_high = low < high if move == SWAP else move == RELOCATE and source > target
        left, right = (low, low - 1 + moves_low), (high + 1 - moves_high, high)
        middle, between = (left[1] + 1, right[0] - 1), (low - 1, high + 1)
        reverses = move == TWO_OPT and low < high
        before, _ = _drive(places, tour, vehicle, between, (left, middle, right), False)
        after, heaviest = _drive(places, tour, vehicle, between, (right, middle, left), reverses)
        change = after - before + (_reversal(tour, middle) if reverses else 0.0)
        changes[number] = np.inf if heaviest > capacity else change
