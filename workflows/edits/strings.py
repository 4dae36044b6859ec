"""The public functions on all pairs of strings."""

import os
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from typing import Unpack

import numpy as np
import psutil

from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.errors import InputError
from pairmill.pipeline.options import RunOptions
from pairmill.pipeline.planning import split_count
from pairmill.pipeline.run import concatenate, run
from pairmill.workflows.edits.job import FindNearest, MeasureDistances
from pairmill.workflows.edits.pairing import Texts, check_strings, from_object
from pairmill.workflows.edits.readers import load
from pairmill.workflows.edits.text import check_size, encode_characters

COPY_THREADS = 16  # a card fills a tile faster than one thread can widen it into fresh memory
COPY_ENTRIES = 2**19


def cdist(a: Texts, b: Texts | None = None, **options: Unpack[RunOptions]) -> np.ndarray:
    """The Levenshtein distance from each string of `a` to each of `b` (or of `a`), as int32."""
    queries, targets, alphabet, longest = _encoded(a, b)
    shape = _count(queries), _count(targets)
    _check_fits(shape, 4, "; use nearest, or take the rows in parts")
    matrix = np.empty(shape, np.int32)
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
    if isinstance(k, bool) or not isinstance(k, int | np.integer) or k < 1:
        raise InputError(f"k is {k!r}; it must be an integer, 1 or more")
    if rows and k > available:
        raise InputError(f"k is {k:,}, but there are only {available:,} strings to choose from")
    _check_fits((rows, k), 12, "; choose a smaller k")
    job = FindNearest(queries, targets, alphabet, longest, int(k) + itself)
    found = concatenate(run(job, options))
    if not found:
        return np.empty((0, k), np.int32), np.empty((0, k), np.int64)
    if not itself:
        return found["distances"], found["indices"]
    others = found["indices"] != np.arange(rows)[:, None]
    others[others.all(axis=1), -1] = False  # earlier duplicates crowded the string itself out
    return found["distances"][others].reshape(rows, k), found["indices"][others].reshape(rows, k)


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


def _check_fits(shape: tuple[int, int], entry_bytes: int, advice: str) -> None:
    needed, memory = shape[0] * int(shape[1]) * entry_bytes, psutil.virtual_memory().total
    if needed > memory:
        raise InputError(
            f"a result of {shape[0]:,} × {shape[1]:,} needs {needed / 1e9:,.0f} GB, "
            f"and this machine has {memory / 1e9:,.0f}{advice}"
        )
