"""From a FASTA of queries to an A3M file for each, as ColabFold, Boltz and HH-suite read them.

python examples/alignments_for_folding.py queries.fasta uniref50.pmdb msas --cluster local-cuda
"""

import argparse

import pairmill
from pairmill import protein

SHALLOW = 30  # sequences; structure prediction does worse with fewer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("queries", help="proteins, as FASTA")
    parser.add_argument("targets", help="FASTA, or a database from `pairmill makedb`")
    parser.add_argument("folder", help="for the alignments")
    parser.add_argument("--cluster", default="local-cuda", help="a preset, a file or an address")
    parser.add_argument("--run-dir", help="keeps what is done, so that a stopped run resumes")
    arguments = parser.parse_args()

    with pairmill.cluster(arguments.cluster) as client:
        files = protein.write_a3m(
            arguments.queries,
            arguments.targets,
            arguments.folder,
            iterations=3,
            fast=True,
            top=10_000,
            client=client,
            run_dir=arguments.run_dir,
        )
    for file in files:
        depth = file.read_bytes().count(b"\n") // 2  # a title and a row for each sequence
        print(f"{file}: depth {depth:,}{', shallow' if depth < SHALLOW else ''}")


if __name__ == "__main__":  # workers import this file, and must not start clusters of their own
    main()
