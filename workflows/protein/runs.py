"""Runs of marked residues, as rows of a start and a stop. They are in order, and do not overlap."""

import numpy as np

NO_RUNS = np.empty((0, 2), np.int64)


def runs_of(marked: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.diff(marked, prepend=False, append=False)).reshape(-1, 2)


def marked_by(runs: np.ndarray, span: range) -> np.ndarray:
    """For each place in `span`, whether a run covers it."""
    first, last = np.searchsorted(runs[:, 1], span.start), np.searchsorted(runs[:, 0], span.stop)
    edges = np.clip(runs[first:last].reshape(-1), span.start, span.stop)
    lengths = np.diff(edges, prepend=span.start, append=span.stop)
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths)
