"""Writing a solution, and the ranking of solutions as a table or as JSON."""

import json

import numpy as np
import pyarrow as pa

from pairmill.workflows.files.output import open_compressing
from pairmill.workflows.files.table_output import format_of, write_table
from pairmill.workflows.trips.read.solutions import submission_of

COLUMNS = ["file", "weariness", "trips", "feasible"]


def write_json(table: pa.Table, output: str | None) -> None:
    with open_compressing(output) as file:
        file.write(json.dumps(table.select(COLUMNS).to_pylist(), indent=2).encode() + b"\n")


def write_ranking(table: pa.Table, output: str | None) -> None:
    table = table.select(["rank", *COLUMNS]).sort_by("rank")
    if format_of(output) != "parquet":  # Arrow would write 1.24e+10
        plain = [np.format_float_positional(x, trim="0") for x in table["weariness"].to_numpy()]
        table = table.set_column(table.column_names.index("weariness"), "weariness", [plain])
    write_table([table], table.schema, output, header=True)


def write_submission(tour: np.ndarray, output: str | None) -> None:
    table = submission_of(tour)
    write_table([table], table.schema, output, header=True)
