"""Reading a matrix from a file or a folder of counts. The format is told from the contents."""

import io
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from pairmill.pipeline.errors import InputError, warn
from pairmill.workflows.files.names import STDIN, name_of
from pairmill.workflows.files.npy import open_npy, read_npy
from pairmill.workflows.files.parquet import PARQUET_START
from pairmill.workflows.files.reading import chunks_of, open_bytes
from pairmill.workflows.sparse.read.folders import has_cells_as_columns, read_folder
from pairmill.workflows.sparse.read.hdf5 import parse_hdf5
from pairmill.workflows.sparse.read.named import NO_HINTS, Hints, MatrixFile
from pairmill.workflows.sparse.read.npz import parse_npz
from pairmill.workflows.sparse.read.tables import parse_parquet
from pairmill.workflows.sparse.read.text import parse_text


def read_matrices(
    paths: list[str], *, transpose: bool = False, hints: Hints = NO_HINTS
) -> list[MatrixFile]:
    """The files of one comparison."""
    if paths.count(STDIN) > 1:
        raise InputError("only one matrix can come from standard input")
    files = _fit_svmlight([_read(path, hints) for path in paths])
    kinds = {file.kind for file in files}
    if hints.key is not None and "anndata" not in kinds:
        raise InputError(f"--key chooses a matrix of an .h5ad file, and {files[0].name} is none")
    if (hints.id_column, hints.header) != (None, None) and "table" not in kinds:
        raise InputError(f"--id-column and --header are for tables, and {files[0].name} is none")
    if transpose:
        return [MatrixFile(f.name, f.matrix.T, f.column_names, f.row_names) for f in files]
    for path in filter(has_cells_as_columns, paths):
        warn(f"{path}: its rows are features; to compare cells, give its folder instead")
    return files


def _read(path: str, hints: Hints = NO_HINTS) -> MatrixFile:
    name = name_of(path)
    if path != STDIN and Path(path).is_dir():
        return read_folder(Path(path), lambda counts: _read(counts).matrix)
    with open_bytes(path) as file:
        head = file.peek(2)[:2]  # type: ignore[attr-defined]
        if head == b"PK":
            return MatrixFile(name, parse_npz(_seekable(file), name))
        if head == b"\x93N":
            can_map = file.seekable() and path != STDIN
            return MatrixFile(name, open_npy(path) if can_map else read_npy(file, name))
        if head == b"\x89H":
            return parse_hdf5(_seekable(file), name, hints.key)
        if file.peek(len(PARQUET_START)).startswith(PARQUET_START):  # type: ignore[attr-defined]
            return parse_parquet(_seekable(file), name, hints)
        return parse_text(chunks_of(file, name), name, hints)


def _seekable(file: IO[bytes]) -> IO[bytes]:
    """Archives need to seek, which pipes cannot and decompressors do slowly."""
    return file if file.seekable() else io.BytesIO(file.read())


def _fit_svmlight(files: list[MatrixFile]) -> list[MatrixFile]:
    """svmlight states neither its width nor whether it counts from 1, so the files settle both."""
    open_ended = [file.matrix for file in files if file.is_svmlight]
    first = int(all(matrix.indices.all() for matrix in open_ended))
    widths = [
        file.matrix.shape[-1] - first * file.is_svmlight for file in files if file.matrix.shape
    ]

    def fitted(matrix: Any) -> Any:
        arrays = matrix.data, matrix.indices - first, matrix.indptr
        return type(matrix)(arrays, (matrix.shape[0], max(widths)))

    return [replace(f, matrix=fitted(f.matrix)) if f.is_svmlight else f for f in files]
