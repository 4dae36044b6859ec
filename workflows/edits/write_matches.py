"""The table that `pairmill match` writes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.job import Result, Writer
from pairmill.pipeline.planning import Tile
from pairmill.workflows.edits.read.names import Names
from pairmill.workflows.files.arrow import Strings, number_array, string_array
from pairmill.workflows.files.table_output import TableWriter

Pairs = Callable[[Tile, Result], tuple[Tile, Result]]
"""Makes flat `rows`, `indices` and `distances` of a job's result."""

ROWS_AT_ONCE = 2**18  # a loose cutoff can make one tile's text many times the size of its numbers


def match_writer(sides: Sequence[Names], pairs: Pairs, score: np.dtype, path: str | None) -> Writer:
    """`sides` has the queries first and the targets last."""
    texts = [Strings.of(string_array(side.texts)) for side in sides]
    rows = Dataset(queries=sides[0].rows, targets=sides[-1].rows)
    fields = [("query", pa.string()), ("match", pa.string()), ("score", pa.from_numpy_dtype(score))]
    schema = pa.schema([*fields, ("query_row", pa.int64()), ("match_row", pa.int64())])
    tabulate = _Matches(texts[0], texts[-1], rows, pairs, schema)
    return TableWriter(tabulate, schema, path, header=True)


@dataclass(frozen=True)
class _Matches:
    queries: Strings
    targets: Strings
    rows: Dataset
    pairs: Pairs
    schema: pa.Schema

    def __call__(self, tile: Tile, result: Result) -> Iterator[pa.Table]:
        _, found = self.pairs(tile, result)
        for start in range(0, len(found["rows"]), ROWS_AT_ONCE):
            part = slice(start, start + ROWS_AT_ONCE)
            down, across, scores = (found[it][part] for it in ("rows", "indices", "distances"))
            numbers = scores, self.rows["queries"][down], self.rows["targets"][across]
            texts = self.queries.take(down), self.targets.take(across)
            yield pa.table([*texts, *map(number_array, numbers)], schema=self.schema)
