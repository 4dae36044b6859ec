"""Checking the part of a prepared database that is about to be used, since opening reads none.

The kernels trust their codes and offsets. A letter that has turned into another goes unnoticed.
"""

import numpy as np

from pairmill.kernels.protein.model import LETTERS, NARROW_SCORES
from pairmill.kernels.ragged import Ragged
from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.errors import InputError
from pairmill.workflows.files.threads import parsed_in_order

PIECE_BYTES = 2**24  # for a thread, whose time goes into mapping the pages


def damaged(data: Dataset, cause: str) -> InputError:
    return InputError(f"{data.paths[0]} is damaged: {cause}; prepare it again")


def check_sequences(data: Dataset, items: range) -> None:
    """`data` holds `codes`, `offsets` and `lengths`. Those made by this process pass unread."""
    if data.digests:
        offsets = data["offsets"][items.start : items.stop + 1]
        _check_spans(data, offsets[:-1], offsets[1:], data["lengths"][items.start : items.stop])
        _check_codes(data, data["codes"][offsets[0] : offsets[-1]])
        if "profile" in data.names:
            _check_profile(data, data["profile"][offsets[0] : offsets[-1]])


def take_sequences(data: Dataset, indices: np.ndarray) -> Ragged:
    """A checked copy."""
    offsets = data["offsets"]
    _check_spans(data, offsets[indices], offsets[indices + 1], data["lengths"][indices])
    taken = Ragged(data["codes"], offsets).take(indices)
    _check_codes(data, taken.values)
    return taken


def _check_spans(data: Dataset, starts: np.ndarray, ends: np.ndarray, lengths: np.ndarray) -> None:
    inside = (starts >= 0) & (starts <= ends) & (ends <= len(data["codes"]))
    if not np.all(inside & (ends - starts == lengths)):
        raise damaged(data, "a sequence's place and its length disagree")


def _check_codes(data: Dataset, codes: np.ndarray) -> None:
    pieces = [codes[start : start + PIECE_BYTES] for start in range(0, len(codes), PIECE_BYTES)]
    each = parsed_in_order if len(pieces) > 1 else map
    if max(each(np.max, pieces), default=0) >= len(LETTERS):
        raise damaged(data, "it holds a code that is no residue's")


def _check_profile(data: Dataset, rows: np.ndarray) -> None:
    extremes = int(rows.min(initial=0)), int(rows.max(initial=0))
    fits = rows.itemsize > 1 or all(score in NARROW_SCORES for score in extremes)
    if not fits or rows[:, len(LETTERS) :].any():
        raise damaged(data, "its profile holds a score that cannot be there")
