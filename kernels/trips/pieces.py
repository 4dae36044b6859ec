"""What both annealers work on: a tour cut into pieces, which meet in pairs at each step.

A piece is a run of stops between two anchors, which stay where they are. Most are whole trips, from
the depot to the depot. A long trip is cut at some of its stops, so that a piece fits in shared
memory and many blocks can work on one trip. Here a stop is its row plus 1, and the depot is 0.
"""

from typing import Any, NamedTuple

import numpy as np

from pairmill.kernels.cores import compiled, inlined, read_only
from pairmill.kernels.trips.layout import DEPOT

ROOM = 256  # of a piece, with its anchors; more leaves fewer blocks on a multiprocessor
LONGEST, CUT_EVERY = 224, 160  # a longer trip is cut, into pieces that have room to grow
PIECES_PER_SPARE = 32  # empty trips let the number of trips grow, but mostly waste a meeting

# The shape of a meeting, which anneal.cu explains.
LANES = 128
TRADERS = 112  # of the lanes trade between the pieces, and the rest reorder one
LONG_TRADERS = 64  # where the pair has over ROOM stops, and so more to reorder
TRIES = 10  # more make better halves for double moves, and fewer of them
MOST_TAKINGS = 16  # more are seldom on offer
STRIDE_ODDS = 4  # one meeting in so many looks at every other stop, to find the second nearest
STRAY_ODDS = 64  # one in so many takes any stop for a near one, so that all can be reached
LEEWAY = 4  # of stops, by which a move may trade more than half
# Of 16 moves, so many reach the ends of their pieces, so many reach another lane's stops, so many
# go against the way that the two pieces run, and so many begin just after the near stop.
TAILS, STRETCHES, TURNS, SHIFTS = 1, 5, 3, 4
OWN_LENGTHS, OTHER_LENGTHS = 0x32211111, 0x21110000  # of short runs: each digit is as likely
TOLL = 0.5  # in heats, on a mean stop's weight that does not fit; it ranks a lane's tries
ROUNDING = 2**-21  # of a float32 load

# The choice of partners, which match.cu explains.
CALLS, SEARCHES = 5, 6  # more leave fewer pieces alone
FEW_PIECES = 8  # among so few, any is as good a partner as another
BY_BEARING = 7  # of 16 partners lie in the same direction, since trips pass by on their way

NOBODY = -1


class Ground(NamedTuple):
    """The stops and the vehicle. Lengths are in radians, and weights are scaled to about 1."""

    spots: Any  # float32: a unit vector less the stops' mean, and the distance from the depot
    weights: Any
    near: Any  # each stop's nearest stops
    by_bearing: Any  # the stops in order of their direction from the depot
    bearing_ranks: Any
    heats: Any  # float32: about what a move costs there, which is the unit of temperature
    vehicle: float
    capacity: float
    toll: float  # for each unit of weight

    @classmethod
    def of(cls, arrays: Any) -> "Ground":
        """From its `arrays`."""
        *tables, vehicle, capacity, toll = (read_only(arrays[name]) for name in cls._fields)
        return cls._make([*tables, vehicle.item(), capacity.item(), toll.item()])

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return {name: np.atleast_1d(value) for name, value in self._asdict().items()}

    @property
    def tables(self) -> tuple[Any, ...]:
        return self[:-3]

    @property
    def nbytes(self) -> int:
        return sum(table.nbytes for table in self.tables)


class Pieces(NamedTuple):
    """Piece i fills the first `sizes[i]` places from `starts[i]` in `stops`, with both anchors."""

    stops: Any
    starts: Any
    sizes: Any
    owners: Any  # each stop's piece; nobody's if it is an anchor, or not in the tour
    limits: Any  # on its load: what it has, and its share of what its trip could add
    leads: Any  # the distance that its trip has come at its first anchor
    beyonds: Any  # the weight that arrives at its last anchor
    trips: Any


@inlined
def random_bits(key: Any, number: int) -> Any:
    """SplitMix64, as a function of its counter."""
    bits = np.uint64(key) + np.uint64(number + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits ^ bits >> np.uint64(31))


@inlined
def below(bits: int, shift: int, count: int) -> int:
    """Below `count`, from the 16 bits at `shift`."""
    return (bits >> shift & 0xFFFF) * count >> 16


@inlined
def any_below(bits: int, count: int) -> int:
    return (bits >> 33 & 0x7FFFFFFF) * count >> 31


@inlined
def arc(spots: np.ndarray, a: int, b: int) -> float:
    if spots[a, 3] == 0 or spots[b, 3] == 0:
        return spots[a, 3] + spots[b, 3]
    x, y, z = spots[a, 0] - spots[b, 0], spots[a, 1] - spots[b, 1], spots[a, 2] - spots[b, 2]
    return 2 * np.arcsin(min(np.sqrt(x * x + y * y + z * z) / 2, 1))


def is_cut(tour: np.ndarray) -> bool:
    """Whether any trip makes several pieces."""
    return bool(np.diff(np.flatnonzero(tour == DEPOT)).max() > LONGEST)


def cut(ground: Ground, tour: np.ndarray, seed: int) -> Pieces:
    """`tour` has the depot at both ends, and no empty trip. Some of those are added."""
    spares = 1 + np.count_nonzero(tour == DEPOT) // PIECES_PER_SPARE
    tour = np.append(tour, np.full(spares, DEPOT, tour.dtype))
    depots = np.flatnonzero(tour == DEPOT)
    rng, long = np.random.default_rng(seed), np.flatnonzero(np.diff(depots) > LONGEST)
    firsts = depots[long] + rng.integers(1, CUT_EVERY + 1, len(long))
    inner = map(np.arange, firsts, depots[long + 1], [CUT_EVERY] * len(long))
    anchors = np.sort(np.concatenate([depots, *inner]))
    sizes = np.diff(anchors).astype(np.int32) + 1
    rooms = np.minimum(2 * (sizes + len(tour) // len(sizes)) + 8, ROOM)
    starts = np.append(0, rooms.cumsum())
    trips = (tour[anchors[:-1]] == DEPOT).cumsum(dtype=np.int32)
    leads, beyonds = np.zeros((2, len(sizes)), np.float32)
    stops, limits = np.zeros(starts[-1], np.int32), np.empty(len(sizes))
    owners = np.full(len(ground.weights), NOBODY, np.int32)
    pieces = Pieces(stops, starts, sizes, owners, limits, leads, beyonds, trips)
    _fill(ground, tour, anchors, pieces)
    return pieces


@compiled
def _fill(ground: Ground, tour: np.ndarray, anchors: np.ndarray, pieces: Pieces) -> None:
    weights, first = ground.weights, 0
    for last in range(len(pieces.sizes)):
        for at in range(pieces.sizes[last]):
            pieces.stops[pieces.starts[last] + at] = tour[anchors[last] + at]
        for at in range(anchors[last] + 1, anchors[last + 1]):
            pieces.owners[tour[at]] = last
        if tour[anchors[last + 1]] != DEPOT:
            continue
        if first == last:
            pieces.limits[last], pieces.beyonds[last] = ground.capacity, ground.vehicle
        else:
            aboard, distance = 0.0, 0.0
            for at in range(anchors[first], anchors[last + 1]):
                aboard += weights[tour[at]]
            share = max(ground.capacity - aboard, 0) / (last + 1 - first)
            for piece in range(first, last + 1):
                pieces.leads[piece], load = distance, 0.0
                for at in range(anchors[piece] + 1, anchors[piece + 1] + 1):
                    distance += arc(ground.spots, tour[at - 1], tour[at])
                    load += weights[tour[at]] if at < anchors[piece + 1] else 0
                aboard -= load + weights[tour[anchors[piece]]]
                pieces.limits[piece] = load + share
                pieces.beyonds[piece] = max(aboard, 0) + ground.vehicle
        first = last + 1


@compiled
def join(pieces: Pieces) -> np.ndarray:
    """The tour, with the depot at both ends and no empty trip."""
    tour, length = np.zeros(pieces.sizes.sum(), np.int32), 1
    for piece in range(len(pieces.sizes)):
        for at in range(pieces.starts[piece] + 1, pieces.starts[piece] + pieces.sizes[piece]):
            if pieces.stops[at] != DEPOT or tour[length - 1] != DEPOT:
                tour[length] = pieces.stops[at]
                length += 1
    return tour[:length]


def bearing_reach(ground: Ground, pieces: Pieces) -> int:
    """How far a piece looks for partners in the order of bearings: a piece's worth of stops."""
    return min(int(pieces.sizes.mean()), len(ground.by_bearing))
