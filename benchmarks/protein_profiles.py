"""Remote relatives: how many each tool finds, and how quickly. It needs the real data.

python -m benchmarks protein_profiles
"""

import functools
import gzip
import shlex
import shutil
import subprocess
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import pairmill
from benchmarks.harness import PAIRMILL, Measurement, main, real_file, timed_command
from benchmarks.protein_fast import AS_BLAST
from benchmarks.protein_inputs import four_proteomes, proteins, write_fasta
from pairmill import protein
from pairmill.kernels.cores import core_count

OURS = {
    "pairmill": [],
    "pairmill --fast": ["--fast"],
    "pairmill, 3 rounds": ["--iterations=3"],
    "pairmill --fast, 3 rounds": ["--fast", "--iterations=3"],
}
_BLAST = "-query q -db t -evalue 100 -max_target_seqs 5000 -num_threads $CORES -out hits"
_BLAST += " -outfmt '6 qseqid sseqid evalue' 2> log"
_DIAMOND = "diamond blastp -q q -d t.dmnd -e 100 -k 0 --quiet -o hits -f 6 qseqid sseqid evalue"
_DATABASES = {
    "blastp": "makeblastdb -in t -dbtype prot -logfile log",
    "diamond": "diamond makedb --in t -d t.dmnd --quiet",
}
PEERS = {
    "blastp": f"blastp {_BLAST}",
    "psiblast, 3 rounds": f"psiblast -num_iterations 3 -inclusion_ethresh 0.001 {_BLAST}",
    "DIAMOND": _DIAMOND,
    "DIAMOND --ultra-sensitive": f"{_DIAMOND} --ultra-sensitive",
    "MMseqs2 -s 7.5, 3 rounds": "mmseqs easy-search q t hits scratch -s 7.5 --num-iterations 3"
    " -e 100 --format-output query,target,evalue > log",
    "jackhmmer, 3 rounds": "jackhmmer -N 3 -E 100 --cpu $CORES --noali -o log --tblout table q t"
    " && awk -v OFS='\\t' '!/^#/ {print $3, $1, $5}' table > hits",
}


def _class_of(domain: str, levels: int) -> str:
    """An id ends in class.fold.superfamily.family."""
    return ".".join(domain.rpartition("/")[2].split(".")[:levels])


def sensitivity(table: Path, queries: list[str], domains: list[str]) -> float:
    """The mean share of a query's superfamily that ranks above its first hit in another fold.

    psiblast prints every round, so a pair's last row counts.
    """
    hits = pd.read_table(table, names=["query", "target", "evalue"])
    hits = hits[hits["target"].isin(domains) & (hits["target"] != hits["query"])]
    fold, superfamily = (functools.partial(_class_of, levels=levels) for levels in (2, 3))
    sizes, shares = Counter(map(superfamily, domains)), []
    for query, own in hits.drop_duplicates(["query", "target"], keep="last").groupby("query"):
        is_false = own["target"].map(fold) != fold(query)
        trusted = own["target"][own["evalue"] < min(own["evalue"][is_false], default=np.inf)]
        found = sum(trusted.map(superfamily) == superfamily(query))
        shares.append(found / (sizes[superfamily(query)] - 1))
    return sum(shares) / len(queries)


def remote_relatives(folder: Path, device: str, *files: Path) -> Iterator[Measurement]:
    queries, targets, prepared, hits = (folder / name for name in ("q", "t", "t.pmdb", "hits"))
    shutil.copy(files[0], queries)
    write_fasta(targets, proteins("uniprot_targets") + four_proteomes())
    targets.write_bytes(gzip.decompress(files[1].read_bytes()) + targets.read_bytes())
    protein.Database(targets).save(prepared)
    ids = [protein.Database(file).ids for file in files]

    def row(name: str, command: list) -> Measurement:
        seconds = timed_command(command, warm_up=name in OURS).seconds
        share = 100 * sensitivity(hits, *ids)
        return Measurement(f"SCOP, {name}", "sensitivity", device, seconds, share, "%")

    def search(queries: Path, e_value: float, *flags: str) -> list:
        limits = "--top=0", f"--evalue={e_value}", "--columns=qseqid,sseqid,evalue"
        place = "--device", device, "-qo", hits
        return [*PAIRMILL, "search", queries, prepared, *limits, *flags, *place]

    for name, flags in OURS.items():
        yield row(name, search(queries, 100, *flags))
    if device == "gpu":
        backwards = write_fasta(folder / "r", [s[::-1] for s in proteins("scop40_queries")])
        for name in list(OURS)[2:]:
            seconds = timed_command(search(backwards, 0.001, *OURS[name]), warm_up=True).seconds
            count = len(hits.read_bytes().splitlines())
            yield Measurement(f"Reversed, {name}", "254 queries", device, seconds, count, "hits")
        return
    for line in (line for tool, line in _DATABASES.items() if shutil.which(tool)):
        subprocess.run(line, shell=True, cwd=folder, check=True)
    start = f"cd {shlex.quote(str(folder))} && CORES={core_count()} && "
    for name, line in PEERS.items():
        if shutil.which(line.split()[0]):
            yield row(name, ["sh", "-c", start + line])


def three_fast_rounds(folder: Path) -> Measurement:
    queries, hits = write_fasta(folder / "q.fasta", proteins("ecoli")[:1000], "q"), folder / "hits"
    protein.Database(four_proteomes() * 32).save(folder / "32.db")
    search = [*PAIRMILL, "search", queries, folder / "32.db", *AS_BLAST, "-o", hits, "-q"]
    search += ["--fast", "--iterations=3", "--device=gpu"]
    seconds = timed_command(search, warm_up=True).seconds
    description = f"{len(hits.read_bytes().splitlines()):,} pairs"
    return Measurement("P7, --fast, 3 rounds", description, "gpu", seconds, seconds, "s")


def measure(device: str) -> Iterator[Measurement]:
    warnings.simplefilter("ignore", pairmill.InputWarning)
    files = real_file("protein/scop40_queries.fasta"), real_file("protein/scop40_half.fasta.gz")
    with tempfile.TemporaryDirectory() as folder:
        if all(files):
            yield from remote_relatives(Path(folder), device, *files)
        if device == "gpu":
            yield three_fast_rounds(Path(folder))


if __name__ == "__main__":
    main(measure)
