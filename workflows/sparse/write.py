"""Writing neighbours as `.npz` or as a table."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse

from pairmill.pipeline.job import Result, Writer
from pairmill.pipeline.planning import Tile
from pairmill.workflows.files.output import open_output

if TYPE_CHECKING:
    import pyarrow as pa

Labels = tuple[list[str] | None, list[str] | None]
"""The names of the queries and of the targets, where their files have any."""

SIDES = ("query", "neighbor")


def write_nearest(found: list[np.ndarray], path: str | None) -> None:
    with open_output(path) as file:
        np.savez(file, indices=found[1], distances=found[0])


def write_graph(graph: scipy.sparse.csr_array, path: str | None) -> None:
    with open_output(path) as file:
        scipy.sparse.save_npz(file, graph, compressed=False)


def neighbour_writer(real: np.dtype, labels: Labels, path: str | None) -> Writer:
    # Only a table needs Arrow, which is slow to import.
    import pyarrow as pa

    from pairmill.workflows.files.arrow import Strings, string_array
    from pairmill.workflows.files.table_output import TableWriter

    names = {s: Strings.of(string_array(has)) for s, has in zip(SIDES, labels, strict=True) if has}
    fields = [*((side, pa.int64()) for side in SIDES), ("distance", pa.from_numpy_dtype(real))]
    schema = pa.schema([*fields, *((f"{side}_name", pa.string()) for side in names)])
    return TableWriter(partial(_neighbours, schema, names), schema, path, header=True)


def _neighbours(schema: Any, names: dict[str, Any], tile: Tile, result: Result) -> list["pa.Table"]:
    import pyarrow as pa

    rows = result.get("rows")
    if rows is None:
        rows = np.arange(tile.rows.start, tile.rows.stop).repeat(result["indices"].shape[1])
    ends = dict(zip(SIDES, (rows, result["indices"].ravel()), strict=True))
    named = [strings.take(ends[side]) for side, strings in names.items()]
    return [pa.table([*ends.values(), result["distances"].ravel(), *named], schema=schema)]
