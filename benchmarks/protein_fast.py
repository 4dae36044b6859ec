"""The fast search and prepared databases, beside DIAMOND: python -m benchmarks.protein_fast gpu

It takes four minutes, and 10 GB in the temporary folder.
"""

import functools
import os
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import pairmill
from benchmarks.harness import PAIRMILL, Measurement, main, median_seconds, timed_command
from benchmarks.protein import SCORES_ONLY, database_of, oracle
from benchmarks.protein_inputs import cells, four_proteomes, proteins, write_fasta
from pairmill import protein

AS_BLAST = ("--top", "500", "--evalue", "0.001")
DIAMOND_MODES = {"P7": ("", "--ultra-sensitive"), "P8": ("--ultra-sensitive",)}


def _resident(
    workload: str, description: str, queries: list[str], targets: list[str]
) -> Measurement:
    sides = protein.Database(queries), database_of(tuple(targets))
    options = {"columns": SCORES_ONLY, "device": "gpu", "quiet": True, "output": "arrow"}
    search = functools.partial(protein.search, *sides, fast=True, **options)
    hits = search().to_pandas()
    assert hits["qseqid"].nunique() > 0.9 * len(queries)
    for query, target, score in hits.sample(20, random_state=0).to_numpy():
        assert score == oracle(queries[query], targets[target])
    seconds = median_seconds(search, warm_up=False)
    rate = cells(queries, targets) / seconds / 1e12
    return Measurement(workload, description, "gpu", seconds, rate, "TCUPS")


def resident() -> Iterator[Measurement]:
    from pairmill.kernels.protein import gpu_filter

    sides = proteins("ecoli")[:1000], four_proteomes() * 32
    description = "1,000 × 606,000 proteins"
    yield _resident("P3, fast", description, *sides)
    with patch.object(gpu_filter, "NEWEST_ARCHITECTURE", 80):
        yield _resident("P3, fast, mma.sync", "the same with the instructions of sm_80", *sides)

    real, spent = gpu_filter.list_scores, []

    def timed_list(queries, targets, query, target, *rest):
        call = functools.partial(real, queries, targets, query, target, *rest)
        work = queries.lengths[query.get()] @ targets.lengths[target.get()]
        spent.append((float(work), median_seconds(call, 1)))
        return call()

    with patch.object(gpu_filter, "list_scores", timed_list):
        protein.search(sides[0], database_of(tuple(sides[1])), fast=True, columns=SCORES_ONLY)
    work, seconds = map(sum, zip(*spent, strict=True))
    description = f"aligning the {work / cells(*sides):.1%} of P3's cells that pass"
    yield Measurement("P3, survivors", description, "gpu", seconds, work / seconds / 1e12, "TCUPS")

    sample = proteins("uniprot_queries"), proteins("uniprot_targets") * 32
    yield _resident("UniProt sample, fast", "200 × 224,000 proteins, much low complexity", *sample)


def _pairs(path: Path) -> set[tuple[str, ...]]:
    """Without a sequence's hit to itself, which only DIAMOND reports for P8."""
    pairs = (tuple(line.split("\t", 2)[:2]) for line in path.read_text().splitlines())
    return {pair for pair in pairs if pair[0] != pair[1]}


def _compared(workload: str, sides: list[Path], for_diamond: Path) -> Iterator[Measurement]:
    """Whole commands, each with the share of the exact search's pairs that it reports."""
    hits = sides[0].with_name("hits")
    search = [*PAIRMILL, "search", *sides, *AS_BLAST, "--device", "gpu", "-q", "-o", hits]
    commands = {"exact": search, "--fast": [*search, "--fast"]}
    commands["--fast --adjust"] = [*search, "--fast", "--adjust"]
    for mode in DIAMOND_MODES[workload] if shutil.which("diamond") else ():
        line = ["diamond", "blastp", "-q", sides[0], "-d", for_diamond, "-k", "500", "-e", "0.001"]
        commands[f"DIAMOND {mode}".strip()] = [*line, *mode.split(), "--quiet", "-o", hits]
    for name, command in commands.items():
        seconds = timed_command(command, warm_up="DIAMOND" not in name).seconds
        found = _pairs(hits)
        if name == "exact":
            exact, exact_rows = found, set(hits.read_text().splitlines())
        elif name == "--fast":  # a row may take the place of one that the filter lost
            assert len(exact_rows.intersection(hits.read_text().splitlines())) == len(found & exact)
        description = (
            f"{len(found):,} pairs, {len(found & exact) / len(exact):.1%} of the exact search's"
        )
        yield Measurement(f"{workload}, {name}", description, "gpu", seconds, seconds, "s")


def beside_diamond(folder: Path) -> Iterator[Measurement]:
    queries = write_fasta(folder / "q.fasta", proteins("ecoli")[:1000], "q")
    targets, four = (write_fasta(folder / f"{n}.fasta", four_proteomes() * n) for n in (32, 1))
    timed_command([*PAIRMILL, "makedb", targets, "-q", "-o", folder / "32.db"])
    if shutil.which("diamond"):
        timed_command(["diamond", "makedb", "--in", targets, "-d", folder / "32.dmnd", "--quiet"])
    yield from _compared("P7", [queries, folder / "32.db"], folder / "32.dmnd")
    yield from _compared("P8", [four], four)


def large_database(folder: Path, copies: int = 640) -> Iterator[Measurement]:
    query, fasta, prepared = (folder / name for name in ("one.fasta", "large.fasta", "large.db"))
    title = "protein of a bacterium OS=Escherichia coli (strain K12) OX=83333 GN=none PE=1 SV=1"
    once = write_fasta(fasta, four_proteomes(), title=title).read_bytes()
    with fasta.open("wb") as file:
        file.writelines(once.replace(b">p", b">%d." % copy) for copy in range(copies))
        os.fsync(file.fileno())  # or the disk would still be busy with it
    size = fasta.stat().st_size / 1e6
    seconds = timed_command([*PAIRMILL, "makedb", fasta, "-q", "-o", prepared]).seconds
    yield Measurement("makedb", f"{size:,.0f} MB of FASTA", "gpu", seconds, size / seconds, "MB/s")
    fasta.unlink()

    write_fasta(query, proteins("P07327"))
    best = max(oracle(proteins("P07327")[0], target) for target in four_proteomes())
    search = [*PAIRMILL, "search", query, prepared, "--columns=std,score", "--device=gpu", "-q"]
    for flags in ((), ("--fast",)):
        ran = timed_command([*search, *flags, "-o", folder / "hits"], warm_up=True)
        scores = [int(line.split()[-1]) for line in (folder / "hits").read_text().splitlines()]
        assert scores == [best] * 10
        seconds, private = ran.seconds, ran.private_bytes / 1e6
        description = (
            f"1 × 12.1 million proteins, whole command, {private:,.0f} MB beyond mapped files"
        )
        yield Measurement(", ".join(["P9", *flags]), description, "gpu", seconds, seconds, "s")

    with pairmill.cluster("local-cuda", workers=1):
        again = functools.partial(protein.search, query, prepared, fast=True, columns="std,score")
        assert again()["score"].tolist() == [best] * 10
        seconds = median_seconds(again, 9)
    description = "again on a running cluster, from Python"
    yield Measurement("P9, --fast", description, "gpu", seconds, seconds, "s")


def measure(device: str) -> Iterator[Measurement]:
    warnings.simplefilter("ignore", pairmill.InputWarning)
    if device == "gpu":
        yield from resident()
        with tempfile.TemporaryDirectory() as folder:
            yield from beside_diamond(Path(folder))
            yield from large_database(Path(folder))


if __name__ == "__main__":
    main(measure)
