"""`pairmill argmin` and `pairmill argmax`."""

import click

from pairmill.pipeline.options import RunOptions
from pairmill.workflows.cli.options import job_options
from pairmill.workflows.files.output import check_table_name

HELP = """Print the index of the {} element of a .npy file, then its value.

The first of equals wins, and the first NaN beats every number. Without --axis the index is flat,
in C order; with it there is a line for each result, in C order. -o takes .tsv, .csv or .parquet,
.npy for the indices alone, or .npz for the arrays `indices` and `values`.
"""


def _command(name: str, superlative: str) -> click.Command:
    @click.command(
        name, help=HELP.format(superlative), short_help=f"Find the {superlative} element."
    )
    @click.argument("array", metavar="ARRAY.npy")
    @click.option("--axis", type=int, help="Search along this axis only.")
    @job_options
    def command(array: str, axis: int | None, output: str | None, options: RunOptions) -> None:
        from pairmill.workflows.extrema import api
        from pairmill.workflows.extrema.write import write_winners

        check_table_name(output, also=(".npy", ".npz"))
        indices, values = getattr(api, name)(array, axis, return_value=True, **options)
        write_winners(indices, values, output)

    return command


COMMANDS = [_command("argmin", "smallest"), _command("argmax", "largest")]
