"""What a table of hits does not show: the queries without a row, and those that `top` cut."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO

import numpy as np
import pyarrow.compute as pc

from pairmill.pipeline.job import Result
from pairmill.pipeline.planning import Tile, split_weighted
from pairmill.workflows.files.arrow import number_array, string_array, text_array, text_bytes
from pairmill.workflows.protein.damage import check_sequences
from pairmill.workflows.protein.hit_columns import HitTable
from pairmill.workflows.protein.residues import ASCII_OF_CODE
from pairmill.workflows.protein.sequences import Sequences
from pairmill.workflows.protein.statistics import Statistics

SIGNIFICANT = 0.001
PIECE_RESIDUES = 2**22  # written at a time
_LOWER_CASE = 0x20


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


def as_fasta(sequences: Sequences, is_chosen: np.ndarray) -> Iterator[memoryview]:
    """With whole titles, and each sequence on one line, in the case in which it was typed."""
    offsets, (mark, newline, nothing) = sequences.data["offsets"], string_array([">", "\n", ""])
    for items in split_weighted(offsets, PIECE_RESIDUES, PIECE_RESIDUES):
        check_sequences(sequences.data, items)
        piece = sequences.residues.part(items)
        letters = ASCII_OF_CODE[piece.values]
        letters[sequences.is_lowercase(range(*offsets[[items.start, items.stop]]))] |= _LOWER_CASE
        chosen = np.flatnonzero(is_chosen[items.start : items.stop])
        titles = sequences.labels.titles_at(items.start + chosen)
        titles = pc.replace_substring_regex(titles, r"[\r\n]", " ")  # a dict's keys may hold any
        lines = text_array(letters, piece.offsets).take(number_array(chosen))
        records = pc.binary_join_element_wise(mark, titles, newline, lines, newline, nothing)
        yield text_bytes(records).values.data
