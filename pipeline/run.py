"""Running a job: the one way in, for this process, local clusters and Slurm."""

import os
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING

from pairmill.pipeline.checkpoint.fingerprint import mapped_inputs
from pairmill.pipeline.disk.atomic import commit, opened
from pairmill.pipeline.disk.private_folders import claimed_folder
from pairmill.pipeline.errors import writing
from pairmill.pipeline.execute.assignment import Assignment, Deliver
from pairmill.pipeline.execute.attempts import Attempts
from pairmill.pipeline.execute.beside import beside
from pairmill.pipeline.execute.bookkeeper import Bookkeeper, report_retries
from pairmill.pipeline.execute.devices import workspace_here
from pairmill.pipeline.execute.executors import Executor, open_executor
from pairmill.pipeline.execute.executors import one_cluster as one_cluster
from pairmill.pipeline.execute.executors import open_client as open_client
from pairmill.pipeline.execute.output import PART_SIZES, Draft, Join, no_note, part_name, save_files
from pairmill.pipeline.execute.rounds import Rounds as Rounds
from pairmill.pipeline.execute.staging import scheduler_for as scheduler_for
from pairmill.pipeline.execute.staging import stage as stage
from pairmill.pipeline.execute.tasks import Groups
from pairmill.pipeline.execute.window import Window
from pairmill.pipeline.job import Job, Rates, Result, Workspace, Writer, joined
from pairmill.pipeline.options import RUNS_VARIABLE, RunOptions, check_options, memory_in_bytes
from pairmill.pipeline.planning import Plan, Tile

if TYPE_CHECKING:
    from pairmill.pipeline.checkpoint.run_dir import RunDirectory

Results = Generator[tuple[Tile, Result], None, None]

# Long against saving and merging a tile; short against a run's tail, or the loss from a crash.
TILE_SECONDS = 0.25
# Past `ENOUGH_TILES` they grow, up to `MOST_GROWTH` times, and past `MOST_TILES` without limit.
ENOUGH_TILES, MOST_GROWTH, MOST_TILES = 1000, 4, 100_000
# A single tile that should take less stays on the caller's thread, where no signal can stop it.
INSTANT_SECONDS = 0.002


def run(job: Job, options: RunOptions, *, merged: bool = True) -> Results:
    """Yield the job's results in row order, holding only a bounded window of them.

    Where the job merges, each yielded tile spans all the columns, unless `merged` is False.
    """
    with _start(job, options) as start:
        yield from start.results(merged)


def write(
    job: Job,
    options: RunOptions,
    writer: Writer,
    target: Path | IO[bytes],
    note: Deliver = no_note,
) -> list[Result]:
    """Write the job's results to a stream, or to files that appear whole or not at all.

    Workers write the files themselves, if they reach the folder. `note` runs wherever a result
    is written, and gives the little that the caller would learn from it. The notes are returned.
    """
    with _start(job, options) as start, ExitStack() as stack:
        if isinstance(target, Path) and writer.fills_folder:
            return _fill_folder(start, writer, target.absolute(), note)
        if isinstance(target, Path) and start.can_deliver:
            folder = stack.enter_context(claimed_folder(target.resolve().parent, ".pairmill-"))
            if start.executor.reaches(folder):
                draft = Draft(writer, folder, str(target), note)
                notes = _drafted(start, draft)
                commit(draft.path, target.resolve())
                return notes
        file = stack.enter_context(opened(target))
        in_place = writer.in_place and isinstance(target, Path)
        results = stack.enter_context(closing(start.results(merged=not in_place)))
        notes = []

        def noted() -> Results:
            for pair in results:
                notes.append(note(*pair))
                yield pair

        if in_place:
            file.write(writer.head())
            for tile, result in noted():
                writer.place(tile, result, file.fileno())
        else:
            writer.join((part for pair in noted() for part in writer.render(*pair)), file)
        return notes


@contextmanager
def in_rounds(job: Job, options: RunOptions) -> Iterator[Rounds]:
    """For a job whose tiles each depend on the one before. All its rounds have the same workers."""
    with _start(job, options) as start, closing((rounds := start.rounds()).progress):
        yield rounds


def concatenate(results: Iterable[tuple[Tile, Result]]) -> Result:
    """Join what `run` yields along the rows. A job without tiles gives an empty dict."""
    parts = [result for _, result in results]
    if len(parts) == 1:
        return parts[0]
    return joined(parts) if parts else {}


def plan(job: Job, workspace: Workspace) -> Plan:
    """The job's tiles. They depend on the device and its budget, never on the workers' number."""
    least, total = getattr(job.rates, workspace.device) * TILE_SECONDS, job.cost
    grown = min(total / ENOUGH_TILES, least * MOST_GROWTH)
    return job.plan(max(least, grown, total / MOST_TILES), workspace)


def resident_workspace(options: RunOptions) -> Workspace | None:
    """The one way round the engine: arrays that are on a card are worked on there, by the caller.

    None if the options ask for what only the engine gives.
    """
    check_options(options)
    if options.get("device") == "cpu" or options.get("client") or options.get("run_dir"):
        return None
    return local_workspace(options | RunOptions(device="gpu"), Rates(1, 1))


def local_workspace(options: RunOptions, rates: Rates) -> Workspace:
    """The device and budget that a run in this process would have."""
    check_options(options)
    memory = memory_in_bytes(options.get("memory"))
    return workspace_here(options.get("device", "auto"), rates, memory)


class _Start:
    """One start of a job, with its executor and, if it has one, its run directory."""

    def __init__(
        self, job: Job, executor: Executor, directory: "RunDirectory | None", quiet: bool
    ) -> None:
        self.job, self.executor, self._directory, self.quiet = job, executor, directory, quiet
        new_plan = partial(plan, job, executor.workspace)
        self._plan = directory.adopt_plan(new_plan, executor.workspace) if directory else new_plan()
        # Where workers cannot reach the run directory, every result must come to the client.
        self._workers_save = directory is None or executor.reaches(directory.packs.folder)
        self.can_deliver = executor.is_remote and self._workers_save

    def results(self, merged: bool, deliver: Deliver | None = None) -> Results:
        job, executor, directory = self.job, self.executor, self._directory
        if not len(self._plan):
            return
        if len(self._plan) == 1 and not directory and not executor.is_remote:
            yield self._alone()
            return
        groups = Groups(self._plan, merged and job.merges and self._plan.blocks > 1)
        kept = directory.packs if directory and self._workers_save else None
        with executor.spool() if groups.merging and self._workers_save else nullcontext() as spool:
            inputs, began = mapped_inputs(job), time.time_ns()
            work = Assignment(job, groups, executor.workspace, inputs, kept, spool, deliver, began)
            books = Bookkeeper(work, directory, self.quiet)
            with closing(books.progress), executor.serving(work, books.progress):
                yield from Window(executor, work, books).results()

    def rounds(self) -> Rounds:
        def run_round(job: Job) -> list[Result]:
            return [result for _, result in _Start(job, self.executor, None, True).results(True)]

        return Rounds(self.job, self._plan, self.executor, self._directory, run_round, self.quiet)

    def _alone(self) -> tuple[Tile, Result]:
        """A single tile needs no window, which would cost a small call a millisecond."""
        job, tile, workspace = self.job, self._plan.tile(0), self.executor.workspace
        attempts = Attempts(job)
        whole = partial(attempts.compute_and_finish, tile, workspace)
        if job.takes_under(INSTANT_SECONDS, workspace.device):
            result = whole()
        else:
            result = beside(whole, workspace.card()).result()
            for file in mapped_inputs(job):
                file.check_unchanged()
        report_retries(attempts.retries, 0)
        return tile, result


@contextmanager
def _start(job: Job, options: RunOptions) -> Iterator[_Start]:
    check_options(options)
    with _open_run_dir(job, options) as directory, open_executor(job, options) as executor:
        yield _Start(job, executor, directory, options.get("quiet", False))


def _open_run_dir(job: Job, options: RunOptions) -> AbstractContextManager["RunDirectory | None"]:
    chosen = options.get("run_dir")
    shared = os.environ.get(RUNS_VARIABLE)
    if chosen is None and not (shared and job.cost > min(job.rates) * TILE_SECONDS):
        return nullcontext()
    from pairmill.pipeline.checkpoint.run_dir import open_run_dir

    return open_run_dir(job, Path(chosen or shared or "").expanduser(), in_subfolder=chosen is None)


def _fill_folder(start: _Start, writer: Writer, folder: Path, note: Deliver) -> list[Result]:
    with writing(folder):
        folder.mkdir(exist_ok=True)
    save = partial(save_files, writer, folder, note)
    if start.can_deliver and start.executor.reaches(folder):
        return [noted for _, noted in start.results(True, save)]
    with closing(start.results(True)) as results:
        return [save(*pair) for pair in results]


def _drafted(start: _Start, draft: Draft) -> list[Result]:
    """Have the workers make the draft. Gives their notes."""
    if draft.writer.in_place:
        draft.path.write_bytes(draft.writer.head())
        return [note for _, note in start.results(False, draft.place)]
    parts, size, notes = [], 0, []
    for tile, described in start.results(True, draft.save_parts):
        sizes = described.pop(PART_SIZES)
        parts += [part_name(tile, number) for number in range(len(sizes))]
        size += int(sizes.sum())
        notes.append(described)
    deque(_Start(Join(draft, parts, size), start.executor, None, start.quiet).results(False), 0)
    return notes
