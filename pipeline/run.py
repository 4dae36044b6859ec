"""Running a job: the one path for in-process, local clusters and Slurm."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing
from functools import reduce
from itertools import groupby, islice

import numpy as np

from pairmill.pipeline.executors import Executor, Task, open_executor
from pairmill.pipeline.job import Job, Result, Tile
from pairmill.pipeline.options import RunOptions, check_options
from pairmill.pipeline.progress import progress

# Long against a task's 4 ms of overhead; short against a run's tail, or the loss from a crash.
TILE_SECONDS = 0.25


def run(job: Job, options: RunOptions) -> Generator[tuple[Tile, Result], None, None]:
    """Yield the job's results in row order, holding only a bounded window of them.

    Where the job merges, each yielded tile spans all the columns.
    """
    check_options(options)
    with open_executor(job, options) as executor:
        workspace = executor.workspace
        tiles = job.plan(getattr(job.rates, workspace.device) * TILE_SECONDS, workspace)
        total = sum(tile.cost for tile in tiles)
        merging = job.merges and any(tile.columns != tiles[0].columns for tile in tiles)
        with progress(job, total, options.get("quiet", False)) as advance:
            tasks = (Task(tile, finish=job.finishes and not merging) for tile in tiles)
            with closing(_in_order(executor, tasks, advance)) as computed:
                if not merging:
                    yield from computed
                elif not job.finishes:
                    yield from _merged(job, computed)
                else:
                    last = (Task(tile, True, result) for tile, result in _merged(job, computed))
                    yield from _in_order(executor, last, lambda cost: None)


def concatenate(results: Iterable[tuple[Tile, Result]]) -> Result:
    """Join what `run` yields along the rows. A job without tiles gives an empty dict."""
    parts = [result for _, result in results]
    if len(parts) == 1:
        return parts[0]
    return (
        {name: np.concatenate([part[name] for part in parts]) for name in parts[0]} if parts else {}
    )


def _in_order(
    executor: Executor, tasks: Iterator[Task], advance: Callable[[float], object]
) -> Generator[tuple[Tile, Result], None, None]:
    queue: deque[tuple[Task, Future[Result]]] = deque()
    running: dict[Future[Result], Task] = {}
    try:
        while True:
            batch = list(islice(tasks, max(0, executor.window - len(queue))))
            heaviest_first = sorted(range(len(batch)), key=lambda index: -batch[index].tile.cost)
            futures = {index: executor.submit(batch[index]) for index in heaviest_first}
            for index, task in enumerate(batch):
                queue.append((task, futures[index]))
                running[futures[index]] = task
            if not queue:
                return
            while queue[0][1] in running:
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    future.result()  # fail at once, not when the tile's turn comes
                    advance(running.pop(future).tile.cost)
            task, future = queue.popleft()
            yield task.tile, future.result()
    finally:
        for future in running:
            future.cancel()


def _merged(job: Job, results: Iterable[tuple[Tile, Result]]) -> Iterator[tuple[Tile, Result]]:
    def join(left: tuple[Tile, Result], right: tuple[Tile, Result]) -> tuple[Tile, Result]:
        columns = range(left[0].columns.start, right[0].columns.stop)
        whole = Tile(left[0].rows, columns, left[0].cost + right[0].cost)
        return whole, job.merge(left[1], right[1])

    for _, group in groupby(results, key=lambda pair: pair[0].rows):
        yield reduce(join, group)
