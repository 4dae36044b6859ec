"""A job, and how its results become a table: in memory, or streamed to a file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from pairmill.pipeline.job import Job, Result, Writer
from pairmill.pipeline.options import RunOptions, for_step
from pairmill.pipeline.run import one_cluster, run, write
from pairmill.workflows.files.names import PathLike
from pairmill.workflows.files.output import destination, open_compressing
from pairmill.workflows.protein.hit_columns import HitTable
from pairmill.workflows.protein.job import Search
from pairmill.workflows.protein.leftovers import Notes, count_cut, write_unaligned
from pairmill.workflows.protein.settings import Rounds
from pairmill.workflows.protein.statistics import Statistics


@dataclass(frozen=True)
class Question:
    """With `rounds`, the job is a `Search`, which is answered with the profiles that they build."""

    job: Job
    table: HitTable
    rounds: Rounds | None = None

    def answer(self, options: RunOptions, unaligned: PathLike | None = None) -> pa.Table:
        batches, notes = list[pa.Table](), list[Result]()
        with self._last_round(options) as (job, table, options):
            take_note = Notes(table, unaligned is not None, None)
            for pair in run(job, options):
                batches += table(*pair)
                notes.append(take_note(*pair))
        self._save_unaligned(notes, unaligned)
        return pa.concat_tables(batches) if batches else self.table.empty()

    def save(
        self,
        writer_for: Callable[[HitTable], Writer],
        path: PathLike | None,
        options: RunOptions,
        unaligned: PathLike | None = None,
        cuts_by: Statistics | None = None,
    ) -> int:
        """Gives the number of queries whose hits `top` cut while significant by `cuts_by`."""
        writer = writer_for(self.table)  # which may refuse, and should do so before any round
        with self._last_round(options) as (job, table, options):
            if table is not self.table:
                writer, cuts_by = writer_for(table), cuts_by and table.statistics
            take_note = Notes(table, unaligned is not None, cuts_by)
            place = nullcontext(Path(path or "")) if writer.fills_folder else destination(path)
            with place as target:
                notes = write(job, options, writer, target, take_note)
        self._save_unaligned(notes, unaligned)
        return count_cut(notes)

    @contextmanager
    def _last_round(self, options: RunOptions) -> Iterator[tuple[Job, HitTable, RunOptions]]:
        job, table, rounds = self.job, self.table, self.rounds
        if rounds is None:
            yield job, table, options
            return
        from pairmill.workflows.protein.learning import Learner
        from pairmill.workflows.protein.save_profiles import check_profiles_out, save_profiles

        assert isinstance(job, Search)
        check_profiles_out(rounds, table.queries)
        learner = Learner(job, float(rounds.inclusion_evalue))
        with one_cluster(options) as options:
            learner.learn(rounds.iterations - 1 if rounds.iterations else None, options)
            if learner.rounds:
                job = learner.search
                queries = table.queries.with_table(job.queries["profile"])
                table = replace(table, queries=queries, statistics=job.statistics)
            yield job, table, for_step(options, f"search-{learner.rounds + 1}")
            if rounds.profiles_out is not None:
                learner.learn(int(rounds.after_last or rounds.iterations == 1), options)
                save_profiles(rounds.profiles_out, rounds, table.queries, learner)

    def _save_unaligned(self, notes: list[Result], path: PathLike | None) -> None:
        if path is not None:
            with open_compressing(path) as file:
                write_unaligned(self.table.queries, notes, file)
