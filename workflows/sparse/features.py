"""Columns that have names: pairing those of two matrices, and noticing ones that are no feature."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse

from pairmill.kernels.sparse.layouts import Csr
from pairmill.pipeline.errors import InputError, first_few, warn
from pairmill.workflows.sparse.matrices import Matrix

ColumnNames = list[Any] | None

_NUMBERING = re.compile(r"(column_)?\d+")  # what pandas, Polars and AnnData put for no name
_ROW_LABEL = re.compile(r"Unnamed: 0|__index_level_\d+__|(?i:index|id)|")


def column_names_of(frame: Any, name: str) -> ColumnNames:
    """A data frame's column labels. Other matrices have none."""
    own = "column_names" if hasattr(type(frame), "column_names") else "columns"  # Arrow's
    if not hasattr(frame, own):
        return None
    labels = list(getattr(frame, own))
    if labels and (label := _row_label(labels)) is not None:
        warn(f"{name}: the column {label!r} counts as a feature; drop it if it labels the rows")
    return labels


def _row_label(labels: list[Any]) -> str | None:
    """Only at either end, where exports put it: "index" amid a vocabulary is a word."""
    ends = (str(labels[0]), str(labels[-1]))
    return next(filter(_ROW_LABEL.fullmatch, ends), None)


def in_order_of(x: Matrix, y: Matrix, ours: ColumnNames, theirs: ColumnNames) -> Matrix:
    """`y`, with its columns in `x`'s order if they have the same names."""
    if not ours or not theirs or ours == theirs:
        return y
    places = {label: at for at, label in enumerate(ours)}
    if len(places) == len(ours) and places.keys() == set(theirs):
        return _moved(y, np.array([places[label] for label in theirs], np.int32))
    if any(all(_NUMBERING.fullmatch(str(label)) for label in side) for side in (ours, theirs)):
        return y
    at = next(at for at in range(len(ours)) if ours[at] != theirs[at])
    difference = f"column {at} is {ours[at]} in {x.name}, but {theirs[at]} in {y.name}"
    # Renaming, as from ids to symbols, leaves the names that remain where they were.
    stayed = [ours[at] == label for at, label in enumerate(theirs) if label in places]
    if 2 * sum(stayed) < len(stayed):
        only = [label for label in theirs if label not in places]
        cause = f"{x.name} lacks {first_few(only)}" if only else "some names are repeated"
        raise InputError(f"{difference}, and {cause}; give both the same columns")
    warn(f"{difference}; columns are matched by position")
    return y


def _moved(matrix: Matrix, places: np.ndarray) -> Matrix:
    offsets, columns, values = matrix.csr
    moved = scipy.sparse.csr_array((values.copy(), places[columns], offsets), matrix.shape)
    moved.sort_indices()
    return replace(matrix, csr=Csr(offsets, moved.indices.astype(np.int32, copy=False), moved.data))
