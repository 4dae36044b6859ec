"""Iterated search: what it finds, and how quickly. python -m benchmarks protein_profiles

It needs the real data, and a card. A CPU gives the same rows.
"""

import functools
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import pairmill
from benchmarks.harness import (
    PAIRMILL,
    Measurement,
    main,
    median_seconds,
    real_file,
    timed_command,
)
from benchmarks.protein_fast import AS_BLAST
from benchmarks.protein_inputs import four_proteomes, proteins, write_fasta
from pairmill import protein

VARIANTS = {
    "1 round": {},
    "3 rounds": {"iterations": 3},
    "3 rounds, fast": {"iterations": 3, "fast": True},
    "3 rounds, adjust": {"iterations": 3, "adjust": True},
}


def _class_of(domain: str, levels: int) -> str:
    """An id ends in class.fold.superfamily.family."""
    return ".".join(domain.rpartition("/")[2].split(".")[:levels])


def sensitivity(hits: pd.DataFrame, queries: list[str], domains: list[str]) -> float:
    """The mean share of a query's superfamily that ranks above its first hit in another fold."""
    fold, superfamily = (functools.partial(_class_of, levels=levels) for levels in (2, 3))
    sizes, shares = Counter(map(superfamily, domains)), []
    hits = hits[hits["sseqid"].isin(domains) & (hits["sseqid"] != hits["qseqid"])]
    for query, own in hits.groupby("qseqid"):
        is_false = own["sseqid"].map(fold) != fold(query)
        trusted = own["sseqid"][own["evalue"] < min(own["evalue"][is_false], default=np.inf)]
        found = sum(trusted.map(superfamily) == superfamily(query))
        shares.append(found / (sizes[superfamily(query)] - 1))
    return sum(shares) / len(queries)


def remote_relatives(*files: Path) -> Iterator[Measurement]:
    query_ids, domain_ids = (protein.Database(file).ids for file in files)
    queries = dict(zip(query_ids, proteins("scop40_queries"), strict=True))
    others = enumerate(proteins("uniprot_targets") + four_proteomes())
    domains = zip(domain_ids, proteins("scop40_half"), strict=True)
    targets = protein.Database(dict([*domains, *others]))
    common = {"top": 0, "columns": "qseqid,sseqid,evalue", "device": "gpu", "quiet": True}
    for name, options in VARIANTS.items():
        search = functools.partial(protein.search, targets=targets, **common, **options)
        share = sensitivity(search(queries, evalue=100), query_ids, domain_ids)
        seconds = median_seconds(functools.partial(search, queries, evalue=100), 1, warm_up=False)
        yield Measurement(f"SCOP, {name}", "sensitivity", "gpu", seconds, 100 * share, "%")
        null = functools.partial(search, [query[::-1] for query in queries.values()], evalue=0.001)
        hits, seconds = len(null()), median_seconds(null, 1, warm_up=False)
        yield Measurement(f"SCOP, {name}", "the queries reversed", "gpu", seconds, hits, "hits")


def three_fast_rounds(folder: Path) -> Measurement:
    queries, hits = write_fasta(folder / "q.fasta", proteins("ecoli")[:1000], "q"), folder / "hits"
    protein.Database(four_proteomes() * 32).save(folder / "32.db")
    search = [*PAIRMILL, "search", queries, folder / "32.db", *AS_BLAST, "-o", hits, "-q"]
    seconds = timed_command([*search, "--fast", "--iterations=3", "--device=gpu"]).seconds
    description = f"whole command, {len(hits.read_bytes().splitlines()):,} pairs"
    return Measurement("P7, 3 rounds, fast", description, "gpu", seconds, seconds, "s")


def measure(device: str) -> Iterator[Measurement]:
    warnings.simplefilter("ignore", pairmill.InputWarning)
    files = real_file("protein/scop40_queries.fasta"), real_file("protein/scop40_half.fasta.gz")
    if device == "gpu" and all(files):
        yield from remote_relatives(*files)
        with tempfile.TemporaryDirectory() as folder:
            yield three_fast_rounds(Path(folder))


if __name__ == "__main__":
    main(measure)
