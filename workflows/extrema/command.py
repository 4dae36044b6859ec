"""`pairmill argmin` and `pairmill argmax`."""

from typing import Any

import click

from pairmill.pipeline.options import RunOptions
from pairmill.workflows.commands import job_options
from pairmill.workflows.writing import check_table_name, open_output

HELP = """Print the index of the {} element of a .npy file, then its value.

The first of equals wins, and the first NaN beats every number. Without --axis the index is flat,
in C order; with it there is a line for each result, in C order. -o takes .tsv, .csv or .parquet,
.npy for the indices alone, or .npz for the arrays `indices` and `values`.
"""
LINES_AT_ONCE = 2**20


def _command(name: str, superlative: str) -> click.Command:
    @click.command(
        name, help=HELP.format(superlative), short_help=f"Find the {superlative} element."
    )
    @click.argument("array", metavar="ARRAY.npy")
    @click.option("--axis", type=int, help="Search along this axis only.")
    @job_options
    def command(array: str, axis: int | None, output: str | None, options: RunOptions) -> None:
        from pairmill.workflows.extrema import api

        check_table_name(output, also=(".npy", ".npz"))
        indices, values = getattr(api, name)(array, axis, return_value=True, **options)
        _write(indices, values, output)

    return command


def _write(indices: Any, values: Any, output: str | None) -> None:
    import numpy as np
    import pyarrow as pa

    from pairmill.workflows.tables import format_of, write_table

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


COMMANDS = [_command("argmin", "smallest"), _command("argmax", "largest")]
