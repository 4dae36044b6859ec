"""The public functions on all pairs of strings."""

import os
import unicodedata
from itertools import starmap
from typing import Unpack

import numpy as np

from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.errors import InputError, check_number
from pairmill.pipeline.job import Result
from pairmill.pipeline.options import RunOptions
from pairmill.pipeline.planning import Tile
from pairmill.pipeline.run import run
from pairmill.workflows.allocation import filled
from pairmill.workflows.chunks import takes_dask
from pairmill.workflows.edits.gathering import Texts, from_object
from pairmill.workflows.edits.job import FindNearest, MeasureDistances
from pairmill.workflows.edits.pairing import check_strings
from pairmill.workflows.edits.read import load
from pairmill.workflows.edits.text import check_size, encode_characters


@takes_dask()
def cdist(a: Texts, b: Texts | None = None, **options: Unpack[RunOptions]) -> np.ndarray:
    """The Levenshtein distance from each string of `a` to each of `b` (or of `a`), as int32."""
    queries, targets, alphabet, longest = _encoded(a, b)
    shape = _count(queries), _count(targets)
    tiles = run(MeasureDistances(queries, targets, alphabet, longest), options)
    advice = "use nearest, or take the rows in parts"
    return filled(tiles, shape, {"distances": np.int32}, advice)[0]


@takes_dask()
def nearest(
    a: Texts, b: Texts | None = None, *, k: int = 1, **options: Unpack[RunOptions]
) -> tuple[np.ndarray, np.ndarray]:
    """The int32 distances and int64 indices of the k nearest strings of `b`, for each of `a`.

    Nearest come first, and ties go to the lower index. Without `b`, the strings of `a` are
    searched, and each leaves out itself.
    """
    queries, targets, alphabet, longest = _encoded(a, b)
    rows, itself = _count(queries), int(b is None)
    available = max(_count(targets) - itself, 0)
    check_number("k", k, 1)
    if rows and k > available:
        raise InputError(f"k is {k:,}, but there are only {available:,} strings to choose from")
    tiles = run(FindNearest(queries, targets, alphabet, longest, int(k) + itself), options)
    results = starmap(_without_itself, tiles) if itself else tiles
    types = {"distances": np.int32, "indices": np.int64}
    distances, indices = filled(results, (rows, int(k)), types, "choose a smaller k")
    return distances, indices


def _without_itself(tile: Tile, found: Result) -> tuple[Tile, Result]:
    """Drop one neighbour from each row: the string itself."""
    others = found["indices"] != np.arange(tile.rows.start, tile.rows.stop)[:, None]
    others[others.all(axis=1), -1] = False  # earlier duplicates crowded it out
    return tile, {name: array[others].reshape(len(others), -1) for name, array in found.items()}


def _encoded(a: Texts, b: Texts | None) -> tuple[Dataset, Dataset, int, int]:
    """Queries, targets, the number of distinct characters and the longest string's length."""
    given = {"a": a} if b is None else {"a": a, "b": b}
    encoded = encode_characters([_strings(name, side) for name, side in given.items()])
    for name, group in zip(given, encoded.groups, strict=True):
        check_size(f"{name}: string", group, range(len(group)), "character")
    sides = [Dataset(values=group.values, offsets=group.offsets) for group in encoded.groups]
    longest = max(int(group.lengths.max(initial=0)) for group in encoded.groups)
    return sides[0], sides[-1], len(encoded.vocabulary), longest


def _strings(name: str, given: Texts) -> list[str]:
    texts = load(given).lines if isinstance(given, os.PathLike) else from_object(name, given).texts
    check_strings(name, texts, range(len(texts)))
    return [unicodedata.normalize("NFC", text) for text in texts]


def _count(side: Dataset) -> int:
    return len(side["offsets"]) - 1
