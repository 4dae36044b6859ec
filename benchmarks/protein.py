"""Protein search and alignment: python -m benchmarks.protein [cpu|gpu]"""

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
from pairmill.workflows.protein.job import Search

SCORES_ONLY = "qseqid,sseqid,score"
BLOSUM62 = np.array(parasail.blosum62.matrix)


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
        ours, peer = (
            time_search(workload, description, *sides, repeats=repeats),
            cudasw_tcups(*sides),
        )
        yield dataclasses.replace(ours, peer="CUDASW++4.0", peer_value=peer) if peer else ours
    yield time_search("P2, 12 columns", "with tracebacks", ecoli, once, columns="std,score")
    giants = once + random_set(5, 35_000, 2)
    description = "5 more targets of 35,000; PAM250, gaps 14/2"
    yield time_search("P2, giants", description, ecoli, giants, matrix="pam250", gaps=(14, 2))


def other_searches() -> Iterator[Measurement]:
    ecoli, once = proteins("ecoli"), four_proteomes()
    sides = protein.Database(ecoli), database_of(tuple(once))
    options = {"columns": SCORES_ONLY, "device": "gpu", "quiet": True}
    for mode, align in (("global", parasail.nw_scan_32), ("semi-global", parasail.sg_scan_32)):
        search = functools.partial(protein.search, *sides, mode=mode, **options)
        for query, target, score in search().sample(20, random_state=0).to_numpy():
            assert score == oracle(ecoli[query], once[target], align=align)
        seconds = median_seconds(search, 1, warm_up=False)
        rate = cells(ecoli, once) / seconds / 1e12
        yield Measurement(f"P2, {mode}", "4,401 × 18,937 proteins", "gpu", seconds, rate, "TCUPS")

    search, found, seconds = functools.partial(protein.search, sides[1], **options), [], []
    protein.search(once[:3000], **options)  # compiles
    for is_symmetric in (True, False):
        with patch.object(Search, "_is_symmetric", is_symmetric):
            seconds.append(median_seconds(lambda: found.append(search()), 1, warm_up=False))
    assert found[0].equals(found[1])
    ours, both_ways = (cells(once, once) / each / 1e12 for each in seconds)
    figures = seconds[0], ours, "TCUPS", "each pair both ways", both_ways
    yield Measurement("Against itself", "18,937 proteins, counting every cell", "gpu", *figures)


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


def pairs() -> Iterator[Measurement]:
    queries, targets = random_set(50_000, 100, 0), random_set(50_000, 1000, 1)
    letters = np.frombuffer("".join(queries).encode(), np.uint8).reshape(len(queries), -1)
    profiles = BLOSUM62.astype(np.int8)[np.array(parasail.blosum62.mapper)[letters]]
    plain, database = protein.Database(queries), protein.Database(targets)
    constant = {"matrix": parasail.matrix_create("ARNDCQEGHILKMFPSTWYV", 1, -1), "gaps": (2, 3)}
    for name, side, options, scoring in (
        ("constant", plain, {"match": 1, "mismatch": -1, "gap_open": 2, "gap_extend": 3}, constant),
        ("BLOSUM62", plain, {}, {}),
        ("profiles", protein.Database(queries, profiles=profiles), {}, {}),
        ("traceback", plain, {"columns": "std,score"}, {}),
        ("traceback and CIGAR", plain, {"columns": "std,score,cigar"}, {}),
    ):
        options = {"columns": "score", "output": "arrow", "device": "gpu"} | options
        align = functools.partial(protein.align, side, database, **options)
        expected = [
            oracle(q, t, **scoring) for q, t in zip(queries[::499], targets[::499], strict=True)
        ]
        assert align()["score"].to_pylist()[::499] == expected
        seconds = median_seconds(align, 15, warm_up=False)
        figure = (0.05 / seconds, "M pairs/s") if "trace" in name else (5e-3 / seconds, "TCUPS")
        yield Measurement(f"P4, {name}", "50,000 pairs of 100 × 1,000", "gpu", seconds, *figure)


def run_command(queries: list[str], targets: list[str], *options: str) -> tuple[float, int, str]:
    """The seconds, the hits and the peak memory of `pairmill search`."""
    with tempfile.TemporaryDirectory() as folder:
        files = [write_fasta(Path(folder, name), s) for name, s in (("q", queries), ("t", targets))]
        output = Path(folder, "hits")
        ran = timed_command([*PAIRMILL, "search", *files, "-q", "-o", output, *options])
        return ran.seconds, output.read_bytes().count(b"\n"), f"{ran.resident_bytes / 1e6:,.0f} MB"


def from_files(device: str) -> Iterator[Measurement]:
    workloads = {"Small search": (proteins("P07327"), proteins("ecoli"))}
    if device == "gpu":
        workloads["P2, command"] = (proteins("ecoli"), four_proteomes())
    for workload, (queries, targets) in workloads.items():
        run_command(queries, targets, "--device", device)  # fills the kernel cache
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
        yield from other_searches()
        yield from older_arithmetic()
        yield from pairs()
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
