"""A set of sequences, read and encoded once."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow.compute as pc

from pairmill.kernels.protein.model import LETTERS
from pairmill.kernels.ragged import Ragged
from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.errors import InputError, first_few, warn
from pairmill.workflows.files.arrow import number_array
from pairmill.workflows.files.names import PathLike, name_of
from pairmill.workflows.files.reading import naming_shortage
from pairmill.workflows.protein.profiles import profile_table
from pairmill.workflows.protein.read import read_records
from pairmill.workflows.protein.read.strings import read_strings
from pairmill.workflows.protein.residues import join_records

Source = PathLike | Mapping[Any, str] | Iterable[str]

DNA_SAMPLE, DNA_SHARE, FEWEST_FOR_DNA = 100_000, 0.95, 20
_DNA_CODES = [LETTERS.index(letter) for letter in "ACGTUN"]


class Database:
    """Sequences that are encoded once, and kept on the cards while the memory budget has room.

    It serves as `targets`, or as `queries`, in any number of calls.

    sequences: a FASTA file, a PSI-BLAST `.pssm` file, a list of strings, or a dict of id to string.
    profiles: for use as queries, an integer array for each sequence, with a row for each residue
        and the columns of `PROFILE_LETTERS`.
    """

    def __init__(self, sequences: Source, *, profiles: Any = None) -> None:
        self._contents = Sequences(sequences, "sequences", profiles)

    def __len__(self) -> int:
        return len(self._contents)

    def __repr__(self) -> str:
        return f"<Database of {len(self):,} sequences, {self._contents.residue_count:,} residues>"

    @property
    def ids(self) -> list[Any]:
        """In order. For a list of strings, these are the positions."""
        return self._contents.ids.to_pylist()

    @property
    def lengths(self) -> np.ndarray:
        return self._contents.lengths.copy()


def as_sequences(source: Source | Database, role: str, profiles: Any = None) -> "Sequences":
    if not isinstance(source, Database):
        return Sequences(source, role, profiles)
    if profiles is not None:
        raise InputError("give a Database its profiles when you make it")
    return source._contents


class Sequences:
    """The inside of a `Database`. Only `data` reaches the workers."""

    def __init__(self, source: Source, role: str, profiles: Any = None) -> None:
        if isinstance(source, str | os.PathLike):
            self.name = name_of(source)
            with naming_shortage(self.name):
                records = join_records(read_records(source))
        else:
            self.name, records = role, read_strings(source, role)
        if records.profile is not None:
            if profiles is not None:
                raise InputError(f"{self.name} is a profile already; drop `profiles`")
            profiles = [records.profile]
        self.ids, self.titles = records.ids, records.titles
        self.residues = Ragged(records.codes, records.offsets)
        self.lengths = self.residues.lengths
        self.residue_count = len(self.residues.values)
        self.longest = int(self.lengths.max(initial=0))
        arrays = {"codes": self.residues.values, "offsets": self.residues.offsets}
        self.profile = None if profiles is None else profile_table(profiles, self.lengths)
        self.profile_peak = 0
        if self.profile is not None:
            arrays["profile"], self.profile_peak = self.profile, int(self.profile.max(initial=0))
        self.data = Dataset(lengths=self.lengths, **arrays)
        self.looks_like_dna = _looks_like_dna(self.residues.values)
        self._warn_of_oddities(records.gaps)

    def __len__(self) -> int:
        return len(self.lengths)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if not self.data.names:  # the first release left out arrays that it had staged
            arrays = {"codes": self.residues.values, "offsets": self.residues.offsets}
            arrays |= {} if self.profile is None else {"profile": self.profile}
            self.data = Dataset(lengths=self.lengths, **arrays)

    def _warn_of_oddities(self, gaps: int) -> None:
        if gaps:
            warn(f"{self.name}: dropped {gaps:,} gap characters ('-' and '.')")
        if len(empty := np.flatnonzero(self.lengths == 0)):
            names = self.ids.take(number_array(empty)).to_pylist()
            warn(f"{self.name}: kept records with no residues: {first_few(names)}")
        if len(pc.unique(self.ids)) < len(self):
            ids, counts = pc.value_counts(self.ids).flatten()
            repeated = number_array(np.flatnonzero(np.from_dlpack(counts) > 1))
            warn(f"{self.name}: kept repeated ids: {first_few(ids.take(repeated).to_pylist())}")


def _looks_like_dna(codes: np.ndarray) -> bool:
    sample = codes[:: 1 + len(codes) // DNA_SAMPLE]
    counts = np.bincount(sample, minlength=len(LETTERS))[_DNA_CODES]
    varied = np.count_nonzero(counts) > 2  # poly-A is a peptide too
    return bool(
        len(sample) >= FEWEST_FOR_DNA and varied and counts.sum() >= DNA_SHARE * len(sample)
    )
