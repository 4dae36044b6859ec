"""Protein search and alignment: python -m benchmarks.protein [cpu|gpu]"""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import parasail

from benchmarks.harness import Measurement, median_seconds, real_file, report
from pairmill import InputWarning, protein
from pairmill.pipeline.planning import split_count
from pairmill.workflows.protein.database import Sequences
from pairmill.workflows.protein.residues import ASCII_OF_CODE
from pairmill.workflows.protein.synthetic import natural_lengths, random_proteins

PROTEOMES = {"ecoli": 4401, "UP000078142": 4845, "UP000184216": 4845, "UP000565286": 4846}
SCORES_ONLY = "qseqid,sseqid,score"
BLOSUM62 = np.array(parasail.blosum62.matrix)


@functools.cache
def proteins(name: str) -> list[str]:
    if path := real_file(f"protein/{name}.fasta" + ".gz" * (name in PROTEOMES)):
        residues = Sequences(path, name).residues
        return [ASCII_OF_CODE[residues[i]].tobytes().decode() for i in range(len(residues))]
    rng = np.random.default_rng(list(name.encode()))
    lengths = {"queries20": np.geomspace(144, 5478, 20).astype(int), "P07327": np.array([375])}
    return random_proteins(lengths.get(name, natural_lengths(PROTEOMES.get(name, 1), rng)), rng)


def four_proteomes() -> list[str]:
    return [sequence for name in PROTEOMES for sequence in proteins(name)]


def random_set(count: int, length: int, seed: int) -> list[str]:
    return random_proteins(np.full(count, length), np.random.default_rng(seed))


def cells(queries: list[str], targets: list[str]) -> float:
    return float(sum(map(len, queries))) * sum(map(len, targets))


def oracle(query: str, target: str, matrix=parasail.blosum62, gaps=(11, 1)) -> int:
    query, target = query.replace("U", "C"), target.replace("U", "C")
    return parasail.sw_striped_32(query, target, sum(gaps), gaps[1], matrix).score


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
    database: protein.Database,
    *,
    device: str = "gpu",
    repeats: int = 1,
    columns: str = SCORES_ONLY,
    matrix: str = "blosum62",
    gaps: tuple[int, int] = (11, 1),
) -> Measurement:
    scoring = {"matrix": matrix, "gap_open": gaps[0], "gap_extend": gaps[1]}
    search = functools.partial(
        protein.search, queries, database, columns=columns, device=device, quiet=True, **scoring
    )
    check_hits(search(), queries, targets, matrix=getattr(parasail, matrix), gaps=gaps)
    seconds = median_seconds(search, repeats, warm_up=False)
    scale, unit = (1e12, "TCUPS") if device == "gpu" else (1e9, "GCUPS")
    rate = cells(queries, targets) / seconds / scale
    return Measurement(workload, description, device, seconds, rate, unit)


def searches() -> Iterator[Measurement]:
    ecoli, once = proteins("ecoli"), four_proteomes()
    many = once * 32
    small, large = (once, protein.Database(once)), (many, protein.Database(many))
    yield time_search("P1", "20 queries × 606k proteins", proteins("queries20"), *large)
    yield time_search("P1, one query", "375 residues × 606k", proteins("P07327"), *large, repeats=9)
    yield time_search("P2", "4,401 × 18,937 proteins", ecoli, *small)
    yield time_search("P2, 12 columns", "with tracebacks", ecoli, *small, columns="std,score")
    random = random_set(50_000, 1000, 1)
    queries = random_set(1000, 100, 0)
    yield time_search(
        "P5", "1,000 of 100 × 50,000 of 1,000", queries, random, protein.Database(random)
    )
    giants = once + random_set(5, 35_000, 2)
    yield time_search(
        *("P2, giants", "5 more targets of 35,000, PAM250, gaps 14/2"),
        *(ecoli, giants, protein.Database(giants)),
        matrix="pam250",
        gaps=(14, 2),
    )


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
        ("traceback", plain, {"columns": "std,score,cigar"}, {}),
    ):
        options = {"columns": "score", "output": "arrow", "device": "gpu"} | options
        align = functools.partial(protein.align, side, database, **options)
        expected = [
            oracle(q, t, **scoring) for q, t in zip(queries[::499], targets[::499], strict=True)
        ]
        assert align()["score"].to_pylist()[::499] == expected
        seconds = median_seconds(align, 7, warm_up=False)
        figure = (0.05 / seconds, "M pairs/s") if name == "traceback" else (5e-3 / seconds, "TCUPS")
        yield Measurement(f"P4, {name}", "50,000 pairs of 100 × 1,000", "gpu", seconds, *figure)


def beside_pyopal() -> Measurement:
    import pyopal

    queries, targets = proteins("queries20"), proteins("ecoli")
    ours = time_search(
        "P6", "", queries, targets, protein.Database(targets), device="cpu", repeats=3
    )
    database = pyopal.Database([target.replace("U", "C") for target in targets])
    cores = len(os.sched_getaffinity(0))
    aligner = pyopal.Aligner("BLOSUM62", gap_open=12, gap_extend=1)
    parts = [(query, part) for query in queries[::-1] for part in split_count(len(targets), 1200)]

    def align(query: str, part: range) -> object:
        return aligner.align(query, database, algorithm="sw", start=part.start, end=part.stop)

    def peer() -> None:
        with ThreadPoolExecutor(cores) as pool:
            list(pool.map(align, *zip(*parts, strict=True)))

    peer_rate = cells(queries, targets) / median_seconds(peer) / 1e9
    description = f"20 queries × 4,401 proteins, {cores} cores"
    return Measurement(
        "P6", description, "cpu", ours.seconds, ours.value, "GCUPS", "pyopal", peer_rate
    )


def write_fasta(path: Path, sequences: list[str]) -> Path:
    lines = (
        f">p{index} protein {index}\n"
        + "".join(f"{s[at : at + 60]}\n" for at in range(0, len(s), 60))
        for index, s in enumerate(sequences)
    )
    path.write_text("".join(lines))
    return path


def from_files(device: str) -> Iterator[Measurement]:
    with tempfile.TemporaryDirectory() as folder:
        big = write_fasta(Path(folder, "big.fasta"), four_proteomes() * 8)
        assert len(protein.Database(big)) == 8 * len(four_proteomes())
        seconds = median_seconds(lambda: protein.Database(big), warm_up=False)
        size = big.stat().st_size / 1e6
        yield Measurement("FASTA", f"reading {size:.0f} MB", "cpu", seconds, size / seconds, "MB/s")

        def whole_command(workload: str, queries: list[str], targets: list[str]) -> Measurement:
            files = [write_fasta(Path(folder, n), s) for n, s in (("q", queries), ("t", targets))]
            command = [sys.executable, "-m", "pairmill", "search", *files, "--device", device, "-q"]
            assert subprocess.check_output(command).count(b"\n") == 10 * len(queries)
            seconds = median_seconds(lambda: subprocess.check_output(command), 1, warm_up=False)
            return Measurement(workload, "FASTA in, 12 columns out", device, seconds, seconds, "s")

        yield whole_command("Small search, command", proteins("P07327"), proteins("ecoli"))
        if device == "gpu":
            yield whole_command("P2, command", proteins("ecoli"), four_proteomes())


def heuristic_peers() -> Iterator[Measurement]:
    """P2 by the tools that are installed, on this machine's cores. It takes many minutes."""
    cores = len(os.sched_getaffinity(0))
    commands = {
        "blastp": "makeblastdb -in t -dbtype prot && blastp -query q -db t -outfmt 6 -out hits"
        f" -max_target_seqs 10 -max_hsps 1 -comp_based_stats 0 -num_threads {cores}",
        "diamond": "diamond makedb --in t -d t && diamond blastp -q q -d t -o hits -k 10 -e 10"
        f" --ultra-sensitive --threads {cores}",
    }
    with tempfile.TemporaryDirectory() as folder:
        write_fasta(Path(folder, "q"), proteins("ecoli"))
        write_fasta(Path(folder, "t"), four_proteomes())
        for tool, line in commands.items():
            if shutil.which(tool):
                call = functools.partial(
                    subprocess.run, line, shell=True, cwd=folder, check=True, capture_output=True
                )
                seconds = median_seconds(call, 1, warm_up=False)
                yield Measurement(f"P2, {tool}", f"{cores} cores", "cpu", seconds, seconds, "s")


def measure(device: str) -> Iterator[Measurement]:
    warnings.simplefilter("ignore", InputWarning)
    if device == "gpu":
        yield from searches()
        yield from pairs()
    else:
        yield beside_pyopal()
    yield from from_files(device)


def tenfold(device: str) -> Iterator[Measurement]:
    """P3, which is P2 seven times over, or on a CPU P6 against ten times the targets."""
    queries = proteins("ecoli")[:1000] if device == "gpu" else proteins("queries20")
    targets = four_proteomes() * 32 if device == "gpu" else proteins("ecoli") * 10
    yield time_search("P3", "", queries, targets, protein.Database(targets), device=device)


if __name__ == "__main__":
    chosen = sys.argv[1] if sys.argv[1:] else "cpu"
    report(heuristic_peers() if chosen == "peers" else measure(chosen))
