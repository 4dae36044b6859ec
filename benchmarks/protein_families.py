"""Families, beside MMseqs2: python -m benchmarks.protein_families gpu"""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import PAIRMILL, Measurement, Ran, main, timed_command
from benchmarks.protein import oracle
from benchmarks.protein_inputs import four_proteomes, write_fasta
from pairmill import protein
from pairmill.workflows.protein.synthetic import random_proteins

COVERAGE, E_VALUE = 80, 0.001  # the defaults of both tools
REDRAWN = 0.2  # of the residues in each copy of the tenfold set


def _judged(sequences: list[str], table: Path, device: str) -> tuple[int, int, int]:
    """The families, their other members, and those of them that fail by an optimal alignment."""
    rows = [[int(name[1:]) for name in line.split()] for line in table.read_text().splitlines()]
    assert sorted(member for _, member in rows) == list(range(len(sequences)))
    families = len({representative for representative, _ in rows})
    pairs = [(sequences[a], sequences[b]) for a, b in rows if sequences[a] != sequences[b]]
    found = protein.align(
        *zip(*pairs, strict=True),
        columns="score,evalue,qstart,qend,qlen,sstart,send,slen",
        db_size=sum(map(len, sequences)),
        device=device,
        quiet=True,
    )
    for row, score in found["score"].sample(20, random_state=0).items():
        assert score == oracle(*pairs[row])
    passes = found.eval(
        f"evalue <= {E_VALUE} and 100 * (qend - qstart + 1) >= {COVERAGE} * qlen"
        f" and 100 * (send - sstart + 1) >= {COVERAGE} * slen"
    )
    return families, len(sequences) - families, len(pairs) - int(passes.sum())


def _ours(
    workload: str, sequences: list[str], fasta: Path, device: str, *flags: str
) -> Measurement:
    table = fasta.with_suffix(".tsv")
    command = [*PAIRMILL, "families", fasta, *flags, "--device", device, "-qo", table]
    ran = timed_command(command, warm_up=True)
    counts = _judged(sequences, table, device)
    assert counts[-1] == 0
    return _row(workload, ran, counts, device, f"; {ran.resident_bytes / 1e6:,.0f} MB on the host")


def _row(
    workload: str, ran: Ran, counts: tuple[int, ...], device: str, more: str = ""
) -> Measurement:
    description = "{:,} families; of {:,} other members, {:,} fail".format(*counts) + more
    return Measurement(workload, description, device, ran.seconds, ran.seconds, "s")


def _of_mmseqs(sequences: list[str], fasta: Path, device: str) -> Measurement:
    with tempfile.TemporaryDirectory() as folder:
        prefix, scratch = Path(folder, "out"), Path(folder, "scratch")
        ran = timed_command(["mmseqs", "easy-cluster", fasta, prefix, scratch, "-v", "0"])
        counts = _judged(sequences, Path(f"{prefix}_cluster.tsv"), device)
    return _row("F1, mmseqs easy-cluster", ran, counts, device)


def compared(sequences: list[str], device: str) -> Iterator[Measurement]:
    with tempfile.TemporaryDirectory() as folder:
        fasta = write_fasta(Path(folder, "all.fasta"), sequences)
        yield _ours("F1", sequences, fasta, device)
        if shutil.which("mmseqs"):
            yield _of_mmseqs(sequences, fasta, device)
        yield _ours("F1, --exact", sequences, fasta, device, "--exact")


def with_relatives(sequences: list[str], copies: int) -> list[str]:
    """Plain copies would be collapsed."""
    rng, lengths = np.random.default_rng(0), np.array(list(map(len, sequences)))
    letters, ends = np.frombuffer("".join(sequences).encode(), np.uint8), lengths.cumsum().tolist()
    grown = list(sequences)
    for _ in range(copies):
        drawn = np.frombuffer(
            random_proteins(lengths.sum(keepdims=True), rng)[0].encode(), np.uint8
        )
        text = np.where(rng.random(len(letters)) < REDRAWN, drawn, letters).tobytes().decode()
        grown += [text[start:end] for start, end in zip([0, *ends], ends, strict=False)]
    return grown


def measure(device: str) -> Iterator[Measurement]:
    if device == "gpu":
        yield from compared(four_proteomes(), device)


def tenfold(device: str) -> Iterator[Measurement]:
    if device == "gpu":
        sequences = with_relatives(four_proteomes(), 9)
        with tempfile.TemporaryDirectory() as folder:
            fasta = write_fasta(Path(folder, "all.fasta"), sequences)
            yield _ours("F1 and nine mutated copies", sequences, fasta, device)


if __name__ == "__main__":
    main(measure, tenfold)
