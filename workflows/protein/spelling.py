"""An alignment's path as text, in four notations."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pairmill.kernels.protein.model import Step
from pairmill.kernels.ragged import offsets_of, positions_in
from pairmill.workflows.files.arrow import number_array, string_array, text_array, text_bytes
from pairmill.workflows.protein.found import Found

CIGAR_LETTERS = "MID"


def cigar(found: Found) -> pa.Array:
    steps, offsets = found["steps"], found.path_offsets
    edges = _edges(steps[1:] != steps[:-1], offsets)
    kinds = np.diff(edges) * len(Step) + steps[edges[:-1]]  # few, so each is spelt once
    occurs = np.bincount(kinds) > 0
    counts, letters = np.divmod(np.flatnonzero(occurs), len(Step))
    words = string_array(f"{n}{CIGAR_LETTERS[at]}" for n, at in zip(counts, letters, strict=True))
    return _joined(words.take(number_array(occurs.cumsum()[kinds] - 1)), edges, offsets)


def btop(found: Found) -> pa.Array:
    """BLAST's: the length of each run of equal letters, and both letters wherever they differ."""
    letters = np.column_stack([found.letters("query"), found.letters("target")])
    is_equal = letters[:, 0] == letters[:, 1]
    edges = _edges(~(is_equal[1:] & is_equal[:-1]), found.path_offsets)
    pairs = text_array(letters[edges[:-1]].reshape(-1), 2 * np.arange(len(edges)))
    runs = number_array(np.diff(edges), missing=~is_equal[edges[:-1]]).cast(pa.large_string())
    return _joined(pc.coalesce(runs, pairs), edges, found.path_offsets)


def midline(found: Found) -> pa.Array:
    """The letter where both agree, "+" where they score above 0, otherwise a space."""
    letters, marks = found.letters("query"), np.where(found.is_positive(), ord("+"), ord(" "))
    line = np.where(letters == found.letters("target"), letters, marks).astype(np.uint8)
    return text_array(line, found.path_offsets)


def a3m(found: Found) -> pa.Array:
    """The target's letter or "-" for each residue of the whole query, and insertions in lower case.

    A stop counts as X where it is inserted, since it has no lower case.
    """
    letters, is_inserted = found.letters("target"), found["steps"] == Step.TARGET_ONLY
    lowered = letters[is_inserted].tobytes().replace(b"*", b"X").lower()
    letters[is_inserted] = np.frombuffer(lowered, np.uint8)
    unaligned = found.lengths("query") - (found["query_end"] - found["query_start"])
    offsets = offsets_of(found["length"] + unaligned)
    rows = np.full(offsets[-1], ord("-"), np.uint8)
    rows[positions_in(offsets[:-1] + found["query_start"], found["length"])] = letters
    return text_array(rows, offsets)


def _edges(is_cut: np.ndarray, path_offsets: np.ndarray) -> np.ndarray:
    """Where words start, and the last ends. `is_cut` is for the places between two steps."""
    is_edge = np.ones(path_offsets[-1] + 1, bool)
    is_edge[1:-1] = is_cut
    is_edge[path_offsets] = True
    return np.flatnonzero(is_edge)


def _joined(words: pa.Array, edges: np.ndarray, path_offsets: np.ndarray) -> pa.Array:
    text = text_bytes(words)
    return text_array(text.values, text.offsets[np.searchsorted(edges, path_offsets)])
