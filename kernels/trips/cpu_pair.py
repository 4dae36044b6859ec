"""The Numba twin of `pair.cuh`, which explains the prices. Here they are float64."""

import math
from typing import NamedTuple

import numpy as np

from pairmill.kernels.cores import inlined
from pairmill.kernels.trips.pieces import Ground

NEVER = 1e30

# A position's figures fill one line of the cache.
X, Y, Z, ARRIVAL, DELIVERED, ABOARD, MOMENT, REACH = range(8)
FIGURES = 8


class Pair(NamedTuple):
    """`lead` is how much further the first piece has come than the second, at their first stops."""

    figures: np.ndarray
    split: int
    size: int
    lead: float


class Move(NamedTuple):
    x: int
    x_end: int
    y: int
    y_end: int
    x_delay: float
    y_delay: float
    change: float
    gain: float
    turned: bool


@inlined
def figure(figures: np.ndarray, at: int, which: int) -> float:
    return figures[np.uint64(FIGURES * at + which)]  # unsigned, or Numba would test for a negative


@inlined
def squared_chord(figures: np.ndarray, a: int, b: int) -> float:
    x = figure(figures, a, X) - figure(figures, b, X)
    y = figure(figures, a, Y) - figure(figures, b, Y)
    z = figure(figures, a, Z) - figure(figures, b, Z)
    return x * x + y * y + z * z


@inlined
def _arc(figures: np.ndarray, a: int, b: int) -> float:
    s = squared_chord(figures, a, b)
    chord = math.sqrt(s)
    if s < 0.25:
        return chord + chord * s * (1 / 24 + s * (3 / 640 + s * (5 / 7168 + s * (35 / 294912))))
    if figure(figures, a, REACH) == 0 or figure(figures, b, REACH) == 0:
        return figure(figures, a, REACH) + figure(figures, b, REACH)
    return 2 * math.asin(min(chord / 2, 1))


@inlined
def _between(figures: np.ndarray, start: int, end: int, which: int) -> float:
    return figure(figures, end, which) - figure(figures, start, which)


@inlined
def _edit(
    figures: np.ndarray, at: int, at_end: int, run: int, run_end: int, turned: bool
) -> tuple[float, float]:
    """The cost of putting the run in the place of [at, at_end), and the delay of what follows."""
    own, delay, last = 0.0, _between(figures, at_end, at - 1, ARRIVAL), run_end - 1
    if run == run_end:
        delay += _arc(figures, at - 1, at_end)
    else:
        approach = _arc(figures, at - 1, last if turned else run)
        weight = _between(figures, run, run_end, DELIVERED)
        delay += approach + _between(figures, run, last, ARRIVAL)
        delay += _arc(figures, run if turned else last, at_end)
        own = (_between(figures, run, at - 1, ARRIVAL) + approach) * weight
        if turned:
            own += (figure(figures, run, ARRIVAL) + figure(figures, last, ARRIVAL)) * weight
            own -= 2 * _between(figures, run, run_end, MOMENT)
    return own + delay * figure(figures, at_end, ABOARD), delay


@inlined
def side(pair: Pair, move: Move) -> int:
    return int(move.y >= pair.split) - int(move.x >= pair.split)


@inlined
def growth(move: Move) -> int:
    return (move.y_end - move.y) - (move.x_end - move.x)


@inlined
def priced(pair: Pair, x: int, x_end: int, y: int, y_end: int, turned: bool) -> Move:
    figures = pair.figures
    change, x_delay = _edit(figures, x, x_end, y, y_end, turned)
    if x == y:
        return Move(x, x_end, y, y_end, x_delay, 0.0, change, 0.0, turned)
    other, y_delay = _edit(figures, y, y_end, x, x_end, turned)
    gain = _between(figures, y, y_end, DELIVERED) - _between(figures, x, x_end, DELIVERED)
    if (x < pair.split) == (y < pair.split):
        lag = -x_delay if x < y else y_delay
    else:
        lag = pair.lead if x < y else -pair.lead
    return Move(x, x_end, y, y_end, x_delay, y_delay, change + other + gain * lag, gain, turned)


@inlined
def interplay(pair: Pair, a: Move, b: Move) -> float:
    total = 0.0
    for at, at_end, delay, gain in _edits(a):
        for other, other_end, other_delay, other_gain in _edits(b):
            if at <= other_end and other <= at_end:
                return NEVER
            if (at < pair.split) == (other < pair.split):
                total += delay * other_gain if at < other else other_delay * gain
    return total


@inlined
def _edits(move: Move) -> tuple[tuple[int, int, float, float], ...]:
    first = move.x, move.x_end, move.x_delay, move.gain
    return first, (move.y, move.y_end, move.y_delay, -move.gain)


@inlined
def add_up(
    ground: Ground, stops: np.ndarray, figures: np.ndarray, first: int, end: int, beyond: float
) -> float:
    """Make the sums of the piece [first, end). Gives the length of its first leg."""
    spots, weights = ground.spots, ground.weights
    for at in range(first, end):
        for axis, which in enumerate((X, Y, Z, REACH)):
            figures[FIGURES * at + which] = spots[stops[at], axis]
    distance = load = moment = 0.0
    for at in range(first + 1, end):
        distance += _arc(figures, at - 1, at) if at > first + 1 else 0
        figures[FIGURES * at + ARRIVAL], figures[FIGURES * at + DELIVERED] = distance, load
        figures[FIGURES * at + MOMENT] = moment
        weight = weights[stops[at]] if at < end - 1 else 0
        load, moment = load + weight, moment + weight * distance
    for at in range(first + 1, end):
        figures[FIGURES * at + ABOARD] = load - figure(figures, at, DELIVERED) + beyond
    leg = _arc(figures, first, first + 1)
    figures[FIGURES * first + ARRIVAL] = -leg
    return leg
