"""Compare very many things with very many others, on every GPU you have.

The public names are those in ``__all__`` here and in each domain's module.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pairmill.pipeline.cluster.connection import cluster
    from pairmill.pipeline.errors import InputError, InputWarning, RunError
    from pairmill.workflows.map_tiles import map_tiles

__version__ = "0.1.0"
__all__ = ["InputError", "InputWarning", "RunError", "cluster", "map_tiles"]

# Imported on first use, so that `pairmill --help` loads neither NumPy nor Dask.
_DOMAINS = ("edits", "extrema", "protein", "sparse", "trips")
_HOMES = {
    "InputError": "pairmill.pipeline.errors",
    "InputWarning": "pairmill.pipeline.errors",
    "RunError": "pairmill.pipeline.errors",
    "cluster": "pairmill.pipeline.cluster.connection",
    "map_tiles": "pairmill.workflows.map_tiles",
}


def __getattr__(name: str) -> Any:
    if name in _DOMAINS:
        return import_module(f"pairmill.{name}")
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'pairmill' has no attribute {name!r}")
