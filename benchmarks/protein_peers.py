"""Other aligners, run on the same machine: python -m benchmarks protein_peers"""

import functools
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.harness import Measurement, median_seconds
from benchmarks.protein_inputs import cells, four_proteomes, proteins, write_fasta
from pairmill.pipeline.planning import split_count


def cudasw_tcups(queries: list[str], targets: list[str]) -> float | None:
    """CUDASW++4.0's own figure for resident targets, if `PAIRMILL_CUDASW` names its folder."""
    if not (programs := os.environ.get("PAIRMILL_CUDASW")):
        return None
    with tempfile.TemporaryDirectory() as folder:
        # A single query is asked several times, so that starting the kernels is not counted in.
        for name, sequences in (("q", queries * (10 if len(queries) == 1 else 1)), ("t", targets)):
            Path(folder, name).write_text("".join(f">{i}\n{s}\n" for i, s in enumerate(sequences)))
        subprocess.check_output([Path(programs, "makedb"), "t", "db"], cwd=folder)
        options = ["--query", "q", "--db", "db", "--top", "10", "--of", "hits"]
        options += ["--dpx", "--uploadFull", "--verbose"]
        log = subprocess.check_output([Path(programs, "align"), *options], cwd=folder, text=True)
    rates = [float(rate) / 1000 for rate in re.findall(r"([\d.e+]+) GCUPS", log)]
    return max(rates) if len(queries) == 1 else rates[-1]


def pyopal_gcups(queries: list[str], targets: list[str]) -> float:
    import pyopal

    database = pyopal.Database([target.replace("U", "C") for target in targets])
    aligner = pyopal.Aligner("BLOSUM62", gap_open=12, gap_extend=1)
    parts = [(query, part) for query in queries[::-1] for part in split_count(len(targets), 1200)]

    def align(query: str, part: range) -> object:
        return aligner.align(query, database, algorithm="sw", start=part.start, end=part.stop)

    def search() -> None:
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            list(pool.map(align, *zip(*parts, strict=True)))

    return cells(queries, targets) / median_seconds(search) / 1e9


def measure(device: str) -> Iterator[Measurement]:
    """P2 by the heuristic tools that are installed. It takes many minutes."""
    if device != "cpu":
        return
    cores = len(os.sched_getaffinity(0))
    commands = {
        "blastp": "makeblastdb -in t -dbtype prot && blastp -query q -db t -outfmt 6 -out hits"
        f" -max_target_seqs 10 -max_hsps 1 -comp_based_stats 0 -num_threads {cores}",
        "diamond": "diamond makedb --in t -d db && diamond blastp -q q -d db -o hits -k 10 -e 10"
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
