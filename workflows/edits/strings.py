"""The public functions on all pairs of strings."""

import os
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from typing import Unpack

import numpy as np

from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.errors import InputError, check_number
from pairmill.pipeline.options import RunOptions
from pairmill.pipeline.planning import split_count
from pairmill.pipeline.run import run
from pairmill.workflows.allocation import allocate
from pairmill.workflows.edits.job import FindNearest, MeasureDistances
from pairmill.workflows.edits.pairing import Texts, check_strings, from_object
from pairmill.workflows.edits.read import load
from pairmill.workflows.edits.text import check_size, encode_characters

COPY_THREADS = 16  # a card fills a tile faster than one thread can widen it into fresh memory
COPY_ENTRIES = 2**19


def cdist(a: Texts, b: Texts | None = None, **options: Unpack[RunOptions]) -> np.ndarray:
    """The Levenshtein distance from each string of `a` to each of `b` (or of `a`), as int32."""
    queries, targets, alphabet, longest = _encoded(a, b)
    shape = _count(queries), _count(targets)
    [matrix] = allocate(shape, [np.int32], "use nearest, or take the rows in parts")
    with ThreadPoolExecutor(COPY_THREADS) as pool:
        for tile, result in run(MeasureDistances(queries, targets, alphabet, longest), options):
            block = matrix[tile.rows.start : tile.rows.stop, tile.columns.start : tile.columns.stop]
            runs = split_count(len(block), COPY_ENTRIES / len(tile.columns))
            cuts = [rows.start for rows in runs[1:]]
            list(pool.map(np.copyto, np.split(block, cuts), np.split(result["distances"], cuts)))
    return matrix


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
    distances, indices = allocate((rows, int(k)), [np.int32, np.int64], "choose a smaller k")
    job = FindNearest(queries, targets, alphabet, longest, int(k) + itself)
    for tile, found in run(job, options):
        part = slice(tile.rows.start, tile.rows.stop)
        kept = _others(found["indices"], tile.rows) if itself else ...
        distances[part] = found["distances"][kept].reshape(-1, k)
        indices[part] = found["indices"][kept].reshape(-1, k)
    return distances, indices


def _others(indices: np.ndarray, rows: range) -> np.ndarray:
    """A mask that drops one neighbour from each row: the string itself."""
    others = indices != np.arange(rows.start, rows.stop)[:, None]
    others[others.all(axis=1), -1] = False  # earlier duplicates crowded it out
    return others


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
