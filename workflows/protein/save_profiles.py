"""Saving the profiles of an iterated search: as a prepared database, or as PSI-BLAST's text."""

import re
from collections.abc import Iterator

import numpy as np

from pairmill.kernels.protein.adjustment import AMINO_CODES, BACKGROUND
from pairmill.kernels.protein.model import LETTERS, NARROW_SCORES
from pairmill.workflows.files.names import PathLike, suffix_of
from pairmill.workflows.files.output import check_format, open_compressing
from pairmill.workflows.files.streams import is_stream
from pairmill.workflows.protein import makedb
from pairmill.workflows.protein.learning import Learner
from pairmill.workflows.protein.profiles import PROFILE_LETTERS, STANDARD
from pairmill.workflows.protein.read.pssm import CAPTION, SUFFIX
from pairmill.workflows.protein.sequences import Sequences
from pairmill.workflows.protein.settings import Rounds

_CAPTION = (
    f"{CAPTION} scoring matrix computed, weighted observed percentages rounded down, "
    "information per position, and relative weight of gapless real matches to pseudocounts"
)
_CODES = [LETTERS.index(letter) for letter in PROFILE_LETTERS[:STANDARD]]
_COLUMNS = [list(AMINO_CODES).index(code) for code in _CODES]
_HEADER = " " * 9 + "".join(f"{letter:>4}" for letter in PROFILE_LETTERS[:STANDARD] * 2)
_ROW = "%5d %s  " + " %3d" * STANDARD + " " + "%4d" * STANDARD + "  %.2f %.2f"


def _is_text(rounds: Rounds) -> bool:
    path = rounds.profiles_out or ""
    return rounds.as_psiblast or suffix_of(path) in (SUFFIX, ".txt") or is_stream(path)


def check_profiles_out(rounds: Rounds, queries: Sequences) -> None:
    if rounds.profiles_out is not None and not _is_text(rounds):
        check_format(rounds.profiles_out, [SUFFIX, ".pmdb"])
        makedb.check_target(rounds.profiles_out, [file.path for file in queries.data.mapped])


def save_profiles(path: PathLike, rounds: Rounds, queries: Sequences, learner: Learner) -> None:
    queries = queries.with_table(learner.table)
    if _is_text(rounds):
        _save_text(path, queries, learner, is_titled=len(queries) > 1 or not rounds.as_psiblast)
    else:
        makedb.save(queries, path)


def _save_text(path: PathLike, queries: Sequences, learner: Learner, is_titled: bool) -> None:
    """A title takes the place of the blank line with which PSI-BLAST's file starts."""
    with open_compressing(path) as file:
        for query in range(len(queries)):
            title = queries.labels.titles_at(np.array([query]))[0].as_py()
            first = ">" + re.sub(r"[\r\n]", " ", title) if is_titled else ""
            lines = first, _CAPTION, _HEADER, *_rows(queries, query, learner), *_foot(learner)
            file.write("".join(f"{line}\n" for line in lines).encode())


def _rows(queries: Sequences, query: int, learner: Learner) -> Iterator[str]:
    rows = slice(*queries.data["offsets"][query : query + 2])
    scores = queries.data["profile"][rows][:, _CODES]
    odds = np.exp(learner.ungapped["lambda"] * scores.clip(NARROW_SCORES[0], NARROW_SCORES[-1]))
    odds /= odds @ BACKGROUND[_COLUMNS, None]
    bits = np.abs(odds * np.log2(odds) @ BACKGROUND[_COLUMNS])
    numbers = np.hstack([scores, learner.built.percentages[rows][:, _COLUMNS]]).tolist()
    figures = zip(bits.tolist(), learner.built.evidence[rows].tolist(), strict=True)
    lines = zip(queries.residues[query], numbers, figures, strict=True)
    for place, (code, row, pair) in enumerate(lines, start=1):
        yield _ROW % (place, LETTERS[code], *row, *pair)


def _foot(learner: Learner) -> Iterator[str]:
    yield from ("", f"{'K':>23}{'Lambda':>15}")
    gapped, ungapped = learner.statistics, learner.ungapped
    for kind in ("Standard", "PSI"):
        yield f"{kind + ' Ungapped':<21}{ungapped['K']:.4f}     {ungapped['lambda']:.4f}"
        yield f"{kind + ' Gapped':<21}{gapped.k:.4f}     {gapped.lambda_:.4f}"
