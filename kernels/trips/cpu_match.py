"""The Numba twin of `match.cu`, which explains how pieces find their partners."""

import numpy as np

from pairmill.kernels.cores import compiled, inlined
from pairmill.kernels.trips.pieces import (
    BY_BEARING,
    CALLS,
    FEW_PIECES,
    NOBODY,
    SEARCHES,
    Ground,
    Pieces,
    any_below,
    below,
    random_bits,
)


@compiled
def match(ground: Ground, pieces: Pieces, reach: int, seed: int, step: int) -> np.ndarray:
    """A row for each pair: the piece that asked, and the other."""
    count = len(pieces.sizes)
    is_free = np.ones(count, np.bool_)
    asked, claims = np.empty(count, np.int64), np.zeros(count, np.int64)
    pairs, made = np.empty((count // 2, 2), np.int64), 0
    for call in range(CALLS):
        key = random_bits(seed, step * CALLS + call)
        for piece in range(count):
            asked[piece] = NOBODY
            by_bearing = below(random_bits(key, piece), 0, 16) < BY_BEARING
            for search in range(SEARCHES if is_free[piece] else 0):
                bits = random_bits(random_bits(key, piece), search)
                other = _acquaintance(ground, pieces, reach, piece, by_bearing, bits)
                if other != NOBODY and other != piece and is_free[other]:
                    asked[piece], claim = other, _claim(key, call, piece)
                    claims[piece] = max(claims[piece], claim)
                    claims[other] = max(claims[other], claim)
                    break
        for piece in range(count):
            other = asked[piece]
            if other != NOBODY and claims[piece] == claims[other] == _claim(key, call, piece):
                is_free[piece] = is_free[other] = False
                pairs[made, 0], pairs[made, 1] = piece, other
                made += 1
    return pairs[:made]


@inlined
def _claim(key: int, call: int, piece: int) -> int:
    return (call + 1) << 56 | (random_bits(key, piece) >> 40 & 0xFFFFFF) << 32 | piece


@inlined
def _acquaintance(
    ground: Ground, pieces: Pieces, reach: int, piece: int, by_bearing: bool, bits: int
) -> int:
    size, count = pieces.sizes[piece] - 2, len(pieces.sizes)
    if size == 0 or count <= FEW_PIECES:
        return any_below(bits, count)
    stop = pieces.stops[pieces.starts[piece] + 1 + below(bits, 0, size)]
    if not by_bearing:
        return pieces.owners[ground.near[stop, any_below(bits, ground.near.shape[1])]]
    rank = ground.bearing_ranks[stop] + any_below(bits, 2 * reach + 1) - reach
    return pieces.owners[ground.by_bearing[rank % len(ground.by_bearing)]]
