"""What metrics may be called. The command imports this, so it stays light."""

from pairmill.kernels.sparse.metrics import METRICS
from pairmill.pipeline.errors import check_choice

ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan"}  # scikit-learn's


def own_name(metric: str) -> str:
    """The metric's key in `METRICS`."""
    check_choice("metric", metric, [*METRICS, *ALIASES])
    return ALIASES.get(metric, metric)
