"""A caller's choice of scoring and of hits, checked before any sequence is read."""

from dataclasses import dataclass

import numpy as np

from pairmill.kernels.protein.filter_rule import why_unfilterable
from pairmill.kernels.protein.model import Mode, Scoring
from pairmill.pipeline.errors import InputError, check_choice, check_number
from pairmill.workflows.files.names import PathLike
from pairmill.workflows.protein.substitution import LARGEST_SCORE, constant_matrix, load_matrix

MODES = {"local": Mode.LOCAL, "global": Mode.GLOBAL, "semi-global": Mode.SEMI_GLOBAL}
SCORE_LIMIT = 2**30


@dataclass(frozen=True)
class Filters:
    """The arguments of `search` that choose hits."""

    top: int = 10
    evalue: float | None = None
    min_score: int | None = None
    min_identity: float | None = None
    min_coverage: float | None = None
    fast: bool = False

    def __post_init__(self) -> None:
        check_number("top", self.top, 0)
        if not isinstance(self.fast, bool | np.bool_):
            raise InputError(f"fast must be True or False, not {self.fast!r}")
        if self.evalue is not None:
            check_number("evalue", self.evalue, 1e-300, whole=False)
        if self.min_score is not None:
            check_number("min score", self.min_score, -SCORE_LIMIT, SCORE_LIMIT)
        for name, percent in (("identity", self.min_identity), ("coverage", self.min_coverage)):
            if percent is not None:
                check_number(f"min {name}, in per cent,", percent, 0, 100, whole=False)

    def check_for(self, scheme: "Scheme") -> None:
        if self.fast and (cause := why_unfilterable(scheme.scoring())):
            raise InputError(f"a fast search needs the local mode: {cause}")

    @property
    def need_alignments(self) -> bool:
        return bool(self.min_identity or self.min_coverage)


@dataclass(frozen=True)
class Scheme:
    """The arguments that say how to score."""

    mode: str
    matrix: PathLike | None
    match: int | None
    mismatch: int | None
    gap_open: int
    gap_extend: int
    db_size: int | None = None

    def __post_init__(self) -> None:
        check_choice("mode", self.mode, MODES)
        check_number("the gap open cost", self.gap_open, 0, LARGEST_SCORE)
        check_number("the gap extend cost", self.gap_extend, 0, LARGEST_SCORE)
        if self.db_size is not None:
            check_number("db size", self.db_size, 1, 10**18)

    def scoring(self) -> Scoring:
        matrix = _matrix(self.matrix, self.match, self.mismatch)
        return Scoring(matrix, int(self.gap_open), int(self.gap_extend), MODES[self.mode])


def _matrix(matrix: PathLike | None, match: int | None, mismatch: int | None) -> np.ndarray:
    if match is None and mismatch is None:
        return load_matrix("BLOSUM62" if matrix is None else matrix)
    if matrix is not None:
        raise InputError("give a matrix, or match and mismatch, not both")
    if match is None or mismatch is None:
        raise InputError("match and mismatch go together; give both")
    check_number("match", match, 0, LARGEST_SCORE)
    check_number(
        "mismatch, a score and not a penalty,", mismatch, -LARGEST_SCORE, max(match - 1, 0)
    )
    return constant_matrix(match, mismatch)
