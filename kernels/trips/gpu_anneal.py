"""Launching `match.cu` and `anneal.cu`."""

import cupy
import numpy as np

from pairmill.kernels.cuda import Kernel, as_struct
from pairmill.kernels.trips import pieces as tuning
from pairmill.kernels.trips.pieces import LANES, Ground, Pieces, bearing_reach

MATCH_THREADS = 1024
BLOCKS = 6  # on a multiprocessor; more would spill registers
STEPS_AHEAD = 64  # more keep the card busier, but pieces drift away from the partners chosen


def _defines(names: str) -> tuple[tuple[str, int], ...]:
    return tuple((name, getattr(tuning, name)) for name in names.split())


MATCH = Kernel("trips/match.cu", "match", _defines("CALLS SEARCHES FEW_PIECES BY_BEARING"))
ANNEAL = Kernel(
    "trips/anneal.cu",
    "anneal",
    _defines("ROOM LANES TRADERS LONG_TRADERS TRIES MOST_TAKINGS STRIDE_ODDS STRAY_ODDS LEEWAY")
    + _defines("TAILS STRETCHES TURNS SHIFTS OWN_LENGTHS OTHER_LENGTHS ROUNDING")
    + (("BLOCKS", BLOCKS),),
)


def load_ground(ground: Ground) -> Ground:
    copy = Ground._make([*map(cupy.asarray, ground.tables), *ground[len(ground.tables) :]])
    cupy.cuda.get_current_stream().synchronize()  # later calls may come on other streams
    return copy


def anneal(ground: Ground, pieces: Pieces, temperatures: np.ndarray, seed: int) -> Pieces:
    """A step at each temperature. `ground` is on the card, and the pieces are the host's."""
    count, on_card = len(pieces.sizes), Pieces(*map(cupy.asarray, pieces))
    tables = as_struct(*ground.tables), as_struct(*on_card)
    stops, neighbours = len(ground.by_bearing), ground.near.shape[1]
    extent = as_struct(stops, neighbours, count, bearing_reach(ground, pieces))
    partners, askers, asked = cupy.empty((3, STEPS_AHEAD, count), np.int32)
    claims, counters = cupy.empty((STEPS_AHEAD, count), np.uint64), cupy.empty(count + 1, np.int32)
    chance = cupy.asarray(temperatures, np.float32), np.float32(ground.toll), np.uint64(seed)
    blocks = min(ANNEAL.resident_blocks(LANES), count // 2)
    for first in range(0, len(temperatures), STEPS_AHEAD):
        steps = min(STEPS_AHEAD, len(temperatures) - first)
        choice = np.uint64(seed + 1), np.int32(first), partners, askers, asked, claims
        MATCH.launch(steps, MATCH_THREADS, *tables, extent, *choice)
        counters.fill(0)
        agenda = np.int32(count), partners, askers, np.int32(first), np.int32(steps)
        ANNEAL.launch(blocks, LANES, *tables, *agenda, *chance, counters, counters[count:])
    return pieces._replace(stops=on_card.stops.get(), sizes=on_card.sizes.get())
