"""What metrics may be called. The command imports this, so it stays light."""

import math
import numbers

from pairmill.kernels.sparse.metrics import METRICS, Choice
from pairmill.pipeline.errors import InputError, check_choice

ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan"}  # scikit-learn's
NAMED_POWERS = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}
LEAST_POWER, MOST_POWER = 0.25, 64  # beyond these, powers or roots of ordinary numbers overflow


def choose_metric(metric: str, p: object = 2) -> Choice:
    check_choice("metric", metric, [*METRICS, *ALIASES])
    if isinstance(p, bool) or not isinstance(p, numbers.Real):
        raise InputError(f"p is {p!r}; it must be a number")
    if metric != "minkowski":
        if p != 2:
            raise InputError(f"p is {p}, but the metric is {metric}; only minkowski takes p")
        return Choice(ALIASES.get(metric, metric))
    if (power := float(p)) in NAMED_POWERS:
        return Choice(NAMED_POWERS[power])
    if not LEAST_POWER <= power <= MOST_POWER:
        raise InputError(f"p is {p}; it must be from {LEAST_POWER} to {MOST_POWER}, or infinite")
    return Choice(metric, power)
