"""From a protein file, or from Python's strings, to arrays."""

import os
import re
from collections.abc import Iterator
from itertools import chain

from pairmill.pipeline.errors import InputError
from pairmill.workflows.files.names import PathLike, name_of
from pairmill.workflows.files.reading import decode, joined_text, read_chunks
from pairmill.workflows.protein.read.fasta import read_fasta
from pairmill.workflows.protein.read.fastq import as_fasta, is_fastq
from pairmill.workflows.protein.read.foreign import check_lookalike, refuse_foreign_database
from pairmill.workflows.protein.read.prepared import MAGIC
from pairmill.workflows.protein.read.pssm import is_pssm, read_pssm
from pairmill.workflows.protein.residues import Records


def read_records(path: PathLike) -> Iterator[Records]:
    """A FASTA, FASTQ or PSSM file in one or more batches, in memory that does not grow with it."""
    try:
        yield from _read(path, name_of(path))
    except InputError:
        refuse_foreign_database(path)
        raise


def _read(path: PathLike, name: str) -> Iterator[Records]:
    if re.fullmatch(r"[A-Z]{4,}\*?", name) and not os.path.lexists(path):
        raise InputError(f"{name[:40]}: no such file; in Python, put a sequence in a list")
    chunks = read_chunks(path)
    head = next(chunks, b"")
    if head.startswith(MAGIC):
        raise InputError(
            f"{name} is a prepared database, which is mapped and so cannot be compressed or piped; "
            "give the plain file's name"
        )
    if is_pssm(name, head):
        yield read_pssm(name, decode(joined_text(chain([head], chunks), name)))
    elif is_fastq(head):
        yield from read_fasta(name, as_fasta(name, chain([head], chunks)))
    else:
        check_lookalike(name, head)
        yield from read_fasta(name, chain([head], chunks))
