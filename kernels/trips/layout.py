"""The arrays that both back ends read and write."""

from typing import Any, NamedTuple

import numpy as np

DEPOT = 0  # both its id and its slot
X, Y, Z, WEIGHT = range(4)

# The columns of `Trace.marks`: what holds at one position of a tour, within its trip.
FROM_DEPOT, TO_DEPOT, DELIVERED, ABOARD, TURN = range(5)

MOVES = ("relocate", "swap", "two_opt")

MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio
MOST_HOLES = 4  # slots for each stop, beyond which ids are hashed


class Atlas(NamedTuple):
    """The stops, laid out so that visiting one reads a single 32-byte sector.

    `places` has a row for each slot: a unit vector and a weight. Slot 0 is the depot. A slot
    without a stop holds NaN, as the last always does, so an unknown id spoils its tour's cost.
    Where `keys` is empty an id is its own slot. Otherwise `keys` is a table of ids with linear
    probing, 0 where vacant, and `keys[i]` has slot i + 1.
    """

    places: Any
    keys: Any

    @property
    def nbytes(self) -> int:
        return self.places.nbytes + self.keys.nbytes


class Trace(NamedTuple):
    """A tour that starts and ends at the depot, position by position and trip by trip.

    Distances are in radians. DELIVERED and ABOARD both count the stop itself, and every mark is 0
    at the depot. TURN sums, over the trip so far, what driving it backwards would add.
    """

    slots: Any
    marks: Any  # (positions, 5)
    trip_of: Any  # a visit to the depot belongs to the trip that leaves it
    costs: Any
    loads: Any
    turns_before: Any  # TURN, summed over the earlier trips


def build_atlas(
    ids: np.ndarray, degrees: np.ndarray, weights: np.ndarray, depot: tuple[float, float]
) -> Atlas:
    """`degrees` holds a latitude and a longitude for each of the distinct, non-zero `ids`."""
    if ids.min() > 0 and ids.max() <= MOST_HOLES * len(ids):
        keys, slots = np.empty(0, np.int64), ids
    else:
        keys, slots = _hash_table(ids)
    places = np.full((max(len(keys), slots.max()) + 2, 4), np.nan)
    places[DEPOT] = *unit_vectors(np.array([depot]))[0], 0
    places[slots, :WEIGHT], places[slots, WEIGHT] = unit_vectors(degrees), weights
    return Atlas(places, keys)


def unit_vectors(degrees: np.ndarray) -> np.ndarray:
    # Exact at right angles, so that a pole is one point whatever its longitude, and 180° is -180°.
    quarters = np.rint(degrees / 90)
    rest = np.exp(1j * np.radians(degrees - 90 * quarters))
    latitude, longitude = (rest * np.array([1, 1j, -1, -1j])[quarters.astype(int) % 4]).T
    level = latitude.real * longitude
    return np.column_stack([level.real, level.imag, latitude.imag])


def _hash_table(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    keys = np.zeros(1 << (2 * len(ids)).bit_length(), np.int64)
    at = (scramble(ids.view(np.uint64)) % np.uint64(len(keys))).astype(np.int64)
    waiting = np.arange(len(ids))
    while len(waiting):
        claiming = waiting[keys[at[waiting]] == 0]
        keys[at[claiming]] = ids[claiming]
        waiting = waiting[keys[at[waiting]] != ids[waiting]]
        at[waiting] = (at[waiting] + 1) % len(keys)
    return keys, at + 1


def scramble(bits: Any) -> Any:
    """The hash of unsigned 64-bit ids."""
    half = np.uint64(32)
    mixed = (bits ^ (bits >> half)) * MIXER
    return ((mixed ^ (mixed >> half)) * MIXER) >> half
