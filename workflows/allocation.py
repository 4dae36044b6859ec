"""Results that are held whole: room is made before any work is spent, and tiles fill it."""

import math
import os
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import DTypeLike

from pairmill.pipeline.errors import InputError
from pairmill.pipeline.job import Result
from pairmill.pipeline.planning import Tile, split_count

COPY_THREADS = 16  # a card fills a tile faster than one thread can copy it into fresh memory
COPY_ENTRIES = 2**19


def filled(
    results: Iterable[tuple[Tile, Result]],
    shape: tuple[int, int],
    types: Mapping[str, DTypeLike],
    advice: str,
) -> list[np.ndarray]:
    """A matrix for each named array. A result as wide as the matrix holds whole rows of it."""
    matrices = dict(zip(types, _allocate(shape, list(types.values()), advice), strict=True))
    with ThreadPoolExecutor(COPY_THREADS) as pool:
        for tile, result in results:
            for name, matrix in matrices.items():
                part, block = result[name], matrix[tile.rows.start : tile.rows.stop]
                if part.shape != block.shape:
                    block = block[:, tile.columns.start : tile.columns.stop]
                runs = split_count(len(block), COPY_ENTRIES / max(1, block.shape[1]))
                cuts = [rows.start for rows in runs[1:]]
                copy = pool.map if cuts else map
                list(copy(np.copyto, np.split(block, cuts), np.split(part, cuts)))
    return list(matrices.values())


def _allocate(shape: tuple[int, int], types: list[DTypeLike], advice: str) -> list[np.ndarray]:
    """An unfilled matrix of each type. Linux would promise memory that it does not have."""
    size = math.prod(shape) * sum(np.dtype(kind).itemsize for kind in types)
    need = f"{shape[0]:,} × {shape[1]:,} results need {size / 1e9:,.1f} GB"
    if size > (memory := os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")):
        raise InputError(f"{need}, and this machine has {memory / 1e9:,.1f} GB; {advice}")
    try:
        return [np.empty(shape, kind) for kind in types]
    except MemoryError as error:  # under a cap such as `ulimit -v`
        raise InputError(f"{need}, more than this process may use; {advice}") from error
