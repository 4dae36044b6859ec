"""Knowing other programs' databases, and files that only look like FASTA, to say what to do."""

import os
import re
import shlex
from pathlib import Path

from pairmill.pipeline.errors import InputError, warn
from pairmill.workflows.files.names import PathLike

DIAMOND_MAGIC = (0x24AF8A415EE186D).to_bytes(8, "little")

_BLAST_PART = re.compile(r"(\.\d{2,3})?\.[pn][a-z]{2}$")
_BLAST_INDEXES = (".pin", ".pal", ".nin", ".nal")
_MMSEQS_PART = re.compile(r"(_h)?(\.(dbtype|index|lookup|source|idx|\d+))?$")

_PIR = re.compile(rb"\s*>(P1|F1|DL|DC|RL|RC|N1|N3|XX);")
_NAMES = "Ala Arg Asn Asp Cys Gln Glu Gly His Ile Leu Lys Met Phe Pro Ser Thr Trp Tyr Val Xaa"
_NAME = _NAMES.replace(" ", "|").encode()
_THREE_LETTERS = re.compile(rb"\s*>.*\n\s*(((%s)[ -]?){4}|((%s)[ -]){4})" % (_NAME, _NAME.upper()))
_COMPLEX = re.compile(rb"#\d+(,\d+)+\t\d")  # ColabFold's lengths, then its numbers of copies


def check_lookalike(name: str, head: bytes) -> None:
    """For files whose every line FASTA would take, but in another sense."""
    if _PIR.match(head):
        raise InputError(
            f"{name} is in the PIR format, with a description under each title; convert it to FASTA"
        )
    if _THREE_LETTERS.match(head):
        raise InputError(f"{name} spells residues with three letters; write one letter for each")
    if _COMPLEX.match(head):
        warn(f"{name} is the alignment of a complex, so a record may join several chains")


def refuse_foreign_database(path: PathLike) -> None:
    """For a path that could not be read. It may be a database's prefix, or one of its files."""
    given = os.fspath(path)
    # A FASTA file often lends its name to a BLAST database, and must keep its own errors.
    prefix = _BLAST_PART.sub("", given)
    may_be_blast = prefix != given or not _is_file(given)
    if may_be_blast and any(_is_file(prefix + index) for index in _BLAST_INDEXES):
        raise _advice(given, "a BLAST", "blastdbcmd -db {} -entry all", prefix)
    if _is_diamond(file := given if _is_file(given) else f"{given}.dmnd"):
        raise _advice(given, "a DIAMOND", "diamond getseq -d {}", file)
    if _is_file(f"{(prefix := _MMSEQS_PART.sub('', given, count=1))}.dbtype"):
        raise _advice(given, "an MMseqs2", "mmseqs convert2fasta {} /dev/fd/1 -v 0", prefix)


def _is_file(name: str) -> bool:
    return os.path.isfile(name) and os.access(name, os.R_OK)  # noqa: PTH113  Path's may raise


def _is_diamond(name: str) -> bool:
    if not _is_file(name):
        return False
    with Path(name).open("rb") as file:
        return file.read(len(DIAMOND_MAGIC)) == DIAMOND_MAGIC


def _advice(given: str, kind: str, export: str, source: str) -> InputError:
    target = shlex.quote(f"./{Path(source).name.removesuffix('.dmnd')}.pmdb")
    line = f"{export.format(shlex.quote(source))} | pairmill makedb - -o {target}"
    return InputError(f"{given} is {kind} database; convert it once with: {line}")
