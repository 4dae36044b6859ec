"""Launching `score.cu` and `moves.cu`."""

import functools
from typing import Any

import cupy
import numpy as np

from pairmill.kernels.cuda import WARP, DeviceArray, Kernel, c_type, ceil_div
from pairmill.kernels.trips.gpu_anneal import ANNEAL, MATCH
from pairmill.kernels.trips.layout import DEPOT, MOVES, TURN, Atlas, Trace

THREADS = 128
RUN = 15  # longer runs save joins and cost shared memory; an odd one avoids bank conflicts
CHUNK = WARP * RUN
STRETCH_WORDS = 4

_DEFINES = (("THREADS", THREADS), ("RUN", RUN))

_JOIN_CHUNKS = Kernel("trips/score.cu", "join_chunks", _DEFINES)
_TRACE_TRIPS = Kernel("trips/moves.cu", "trace_trips")
_PRICE_MOVES = Kernel("trips/moves.cu", "price_moves")


@functools.cache
def _score_chunks(dtype: np.dtype) -> Kernel:
    return Kernel("trips/score.cu", f"score_chunks<{c_type(dtype)}>", _DEFINES)


@functools.cache
def _find_slots(dtype: np.dtype) -> Kernel:
    return Kernel("trips/moves.cu", f"find_slots<{c_type(dtype)}>")


COMPILE_CHECKS = [_score_chunks(np.dtype("i4")), _find_slots(np.dtype("u8")), MATCH, ANNEAL]


def upload_atlas(atlas: Atlas) -> Atlas:
    copy = Atlas(*map(cupy.asarray, atlas))
    cupy.cuda.get_current_stream().synchronize()  # later calls may come on other streams
    return copy


def _arguments(atlas: Atlas) -> tuple[Any, ...]:
    return atlas.places, atlas.keys, np.int32(len(atlas.places)), np.int32(len(atlas.keys))


def score(
    atlas: Atlas, ids: DeviceArray, offsets: DeviceArray | None, vehicle: float, radius: float
) -> DeviceArray:
    """The cost of each row of `ids`, or of each run between `offsets`; NaN for an unknown id."""
    if offsets is None:
        tours, width = ids.shape
        chunks = tours * (width // CHUNK + 1)
    else:
        tours, width = len(offsets) - 1, 0
        chunks = len(ids) // CHUNK + tours
    batch = offsets, np.int64(tours), np.int64(width)
    stretches = cupy.empty((chunks, STRETCH_WORDS))
    blocks = ceil_div(chunks * WARP, THREADS)
    _score_chunks(ids.dtype).launch(
        blocks, THREADS, *_arguments(atlas), ids, *batch, np.float64(vehicle), stretches
    )
    scores = cupy.empty(tours)
    blocks = ceil_div(tours * WARP, THREADS)
    _JOIN_CHUNKS.launch(blocks, THREADS, stretches, *batch, np.float64(radius), scores)
    return scores


def trace(atlas: Atlas, ids: DeviceArray, vehicle: float, radius: float) -> Trace:
    """Follow one tour, with a visit to the depot added at each end."""
    slots = cupy.empty(len(ids) + 2, np.int32)
    _find_slots(ids.dtype).launch(
        ceil_div(len(slots), THREADS), THREADS, *_arguments(atlas), ids, np.int64(len(ids)), slots
    )
    at_depot = slots == DEPOT
    depots = cupy.flatnonzero(at_depot)
    trips = len(depots) - 1
    marks = cupy.zeros((len(slots), TURN + 1))
    costs, loads, turns = cupy.empty((3, trips))
    inputs = atlas.places, slots, depots, np.int64(trips), np.float64(vehicle), np.float64(radius)
    # One warp to a block spreads the few threads over the card.
    _TRACE_TRIPS.launch(ceil_div(trips, WARP), WARP, *inputs, marks, costs, loads, turns)
    # On the host, because CUB's sum of floats does not repeat bit for bit.
    turns_before = cupy.asarray(np.append(0, turns.get().cumsum()))
    return Trace(slots, marks, cupy.cumsum(at_depot) - 1, costs, loads, turns_before)


def price_moves(
    atlas: Atlas,
    tour: Trace,
    move: str,
    sources: DeviceArray,
    targets: DeviceArray,
    vehicle: float,
    radius: float,
    capacity: float,
) -> DeviceArray:
    """Each move's change in cost, or infinity if it leaves a trip heavier than `capacity`."""
    changes = cupy.empty(len(sources))
    arrays = atlas.places, tour.slots, tour.marks, tour.trip_of, tour.turns_before
    scalars = *map(np.float64, (vehicle, radius, capacity)), np.int32(MOVES.index(move))
    moves = sources, targets, np.int64(len(sources))
    blocks = ceil_div(len(sources), THREADS)
    _PRICE_MOVES.launch(blocks, THREADS, *arrays, *scalars, *moves, changes)
    return changes
