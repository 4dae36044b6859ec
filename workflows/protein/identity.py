"""Knowing a query among the targets."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pairmill.pipeline.planning import split_count
from pairmill.workflows.files.arrow import number_array, text_array
from pairmill.workflows.protein.damage import take_sequences
from pairmill.workflows.protein.labels import Naming
from pairmill.workflows.protein.sequences import Sequences

NAMES_AT_ONCE = 2**20  # or as many as the queries, whose table is built again for each batch
NO_KEY = np.array([-1], np.int32)


def identity_keys(queries: Sequences, targets: Sequences) -> tuple[np.ndarray, np.ndarray]:
    """Keys that are equal where the ids are or, if a side has no ids, where the residues are."""
    has_ids = Naming.POSITION not in (queries.labels.naming, targets.labels.naming)

    def names(sequences: Sequences, items: range) -> pa.Array:
        indices = np.arange(items.start, items.stop)
        if has_ids:
            return sequences.labels.ids_at(indices)
        residues = take_sequences(sequences.data, indices)
        return text_array(residues.values, residues.offsets)

    known = names(queries, range(len(queries)))

    def keys(sequences: Sequences) -> np.ndarray:
        found = np.empty(len(sequences), np.int64)
        for items in split_count(len(sequences), max(NAMES_AT_ONCE, len(known))):
            places = pc.index_in(names(sequences, items), known)
            places = pc.coalesce(places, *number_array(NO_KEY))
            found[items.start : items.stop] = np.from_dlpack(places)
        return found

    return keys(queries), keys(targets)
