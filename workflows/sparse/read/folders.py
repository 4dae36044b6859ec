"""Folders of single-cell counts: a Matrix Market file beside lists of its cells and features."""

import io
import os
import re
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from pairmill.pipeline.errors import InputError, first_few, warn
from pairmill.workflows.files.delimited import split_rows
from pairmill.workflows.files.names import COMPRESSED, suffix_of
from pairmill.workflows.files.reading import read_text
from pairmill.workflows.sparse.read.named import MatrixFile, Names, cells_by_features


class Layout(NamedTuple):
    """The names that each file may have, best first."""

    counts: tuple[str, ...]
    cells: tuple[str, ...]
    features: tuple[str, ...]
    cells_are_rows: bool = True


LAYOUTS = (
    Layout(  # Cell Ranger and STARsolo
        ("matrix.mtx",),
        ("barcodes.tsv",),
        ("features.tsv", "genes.tsv", "peaks.bed"),
        cells_are_rows=False,
    ),
    Layout(("count_matrix.mtx", "DGE.mtx"), ("cell_metadata.csv",), ("all_genes.csv",)),  # Parse
    Layout(("cells_x_genes.mtx",), ("barcodes.txt",), ("genes.txt",)),  # kb-python
    Layout(("quants_mat.mtx",), ("quants_mat_rows.txt",), ("quants_mat_cols.txt",)),  # alevin
)
_PACKED = f"({'|'.join(map(re.escape, COMPRESSED))})?"
_HAS_TYPES = "features.tsv"  # in its third field


def read_folder(folder: Path, read_counts: Callable[[str], Any]) -> MatrixFile:
    """Cells become rows. The lists' lengths tell which side they are, or else the layout does."""
    layout, counts, cell_list, feature_list = _locate(folder)
    cells = _names(cell_list, _rows(cell_list))
    features = _names(feature_list, described := _rows(feature_list))
    has_types = feature_list is not None and _HAS_TYPES in feature_list.name.lower()
    types = [row[2] for row in described if has_types and len(row) == 3 and _is_type(row[2])]

    def fits(matrix: Any) -> bool:
        sides = zip((cells, features), matrix.shape, strict=False)
        return all(names is None or len(names) == count for names, count in sides)

    stored = read_counts(str(counts))
    usual = stored if layout.cells_are_rows else stored.T
    if cells is None and features is None:
        side = "rows" if layout.cells_are_rows else "columns"
        warn(f"{folder} has no {layout.cells[0]}; the {side} of {counts.name} are taken as cells")
    matrix = next(filter(fits, (usual, usual.T)), usual)
    return cells_by_features(str(folder), matrix, cells, features, types)


def files_of_folders(paths: list[str]) -> Iterator[Path]:
    """Those that reading would use, and any that would be used if they were there."""
    for folder in map(Path, filter(os.path.isdir, paths)):
        layout, counts, cells, features = _locate(folder)
        yield from filter(None, (counts, cells, features))
        for name, ending in product(layout.cells + layout.features, ("", *COMPRESSED)):
            yield folder / (name + ending)


def has_cells_as_columns(path: str) -> bool:
    """Whether this is Cell Ranger's matrix, given without the folder that it lies in."""
    sample, found, _ = Path(path).name.rpartition("matrix.mtx")
    lists = (f"{sample}barcodes.tsv{ending}" for ending in ("", *COMPRESSED))
    return bool(found) and any(Path(path).with_name(name).is_file() for name in lists)


def _locate(folder: Path) -> tuple[Layout, Path, Path | None, Path | None]:
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from error
    found = [
        (layout, counts, _find(paths, layout.cells), _find(paths, layout.features))
        for layout in LAYOUTS
        if (counts := _find(paths, layout.counts))
    ]
    if not found:
        inner = sorted({str(path.parent) for path in folder.glob("*/*.mtx*")})
        advice = f"; these have one: {first_few(inner)}" if inner else ""
        raise InputError(
            f"{folder} is a folder, but has no matrix.mtx[.gz], nor a matrix of Parse's, "
            f"kb-python's or alevin's{advice}"
        )
    # Parse's count_matrix.mtx also reads as Cell Ranger's matrix of a sample named "count".
    return min(found, key=lambda files: (files[2] is None, files[3] is None))


def _find(paths: list[Path], names: tuple[str, ...]) -> Path | None:
    """GEO puts a sample's name before each file's, and people unpack beside the archive."""
    for name in names:
        pattern = re.compile(rf"([^.].*)?{re.escape(name)}{_PACKED}", re.IGNORECASE)
        found = [path for path in paths if pattern.fullmatch(path.name)]
        if len({re.sub(f"{_PACKED}$", "", path.name) for path in found}) > 1:
            listed = first_few([path.name for path in found])
            raise InputError(
                f"{paths[0].parent} holds several samples ({listed}); give each a folder"
            )
        if found:
            return found[0]
    return None


def _rows(path: Path | None) -> list[list[str]]:
    """Of these lists, only Parse's are CSV, and only they have a header."""
    if path is None:
        return []
    text = read_text(path)
    if suffix_of(path) != ".csv":
        return [line.split("\t") for line in text.split("\n") if line.strip()]
    rows = split_rows(io.StringIO(text, newline="\n"), ",", str(path), 0)
    return [fields for _, fields in rows if any(fields)][1:]


def _names(path: Path | None, rows: list[list[str]]) -> Names:
    if path is None:
        return None
    if suffix_of(path) == ".bed":
        return [f"{row[0]}:{'-'.join(row[1:3])}" for row in rows]
    return [row[0].strip().strip('"') for row in rows]  # R quotes them


def _is_type(field: str) -> bool:
    """Lists made by hand may have a number there."""
    return field[:1].isalpha()
