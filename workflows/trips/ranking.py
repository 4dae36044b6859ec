"""Scoring and checking many solution files."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa

from pairmill.pipeline.errors import InputError
from pairmill.pipeline.options import RunOptions
from pairmill.pipeline.run import concatenate, run
from pairmill.workflows.files.columns import MOST_TEXT_BYTES
from pairmill.workflows.files.names import STDIN, PathLike, name_of
from pairmill.workflows.files.reading import CHUNK_BYTES, open_bytes
from pairmill.workflows.trips.job import RankJob, SolutionFile, digest_of
from pairmill.workflows.trips.model import Model


@contextmanager
def solution_files(paths: Sequence[PathLike]) -> Iterator[tuple[SolutionFile, ...]]:
    """The files as a worker can open them, which for a pipe means a copy."""
    if not paths:
        raise InputError("there are no solution files")
    with tempfile.TemporaryDirectory(prefix="pairmill-") as folder:
        yield tuple(_describe(path, Path(folder, str(at))) for at, path in enumerate(paths))


def _describe(given: PathLike, spare: Path) -> SolutionFile:
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"a solution file must be a path, not {type(given).__name__}")
    name, path = name_of(given), Path(given).resolve()
    if os.fspath(given) == STDIN or not os.path.isfile(path):  # noqa: PTH113 (never raises)
        with open_bytes(given) as source, (path := spare).open("wb") as copy:
            while copy.tell() <= MOST_TEXT_BYTES and (chunk := source.read(CHUNK_BYTES)):
                copy.write(chunk)
    if (size := path.stat().st_size) > MOST_TEXT_BYTES:
        raise InputError(f"{name} is over the limit of {MOST_TEXT_BYTES:,} bytes")
    return SolutionFile(name, str(path), size, digest_of(path, name))


def rank_files(model: Model, files: tuple[SolutionFile, ...], options: RunOptions) -> pa.Table:
    """A row for each file, in the order given. Infeasible ones rank after all the others."""
    result = concatenate(run(RankJob(model, files), options))
    ranks = np.lexsort((result["weariness"], ~result["feasible"])).argsort() + 1
    names = [file.name for file in files]
    columns = {key: result[key] for key in ("weariness", "trips", "feasible", "faults")}
    return pa.table({"rank": ranks, "file": names, **columns})
