"""Writing distances as `.npy`, and neighbours as `.npz` or a table."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import scipy.sparse

from pairmill.pipeline.errors import InputError
from pairmill.pipeline.options import RunOptions
from pairmill.workflows.files.names import STDOUT, PathLike
from pairmill.workflows.files.output import check_writable, open_output
from pairmill.workflows.files.tables import write_table
from pairmill.workflows.sparse.job import Nearest, Within
from pairmill.workflows.sparse.request import Request

Labels = tuple[list[str] | None, list[str] | None]
"""The names of the queries and of the targets, where their files have any."""


def write_matrix(request: Request, path: PathLike | None, options: RunOptions) -> None:
    if path is not None and path != STDOUT:
        check_writable(path)
        _check_room(request, Path(path))
    header = {"descr": request.dtype.str, "fortran_order": False, "shape": request.shape}
    tiles = request.tiles(request.everything(), options)
    parts = (np.ascontiguousarray(result["distances"]).data for _, result in tiles)
    with open_output(path) as file:
        first = next(parts, b"")  # so that a job that cannot start prints nothing
        np.lib.format.write_array_header_1_0(file, header)
        file.write(first)
        file.writelines(parts)


def _check_room(request: Request, path: Path) -> None:
    size = request.x.height * request.y.height * request.dtype.itemsize
    if (path.is_file() or not path.exists()) and size > (
        free := shutil.disk_usage(path.resolve().parent).free
    ):
        raise InputError(
            f"cannot write {path}: {request.x.height:,} × {request.y.height:,} distances "
            f"need {size / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are free"
        )


def write_neighbours(
    request: Request, kept: Nearest | Within, labels: Labels, path: str | None, options: RunOptions
) -> None:
    if not str(path).lower().endswith(".npz"):
        schema = _schema(request.dtype, labels)
        write_table(_tables(request, kept, labels, schema, options), schema, path, header=True)
    elif isinstance(kept, Nearest):
        distances, indices = request.neighbours(kept, options)
        with open_output(path) as file:
            np.savez(file, indices=indices, distances=distances)
    else:
        graph = request.graph(kept, options)
        with open_output(path) as file:
            scipy.sparse.save_npz(file, graph, compressed=False)


def _schema(real: np.dtype, labels: Labels) -> pa.Schema:
    fields = [("query", pa.int64()), ("neighbor", pa.int64())]
    names = [
        (f"{side}_name", pa.string()) for (side, _), has in zip(fields, labels, strict=True) if has
    ]
    return pa.schema([*fields, ("distance", pa.from_numpy_dtype(real)), *names])


def _tables(
    request: Request, kept: Nearest | Within, labels: Labels, schema: pa.Schema, options: RunOptions
) -> Iterator[pa.Table]:
    names = {side: pa.array(has, pa.string()) for side, has in enumerate(labels) if has}
    for tile, result in request.tiles(kept, options):
        if isinstance(kept, Nearest):
            rows = np.arange(tile.rows.start, tile.rows.stop).repeat(kept.k)
        else:
            rows = result["rows"]
        ends = rows, result["indices"].ravel()
        named = [side_names.take(ends[side]) for side, side_names in names.items()]
        yield pa.table([*ends, result["distances"].ravel(), *named], schema=schema)
