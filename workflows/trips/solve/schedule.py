"""How long a search lasts, and how hot it is along the way."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pairmill.pipeline.errors import InputError, check_number

DEFAULT_SECONDS, MOST_SECONDS, MOST_STEPS = 60, 10**7, 10**12

# Temperatures, in each stop's own heat, by the share of the search that is over. Between these they
# change by a constant factor. The last stretch only takes what is still to be gained.
FROM_SCRATCH = {0: 0.9, 0.97: 0.05, 1: 0.001}
# Heat undoes a start, and whether that pays depends on how good it is. So a gentle try comes first.
FROM_A_START = {0: 0.15, 0.23: 0.04, 0.25: 0.001, 0.26: 0.8, 0.97: 0.05, 1: 0.001}


@dataclass(frozen=True)
class Budget:
    """A search's length in ticks, which are milliseconds if it `is_timed`, and otherwise steps."""

    ticks: int
    is_timed: bool

    @classmethod
    def of(cls, seconds: Any, steps: Any) -> "Budget":
        if steps is None:
            seconds = DEFAULT_SECONDS if seconds is None else seconds
            check_number("seconds", seconds, 0, MOST_SECONDS, whole=False)
            return cls(math.ceil(1000 * seconds), is_timed=True)
        if seconds is not None:
            raise InputError("give seconds or steps, not both")
        check_number("steps", steps, 0, MOST_STEPS)
        return cls(int(steps), is_timed=False)


def temperatures(shares: np.ndarray, has_start: bool) -> np.ndarray:
    corners = FROM_A_START if has_start else FROM_SCRATCH
    return np.exp(np.interp(shares, list(corners), np.log([*corners.values()])))
