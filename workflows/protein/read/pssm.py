"""Reading PSI-BLAST's ASCII files of position-specific scores."""

import re

import numpy as np

from pairmill.pipeline.errors import InputError
from pairmill.workflows.files.names import suffix_of
from pairmill.workflows.protein.profiles import PROFILE_LETTERS, STANDARD
from pairmill.workflows.protein.substitution import whole_scores

_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")  # wide scores run together: "-3-10"
_ROW = re.compile(r"\s*(\d{1,9})\s+([A-Za-z*])(.*)")


def is_pssm(name: str, head: bytes) -> bool:
    """By its title, since the files have no customary extension; a bare ".pssm" counts too."""
    return head.lstrip().startswith(b"Last position-specific") or suffix_of(name) == ".pssm"


def read_pssm(name: str, text: str) -> tuple[str, np.ndarray]:
    """The query's residues and its 20-column profile, from `psiblast -out_ascii_pssm`."""
    lines = list(enumerate(text.split("\n"), start=1))
    standard = sorted(PROFILE_LETTERS[:STANDARD])
    header = next((n for n, line in lines if sorted(line.split()[:STANDARD]) == standard), None)
    if header is None:
        raise InputError(f"{name}: not a PSI-BLAST ASCII PSSM: no line lists the 20 amino acids")
    words = lines[header - 1][1].split()

    residues, rows = "", list[list[str]]()
    for number, line in lines[header:]:
        if not line.strip():
            continue
        if line.split() == ["K", "Lambda"] and rows:
            order = [words.index(letter) for letter in PROFILE_LETTERS[:STANDARD]]
            return residues, whole_scores(np.array(rows, float)[:, order], name)
        row = _ROW.fullmatch(line)
        if row is None or int(row[1]) != len(rows) + 1:
            raise InputError(f"{name}, line {number}: expected position {len(rows) + 1}")
        values = _NUMBER.findall(row[3])
        if len(values) < len(words) or _NUMBER.sub("", row[3]).replace("inf", "").strip():
            raise InputError(f"{name}, line {number}: the row is cut short or is not all numbers")
        residues += row[2]
        rows.append(values[:STANDARD])
    place = f"{name}, line {len(lines)}"
    raise InputError(f"{place}: cut short after position {len(rows)}: no 'K Lambda' table follows")
