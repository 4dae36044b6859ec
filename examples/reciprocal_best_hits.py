"""Likely orthologues between two proteomes: pairs of proteins that are each other's best hit.

python examples/reciprocal_best_hits.py first.fasta second.fasta --cluster local-cuda
"""

import argparse

import pandas as pd
from matplotlib.figure import Figure

import pairmill
from pairmill import protein


def reciprocal_best_hits(first: protein.Database, second: protein.Database, evalue: float):
    forward = protein.search(first, second, top=1, evalue=evalue, columns="std,qcovhsp")
    # The way back needs no alignments, so it asks for none.
    backward = protein.search(second, first, top=1, evalue=evalue, columns="qseqid,sseqid")
    return forward.merge(backward.rename(columns={"qseqid": "sseqid", "sseqid": "qseqid"}))


def plot(pairs: pd.DataFrame, path: str) -> None:
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    axes.scatter(pairs["pident"], pairs["qcovhsp"], s=8, alpha=0.4, linewidths=0)
    axes.set(xlabel="Identity (%)", ylabel="Query covered (%)", xlim=(0, 102), ylim=(0, 102))
    axes.set_title(f"{len(pairs):,} reciprocal best hits")
    figure.savefig(path, dpi=150)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("first", help="a proteome, as FASTA")
    parser.add_argument("second", help="another")
    parser.add_argument("--cluster", default="local-cuda", help="a preset, a file or an address")
    parser.add_argument("--evalue", type=float, default=1e-6)
    parser.add_argument("--prefix", default="reciprocal_best_hits", help="of the .tsv and .png")
    arguments = parser.parse_args()

    proteomes = protein.Database(arguments.first), protein.Database(arguments.second)
    with pairmill.cluster(arguments.cluster):
        pairs = reciprocal_best_hits(*proteomes, arguments.evalue)
    pairs.to_csv(f"{arguments.prefix}.tsv", sep="\t", index=False)
    plot(pairs, f"{arguments.prefix}.png")
    print(f"{len(pairs):,} pairs: see {arguments.prefix}.tsv and {arguments.prefix}.png")


if __name__ == "__main__":  # workers import this file, and must not start clusters of their own
    main()
