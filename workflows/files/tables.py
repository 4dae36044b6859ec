"""Handing tables to users as the data frame that they ask for."""

import importlib.util
from typing import Any, Literal

import pyarrow as pa

from pairmill.pipeline.errors import InputError, check_choice

Output = Literal["pandas", "cudf", "polars", "arrow"]

_LIBRARIES = {"pandas": "pandas", "cudf": "cudf", "polars": "polars", "arrow": "pyarrow"}


def check_output(output: str) -> None:
    """Call before the work starts."""
    check_choice("output", output, _LIBRARIES)
    if importlib.util.find_spec(_LIBRARIES[output]) is None:
        raise InputError(f"output={output!r} needs the {_LIBRARIES[output]} package")


def to_output(table: pa.Table, output: Output) -> Any:
    if output == "arrow":
        return table
    if output == "pandas":
        import pandas as pd

        frame = table.to_pandas()
        for name, column in zip(table.column_names, table.columns, strict=True):
            if column.null_count and pa.types.is_integer(column.type):  # or they become floats
                whole = column.cast(pa.int64())
                frame[name] = whole.to_pandas(types_mapper=lambda _: pd.Int64Dtype())
        return frame
    import narwhals

    return narwhals.from_arrow(table, backend=output).to_native()
