"""A caller's choice of scoring and of hits, checked before any sequence is read."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from pairmill.kernels.protein.filter_rule import why_unfilterable
from pairmill.kernels.protein.model import LETTERS, TABLE_WIDTH, Mode, Scoring
from pairmill.pipeline.errors import InputError, check_choice, check_number, warn
from pairmill.workflows.files.names import PathLike
from pairmill.workflows.protein.substitution import LARGEST_SCORE, constant_matrix, load_matrix

MODES = {"local": Mode.LOCAL, "global": Mode.GLOBAL, "semi-global": Mode.SEMI_GLOBAL}
SCORE_LIMIT = 2**30


def check_switches(settings: Any) -> None:
    for name in (field.name for field in fields(settings) if field.type is bool):
        if not isinstance(value := getattr(settings, name), bool | np.bool_):
            raise InputError(f"{name} must be True or False, not {value!r}")


@dataclass(frozen=True)
class Filters:
    """The arguments of `search` that choose hits."""

    top: int = 10
    evalue: float | None = None
    min_score: int | None = None
    min_identity: float | None = None
    min_coverage: float | None = None
    fast: bool = False
    min_target_coverage: float | None = None
    fill_top: bool = False
    max_hsps: int = 1
    no_self: bool = False

    def __post_init__(self) -> None:
        check_switches(self)
        check_number("top", self.top, 0)
        check_number("max hsps", self.max_hsps, 0)
        if self.evalue is not None:
            check_number("evalue", self.evalue, 1e-300, whole=False)
        if self.min_score is not None:
            check_number("min score", self.min_score, -SCORE_LIMIT, SCORE_LIMIT)
        for name in ("min_identity", "min_coverage", "min_target_coverage"):
            if (percent := getattr(self, name)) is not None:
                check_per_cent(name.replace("_", " "), percent)

    def check_for(self, scheme: "Scheme") -> None:
        if self.fast and (cause := why_unfilterable(scheme.scoring())):
            raise InputError(f"a fast search needs the local mode: {cause}")

    @property
    def need_alignments(self) -> bool:
        return bool(self.min_identity or self.min_coverage or self.min_target_coverage)


@dataclass(frozen=True)
class Rounds:
    """The arguments of `search` that iterate it. With 0 `iterations`, it goes on while it gains."""

    iterations: int = 1
    inclusion_evalue: float = 0.001
    profiles_out: PathLike | None = None
    after_last: bool = False
    """Whether the saved profiles take in the reported hits too. After one round they must."""
    as_psiblast: bool = False
    """Whether they are saved as text whatever the file's name, and a single one without a title."""

    def __post_init__(self) -> None:
        check_number("iterations", self.iterations, 0)
        check_number("inclusion evalue", self.inclusion_evalue, 1e-300, whole=False)

    @property
    def builds_profiles(self) -> bool:
        return self.iterations != 1 or self.profiles_out is not None

    def check_for(self, scheme: "Scheme") -> None:
        if self.builds_profiles and scheme.translate:
            raise InputError("profiles are built for proteins, not for the six frames of DNA")


def check_per_cent(name: str, value: float) -> None:
    check_number(f"{name}, in per cent,", value, 0, 100, whole=False)
    if 0 < value <= 1:
        warn(f"{name} is in per cent, so {value:g} keeps nearly all; did you mean {100 * value:g}?")


@dataclass(frozen=True)
class Scheme:
    """The arguments that say how to score. `matrix` may be a table from `as_table`."""

    mode: str
    matrix: PathLike | np.ndarray | None
    match: int | None
    mismatch: int | None
    gap_open: int
    gap_extend: int
    db_size: int | None = None
    adjust: bool = False
    mask: bool = False
    mask_lowercase: bool = False
    translate: bool = False
    genetic_code: int = 1

    def __post_init__(self) -> None:
        check_switches(self)
        check_number("genetic code", self.genetic_code, 1)
        if self.genetic_code != 1 and not self.translate:
            raise InputError("a genetic code is for DNA queries; add --translate (translate=True)")
        check_choice("mode", self.mode, MODES)
        check_number("the gap open cost", self.gap_open, 0, LARGEST_SCORE)
        check_number("the gap extend cost", self.gap_extend, 0, LARGEST_SCORE)
        if self.db_size is not None:
            check_number("db size", self.db_size, 1, 10**18)

    def scoring(self) -> Scoring:
        matrix = _matrix(self.matrix, self.match, self.mismatch)
        return Scoring(matrix, int(self.gap_open), int(self.gap_extend), MODES[self.mode])


USUAL_SCHEME = Scheme("local", None, None, None, gap_open=11, gap_extend=1)


def _matrix(
    matrix: PathLike | np.ndarray | None, match: int | None, mismatch: int | None
) -> np.ndarray:
    if match is None and mismatch is None:
        if isinstance(matrix, np.ndarray):
            if matrix.shape != (len(LETTERS), TABLE_WIDTH):
                raise InputError("matrix must be a name or a file, not an array")
            return matrix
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
