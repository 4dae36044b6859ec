"""From batches of records to whole arrays, and to the figures and warnings that go with them."""

import io
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import IO

import numpy as np

from pairmill.kernels.protein.model import LETTERS
from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.errors import first_few, warn
from pairmill.workflows.protein.labels import Labels
from pairmill.workflows.protein.repeats import Repeats
from pairmill.workflows.protein.residues import Records
from pairmill.workflows.protein.sequences import Sequences

DNA_SAMPLE, DNA_SHARE, FEWEST_FOR_DNA = 20_000, 0.95, 20  # the sample is of each batch
_DNA_CODES = [LETTERS.index(letter) for letter in "ACGTUN"]
SHOWN = 5  # ids in a warning


@dataclass
class _Culprits:
    """How many sequences have some oddity, and the first of them."""

    count: int = 0
    first: list[int] = field(default_factory=list)

    def add(self, indices: np.ndarray) -> None:
        self.count += len(indices)
        self.first = sorted(self.first + np.sort(indices)[:SHOWN].tolist())[:SHOWN]

    def named(self, labels: Labels) -> str:
        return first_few(labels.ids_at(np.array(self.first)).to_pylist(), total=self.count)


class Census:
    """What a stream of batches adds up to, in memory that does not grow with it."""

    def __init__(self, scratch: IO[bytes]) -> None:
        self.count = self.residue_count = self.longest = self._title_bytes = self._gaps = 0
        self._letters = np.zeros(len(LETTERS), np.int64)
        self._empty, self._repeats = _Culprits(), Repeats(scratch)
        self._started = False

    def add(self, batch: Records) -> dict[str, np.ndarray]:
        """What the batch appends to each of the arrays of a `Sequences`."""
        residues, titles, lengths = batch.residues, batch.titles, batch.residues.lengths
        arrays = {
            "codes": residues.values,
            "offsets": residues.offsets[self._started :] + self.residue_count,
            "lengths": lengths,
            "titles": titles.values,
            "title_offsets": titles.offsets[self._started :] + self._title_bytes,
        }
        if len(batch.lowercase):
            arrays["lowercase"] = batch.lowercase + self.residue_count
        step = 1 + len(residues.values) // DNA_SAMPLE
        self._letters += step * np.bincount(residues.values[::step], minlength=len(LETTERS))
        self._empty.add(self.count + np.flatnonzero(lengths == 0))
        self._repeats.add(batch.id_hashes)
        self.longest = max(self.longest, int(lengths.max(initial=0)))
        self.count += len(lengths)
        self.residue_count += len(residues.values)
        self._title_bytes += len(titles.values)
        self._gaps += batch.gaps
        self._started = True
        return arrays

    @property
    def looks_like_dna(self) -> bool:
        counts, total = self._letters[_DNA_CODES], self._letters.sum()
        varied = np.count_nonzero(counts) > 2  # poly-A is a peptide too
        return bool(total >= FEWEST_FOR_DNA and varied and counts.sum() >= DNA_SHARE * total)

    def warn_of_oddities(self, name: str, labels: Labels) -> None:
        if self._gaps:
            warn(f"{name}: dropped {self._gaps:,} gap characters ('-' and '.')")
        if self._empty.count:
            warn(f"{name}: kept records with no residues: {self._empty.named(labels)}")
        repeated = _Culprits()
        for firsts in self._repeats.firsts():
            repeated.add(firsts)
        if repeated.count:
            warn(f"{name}: kept repeated ids: {repeated.named(labels)}")


def gather_in_memory(batches: Iterable[Records], name: str) -> Sequences:
    """There is a batch at least. No array is ever held twice."""
    census, buffers = Census(io.BytesIO()), defaultdict[str, bytearray](bytearray)
    kinds = {}
    for batch in batches:
        for key, part in census.add(batch).items():
            buffers[key] += part.data
            kinds[key] = np.dtype((part.dtype, part.shape[1:]))
    arrays = {key: np.frombuffer(buffers[key], kind) for key, kind in kinds.items()}
    lowercase = Dataset(lowercase=arrays.pop("lowercase")) if "lowercase" in arrays else None
    titles = Dataset(titles=arrays.pop("titles"), title_offsets=arrays.pop("title_offsets"))
    labels = Labels(titles, batch.naming)
    census.warn_of_oddities(name, labels)
    figures = census.longest, census.looks_like_dna
    sequences = Sequences(name, Dataset(**arrays), labels, *figures, lowercase=lowercase)
    return sequences if batch.profiles is None else sequences.with_profiles(batch.profiles)
