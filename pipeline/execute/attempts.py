"""One tile's work: tried again if it fails, and halved if memory runs out."""

from collections.abc import Callable
from dataclasses import replace

from pairmill.pipeline.errors import InputError, RunError, describe
from pairmill.pipeline.execute.cache import forget
from pairmill.pipeline.job import Job, Result, Workspace, joined
from pairmill.pipeline.planning import Tile

ATTEMPTS = 2  # a network file system's hiccup passes; a bug does not
LEAST_HALVED_MEMORY = 2**25


class ContextLost(RunError):
    """A CUDA error that fails every later call too. Only a new process can use the card again."""


class Attempts:
    """Where memory runs out, the budget is halved as well: the card has less than it promised."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self.retries: list[str] = []

    def compute(self, tile: Tile, workspace: Workspace, columns_first: bool = False) -> Result:
        job, smaller = self._job, _halved(workspace)
        wide = job.splits_columns and len(tile.columns) > 1
        by_columns = wide and (columns_first or len(tile.rows) < 2)
        can_shrink = by_columns or len(tile.rows) > 1 or smaller != workspace
        result = self._try(lambda: job.compute(tile, workspace), tile, workspace, can_shrink)
        if result is not None:
            return result
        # Either side may be what does not fit, so they take turns.
        if by_columns:
            halves = (replace(tile, columns=half) for half in _halves(tile.columns))
            return job.merge([self.compute(half, smaller) for half in halves])
        halves = (replace(tile, rows=half) for half in _halves(tile.rows))
        return joined([self.compute(half, smaller, columns_first=True) for half in halves])

    def compute_and_finish(self, tile: Tile, workspace: Workspace) -> Result:
        """For a tile that is merged with no other."""
        result = self.compute(tile, workspace)
        return self.finish(tile, result, workspace) if self._job.finishes else result

    def finish(self, tile: Tile, merged: Result, workspace: Workspace) -> Result:
        """Only the job knows how its merged arrays map to rows, so the tile stays whole."""
        job, smaller = self._job, _halved(workspace)
        can_shrink = smaller != workspace
        result = self._try(lambda: job.finish(tile, merged, workspace), tile, workspace, can_shrink)
        return self.finish(tile, merged, smaller) if result is None else result

    def _try(
        self, step: Callable[[], Result], tile: Tile, workspace: Workspace, can_shrink: bool
    ) -> Result | None:
        """The step's result, or None if the caller should ask for less."""
        for attempt in range(1, ATTEMPTS + 1):
            try:
                return step()
            except (InputError, RunError):
                raise
            except Exception as error:
                out_of_memory, cause = _is_out_of_memory(error), describe(error)
                failure = f"{self._job.name} failed on {tile}: {cause}"
                if workspace.device == "gpu" and not _context_is_sound():
                    raise ContextLost(failure) from error
                if attempt == ATTEMPTS and not (out_of_memory and can_shrink):
                    raise RunError(failure) from error
            self.retries.append(f"{tile}: {cause}")
            if out_of_memory:  # out here, the traceback has let go of the attempt's arrays
                _release_memory(workspace)
                if can_shrink:
                    break
        return None


def _halved(workspace: Workspace) -> Workspace:
    if workspace.memory <= LEAST_HALVED_MEMORY:
        return workspace
    return Workspace(workspace.device, workspace.memory // 2)


def _halves(items: range) -> list[range]:
    middle = len(items) // 2
    return [items[:middle], items[middle:]] if middle else [items]


def _is_out_of_memory(error: Exception) -> bool:
    # CuPy's pool and RMM raise MemoryError; the driver, the runtime and PyTorch only say it.
    return isinstance(error, MemoryError) or "out of memory" in str(error).lower()


def _release_memory(workspace: Workspace) -> None:
    forget()
    if workspace.device == "gpu":
        import cupy

        cupy.get_default_memory_pool().free_all_blocks()


def _context_is_sound() -> bool:
    import cupy

    try:
        cupy.cuda.Device().synchronize()
    except RuntimeError:
        return False
    return True
