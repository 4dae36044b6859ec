"""Reading a matrix from a file or a 10x folder. The format is told from the contents."""

import io
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

from pairmill.pipeline.errors import InputError, first_few, warn
from pairmill.workflows.files.names import COMPRESSED, STDIN, name_of
from pairmill.workflows.files.npy import open_npy, read_npy
from pairmill.workflows.files.reading import chunks_of, open_bytes, read_text
from pairmill.workflows.sparse.read.hdf5 import Names, parse_hdf5
from pairmill.workflows.sparse.read.npz import parse_npz
from pairmill.workflows.sparse.read.text import BANNER, parse_matrix_market, parse_svmlight

BANNER_REACH = 4096  # bytes in which a Matrix Market banner is looked for


@dataclass(frozen=True)
class MatrixFile:
    name: str
    matrix: Any
    row_names: Names = None
    column_names: Names = None
    is_svmlight: bool = False


def read_matrices(paths: list[str], *, transpose: bool = False) -> list[MatrixFile]:
    """The files of one comparison."""
    if paths.count(STDIN) > 1:
        raise InputError("only one matrix can come from standard input")
    files = _fit_svmlight([_read(path) for path in paths])
    if transpose:
        files = [MatrixFile(f.name, f.matrix.T, f.column_names, f.row_names) for f in files]
    else:
        for path in filter(_is_part_of_10x, paths):
            warn(f"{path}: its rows are features; to compare cells, give its folder instead")
    ours, theirs = files[0].column_names, files[-1].column_names
    if ours and theirs and len(ours) == len(theirs) and ours != theirs:
        at = next(at for at in range(len(ours)) if ours[at] != theirs[at])
        warn(
            f"column {at} is {ours[at]} in {files[0].name}, but {theirs[at]} in {files[-1].name}; "
            "columns are matched by position"
        )
    return files


def _is_part_of_10x(path: str) -> bool:
    sample, found, ending = Path(path).name.rpartition("matrix.mtx")
    return bool(found) and Path(path).with_name(f"{sample}barcodes.tsv{ending}").is_file()


def _read(path: str) -> MatrixFile:
    name = name_of(path)
    if path != STDIN and Path(path).is_dir():
        return _read_10x(Path(path))
    with open_bytes(path) as opened:
        # Archives need to seek, which pipes cannot and decompressors do slowly.
        is_plain = opened.seekable()
        file: IO[bytes] = opened if is_plain else io.BytesIO(opened.read())
        head = file.read(8)
        file.seek(0)
        if head.startswith(b"PK"):
            return MatrixFile(name, parse_npz(file, name))
        if head.startswith(b"\x93NUMPY"):
            can_map = is_plain and path != STDIN
            return MatrixFile(name, open_npy(path) if can_map else read_npy(file, name))
        if head.startswith(b"\x89HDF"):
            return _with_names(name, *parse_hdf5(file, name))
        text = b"".join([*chunks_of(file, name), b"\n"])
        if not text or text.isspace():
            raise InputError(f"{name} is empty")
        if BANNER.search(text, 0, BANNER_REACH):
            return MatrixFile(name, parse_matrix_market(text, name))
        return MatrixFile(name, parse_svmlight(text, name), is_svmlight=True)


def _with_names(name: str, matrix: Any, rows: Names, columns: Names) -> MatrixFile:
    for names, count, what in zip(
        (rows, columns), matrix.shape, ("cells", "features"), strict=False
    ):
        if names is not None and len(names) != count:
            raise InputError(f"{name} names {len(names):,} {what}, but its matrix has {count:,}")
    return MatrixFile(name, matrix, rows, columns)


def _read_10x(folder: Path) -> MatrixFile:
    def find(stem: str) -> Path | None:
        """GEO puts a sample's name before each file's, and people unpack beside the archive."""
        endings = "|".join(map(re.escape, COMPRESSED))
        pattern = re.compile(rf"([^.].*)?{stem}({endings})?", re.IGNORECASE)
        found = sorted(path for path in paths if pattern.fullmatch(path.name))
        if len({re.sub(f"({endings})$", "", path.name) for path in found}) > 1:
            listed = first_few([path.name for path in found])
            raise InputError(f"{folder} holds several samples ({listed}); give each a folder")
        return found[0] if found else None

    try:
        paths = list(folder.iterdir())
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from error
    counts = find(r"matrix\.mtx")
    if counts is None:
        inner = sorted({str(path.parent) for path in folder.glob("*/matrix.mtx*")})
        advice = f"; these have one: {first_few(inner)}" if inner else ""
        raise InputError(
            f"{folder} is a folder, but not a 10x one: it has no matrix.mtx[.gz]{advice}"
        )
    matrix = _read(str(counts)).matrix.T
    cells = _first_fields(find(r"barcodes\.tsv"))
    features = _first_fields(find(r"features\.tsv") or find(r"genes\.tsv"))
    return _with_names(str(folder), matrix, cells, features)


def _first_fields(path: Path | None) -> Names:
    if path is None:
        return None
    return [line.split("\t")[0].strip() for line in read_text(path).split("\n") if line.strip()]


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
