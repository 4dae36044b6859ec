"""The proteins that the benchmarks search: real ones if at hand, else stand-ins."""

import functools
from pathlib import Path

import numpy as np

from benchmarks.harness import real_file
from pairmill.workflows.protein.database import as_sequences
from pairmill.workflows.protein.residues import ASCII_OF_CODE
from pairmill.workflows.protein.synthetic import natural_lengths, random_proteins

PROTEOMES = {"ecoli": 4401, "UP000078142": 4845, "UP000184216": 4845, "UP000565286": 4846}
COUNTS = PROTEOMES | {"uniprot_targets": 7000, "scop40_half": 5492}  # of the compressed files


@functools.cache
def proteins(name: str) -> list[str]:
    if path := real_file(f"protein/{name}.fasta" + ".gz" * (name in COUNTS)):
        residues = as_sequences(path, name).residues
        return [ASCII_OF_CODE[residues[i]].tobytes().decode() for i in range(len(residues))]
    rng = np.random.default_rng(list(name.encode()))
    lengths = {"queries20": np.geomspace(144, 5478, 20).astype(int), "P07327": np.array([375])}
    return random_proteins(lengths.get(name, natural_lengths(COUNTS.get(name, 200), rng)), rng)


def four_proteomes() -> list[str]:
    return [sequence for name in PROTEOMES for sequence in proteins(name)]


def random_set(count: int, length: int, seed: int) -> list[str]:
    return random_proteins(np.full(count, length), np.random.default_rng(seed))


def cells(queries: list[str], targets: list[str]) -> float:
    return float(sum(map(len, queries))) * sum(map(len, targets))


def write_fasta(path: Path, sequences: list[str], prefix: str = "p", title: str = "") -> Path:
    lines = (
        f">{prefix}{index} {title or 'protein'} {index}\n"
        + "".join(f"{s[at : at + 60]}\n" for at in range(0, len(s), 60))
        for index, s in enumerate(sequences)
    )
    path.write_text("".join(lines))
    return path
