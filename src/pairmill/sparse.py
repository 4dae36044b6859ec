"""Distances and exact neighbours between the rows of sparse matrices. See docs/sparse.md."""

from typing import TYPE_CHECKING, Any

from pairmill.workflows.sparse.api import kneighbors, pairwise_distances, radius_neighbors
from pairmill.workflows.sparse.index import Index

if TYPE_CHECKING:
    from pairmill.workflows.sparse.transformer import KNeighborsTransformer

__all__ = ["Index", "KNeighborsTransformer", "kneighbors", "pairwise_distances", "radius_neighbors"]


def __getattr__(name: str) -> Any:
    if name == "KNeighborsTransformer":  # scikit-learn is optional, and slow to import
        from pairmill.workflows.sparse.transformer import KNeighborsTransformer

        return KNeighborsTransformer
    raise AttributeError(f"module 'pairmill.sparse' has no attribute {name!r}")
