"""DNA queries as proteins, in the frames +1 +2 +3 -1 -2 -3."""

import functools
import re
import warnings
from itertools import product

import numpy as np

from pairmill.kernels.protein.model import LETTERS
from pairmill.kernels.ragged import Ragged, offsets_of
from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.errors import InputError
from pairmill.pipeline.planning import split_weighted
from pairmill.workflows.protein.damage import check_sequences
from pairmill.workflows.protein.residues import UNKNOWN
from pairmill.workflows.protein.sequences import Sequences

FRAMES = np.array([1, 2, 3, -1, -2, -3], np.int32)
PIECE_BASES = 2**18  # each takes tens of bytes while it is translated

_BASES = "XACGTRYSWKMBDHVN"  # a codon with an X, as masking leaves it, is X whatever the rest
_NOT_A_BASE = len(_BASES)
_BASE_OF_CODE = np.array([_BASES.find(x) % (_NOT_A_BASE + 1) for x in LETTERS.replace("U", "T")])


@functools.cache
def codon_tables(genetic_code: int) -> np.ndarray:
    """The residue's code for each three `_BASES`: read forwards, and from the other strand."""
    from Bio import BiopythonWarning
    from Bio.Data.CodonTable import ambiguous_dna_by_id as tables
    from Bio.Seq import reverse_complement, translate

    if genetic_code not in tables:
        choices = ", ".join(map(str, tables))
        raise InputError(f"unknown genetic code {genetic_code}; choose from NCBI's {choices}")
    codons = "".join(map("".join, product(_BASES[1:], repeat=3)))
    with warnings.catch_warnings(action="ignore", category=BiopythonWarning):
        # It warns of codes in which a codon may also be a stop, and reads on, as BLAST does.
        forwards = translate(codons, genetic_code)
        backwards = translate(reverse_complement(codons), genetic_code)[::-1]
    codes = np.full((2, *[len(_BASES)] * 3), UNKNOWN, np.uint8)
    known = codes[:, 1:, 1:, 1:]
    letters = re.sub("[BJZ]", "X", forwards + backwards)  # as blastx scores them
    known[:] = np.reshape([LETTERS.index(letter) for letter in letters], known.shape)
    return codes.reshape(2, -1)


def translated(reads: Sequences, genetic_code: int) -> Sequences:
    """Sequences 6i to 6i + 5 are the frames of read i. The labels are still the reads'."""
    if reads.profile is not None:
        raise InputError(f"{reads.name} has a profile, so it is not DNA to translate")
    check_sequences(reads.data, range(len(reads)))
    tables, bases = codon_tables(genetic_code), reads.residues
    lengths = (np.maximum(bases.lengths[:, None] - (abs(FRAMES) - 1), 0) // 3).reshape(-1)
    frames = Ragged(np.empty(lengths.sum(), np.uint8), offsets_of(lengths))
    for items in split_weighted(bases.offsets, PIECE_BASES, PIECE_BASES):
        _check_bases(reads, items)
        theirs = range(len(FRAMES) * items.start, len(FRAMES) * items.stop)
        _translate(bases.part(items), tables, frames.part(theirs))
    data = Dataset(codes=frames.values, offsets=frames.offsets, lengths=lengths)
    return Sequences(reads.name, data, reads.labels, reads.longest // 3, looks_like_dna=False)


def _check_bases(reads: Sequences, items: range) -> None:
    piece = reads.residues.part(items)
    if (is_wrong := _BASE_OF_CODE[piece.values] == _NOT_A_BASE).any():
        at = int(is_wrong.argmax())
        read = int(np.searchsorted(piece.offsets, at, side="right")) - 1
        (name,) = reads.labels.ids_at(np.array([items.start + read]))
        raise InputError(
            f"{reads.name}: {name}, position {at - piece.offsets[read] + 1}: "
            f"{LETTERS[piece.values[at]]!r} is not a base, and only DNA or RNA can be translated"
        )


def _translate(reads: Ragged, tables: np.ndarray, frames: Ragged) -> None:
    bases, count = _BASE_OF_CODE[reads.values], len(_BASES)
    codons = (bases[:-2] * count + bases[1:-1]) * count + bases[2:]  # one at every place
    starts, ends = reads.offsets[:-1, None], reads.offsets[1:, None]
    firsts = np.where(FRAMES > 0, starts + FRAMES - 1, ends + FRAMES - 2).reshape(-1)
    frame = np.repeat(np.arange(len(frames)), frames.lengths)
    is_reverse = frame % len(FRAMES) // 3
    steps = 3 * (np.arange(len(frame)) - frames.offsets[frame])
    frames.values[:] = tables[is_reverse, codons[firsts[frame] + steps * (1 - 2 * is_reverse)]]
