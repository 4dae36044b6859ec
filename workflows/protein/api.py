"""The public protein functions."""

import os
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, Unpack

import numpy as np

from pairmill.pipeline.options import RunOptions
from pairmill.workflows.chunks import takes_dask
from pairmill.workflows.files.names import PathLike
from pairmill.workflows.files.output import FASTA, check_format, check_outputs
from pairmill.workflows.files.tables import Output, check_output, to_output
from pairmill.workflows.protein import a3m
from pairmill.workflows.protein.database import Database, Source
from pairmill.workflows.protein.families import Criteria, find_families
from pairmill.workflows.protein.hit_columns import choose_columns
from pairmill.workflows.protein.request import Request
from pairmill.workflows.protein.settings import USUAL_SCHEME, Filters, Rounds, Scheme

ModeName = Literal["local", "global", "semi-global"]


@takes_dask()
def search(
    queries: Source | Database,
    targets: Source | Database | None = None,
    *,
    top: int = 10,
    fast: bool = False,
    iterations: int = 1,
    inclusion_evalue: float = 0.001,
    profiles_out: PathLike | None = None,
    adjust: bool = False,
    mask: bool = False,
    mask_lowercase: bool = False,
    translate: bool = False,
    genetic_code: int = 1,
    max_hsps: int = 1,
    evalue: float | None = None,
    min_score: int | None = None,
    min_identity: float | None = None,
    min_coverage: float | None = None,
    min_target_coverage: float | None = None,
    fill_top: bool = False,
    no_self: bool = False,
    unaligned: PathLike | None = None,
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

    queries, targets: a FASTA file, a prepared database, a `Database`, or a list, dict or Series of
        strings or of Biopython's records. Without targets, the queries are searched against each
        other, but none against itself.
    top: targets for each query; 0 for all that pass the filters.
    fast: align only the pairs that pass a gapless filter. Every row is then a row of the exact
        search, but a few weak hits are missed.
    iterations: rounds of search. Each but the first uses profiles, built from the hits within
        `inclusion_evalue`, and the last is reported. 0 goes on until no query gains a hit.
    profiles_out: a file for the profiles, which then serves as `queries`: PSI-BLAST's text if it
        ends in .pssm, and otherwise a prepared database.
    adjust: adjust each pair's scores to its composition, as blastp does.
    mask: repeats in the targets score as X. `mask_lowercase`: so does lower case, on both sides.
    translate: the queries are DNA, as FASTA or FASTQ, to be read in six frames by NCBI's
        `genetic_code`.
    max_hsps: alignments for each pair, a row each; 0 for all that pass the filters.
    evalue, min_score: cut-offs, applied before the best are chosen.
    min_identity, min_coverage, min_target_coverage: in per cent, applied to the hits chosen or,
        with `fill_top`, before they are chosen.
    no_self: leave out the targets that have the query's id or, for a list, its residues.
    unaligned: a FASTA file to write, of the queries that get no row.
    columns: BLAST's names; by default its usual twelve.
    matrix: a name or an NCBI-format file; BLOSUM62 by default. Or give `match` and `mismatch`, or
        `profiles` as for `Database`.
    gap_open, gap_extend: a gap of k residues costs `gap_open + k * gap_extend`.
    db_size: the residues that E-values assume; by default, those of all the targets.
    options: `device`, `client`, `run_dir`, `memory` and `quiet`, as for every job.
    """
    check_output(output)
    files = (s for s in (queries, targets, matrix) if isinstance(s, str | os.PathLike))
    check_outputs([unaligned, profiles_out], files)
    check_format(unaligned, FASTA)
    filters = Filters(
        top=top,
        evalue=evalue,
        min_score=min_score,
        min_identity=min_identity,
        min_coverage=min_coverage,
        min_target_coverage=min_target_coverage,
        fast=fast,
        fill_top=fill_top,
        max_hsps=max_hsps,
        no_self=no_self,
    )
    chosen = choose_columns(columns)
    scheme = replace(
        Scheme(mode, matrix, match, mismatch, gap_open, gap_extend, db_size),
        adjust=adjust,
        mask=mask,
        mask_lowercase=mask_lowercase,
        translate=translate,
        genetic_code=genetic_code,
    )
    rounds = Rounds(iterations, inclusion_evalue, profiles_out)
    filters.check_for(scheme)
    rounds.check_for(scheme)
    question = Request(queries, targets, scheme, profiles).search(filters, chosen, rounds)
    return to_output(question.answer(options, unaligned), output)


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


@takes_dask()
def write_a3m(
    queries: Source | Database,
    targets: Source | Database,
    path: PathLike,
    *,
    top: int = 0,
    evalue: float = 0.001,
    fast: bool = False,
    iterations: int = 1,
    inclusion_evalue: float = 0.001,
    adjust: bool = False,
    mask: bool = False,
    min_identity: float | None = None,
    min_coverage: float | None = None,
    **options: Unpack[RunOptions],
) -> list[Path]:
    """Write each query's hits as an A3M alignment. Gives the files, in the order of the queries.

    path: a folder or, for one query, a file that ends in .a3m. Other arguments: see `search`.
    """
    inputs = [s for s in (queries, targets) if isinstance(s, str | os.PathLike)]
    if is_folder := a3m.names_folder(path):
        a3m.check_folder(path)
    else:
        check_outputs([path], inputs)
    filters = Filters(top, evalue, min_identity=min_identity, min_coverage=min_coverage, fast=fast)
    rounds = Rounds(iterations, inclusion_evalue)
    request = Request(queries, targets, replace(USUAL_SCHEME, adjust=adjust, mask=mask))
    question = request.search(filters, a3m.A3M_COLUMNS, rounds)
    question.save(partial(a3m.a3m_writer, output=path, used=inputs), path, options)
    if is_folder:
        return [Path(path, name) for name in a3m.file_names(request.queries)]
    return [Path(path)]


@takes_dask()
def families(
    sequences: Source | Database,
    *,
    min_identity: float = 0,
    min_coverage: float = 80,
    evalue: float = 0.001,
    exact: bool = False,
    representatives: PathLike | None = None,
    output: Output = "pandas",
    **options: Unpack[RunOptions],
) -> Any:
    """Families by greedy set cover, as a table with a `representative` for each `member`.

    sequences: as for `search`.
    min_identity, min_coverage, evalue: what a member's alignment with its representative must
        have. The first two are in per cent, and the coverage is of both sequences.
    exact: try every pair, and not only those of like length that pass the fast search's filter.
    representatives: a FASTA file to write.
    """
    check_output(output)
    file = sequences if isinstance(sequences, str | os.PathLike) else None
    check_outputs([representatives], [file])
    check_format(representatives, FASTA)
    found = find_families(sequences, Criteria(min_identity, min_coverage, evalue, exact), options)
    found.save_representatives(representatives)
    return to_output(found.table(), output)
