"""Sharing a tour's trips among workers."""

import numpy as np

from pairmill.kernels.ragged import Ragged, gather
from pairmill.kernels.trips.layout import DEPOT

LEAST_TRIPS = 64  # in a region; among fewer, too many would lie at a border


def split_tour(tour: np.ndarray, bearing_ranks: np.ndarray, most: int, turn: float) -> Ragged:
    """At most `most` tours of about equal length: wedges as seen from the depot.

    `turn`, from 0 to 1, moves their borders, so that neighbours do not stay apart for long.
    """
    depots = np.flatnonzero(tour == DEPOT)
    starts, lengths = depots[:-1], np.diff(depots)
    count = min(most, len(starts) // LEAST_TRIPS)
    if count < 2:
        return Ragged(tour, np.array([0, len(tour)]))
    bearings = bearing_ranks[tour[starts + (lengths + 1) // 2]] / len(bearing_ranks)
    order = np.argsort((bearings + turn) % 1, kind="stable")
    trips = gather(tour, starts[order], lengths[order])
    around, offsets = trips.values, trips.offsets
    borders = np.unique(offsets[offsets.searchsorted(np.arange(count + 1) * offsets[-1] // count)])
    return Ragged(np.insert(around, borders[1:], DEPOT), borders + np.arange(len(borders)))


def join_tours(tours: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([tours[0], *(tour[1:] for tour in tours[1:])])
