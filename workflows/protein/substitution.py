"""Substitution matrices: by name, from an NCBI-format file, or from match and mismatch."""

import functools
import os
from pathlib import Path

import numpy as np

from pairmill.kernels.protein.model import LETTERS, as_table
from pairmill.pipeline.errors import InputError
from pairmill.workflows.files.names import PathLike, name_of
from pairmill.workflows.files.reading import read_text

LARGEST_SCORE = 32767
MOST_MATRIX_BYTES = 2**20
STAND_INS = {"U": "C", "O": "K"}  # selenocysteine and pyrrolysine
BLAST_GAP_COSTS = {  # BLAST's matrices, and its default costs of opening and extending with each
    "BLOSUM45": (14, 2),
    "BLOSUM50": (13, 2),
    "BLOSUM62": (11, 1),
    "BLOSUM80": (10, 1),
    "BLOSUM90": (10, 1),
    "PAM30": (9, 1),
    "PAM70": (10, 1),
    "PAM250": (14, 2),
}


def whole_scores(scores: np.ndarray, name: str) -> np.ndarray:
    """As int16, or an error."""
    if scores.dtype.kind not in "iuf" or (scores.dtype.kind == "f" and (scores % 1 != 0).any()):
        raise InputError(f"{name}: scores must be whole numbers")
    if scores.size and max(-int(scores.min()), int(scores.max())) > LARGEST_SCORE:
        raise InputError(f"{name}: scores must lie within ±{LARGEST_SCORE:,}")
    return scores.astype(np.int16)


def columns_for(alphabet: str) -> list[int]:
    """For each of `LETTERS`, its place in `alphabet`, else its stand-in's, else X's."""
    return [
        next(alphabet.index(x) for x in (letter, STAND_INS.get(letter, "X"), "X") if x in alphabet)
        for letter in LETTERS
    ]


def _table(alphabet: str, scores: np.ndarray) -> np.ndarray:
    if "X" not in alphabet:
        alphabet, scores = alphabet + "X", np.pad(scores, (0, 1), constant_values=scores.min())
    places = columns_for(alphabet)
    return as_table(scores[np.ix_(places, places)])


@functools.lru_cache
def constant_matrix(match: int, mismatch: int) -> np.ndarray:
    scores = np.where(np.eye(len(LETTERS), dtype=bool), float(match), float(mismatch))
    return as_table(whole_scores(scores, "match and mismatch"))


def load_matrix(matrix: PathLike) -> np.ndarray:
    """A matrix by its name, in any letter case, or else from a file."""
    if isinstance(matrix, str) and matrix.upper() in _names():
        return named_matrix(matrix.upper())
    if not os.path.lexists(matrix):
        choices = ", ".join(_names())
        raise InputError(f"unknown matrix {os.fspath(matrix)!r}; give a file, or one of {choices}")
    return _read_matrix(matrix)


@functools.cache
def _names() -> list[str]:
    from scoring_matrices import ScoringMatrix

    names = [
        n for n in ScoringMatrix.BUILTIN_MATRICES if n.rstrip("0123456789") in ("BLOSUM", "PAM")
    ]
    names.remove("PAM1")  # some of its scores are infinite
    return sorted(names, key=lambda name: (name[0], len(name), name))


@functools.cache
def named_matrix(name: str) -> np.ndarray:
    from scoring_matrices import ScoringMatrix

    if name == "BLOSUM80":
        return _read_matrix(Path(__file__).with_name("blosum80.tsv"))
    matrix = ScoringMatrix.from_name(name)
    return _table(matrix.alphabet, whole_scores(np.array(list(matrix)), name))


def blast_matrix(name: str) -> np.ndarray:
    """One of `BLAST_GAP_COSTS` as BLAST scores it: its own B, J, Z, X and `*`, and O as X."""
    lines = Path(__file__).with_name("ambiguous.tsv").read_text().splitlines()
    (_, _, *letters), *rows = (line.split() for line in lines if not line.startswith("#"))
    known = [LETTERS.index(letter) for letter in letters]
    scores = named_matrix(name)[np.ix_(known, known)]
    for matrix, letter, *values in rows:
        if matrix == name:
            at = letters.index(letter)
            scores[at] = scores[:, at] = [int(value) for value in values]
    places = columns_for("".join(letters))
    places[LETTERS.index("O")] = letters.index("X")
    return as_table(scores[np.ix_(places, places)])


def _read_matrix(path: PathLike) -> np.ndarray:
    """A line of letters, then a row for each: the query's letter and its scores."""
    name = name_of(path)
    text = read_text(path, MOST_MATRIX_BYTES).upper()
    lines = [
        (f"{name}, line {number}", words)
        for number, line in enumerate(text.split("\n"), start=1)
        if (words := line.partition("#")[0].split())
    ]
    if not lines:
        raise InputError(f"{name}: the file holds no matrix")
    place, letters = lines[0]
    if not set(letters) <= set(LETTERS) or len(set(letters)) < len(letters):
        raise InputError(f"{place}: expected the matrix's letters, each once")
    rows: dict[str, np.ndarray] = {}
    for place, (letter, *values) in lines[1:]:
        if letter not in letters or letter in rows:
            raise InputError(f"{place}: a row for {letter!r} is not expected here")
        if len(values) != len(letters):
            raise InputError(f"{place}: {len(values)} scores for {len(letters)} letters")
        try:
            numbers = np.array([int(value) for value in values], float)
        except (ValueError, OverflowError):
            raise InputError(f"{place}: scores must be whole numbers") from None
        rows[letter] = whole_scores(numbers, place)
    if missing := [letter for letter in letters if letter not in rows]:
        raise InputError(f"{name}: cut short: no row for {', '.join(missing)}")
    return _table("".join(letters), np.array([rows[letter] for letter in letters]))
