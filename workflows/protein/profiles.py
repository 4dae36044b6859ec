"""Position-specific scores: from arrays, and from PSI-BLAST's ASCII files."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from pairmill.kernels.protein.model import TABLE_WIDTH, as_table
from pairmill.pipeline.errors import InputError
from pairmill.workflows.files.names import suffix_of
from pairmill.workflows.protein.substitution import columns_for, whole_scores

PROFILE_LETTERS = "ARNDCQEGHILKMFPSTWYVBZX*"
"""The columns of a profile: all of these, the first 23, or the first 20."""

STANDARD = 20
UNKNOWN_SCORE = -1  # for the other letters, where a profile has only 20 columns; BLAST's for X
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")  # wide scores run together: "-3-10"
_ROW = re.compile(r"\s*(\d{1,9})\s+([A-Za-z*])(.*)")


def profile_table(profiles: Any, lengths: np.ndarray) -> np.ndarray:
    """One table for all the queries, from a 3-D array or a 2-D array for each."""
    if isinstance(profiles, np.ndarray) and profiles.ndim == 2 and len(lengths) == 1:
        profiles = [profiles]
    if not isinstance(profiles, Sequence | np.ndarray) or len(profiles) != len(lengths):
        raise InputError(f"profiles must hold one array for each of the {len(lengths):,} queries")
    arrays = [np.asarray(profile) for profile in profiles]
    if not arrays:
        return np.empty((0, TABLE_WIDTH), np.int8)
    width = arrays[0].shape[-1] if arrays[0].ndim else 0
    if width not in (STANDARD, 23, 24):
        raise InputError(f"profile 0 has {width} columns; give 20, 23 or 24 of {PROFILE_LETTERS}")
    for index, (array, length) in enumerate(zip(arrays, lengths.tolist(), strict=True)):
        if array.shape != (length, width):
            raise InputError(f"profile {index} has shape {array.shape}; expected {(length, width)}")
    scores, letters = whole_scores(np.concatenate(arrays), "profiles"), PROFILE_LETTERS[:width]
    if width == STANDARD:
        scores, letters = (
            np.pad(scores, ((0, 0), (0, 1)), constant_values=UNKNOWN_SCORE),
            letters + "X",
        )
    return as_table(scores[:, columns_for(letters)])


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
