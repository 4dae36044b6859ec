"""A set of sequences, read and encoded once."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from pairmill.pipeline.errors import InputError
from pairmill.workflows.chunks import takes_dask
from pairmill.workflows.files.names import PathLike, name_of
from pairmill.workflows.files.reading import naming_shortage
from pairmill.workflows.protein.gathering import gather_in_memory
from pairmill.workflows.protein.read import read_records
from pairmill.workflows.protein.read.prepared import is_prepared, open_prepared
from pairmill.workflows.protein.read.strings import read_strings
from pairmill.workflows.protein.sequences import Sequences  # released pickles look for it here

Source = PathLike | Mapping[Any, str] | Iterable[str]


class Database:
    """Sequences that are encoded once, and kept on the cards while the memory budget has room.

    It serves as `targets`, or as `queries`, in any number of calls.

    sequences: a FASTA file, a prepared database, a PSI-BLAST `.pssm` file, a list of strings, or a
        dict of id to string.
    profiles: for use as queries, an integer array for each sequence, with a row for each residue
        and the columns of `PROFILE_LETTERS`.
    """

    @takes_dask()
    def __init__(self, sequences: Source, *, profiles: Any = None) -> None:
        self._contents = as_sequences(sequences, "sequences", profiles)

    def __len__(self) -> int:
        return len(self._contents)

    def __repr__(self) -> str:
        return f"<Database of {len(self):,} sequences, {self._contents.residue_count:,} residues>"

    @property
    def ids(self) -> list[Any]:
        """In order. For a list of strings, these are the positions."""
        return self._contents.labels.ids_at(np.arange(len(self))).to_pylist()

    @property
    def lengths(self) -> np.ndarray:
        return self._contents.data["lengths"].copy()

    def save(self, path: PathLike, *, mask: bool = False) -> None:
        """Write a prepared database, as `pairmill makedb` does: whole, or not at all.

        mask: also store the repeats, so that a search with `mask=True` need not find them.
        """
        from pairmill.workflows.protein.makedb import save

        save(self._contents, path, mask)

    def __getstate__(self) -> dict[str, Any]:
        path = self._contents.path
        return vars(self) if path is None else vars(self) | {"_contents": str(path)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(path := state["_contents"], str):
            self._contents = open_prepared(path)


def as_sequences(source: Source | Database, role: str, profiles: Any = None) -> Sequences:
    if isinstance(source, Database):
        if profiles is not None:
            raise InputError("give a Database its profiles when you make it")
        return source._contents
    if not isinstance(source, str | os.PathLike):
        sequences = gather_in_memory(read_strings(source, role), role)
    elif is_prepared(source):
        sequences = open_prepared(source)
    else:
        with naming_shortage(name_of(source)):
            sequences = gather_in_memory(read_records(source), name_of(source))
    return sequences if profiles is None else sequences.with_profiles(profiles)
