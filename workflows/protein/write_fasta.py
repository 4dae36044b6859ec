"""Writing sequences as FASTA, each on one line."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pairmill.pipeline.planning import split_weighted
from pairmill.workflows.files.arrow import number_array, string_array, text_array, text_bytes
from pairmill.workflows.protein.damage import check_sequences
from pairmill.workflows.protein.residues import ASCII_OF_CODE
from pairmill.workflows.protein.sequences import Sequences

PIECE_RESIDUES = 2**22  # written at a time
_LOWER_CASE = 0x20


def fasta_records(titles: pa.Array, lines: pa.Array) -> pa.Array:
    mark, newline, nothing = string_array([">", "\n", ""])
    return pc.binary_join_element_wise(mark, titles, newline, lines, newline, nothing)


def as_fasta(sequences: Sequences, is_chosen: np.ndarray) -> Iterator[memoryview]:
    """With whole titles, and in the case in which they were typed."""
    offsets = sequences.data["offsets"]
    for items in split_weighted(offsets, PIECE_RESIDUES, PIECE_RESIDUES):
        check_sequences(sequences.data, items)
        piece = sequences.residues.part(items)
        letters = ASCII_OF_CODE[piece.values]
        letters[sequences.is_lowercase(range(*offsets[[items.start, items.stop]]))] |= _LOWER_CASE
        chosen = np.flatnonzero(is_chosen[items.start : items.stop])
        titles = sequences.labels.titles_at(items.start + chosen)
        titles = pc.replace_substring_regex(titles, r"[\r\n]", " ")  # a dict's keys may hold any
        lines = text_array(letters, piece.offsets).take(number_array(chosen))
        yield text_bytes(fasta_records(titles, lines)).values.data
