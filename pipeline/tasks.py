"""One task, as a worker performs it: retried if it fails, and halved if memory runs out."""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from pairmill.pipeline.errors import InputError, RunError, describe
from pairmill.pipeline.job import Job, Result, Tile
from pairmill.pipeline.workspace import Workspace, forget


class Key(NamedTuple):
    """Names a task in a run: a tile of the plan, or a run of rows to finish after its merge."""

    stage: Literal["compute", "finish"]
    number: int


@dataclass(frozen=True)
class Task:
    """Compute a tile (`merged` is None), finish it, or both."""

    key: Key
    tile: Tile
    finish: bool
    merged: Result | None = None


@dataclass(frozen=True)
class Outcome:
    """`retries` holds the cause of each attempt that had to be made again."""

    result: Result
    worker: str
    started: float
    seconds: float
    retries: tuple[str, ...]


class ContextLost(RunError):
    """A CUDA error that fails every later call too. Only a new process can use the card again."""


def perform(job: Job, task: Task, workspace: Workspace, worker: str) -> Outcome:
    started, attempts = time.time(), _Attempts(job, workspace)
    result = attempts.compute(task.tile) if task.merged is None else task.merged
    if task.finish:
        result = attempts.finish(task.tile, result)
    return Outcome(result, worker, started, time.time() - started, tuple(attempts.retries))


def join_rows(parts: list[Result]) -> Result:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


class _Attempts:
    def __init__(self, job: Job, workspace: Workspace) -> None:
        self._job, self._workspace = job, workspace
        self.retries: list[str] = []

    def compute(self, tile: Tile, columns_first: bool = False) -> Result:
        job = self._job
        by_columns = job.merges and len(tile.columns) > 1 and (columns_first or len(tile.rows) < 2)
        divisible = by_columns or len(tile.rows) > 1
        result = self._try(tile, lambda: job.compute(tile, self._workspace), divisible)
        if result is not None:
            return result
        # Either side may be what does not fit, so they take turns.
        if by_columns:
            halves = (Tile(tile.rows, half, tile.cost / 2) for half in _halves(tile.columns))
            return job.merge(*(self.compute(half) for half in halves))
        halves = (Tile(half, tile.columns, tile.cost / 2) for half in _halves(tile.rows))
        return join_rows([self.compute(half, columns_first=True) for half in halves])

    def finish(self, tile: Tile, merged: Result) -> Result:
        count = len(tile.rows)
        divisible = count > 1 and all(array.shape[:1] == (count,) for array in merged.values())
        result = self._try(tile, lambda: self._job.finish(tile, merged, self._workspace), divisible)
        if result is not None:
            return result
        parts = []
        for half in _halves(range(count)):
            rows = slice(half.start, half.stop)
            part = {name: array[rows] for name, array in merged.items()}
            parts.append(self.finish(Tile(tile.rows[rows], tile.columns, tile.cost / 2), part))
        return join_rows(parts)

    def _try(
        self, tile: Tile, step: Callable[[], Result], divisible: bool, last: bool = False
    ) -> Result | None:
        """The step's result, or None if the caller should halve the tile."""
        try:
            return step()
        except (InputError, RunError):
            raise
        except Exception as error:
            out_of_memory, cause = _is_out_of_memory(error), describe(error)
            failure = f"{self._job.name} failed on {tile}: {cause}"
            if self._workspace.device == "gpu" and not _context_is_sound():
                raise ContextLost(failure) from error
            if last:
                raise RunError(failure) from error
        # Out here the traceback has let go of the failed attempt's arrays.
        self.retries.append(f"{tile}: {cause}")
        if out_of_memory:
            _release_memory()
            if divisible:
                return None
        return self._try(tile, step, divisible, last=True)


def _halves(items: range) -> tuple[range, range]:
    return items[: len(items) // 2], items[len(items) // 2 :]


def _is_out_of_memory(error: Exception) -> bool:
    # CuPy's pool and RMM raise MemoryError; the driver, the runtime and PyTorch only say it.
    return isinstance(error, MemoryError) or "out of memory" in str(error).lower()


def _release_memory() -> None:
    forget()
    if cupy := sys.modules.get("cupy"):
        cupy.get_default_memory_pool().free_all_blocks()


def _context_is_sound() -> bool:
    import cupy

    try:
        cupy.cuda.Device().synchronize()
    except RuntimeError:
        return False
    return True
