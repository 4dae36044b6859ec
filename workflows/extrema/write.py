"""Writing the winners' indices and values, as arrays or as a table."""

from typing import Any

import numpy as np
import pyarrow as pa

from pairmill.workflows.files.output import open_output
from pairmill.workflows.files.table_output import format_of, write_table

LINES_AT_ONCE = 2**20


def write_winners(indices: Any, values: Any, output: str | None) -> None:
    if (suffix := str(output).lower()[-4:]) in (".npy", ".npz"):
        with open_output(output) as file:
            if suffix == ".npy":
                np.save(file, indices)
            else:
                np.savez(file, indices=indices, values=values)
        return
    kind, indices, values = format_of(output), indices.ravel(), values.ravel()

    def lines(start: int) -> pa.Table:
        part = slice(start, start + LINES_AT_ONCE)
        # NumPy's text is the shortest that reads back as the same value of the same type.
        shown = values[part] if kind == "parquet" else values[part].astype(str)
        return pa.table({"index": indices[part], "value": shown})

    batches = map(lines, range(0, len(indices), LINES_AT_ONCE))
    write_table(batches, lines(len(indices)).schema, output, header=kind == "csv")
