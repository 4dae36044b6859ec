"""What a table of hits does not show: the queries without a row, and those that `top` cut."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import IO

import numpy as np

from pairmill.pipeline.job import Result
from pairmill.pipeline.planning import Tile
from pairmill.workflows.protein.hit_columns import HitTable
from pairmill.workflows.protein.sequences import Sequences
from pairmill.workflows.protein.statistics import Statistics
from pairmill.workflows.protein.write_fasta import as_fasta

SIGNIFICANT = 0.001


@dataclass(frozen=True)
class Notes:
    """Taken of each result, wherever its table is made. Cuts are counted only with `statistics`."""

    table: HitTable
    lists_aligned: bool
    statistics: Statistics | None

    def __call__(self, tile: Tile, result: Result) -> Result:
        aligned = [np.empty(0, np.int64)]
        if self.lists_aligned:
            aligned += [np.unique(f.numbers("query")) for f in self.table.reported(tile, result)]
        return {"aligned": np.concatenate(aligned), "cut": np.array([self._cut(result)])}

    def _cut(self, result: Result) -> int:
        """The queries that had more targets than were kept, where even the last is significant."""
        if self.statistics is None or "cut" not in result or not result["cut"].any():
            return 0
        found = self.table.found(result)
        bests = found.pair_offsets[:-1]
        is_last = np.diff(found.numbers("query")[bests], append=-1) != 0
        rows = bests[is_last & found["cut"][bests]]
        lengths = found.lengths("query")[rows], found.lengths("target")[rows]
        e_values = self.statistics.e_values(found["score"][rows], *lengths)
        return int(np.count_nonzero(e_values <= SIGNIFICANT))


def count_cut(notes: Iterable[Result]) -> int:
    return sum(int(note["cut"][0]) for note in notes)


def write_unaligned(queries: Sequences, notes: Iterable[Result], file: IO[bytes]) -> None:
    is_unaligned = np.ones(len(queries), bool)
    for note in notes:
        is_unaligned[note["aligned"]] = False
    file.writelines(as_fasta(queries, is_unaligned))
