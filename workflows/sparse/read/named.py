"""A matrix with the names that its file gives to its rows and columns."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from pairmill.pipeline.errors import InputError, first_few, warn

Names = list[str] | None


class Hints(NamedTuple):
    """What the command's options say of its files. Each applies to those that it can."""

    key: str | None = None
    id_column: str | None = None
    header: bool | None = None


NO_HINTS = Hints()


@dataclass(frozen=True)
class MatrixFile:
    name: str
    matrix: Any
    row_names: Names = None
    column_names: Names = None
    kind: Literal["svmlight", "anndata", "table", "other"] = "other"

    @property
    def is_svmlight(self) -> bool:
        return self.kind == "svmlight"


def cells_by_features(
    name: str, matrix: Any, cells: Names, features: Names, feature_types: Names
) -> MatrixFile:
    sides = zip((cells, features), matrix.shape, ("cells", "features"), strict=False)
    for names, count, what in sides:
        if names is not None and len(names) != count:
            raise InputError(f"{name} names {len(names):,} {what}, but its matrix has {count:,}")
    if len(types := Counter(feature_types or ())) > 1:
        listed = first_few([f"{count:,} {kind}" for kind, count in types.items()])
        warn(f"{name} has features of several types ({listed}), and all of them count")
    return MatrixFile(name, matrix, cells, features)
