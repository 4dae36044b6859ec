"""A set of sequences, read and encoded once."""

import os
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pairmill.kernels.protein.model import LETTERS
from pairmill.kernels.ragged import offsets_of
from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.errors import InputError, first_few, warn
from pairmill.workflows.files.arrow import number_array, string_array
from pairmill.workflows.files.names import PathLike, name_of, stem_of
from pairmill.workflows.files.reading import decode, naming_shortage, read_chunks
from pairmill.workflows.protein.profiles import is_pssm, profile_table, read_pssm
from pairmill.workflows.protein.read.fasta import ids_of, read_fasta
from pairmill.workflows.protein.residues import LONGEST_SEQUENCE, OPENER, Encoder

Source = PathLike | Mapping[Any, str] | Iterable[str]

STRINGS_AT_ONCE = 10_000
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
        encoder = Encoder()
        if isinstance(source, str | os.PathLike):
            self.name = name_of(source)
            with naming_shortage(self.name):
                profiles = self._read(source, encoder, profiles)
        else:
            self.name = role
            self._take(source, encoder)
        self.residues = encoder.finish()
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
        self._check(encoder.gaps)

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def positions(self) -> np.ndarray:
        return np.arange(len(self))

    def _read(self, path: PathLike, encoder: Encoder, profiles: Any) -> Any:
        if re.fullmatch(r"[A-Z]{4,}\*?", self.name) and not os.path.lexists(path):
            raise InputError(f"{self.name[:40]}: no such file; in Python, put a sequence in a list")
        chunks = read_chunks(path)
        head = next(chunks, b"")
        if not is_pssm(self.name, head):
            self.titles = read_fasta(self.name, chain([head], chunks), encoder)
            self.ids = ids_of(self.titles)
            return profiles
        if profiles is not None:
            raise InputError(f"{self.name} is a profile already; drop `profiles`")
        residues, profile = read_pssm(self.name, decode(b"".join([head, *chunks])))
        self._take({stem_of(self.name): residues}, encoder)
        return [profile]

    def _take(self, source: Any, encoder: Encoder) -> None:
        if isinstance(source, bytes) or not isinstance(source, Iterable):
            kind = type(source).__name__
            raise InputError(f"{self.name} must be a file, a list or a dict, not {kind}")
        if hasattr(source, "columns"):  # iterating would give their names, which are letters too
            raise InputError(f"{self.name} is a table; pass its column of sequences, or a dict")
        if isinstance(source, list | tuple) and source and _names_a_file(source[0]):
            raise InputError(f"{self.name}[0] names a file; pass one file by itself, not in a list")
        names = [str(key) for key in source] if isinstance(source, Mapping) else None
        strings, count = iter(source.values() if isinstance(source, Mapping) else source), 0
        while batch := list(islice(strings, STRINGS_AT_ONCE)):
            labels = (
                names[count : count + len(batch)] if names else range(count, count + len(batch))
            )
            texts = [OPENER + self._as_bytes(*item) for item in zip(labels, batch, strict=True)]
            offsets = offsets_of(np.fromiter(map(len, texts), np.int64))

            def locate(at: int, offsets: np.ndarray = offsets, labels: Any = labels) -> str:
                index = int(np.searchsorted(offsets, at, side="right")) - 1
                return f"{self.name}[{labels[index]!r}], character {at - offsets[index]}"

            encoder.add(b"".join(texts), offsets[:-1], locate)
            count += len(batch)
        self.ids = number_array(np.arange(count)) if names is None else string_array(names)
        self.titles = self.ids.cast(pa.large_string())

    def _as_bytes(self, label: object, sequence: Any) -> bytes:
        if isinstance(sequence, str):
            return sequence.encode(errors="replace")
        if hasattr(sequence, "__bytes__"):  # bytes, or Biopython's sequences
            return bytes(getattr(sequence, "seq", sequence))
        raise InputError(f"{self.name}[{label!r}] is {type(sequence).__name__}, not a string")

    def _check(self, gaps: int) -> None:
        if self.longest > LONGEST_SEQUENCE:
            culprit = self.ids[int(self.lengths.argmax())]
            limit = f"the limit is {LONGEST_SEQUENCE:,}"
            raise InputError(f"{self.name}: {culprit} has {self.longest:,} residues; {limit}")
        if gaps:
            warn(f"{self.name}: dropped {gaps:,} gap characters ('-' and '.')")
        if len(empty := np.flatnonzero(self.lengths == 0)):
            names = self.ids.take(number_array(empty)).to_pylist()
            warn(f"{self.name}: kept records with no residues: {first_few(names)}")
        if len(pc.unique(self.ids)) < len(self):
            ids, counts = pc.value_counts(self.ids).flatten()
            repeated = number_array(np.flatnonzero(np.from_dlpack(counts) > 1))
            warn(f"{self.name}: kept repeated ids: {first_few(ids.take(repeated).to_pylist())}")


def _names_a_file(item: object) -> bool:
    """Or "db.fasta" would pass for a sequence with a gap."""
    return isinstance(item, str) and "." in item and os.path.isfile(item)  # noqa: PTH113


def _looks_like_dna(codes: np.ndarray) -> bool:
    sample = codes[:: 1 + len(codes) // DNA_SAMPLE]
    counts = np.bincount(sample, minlength=len(LETTERS))[_DNA_CODES]
    varied = np.count_nonzero(counts) > 2  # poly-A is a peptide too
    return bool(
        len(sample) >= FEWEST_FOR_DNA and varied and counts.sum() >= DNA_SHARE * len(sample)
    )
