"""`pairmill knn` and `pairmill distances`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pairmill.kernels.sparse.metrics import METRICS
from pairmill.pipeline.options import RunOptions
from pairmill.workflows.cli.options import job_options, stacked
from pairmill.workflows.files.names import STDOUT
from pairmill.workflows.files.output import check_outputs, check_table_name
from pairmill.workflows.sparse.metric_names import ALIASES

if TYPE_CHECKING:
    from pairmill.workflows.sparse.request import Request
    from pairmill.workflows.sparse.write import Labels

DEFAULT_K = 10
FORMATS = """X and Y are tables of numbers (CSV, TSV or Parquet), SciPy .npz, NumPy .npy, Matrix
Market, svmlight, .h5ad or 10x .h5 files, or folders of counts from 10x, Parse, kb-python or alevin.
Cells become rows."""
_MATRIX_OPTIONS = [  # the arguments of `_read`
    click.argument("x"),
    click.argument("y", required=False),
    click.option(
        "--metric",
        type=click.Choice([*METRICS, *ALIASES], case_sensitive=False),
        default="euclidean",
        show_default=True,
    ),
    click.option("-p", "--p", type=float, default=2, help="The power of minkowski.  [default: 2]"),
    click.option(
        "--dtype",
        type=click.Choice(["float32", "float64"], case_sensitive=False),
        help="[default: float32 if the files are, else float64]",
    ),
    click.option("--transpose", is_flag=True, help="Compare columns instead of rows."),
    click.option("--key", help="An .h5ad file's matrix, such as obsm/X_pca.  [default: X]"),
    click.option("--id-column", help="The column that names a table's rows, by name or from 1."),
    click.option("--header/--no-header", default=None, help="Whether a table begins with one."),
]


def _read(
    output: str | None,
    x: str,
    y: str | None,
    metric: str,
    p: float,
    dtype: str | None,
    transpose: bool,
    **hints: Any,
) -> tuple["Request", "Labels"]:
    from pairmill.workflows.sparse.read import read_matrices
    from pairmill.workflows.sparse.read.folders import files_of_folders
    from pairmill.workflows.sparse.read.named import Hints
    from pairmill.workflows.sparse.request import Request

    paths = [x] if y is None else [x, y]
    check_outputs([output or STDOUT], files_of_folders(paths))
    files = read_matrices(paths, transpose=transpose, hints=Hints(**hints))
    first, last = files[0], files[-1]
    second = None if y is None else last.matrix
    names, columns = (first.name, last.name), (first.column_names, last.column_names)
    request = Request.of(first.matrix, second, metric, dtype, names, columns=columns, p=p)
    return request, (first.row_names, last.row_names)


@click.command(epilog=FORMATS)
@stacked(_MATRIX_OPTIONS)
@click.option(
    "-k", type=click.IntRange(min=1), help=f"Neighbours of a row.  [default: {DEFAULT_K}]"
)
@click.option("--radius", type=float, help="All rows at most this far, or the nearest -k of them.")
@job_options
def knn(
    k: int | None, radius: float | None, output: str | None, options: RunOptions, **inputs: Any
) -> None:
    """Find the nearest rows of Y for each row of X.

    Without Y, searches X, and a row is not its own neighbour. Writes a table of query, neighbor
    and distance, with rows counted from 0: TSV, or -o FILE.csv or .parquet. -o FILE.npz holds the
    arrays `indices` and `distances`, or with --radius a SciPy CSR matrix.
    """
    check_table_name(output, also=(".npz",))
    request, labels = _read(output, **inputs)
    kept = request.nearest(k or DEFAULT_K) if radius is None else request.within(radius, k)
    request.save_neighbours(kept, labels, output, options)


@click.command(epilog=FORMATS)
@stacked(_MATRIX_OPTIONS)
@job_options
def distances(output: str | None, options: RunOptions, **inputs: Any) -> None:
    """Write the distance from each row of X to each of Y.

    Without Y, compares X with itself. The matrix is streamed as .npy, so it need not fit in memory.
    """
    if output in (None, STDOUT) and sys.stdout.isatty():
        raise click.UsageError("the matrix is binary: give -o FILE.npy, or redirect it")
    if Path(output or "").suffix.lower() not in ("", ".npy"):
        raise click.UsageError(f"cannot write {output}: the matrix is written as .npy")
    _read(output, **inputs)[0].save_matrix(output, options)


COMMANDS = [knn, distances]
