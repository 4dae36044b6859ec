"""Writing each query's hits as an A3M alignment, which structure predictors and HH-suite read."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pairmill.pipeline.errors import InputError
from pairmill.pipeline.job import Result, Writer
from pairmill.pipeline.planning import Tile
from pairmill.workflows.files.arrow import Strings, string_array, text_array, text_bytes
from pairmill.workflows.files.names import STDOUT, PathLike, suffix_of
from pairmill.workflows.files.output import (
    check_outputs,
    check_writable,
    compressed,
    promises_format,
)
from pairmill.workflows.protein import spelling
from pairmill.workflows.protein.damage import take_sequences
from pairmill.workflows.protein.hit_columns import HitTable
from pairmill.workflows.protein.leftovers import SIGNIFICANT
from pairmill.workflows.protein.residues import ASCII_OF_CODE
from pairmill.workflows.protein.sequences import Sequences
from pairmill.workflows.protein.settings import Filters
from pairmill.workflows.protein.write_fasta import fasta_records

SUFFIX = ".a3m"
A3M_COLUMNS = ("sseq",)  # any that makes the job keep its paths
BATCH_LETTERS = 2**22  # of rows, each as long as its query however short the hit
LONGEST_STEM = 128  # of a name's 255 bytes: ColabFold adds some 60 for its own files

_LINE_BREAKS = r"[\x00-\x08\x0a-\x1f\x{85}\x{2028}\x{2029}]"  # to Python's `splitlines`, or to C
_ANNOTATION = r"^(ss|sa|aa)_"  # HH-suite takes these for no sequence, unless a space comes first
_UNSAFE = re.compile(r"[^\w.-]|^[.-]|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))|^$", re.A | re.I)
_OF_TEXT_FILES = (".txt", ".out", ".m8", ".aln")  # they promise no format, but are no folder's


@dataclass(frozen=True)
class A3mWriter(Writer):
    """To the file `name`, or to a folder if there are `file_names`, one for each query."""

    table: HitTable
    name: PathLike | None
    file_names: Strings | None = None

    @property
    def fills_folder(self) -> bool:
        return self.file_names is not None

    def render(self, tile: Tile, result: Result) -> Iterator[bytes | memoryview]:
        return (compressed(text, self.name) for _, text in self._parts(tile, result))

    def files(self, tile: Tile, result: Result) -> Iterator[tuple[str, Iterable[memoryview]]]:
        assert self.file_names
        names = self.file_names.take(np.array(tile.rows))
        by_query = groupby(self._parts(tile, result), itemgetter(0))
        for name, (_, parts) in zip(names.to_pylist(), by_query, strict=True):
            yield name, map(itemgetter(1), parts)

    def _parts(self, tile: Tile, result: Result) -> Iterator[tuple[int, memoryview]]:
        """Each query's own record and then its hits', with its number."""
        queries, numbers = self.table.queries, np.array(tile.rows)
        residues = take_sequences(queries.data, numbers)
        letters = text_array(ASCII_OF_CODE[residues.values], residues.offsets)
        own = _records(queries.labels.titles_at(numbers), letters)
        hits = self._hits(tile, result, BATCH_LETTERS // int(residues.lengths.max(initial=1)))
        waiting = next(hits, None)
        for place, query in enumerate(tile.rows):
            yield query, _text(own[place : place + 1])
            while waiting and waiting[0] == query:
                yield waiting
                waiting = next(hits, None)

    def _hits(self, tile: Tile, result: Result, at_once: int) -> Iterator[tuple[int, memoryview]]:
        for reported in self.table.reported(tile, result):
            pairs_residues = reported["length"] > reported["gaps"]
            for found in reported.only(pairs_residues).batches(at_once):
                titles = found.targets.labels.titles_at(found["target"])
                records = _records(titles, spelling.a3m(found))
                runs = np.unique(found["query"], return_index=True, return_counts=True)
                for query, first, count in zip(*runs, strict=True):
                    yield int(query), _text(records.slice(first, count))


def _records(titles: pa.Array, rows: pa.Array) -> pa.Array:
    titles = pc.replace_substring_regex(titles, _LINE_BREAKS, " ")
    titles = pc.replace_substring_regex(titles, _ANNOTATION, r" \0")
    rows = pc.replace_substring(rows, "*", "X")  # Boltz fails on a stop, and HH-suite skips it
    return fasta_records(titles, rows)


def _text(records: pa.Array) -> memoryview:
    return text_bytes(records).values.data


def names_folder(output: PathLike | None) -> bool:
    """Anything does but a stream, such as standard output, and a file that ends in .a3m."""
    if output is None or os.fspath(output) == STDOUT:
        return False
    path = Path(output)
    if path.is_dir() or os.fspath(output).endswith(os.sep):
        return True
    return suffix_of(path) != SUFFIX and (path.is_file() or not path.exists())


def check_folder(folder: PathLike) -> None:
    """Refuse, before any work is done, a folder that could not be filled after it.

    So is a new one that is named like a file, unless a final slash says that it is meant.
    """
    name, path = os.fspath(folder), Path(folder)
    is_meant = path.is_dir() or name.endswith(os.sep)
    is_like_file = promises_format(path) or suffix_of(path) in _OF_TEXT_FILES
    if not name or (path.exists() and not path.is_dir()) or (is_like_file and not is_meant):
        raise InputError(f"cannot write A3M to {name!r}: name a folder, or FILE{SUFFIX}")
    check_writable(path / SUFFIX if path.is_dir() else path)


def deepened(filters: Filters, has_e_values: bool, top_is_default: bool) -> Filters:
    """An alignment should hold all the relatives and nothing else, unless the caller chose."""
    if filters.evalue is None and filters.min_score is None:
        if not has_e_values:
            return filters
        filters = replace(filters, evalue=SIGNIFICANT)
    return replace(filters, top=0) if top_is_default else filters


def a3m_writer(table: HitTable, output: PathLike | None, used: Sequence[PathLike | None]) -> Writer:
    """`used` are the other files that the command reads or writes."""
    queries = table.queries
    if len(queries) and not len(table.targets):  # no tile would write the queries' own records
        raise InputError(f"{table.targets.name} has no sequences to align")
    if output is None or not names_folder(output):
        if len(queries) > 1:
            counted = f"{queries.name} has {len(queries):,}"
            raise InputError(f"an A3M file holds one query, and {counted}; write to a folder")
        return A3mWriter(table, output)
    names = file_names(queries)
    if Path(output).is_dir():
        there = {path.name for path in Path(output).iterdir()}
        there.update(Path(name).name for name in used if name)
        check_outputs((Path(output, name) for name in names if name in there), used)
    return A3mWriter(table, None, Strings.of(string_array(names)))


def file_names(queries: Sequences) -> list[str]:
    ids = queries.labels.ids_at(np.arange(len(queries))).to_pylist()
    return [stem + SUFFIX for stem in file_stems([str(name) for name in ids])]


def file_stems(ids: Sequence[str]) -> list[str]:
    """Safe in any shell and file system, and distinct even where letter case is ignored.

    An id that is safe as it is has the first claim on its name. Later claims get a number.
    """
    stems = [_UNSAFE.sub("_", name)[:LONGEST_STEM] for name in ids]
    wanted, claims = {stem.lower() for stem in stems}, Counter[str]()
    for place in sorted(range(len(ids)), key=lambda place: stems[place] != ids[place]):
        key = stems[place].lower()
        claims[key] += 1
        if claims[key] > 1:
            while f"{key}-{claims[key]}" in wanted:
                claims[key] += 1
            stems[place] += f"-{claims[key]}"
    return stems
