"""Reading PSI-BLAST's ASCII files of position-specific scores. A file may hold several."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pairmill.pipeline.errors import InputError
from pairmill.workflows.files.names import stem_of, suffix_of
from pairmill.workflows.protein.labels import Naming
from pairmill.workflows.protein.profiles import PROFILE_LETTERS, STANDARD
from pairmill.workflows.protein.read.strings import encoded
from pairmill.workflows.protein.residues import Records
from pairmill.workflows.protein.substitution import whole_scores

SUFFIX = ".pssm"
CAPTION = "Last position-specific"

_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")  # wide scores run together: "-3-10"
_ROW = re.compile(r"\s*(\d{1,9})\s+([A-Za-z*])(.*)")
_START = re.compile(rb"\s*(>.*\s+)?" + CAPTION.encode())
_AMINO_ACIDS = sorted(PROFILE_LETTERS[:STANDARD])

_Lines = Iterator[tuple[int, str]]


class _Pssm(NamedTuple):
    title: str | None
    residues: str
    scores: np.ndarray


def is_pssm(name: str, head: bytes) -> bool:
    """By its caption, since the files have no customary extension; a bare ".pssm" counts too."""
    return bool(_START.match(head)) or suffix_of(name) == SUFFIX


def read_pssm(name: str, text: str) -> Records:
    """From `psiblast -out_ascii_pssm`. A line like FASTA's may give each matrix a title."""
    found = list(_matrices(name, enumerate(text.split("\n"), start=1)))
    if not found:
        raise InputError(f"{name}: not a PSI-BLAST ASCII PSSM: no line lists the 20 amino acids")
    given, residues, profiles = zip(*found, strict=True)
    stem, is_alone = stem_of(name), len(found) == 1
    titles = [
        (stem if is_alone else f"{stem}_{number}") if title is None else title
        for number, title in enumerate(given, start=1)
    ]
    naming = Naming.WHOLE_TITLE if set(given) == {None} else Naming.FIRST_WORD
    return replace(encoded(name, list(residues), titles, naming), profiles=profiles)


def _matrices(name: str, lines: _Lines) -> Iterator[_Pssm]:
    title, pending, has_matrix = None, None, False
    for number, line in lines:
        if sorted((words := line.split())[:STANDARD]) == _AMINO_ACIDS:
            yield _Pssm(title, *_rows(name, words, lines, number))
            title, pending, has_matrix = None, None, True
        elif line.startswith(">") and title is None:
            title, pending = line[1:].strip(), number
        elif has_matrix and (line.startswith((">", CAPTION)) or _ROW.fullmatch(line)):
            pending = pending or number
            if not line.startswith(CAPTION):
                break
    if pending and has_matrix:
        raise InputError(f"{name}, line {pending}: no line lists the amino acids of this matrix")


def _rows(name: str, letters: list[str], lines: _Lines, number: int) -> tuple[str, np.ndarray]:
    """The residues and the scores under the line `number`, which has `letters`."""
    residues, rows = list[str](), list[list[str]]()
    for number, line in lines:
        if not line.strip():
            continue
        if line.split() == ["K", "Lambda"]:
            order = [letters.index(letter) for letter in PROFILE_LETTERS[:STANDARD]]
            scores = np.array(rows, float).reshape(-1, STANDARD)[:, order]
            return "".join(residues), whole_scores(scores, name)
        row = _ROW.fullmatch(line)
        if row is None or int(row[1]) != len(rows) + 1:
            raise InputError(f"{name}, line {number}: expected position {len(rows) + 1}")
        values = _NUMBER.findall(row[3])
        if len(values) < len(letters) or _NUMBER.sub("", row[3]).replace("inf", "").strip():
            raise InputError(f"{name}, line {number}: the row is cut short or is not all numbers")
        residues.append(row[2])
        rows.append(values[:STANDARD])
    place = f"{name}, line {number}"
    raise InputError(f"{place}: cut short after position {len(rows)}: no 'K Lambda' table follows")
