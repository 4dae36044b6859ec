"""Exact protein search: python -m benchmarks.protein [cpu|gpu]"""

import dataclasses
import functools
import os
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np
import parasail

from benchmarks.harness import PAIRMILL, Measurement, main, median_seconds, timed_command
from benchmarks.protein_inputs import cells, four_proteomes, proteins, random_set, write_fasta
from benchmarks.protein_peers import cudasw_tcups, pyopal_gcups
from pairmill import InputWarning, protein

SCORES_ONLY = "qseqid,sseqid,score"


def oracle(
    query: str, target: str, matrix=parasail.blosum62, gaps=(11, 1), align=parasail.sw_striped_32
) -> int:
    query, target = query.replace("U", "C"), target.replace("U", "C")
    return align(query, target, sum(gaps), gaps[1], matrix).score


def check_hits(hits, queries: list[str], targets: list[str], **scoring) -> None:
    """A sample of the hits has parasail's scores, and no sampled target beats a query's last."""
    rng = np.random.default_rng(0)
    assert len(hits) == 10 * len(queries)
    for query, target, score in hits[SCORES_ONLY.split(",")].sample(10, random_state=0).to_numpy():
        assert score == oracle(queries[query], targets[target], **scoring)
        own = hits[hits["qseqid"] == query]
        for other in set(rng.integers(len(targets), size=5)) - set(own["sseqid"]):
            assert oracle(queries[query], targets[other], **scoring) <= own["score"].min()


def time_search(
    workload: str,
    description: str,
    queries: list[str],
    targets: list[str],
    *,
    device: str = "gpu",
    repeats: int = 1,
    columns: str = SCORES_ONLY,
    matrix: str = "blosum62",
    gaps: tuple[int, int] = (11, 1),
) -> Measurement:
    scoring = {"matrix": matrix, "gap_open": gaps[0], "gap_extend": gaps[1]}
    options = {"columns": columns, "device": device, "quiet": True, "output": "arrow", **scoring}
    sides = protein.Database(queries), database_of(tuple(targets))
    search = functools.partial(protein.search, *sides, **options)
    check_hits(search().to_pandas(), queries, targets, matrix=getattr(parasail, matrix), gaps=gaps)
    seconds = median_seconds(search, repeats, warm_up=False)
    scale, unit = (1e12, "TCUPS") if device == "gpu" else (1e9, "GCUPS")
    rate = cells(queries, targets) / seconds / scale
    return Measurement(workload, description, device, seconds, rate, unit)


database_of = functools.lru_cache(1)(protein.Database)


def searches() -> Iterator[Measurement]:
    ecoli, once = proteins("ecoli"), four_proteomes()
    many, randoms = once * 32, (random_set(1000, 100, 0), random_set(50_000, 1000, 1))
    for workload, description, sides, repeats in (
        ("P1", "20 queries × 606,000 proteins", (proteins("queries20"), many), 1),
        ("P1, one query", "375 residues × 606,000 proteins", (proteins("P07327"), many), 15),
        ("P3", "1,000 × 606,000 proteins", (ecoli[:1000], many), 1),
        ("P5", "1,000 of 100 × 50,000 of 1,000, random", randoms, 1),
        ("P2", "4,401 × 18,937 proteins", (ecoli, once), 1),
    ):
        ours = time_search(workload, description, *sides, repeats=repeats)
        peer = cudasw_tcups(*sides)
        yield dataclasses.replace(ours, peer="CUDASW++4.0", peer_value=peer) if peer else ours
    yield time_search("P2, 12 columns", "with tracebacks", ecoli, once, columns="std,score")
    giants = once + random_set(5, 35_000, 2)
    description = "5 more targets of 35,000; PAM250, gaps 14/2"
    yield time_search("P2, giants", description, ecoli, giants, matrix="pam250", gaps=(14, 2))


def older_arithmetic() -> Iterator[Measurement]:
    queries, targets = proteins("queries20"), four_proteomes() * 4
    for arithmetic, cards in (("half_max", "sm_80 to 89"), ("saturating", "sm_75")):
        with patch.dict(os.environ, PAIRMILL_ARITHMETIC=arithmetic):
            description = f"an eighth of P1, with the instructions of {cards}"
            yield time_search(f"P1, {arithmetic}", description, queries, targets)


def beside_pyopal() -> Measurement:
    sides = proteins("queries20"), proteins("ecoli")
    ours = time_search("P6", "20 queries × 4,401 proteins", *sides, device="cpu", repeats=3)
    return dataclasses.replace(ours, peer="pyopal", peer_value=pyopal_gcups(*sides))


def run_command(queries: list[str], targets: list[str], *options: str) -> tuple[float, int, str]:
    """The seconds, the hits and the peak memory of `pairmill search`."""
    with tempfile.TemporaryDirectory() as folder:
        files = [write_fasta(Path(folder, name), s) for name, s in (("q", queries), ("t", targets))]
        output = Path(folder, "hits")
        ran = timed_command(
            [*PAIRMILL, "search", *files, "-q", "-o", output, *options], warm_up=True
        )
        return ran.seconds, output.read_bytes().count(b"\n"), f"{ran.resident_bytes / 1e6:,.0f} MB"


def from_files(device: str) -> Iterator[Measurement]:
    workloads = {"Small search": (proteins("P07327"), proteins("ecoli"))}
    if device == "gpu":
        workloads["P2, command"] = (proteins("ecoli"), four_proteomes())
    for workload, (queries, targets) in workloads.items():
        seconds, hits, peak = run_command(queries, targets, "--device", device)
        assert hits == 10 * len(queries)
        description = (
            f"{len(queries):,} × {len(targets):,}, FASTA in, 12 columns out, {peak} on the host"
        )
        yield Measurement(workload, description, device, seconds, seconds, "s")
    if device == "cpu":
        with tempfile.TemporaryDirectory() as folder:
            path = write_fasta(Path(folder, "big.fasta"), four_proteomes() * 8)
            assert len(protein.Database(path)) == 8 * len(four_proteomes())
            seconds = median_seconds(lambda: protein.Database(path), warm_up=False)
            size = path.stat().st_size / 1e6
        yield Measurement(
            "FASTA", f"reading {size:.0f} MB", device, seconds, size / seconds, "MB/s"
        )


def measure(device: str) -> Iterator[Measurement]:
    warnings.simplefilter("ignore", InputWarning)
    if device == "gpu":
        yield from searches()
        yield from older_arithmetic()
    else:
        yield beside_pyopal()
    yield from from_files(device)


def tenfold(device: str) -> Iterator[Measurement]:
    """Whole commands, with the host memory of their process."""
    on_card, ecoli = device == "gpu", proteins("ecoli")
    queries, targets = (ecoli, four_proteomes()) if on_card else (proteins("queries20"), ecoli)
    seconds, hits, peak = run_command(queries, targets * 10, "--device", device)
    assert hits == 10 * len(queries)
    description = f"ten times the targets, whole command, {peak} on the host"
    yield Measurement(f"P{2 if on_card else 6} × 10", description, device, seconds, seconds, "s")
    for count in (200, 2000) if on_card else ():
        options = ("--device", device, "--top", "0", "--columns", "qseqid,sseqid,score,qstart")
        seconds, hits, peak = run_command(random_set(count, 30, 0), ecoli, *options)
        description = f"{hits:,} hits with tracebacks, whole command, {peak} on the host"
        yield Measurement(f"--top 0, {count:,} queries", description, device, seconds, seconds, "s")


if __name__ == "__main__":
    main(measure)
