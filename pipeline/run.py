"""Running a job: the one path for in-process, local clusters and Slurm."""

import os
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from functools import partial, reduce
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from pairmill.pipeline.execute.executors import open_executor
from pairmill.pipeline.execute.tasks import Key, Task, join_rows
from pairmill.pipeline.execute.window import Window
from pairmill.pipeline.job import Job, Result, Tile, Workspace
from pairmill.pipeline.monitor.progress import Progress
from pairmill.pipeline.options import RUNS_VARIABLE, RunOptions, check_options

if TYPE_CHECKING:
    from pairmill.pipeline.checkpoint.run_dir import RunDirectory

# Long against a task's 4 ms of overhead; short against a run's tail, or the loss from a crash.
TILE_SECONDS = 0.25
# A larger job may get more workers, whose tiles must not outpace the scheduler. Past
# `ENOUGH_TILES` they grow, up to `MOST_GROWTH` times, and past `MOST_TILES` without limit.
ENOUGH_TILES, MOST_GROWTH, MOST_TILES = 1000, 4, 100_000


def run(job: Job, options: RunOptions) -> Generator[tuple[Tile, Result], None, None]:
    """Yield the job's results in row order, holding only a bounded window of them.

    Where the job merges, each yielded tile spans all the columns.
    """
    check_options(options)
    with _open_run_dir(job, options) as directory, open_executor(job, options) as executor:
        new_plan = partial(plan, job, executor.workspace)
        tiles = directory.adopt_plan(new_plan, executor.workspace) if directory else new_plan()
        merging = job.merges and any(tile.columns != tiles[0].columns for tile in tiles)

        def tasks() -> Iterator[Task]:
            finish = job.finishes and not merging
            return (Task(Key("compute", n), tile, finish) for n, tile in enumerate(tiles))

        total = sum(tile.cost for tile in tiles)
        resumed = sum(t.tile.cost for t in tasks() if t.key in directory) if directory else 0
        progress = Progress(job, total, resumed, options.get("quiet", False))
        executor.begin(len(tiles))
        window = Window(executor, tasks(), progress, directory)
        with closing(progress):
            results: Iterator[tuple[Tile, Result]]
            results = ((task.tile, window.take(task)) for task in tasks())
            if merging:
                results = _merged(job, results)
            if merging and job.finishes:
                results = _finished(results, window, executor.window)
            yield from results
        executor.end(progress.status)


def plan(job: Job, workspace: Workspace) -> Sequence[Tile]:
    """The job's tiles. They depend on the device and its budget, never on the workers' number."""
    least, total = getattr(job.rates, workspace.device) * TILE_SECONDS, job.cost
    grown = min(total / ENOUGH_TILES, least * MOST_GROWTH)
    return job.plan(max(least, grown, total / MOST_TILES), workspace)


def concatenate(results: Iterable[tuple[Tile, Result]]) -> Result:
    """Join what `run` yields along the rows. A job without tiles gives an empty dict."""
    parts = [result for _, result in results]
    if len(parts) == 1:
        return parts[0]
    return join_rows(parts) if parts else {}


def _open_run_dir(job: Job, options: RunOptions) -> AbstractContextManager["RunDirectory | None"]:
    chosen = options.get("run_dir")
    shared = os.environ.get(RUNS_VARIABLE)
    if chosen is None and not (shared and job.cost > min(job.rates) * TILE_SECONDS):
        return nullcontext()
    from pairmill.pipeline.checkpoint.run_dir import open_run_dir

    return open_run_dir(job, Path(chosen or shared or "").expanduser(), in_subfolder=chosen is None)


def _merged(job: Job, results: Iterable[tuple[Tile, Result]]) -> Iterator[tuple[Tile, Result]]:
    def join(left: tuple[Tile, Result], right: tuple[Tile, Result]) -> tuple[Tile, Result]:
        columns = range(left[0].columns.start, right[0].columns.stop)
        whole = Tile(left[0].rows, columns, left[0].cost + right[0].cost)
        return whole, job.merge(left[1], right[1])

    for _, group in groupby(results, key=lambda pair: pair[0].rows):
        yield reduce(join, group)


def _finished(
    merged: Iterable[tuple[Tile, Result]], window: Window, most_waiting: int
) -> Iterator[tuple[Tile, Result]]:
    waiting: deque[Task] = deque()
    for number, (tile, result) in enumerate(merged):
        waiting.append(Task(Key("finish", number), tile, True, result))
        window.add(waiting[-1])
        while waiting and (window.is_ready(waiting[0]) or len(waiting) > most_waiting):
            yield waiting[0].tile, window.take(waiting.popleft())
    for task in waiting:
        yield task.tile, window.take(task)
