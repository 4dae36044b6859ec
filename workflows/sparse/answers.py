"""Results as the caller gets them: on the inputs' card if they are on one, else on the host."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pairmill.kernels.interop import array_on_card, as_cupy, to_host
from pairmill.kernels.sparse.layouts import Array, library_of
from pairmill.pipeline.options import RunOptions
from pairmill.workflows.cards import beside
from pairmill.workflows.sparse.job import Reduction
from pairmill.workflows.sparse.request import Request


def arrays_on_card(*matrices: Any) -> list[Any]:
    """An array of each matrix that is on a card, or else one None. Results follow the first."""
    return [array for array in map(array_on_card, matrices) if array is not None] or [None]


@dataclass(frozen=True)
class Answers:
    """`at_once` gives a whole result from this thread, or None if the engine must make it."""

    request: Request
    card: Any
    options: RunOptions
    at_once: Callable[[Reduction], dict[str, Array] | None]

    def matrix(self) -> Any:
        result = self._try_at_once(self.request.everything())
        found = result["distances"] if result else self.request.matrix(self.options)
        return beside(found, self.card)

    def neighbours(self, k: int) -> tuple[Any, Any]:
        nearest = self.request.nearest(k)
        if result := self._try_at_once(nearest):
            distances, indices = result["distances"], result["indices"]
        else:
            distances, indices = self.request.neighbours(nearest, self.options)
        return beside(distances, self.card), beside(indices, self.card)

    def graph(self, radius: float, k: int | None) -> Any:
        request, within = self.request, self.request.within(radius, k)
        pairs = self._try_at_once(within)
        if self.card is None:
            if pairs is None:
                return request.graph(within, self.options)
            return request.graph_of({name: to_host(array) for name, array in pairs.items()})
        if pairs:
            xp = library_of(pairs["rows"])
            offsets = xp.searchsorted(pairs["rows"], xp.arange(request.x.height + 1))
            arrays = pairs["distances"], pairs["indices"], offsets
        else:
            graph = request.graph(within, self.options)
            arrays = graph.data, graph.indices, graph.indptr
        import cupyx.scipy.sparse

        return cupyx.scipy.sparse.csr_matrix(tuple(map(as_cupy, arrays)), shape=request.shape)

    def _try_at_once(self, reduction: Reduction) -> dict[str, Array] | None:
        try:
            return None if 0 in self.request.shape else self.at_once(reduction)
        except MemoryError:  # the engine works in parts
            return None
