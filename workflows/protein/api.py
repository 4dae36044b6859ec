"""The public protein functions."""

from collections.abc import Iterable
from typing import Any, Literal, Unpack

import numpy as np

from pairmill.pipeline.options import RunOptions
from pairmill.workflows.chunks import takes_dask
from pairmill.workflows.files.names import PathLike
from pairmill.workflows.files.tables import Output, check_output, to_output
from pairmill.workflows.protein.database import Database, Source
from pairmill.workflows.protein.hit_columns import choose_columns
from pairmill.workflows.protein.request import Request
from pairmill.workflows.protein.settings import Filters, Scheme

ModeName = Literal["local", "global", "semi-global"]


@takes_dask()
def search(
    queries: Source | Database,
    targets: Source | Database | None = None,
    *,
    top: int = 10,
    fast: bool = False,
    evalue: float | None = None,
    min_score: int | None = None,
    min_identity: float | None = None,
    min_coverage: float | None = None,
    columns: str | Iterable[str] | None = None,
    mode: ModeName = "local",
    matrix: PathLike | None = None,
    match: int | None = None,
    mismatch: int | None = None,
    profiles: Any = None,
    gap_open: int = 11,
    gap_extend: int = 1,
    db_size: int | None = None,
    output: Output = "pandas",
    **options: Unpack[RunOptions],
) -> Any:
    """Each query's best hits, as a table: by query, then by falling score, then in target order.

    queries, targets: a FASTA file, a list of strings, a dict of id to string, or a `Database`.
        Without targets, the queries are searched against each other, but none against itself.
    top: hits for each query; 0 for all that pass the filters.
    fast: align only the pairs that pass a gapless filter. Every row is then a row of the exact
        search, but a few weak hits are missed.
    evalue, min_score: cut-offs, applied before the best are chosen.
    min_identity, min_coverage: in per cent, applied to the hits chosen.
    columns: BLAST's names; by default its usual twelve.
    matrix: a name or an NCBI-format file; BLOSUM62 by default. Or give `match` and `mismatch`, or
        `profiles` as for `Database`.
    gap_open, gap_extend: a gap of k residues costs `gap_open + k * gap_extend`.
    db_size: the residues that E-values assume; by default, those of all the targets.
    options: `device`, `client`, `run_dir`, `memory` and `quiet`, as for every job.
    """
    check_output(output)
    filters, chosen = (
        Filters(top, evalue, min_score, min_identity, min_coverage, fast),
        choose_columns(columns),
    )
    scheme = Scheme(mode, matrix, match, mismatch, gap_open, gap_extend, db_size)
    filters.check_for(scheme)
    question = Request(queries, targets, scheme, profiles).search(filters, chosen)
    return to_output(question.answer(options), output)


@takes_dask()
def align(
    queries: Source | Database,
    targets: Source | Database,
    *,
    columns: str | Iterable[str] | None = None,
    mode: ModeName = "local",
    matrix: PathLike | None = None,
    match: int | None = None,
    mismatch: int | None = None,
    profiles: Any = None,
    gap_open: int = 11,
    gap_extend: int = 1,
    db_size: int | None = None,
    output: Output = "pandas",
    **options: Unpack[RunOptions],
) -> Any:
    """Query i against target i, as a table with a row for each pair. Arguments: see `search`."""
    check_output(output)
    chosen = choose_columns(columns)
    scheme = Scheme(mode, matrix, match, mismatch, gap_open, gap_extend, db_size)
    question = Request(queries, targets, scheme, profiles).align(chosen)
    return to_output(question.answer(options), output)


@takes_dask()
def scores(
    queries: Source | Database,
    targets: Source | Database | None = None,
    *,
    mode: ModeName = "local",
    matrix: PathLike | None = None,
    match: int | None = None,
    mismatch: int | None = None,
    profiles: Any = None,
    gap_open: int = 11,
    gap_extend: int = 1,
    **options: Unpack[RunOptions],
) -> np.ndarray:
    """The int32 matrix of every query's score against every target. Arguments: see `search`."""
    scheme = Scheme(mode, matrix, match, mismatch, gap_open, gap_extend)
    return Request(queries, targets, scheme, profiles).scores(options)
