"""The Numba twin of `anneal.cu`, which explains the search. A lane is a turn of a loop here."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pairmill.kernels.cores import compiled, core_count, inlined, on_all_cores
from pairmill.kernels.trips.cpu_match import match
from pairmill.kernels.trips.cpu_pair import (
    DELIVERED,
    FIGURES,
    NEVER,
    Move,
    Pair,
    X,
    Y,
    Z,
    add_up,
    figure,
    growth,
    interplay,
    priced,
    side,
    squared_chord,
)
from pairmill.kernels.trips.pieces import (
    LANES,
    LEEWAY,
    LONG_TRADERS,
    MOST_TAKINGS,
    NOBODY,
    OTHER_LENGTHS,
    OWN_LENGTHS,
    ROOM,
    SHIFTS,
    STRAY_ODDS,
    STRETCHES,
    STRIDE_ODDS,
    TAILS,
    TRADERS,
    TRIES,
    TURNS,
    Ground,
    Pieces,
    bearing_reach,
    below,
    random_bits,
)

THREAD_STOPS = 300  # fewer do not repay waking a thread

Ends = tuple[int, int]  # the positions of a piece's anchors

# What a lane holds: its two stops, its move, and its offer, which may include a partner's move.
_LANE = np.dtype(
    [(name, np.int64) for name in ("own", "near", "x", "x_end", "y", "y_end", "turned")]
    + [(name, np.float64) for name in ("x_delay", "y_delay", "change", "gain", "shift")]
    + [(name, np.float64) for name in ("threshold", "price", "weight")]
    + [(name, np.int64) for name in ("stops", "partner")]
)


class Slack(NamedTuple):
    least: float
    most: float
    fewest: int
    most_stops: int


def load_ground(ground: Ground) -> Ground:
    return ground


def anneal(ground: Ground, pieces: Pieces, temperatures: np.ndarray, seed: int) -> Pieces:
    """A step at each temperature, in place. Each step's meetings are spread over the cores."""
    threads = max(1, min(core_count(), int(pieces.sizes.sum()) // THREAD_STOPS))
    reach = bearing_reach(ground, pieces)
    for step, temperature in enumerate(temperatures.tolist()):
        pairs = match(ground, pieces, reach, seed + 1, step)
        meet = partial(_meet, ground, pieces, step, temperature, seed)
        on_all_cores(meet, [pairs[part::threads].copy() for part in range(threads)])
    return pieces


@compiled
def _meet(
    ground: Ground, pieces: Pieces, step: int, temperature: float, seed: int, pairs: np.ndarray
) -> None:
    figures, lanes = np.zeros(2 * ROOM * FIGURES), np.zeros(LANES, _LANE)
    stops, taken = np.empty(2 * ROOM, np.int32), np.empty(2 * MOST_TAKINGS, np.int64)
    starts, limits = pieces.starts, pieces.limits
    for number in range(len(pairs)):
        a, b = pairs[number, 0], pairs[number, 1]
        split: Any = np.int64(pieces.sizes[a])
        size, share_a_trip = split + pieces.sizes[b], pieces.trips[a] == pieces.trips[b]
        if size == 4:
            continue
        for at in range(size):
            stops[at] = pieces.stops[starts[a] + at if at < split else starts[b] + at - split]
        lead = pieces.leads[a] + add_up(ground, stops, figures, 0, split, pieces.beyonds[a])
        lead -= pieces.leads[b] + add_up(ground, stops, figures, split, size, pieces.beyonds[b])
        pair = Pair(figures, split, size, lead)
        slack = Slack(
            -NEVER if share_a_trip else min(figure(figures, size - 1, DELIVERED) - limits[b], 0),
            NEVER if share_a_trip else max(limits[a] - figure(figures, split - 1, DELIVERED), 0),
            size - split - (starts[b + 1] - starts[b]),
            starts[a + 1] - starts[a] - split,
        )
        key = random_bits(seed, step * len(limits) + a)
        _find_stops(pair, lanes, key)
        _find_moves(ground, stops, pair, lanes, slack, temperature, key)
        _make_offers(pair, lanes, slack)
        count = _take_offers(pair, lanes, slack, taken, below(random_bits(key, LANES), 32, LANES))
        border = split
        for lane in taken[:count]:
            move = _move_of(lanes[lane])
            border += side(pair, move) * growth(move)
            if share_a_trip:
                limits[a] += lanes[lane].shift
                limits[b] -= lanes[lane].shift
        for at in range(size if count else 0):
            to = _destination(lanes, taken, count, at)
            pieces.stops[starts[a] + to if to < border else starts[b] + to - border] = stops[at]
            if (to < border) != (at < split):
                pieces.owners[stops[at]] = a if to < border else b
        pieces.sizes[a], pieces.sizes[b] = border, size - border


@inlined
def _traders(pair: Pair) -> int:
    return LONG_TRADERS if pair.size > ROOM else TRADERS


@inlined
def _move_of(lane: Any) -> Move:
    runs = lane.x, lane.x_end, lane.y, lane.y_end
    return Move(*runs, lane.x_delay, lane.y_delay, lane.change, lane.gain, lane.turned != 0)


@inlined
def _keep(lane: Any, move: Move, shift: float) -> None:
    lane.x, lane.x_end, lane.y, lane.y_end = move.x, move.x_end, move.y, move.y_end
    lane.x_delay, lane.y_delay, lane.turned = move.x_delay, move.y_delay, move.turned
    lane.change, lane.gain, lane.shift = move.change, move.gain, shift


@inlined
def _ends(pair: Pair, second: bool) -> Ends:
    return (pair.split, pair.size - 1) if second else (0, pair.split - 1)


@inlined
def _allows(slack: Slack, lane: Any) -> bool:
    is_light = slack.least <= lane.weight <= slack.most
    return is_light and slack.fewest <= lane.stops <= slack.most_stops


@inlined
def _nearest(pair: Pair, stop: int, among: Ends, stride: int, bits: int) -> int:
    first, last = among
    found, least = first, NEVER
    beside = 3 if first < stop < last else 0
    at = first + below(bits, 0, stride)
    while at <= last:
        chord = squared_chord(pair.figures, stop, at)
        if (chord < least) & (np.uint64(at - stop + 1) >= np.uint64(beside)):
            least, found = chord, at
        at += stride
    return found


@inlined
def _run_opposite_ways(pair: Pair, stop: int, near: int, there: Ends) -> bool:
    before, after = max(near - 1, there[0]), min(near + 1, there[1])
    figures, product = pair.figures, 0.0
    for axis in (X, Y, Z):
        own = figure(figures, stop + 1, axis) - figure(figures, stop - 1, axis)
        product += own * (figure(figures, after, axis) - figure(figures, before, axis))
    return product < 0


@inlined
def _propose(
    pair: Pair, lanes: np.ndarray, lane: int, here: Ends, there: Ends, opposite: bool, bits: int
) -> tuple[int, int, int, int, bool]:
    """The runs of a move, and whether they are turned. The first is empty if it changes nothing."""
    stop, near = lanes[lane].own, lanes[lane].near
    forward, is_within = bits & 1 == 1, here[0] == there[0]
    turned = opposite != (bits >> 1 & 15 < TURNS)
    near_forward, kind = forward != turned, bits >> 5 & 15
    edge = min(max(near + (near_forward != (bits >> 9 & 7 < SHIFTS)), there[0] + 1), there[1])
    length = OWN_LENGTHS >> 4 * (bits >> 12 & 7) & 15
    other_length = OTHER_LENGTHS >> 4 * (bits >> 15 & 7) & 15
    if kind < TAILS:
        length = other_length = ROOM
    elif kind < TAILS + STRETCHES and not is_within:
        traders = min(pair.size - 4, _traders(pair))
        step = 1 + below(bits, 32, 6 if bits >> 18 & 1 else traders // 4)
        guide = lanes[min(max(lane + (step if forward else -step), 0), traders - 1)]
        reach = guide.near + (bits >> 19 & 1) - edge
        length, other_length = abs(guide.own - stop) + 1, max(reach if near_forward else -reach, 0)
    x, x_end = max(stop - (length - 1) * (not forward), here[0] + 1), stop + 1
    x_end = min(x_end + (length - 1) * forward, here[1])
    y = max(edge - other_length * (not near_forward), there[0] + 1)
    y_end = min(edge + other_length * near_forward, there[1])
    if is_within and (kind < TAILS + STRETCHES or (x <= y_end and y <= x_end)):
        x = max(min(stop, near) + forward, here[0] + 1)
        x_end = min(max(stop, near) + forward, here[1])
        return x, x_end if x_end - x > 1 else x, x, x_end, True
    count = here[1] - here[0] + there[1] - there[0] - 2
    is_idle = x_end - x + y_end - y >= min(count, count // 2 + LEEWAY)
    return x, x if is_idle else x_end, y, y_end, turned


@inlined
def _find_stops(pair: Pair, lanes: np.ndarray, key: int) -> None:
    count, traders, shared = pair.size - 4, _traders(pair), random_bits(key, LANES)
    stride, offset = 1 if below(shared, 16, STRIDE_ODDS) else 2, below(shared, 0, count)
    for number in range(LANES):
        lane, trades = lanes[number], number < traders
        peers = min(count, traders if trades else LANES - traders)
        rank = number if trades else number - traders
        lane.own, lane.change = NOBODY, NEVER
        if rank < peers:
            stop = 1 + np.int64(np.uint32(rank * count + offset) // np.uint32(peers))
            lane.own = stop + 2 * (stop >= pair.split - 1)
            there = _ends(pair, (lane.own >= pair.split) != trades)
            bits = random_bits(random_bits(key, number), TRIES)
            if below(shared, 48, STRAY_ODDS):
                lane.near = _nearest(pair, lane.own, there, stride, bits)
            else:
                lane.near = there[0] + below(bits, 0, there[1] - there[0] + 1)


@inlined
def _find_moves(
    ground: Ground,
    stops: np.ndarray,
    pair: Pair,
    lanes: np.ndarray,
    slack: Slack,
    temperature: float,
    key: int,
) -> None:
    for number in range(LANES):
        lane, own_key, best = lanes[number], random_bits(key, number), NEVER
        if lane.own == NOBODY:
            continue
        is_second = lane.own >= pair.split
        here, there = _ends(pair, is_second), _ends(pair, is_second != (number < _traders(pair)))
        opposite = _run_opposite_ways(pair, lane.own, lane.near, there)
        heat = ground.heats[stops[lane.own]]
        lane.threshold = -temperature * heat * math.log(((own_key >> 8 & 0xFFFFFF) + 1) * 2**-24)
        for attempt in range(TRIES):
            bits = random_bits(own_key, attempt)
            x, x_end, y, y_end, turned = _propose(pair, lanes, number, here, there, opposite, bits)
            if x == x_end:
                continue
            move = priced(pair, x, x_end, y, y_end, turned)
            shift = side(pair, move) * move.gain
            excess = max(shift - slack.most, slack.least - shift, 0.0)
            if excess == 0 and move.change < lane.threshold:
                _keep(lane, move, shift)
                break
            merit = move.change + ground.toll * heat * excess
            if merit < best:
                best = merit
                _keep(lane, move, shift)


@inlined
def _make_offers(pair: Pair, lanes: np.ndarray, slack: Slack) -> None:
    for number in range(LANES):
        lane = lanes[number]
        lane.price, lane.partner = lane.change, NOBODY
        if lane.change == NEVER:
            continue
        move = _move_of(lane)
        lane.weight, lane.stops = lane.shift, side(pair, move) * growth(move)
        if _allows(slack, lane):
            continue
        price, least, most = lane.threshold, slack.least - lane.shift, slack.most - lane.shift
        for candidate in range(min(pair.size - 4, _traders(pair))):
            other = lanes[np.uint64(candidate)]
            both = move.change + other.change
            if (both < price) & (least <= other.shift) & (other.shift <= most):
                both += interplay(pair, move, _move_of(other))
                if both < price:
                    price, lane.partner = both, candidate
        lane.price = NEVER if lane.partner == NOBODY else price
        if lane.partner != NOBODY:
            second = _move_of(lanes[lane.partner])
            lane.weight += lanes[lane.partner].shift
            lane.stops += side(pair, second) * growth(second)


@inlined
def _take_offers(
    pair: Pair, lanes: np.ndarray, slack: Slack, taken: np.ndarray, opener: int
) -> int:
    count = 0
    for _ in range(MOST_TAKINGS):
        for turn in range(LANES):
            winner = (opener + turn) % LANES
            if lanes[winner].price < lanes[winner].threshold and _allows(slack, lanes[winner]):
                break
        else:
            break
        for number in (winner, lanes[winner].partner):
            if number == NOBODY:
                continue
            taken[count], move = number, _move_of(lanes[number])
            count += 1
            for lane in lanes:
                if lane.price < lane.threshold:
                    lane.price += interplay(pair, _move_of(lane), move)
                    if lane.partner != NOBODY:
                        lane.price += interplay(pair, _move_of(lanes[lane.partner]), move)
                    lane.weight += lanes[number].shift
                    lane.stops += side(pair, move) * growth(move)
    return count


@inlined
def _destination(lanes: np.ndarray, taken: np.ndarray, count: int, at: int) -> int:
    place, ends_by, offset = at, at, 0
    for number in range(count):
        move = lanes[taken[number]]
        for run, run_end, goal in ((move.x, move.x_end, move.y), (move.y, move.y_end, move.x)):
            if run <= at < run_end:
                place, ends_by = goal, goal - 1
                offset = run_end - 1 - at if move.turned else at - run
    for number in range(count):
        move = lanes[taken[number]]
        passed = int(move.x_end <= ends_by) - int(move.y_end <= ends_by)
        offset += growth(_move_of(move)) * passed
    return place + offset
