"""Seeded test sequences."""

import numpy as np

from pairmill.kernels.protein.model import LETTERS
from pairmill.kernels.ragged import Ragged, offsets_of
from pairmill.workflows.protein.synthetic import random_proteins, relative_of


def family(lengths, seed=0):
    """Pieces of one ancestor, each changed, so that alignments are long and have gaps."""
    ancestor = random_proteins(np.array([max(lengths) + 50]), np.random.default_rng(0))[0]
    rng = np.random.default_rng(seed + 1)
    return [relative_of(ancestor[rng.integers(40) :], rng, 0.6)[:length] for length in lengths]


def strangers(lengths, seed=0):
    return random_proteins(np.array(lengths), np.random.default_rng(seed))


def encoded(sequences):
    """As the kernels take them."""
    codes = np.array([LETTERS.index(letter) for letter in "".join(sequences)], np.uint8)
    return Ragged(codes, offsets_of(np.array([len(sequence) for sequence in sequences])))


def write_fasta(path, sequences, prefix="p"):
    path.write_text("".join(f">{prefix}{i} protein {i}\n{s}\n" for i, s in enumerate(sequences)))
    return path
