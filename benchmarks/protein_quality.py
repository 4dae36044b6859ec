"""How well the hits agree with default blastp's: python -m benchmarks protein_quality --device cpu

Both back ends give the same rows, so only the CPU runs it. It needs the real data.
"""

import functools
import gzip
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import Measurement, main, real_file
from benchmarks.protein_inputs import PROTEOMES, proteins, write_fasta
from pairmill import protein

E_VALUE = 0.001
NULL_SOURCES = 200  # queries of a set, each taken reversed and shuffled

Pairs = set[tuple[int, int]]


def published_pairs(path: Path) -> Pairs:
    """blastp's on the UniProt sample."""
    files = "uniprot_queries.fasta", "uniprot_targets.fasta.gz"
    queries, targets = (list(protein.Database(path.with_name(file)).ids) for file in files)
    with gzip.open(path, "rt") as lines:
        return {(queries.index(q), targets.index(t)) for q, t, *_ in map(str.split, lines)}


def blastp_pairs(queries: list[str], targets: list[str]) -> Pairs:
    line = (
        "makeblastdb -in t -dbtype prot -logfile log && blastp -query q -db t"
        f" -evalue {E_VALUE} -max_target_seqs {len(targets)} -outfmt '6 qseqid sseqid'"
    )
    with tempfile.TemporaryDirectory() as folder:
        write_fasta(Path(folder, "q"), queries)
        write_fasta(Path(folder, "t"), targets)
        rows = subprocess.check_output(line, shell=True, cwd=folder, text=True).splitlines()
    return {(int(q[1:]), int(t[1:])) for q, t in map(str.split, rows)}


def search(queries: list[str], targets: list[str], **options: object) -> tuple[Pairs, float]:
    """The pairs that are reported, and the seconds that it took."""
    start = time.perf_counter()
    hits = protein.search(
        queries, targets, top=0, columns="qseqid,sseqid", device="cpu", quiet=True, **options
    )
    return set(zip(hits["qseqid"], hits["sseqid"], strict=True)), time.perf_counter() - start


def null_queries(queries: list[str]) -> list[str]:
    rng, some = np.random.default_rng(0), queries[:: len(queries) // NULL_SOURCES][:NULL_SOURCES]
    return [q[::-1] for q in some] + ["".join(rng.permutation(list(q))) for q in some]


def compare(
    name: str, queries: list[str], targets: list[str], known: Pairs
) -> Iterator[Measurement]:
    def row(options: str, what: str, seconds: float, value: float, unit: str) -> Measurement:
        return Measurement(f"{name}, {options}", what, "cpu", seconds, value, unit)

    percent, theirs = 100 / len(known), f"of blastp's {len(known):,} pairs"
    adjusted = functools.partial(search, targets=targets, evalue=E_VALUE, adjust=True)
    passed, seconds = search(queries, targets, fast=True)
    yield row("fast", f"{theirs}, past the filter", seconds, len(passed & known) * percent, "%")
    for options, fast in (("adjust", False), ("adjust, fast", True)):
        found, seconds = adjusted(queries, fast=fast)
        yield row(options, f"{theirs}, reported", seconds, len(found & known) * percent, "%")
        yield row(options, "other pairs", seconds, len(found - known) * percent, "% as many")
    null = null_queries(queries)
    for options, mask in (("adjust", False), ("adjust, mask", True)):
        found, seconds = adjusted(null, mask=mask)
        yield row(
            options, f"{len(null)} reversed and shuffled queries", seconds, len(found), "hits"
        )


def measure(device: str) -> Iterator[Measurement]:
    if device != "cpu" or not (published := real_file("protein/uniprot.blastp.tsv.gz")):
        return
    sample = proteins("uniprot_queries"), proteins("uniprot_targets")
    yield from compare("UniProt", *sample, published_pairs(published))
    if shutil.which("blastp"):
        others = [sequence for name in PROTEOMES if name != "ecoli" for sequence in proteins(name)]
        sample = proteins("ecoli")[::5], others
        yield from compare("E. coli", *sample, blastp_pairs(*sample))


if __name__ == "__main__":
    main(measure)
