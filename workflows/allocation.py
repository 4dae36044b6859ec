"""Making room for a result that is held whole, before any work is spent on it."""

import math
import os
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from pairmill.pipeline.errors import InputError


def allocate(shape: tuple[int, int], types: Sequence[DTypeLike], advice: str) -> list[np.ndarray]:
    """An unfilled matrix of each type. Linux would promise memory that it does not have."""
    size = math.prod(shape) * sum(np.dtype(kind).itemsize for kind in types)
    need = f"{shape[0]:,} × {shape[1]:,} results need {size / 1e9:,.1f} GB"
    if size > (memory := os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")):
        raise InputError(f"{need}, and this machine has {memory / 1e9:,.1f} GB; {advice}")
    try:
        return [np.empty(shape, kind) for kind in types]
    except MemoryError as error:  # under a cap such as `ulimit -v`
        raise InputError(f"{need}, more than this process may use; {advice}") from error
