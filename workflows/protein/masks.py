"""What a job scores in place of the real letters: X for repeats, and for lower case."""

import subprocess
import sys
from collections.abc import Iterator
from weakref import WeakKeyDictionary

import numpy as np

from pairmill.kernels.protein.model import LETTERS
from pairmill.kernels.ragged import Ragged
from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.errors import RunError
from pairmill.pipeline.planning import split_weighted
from pairmill.workflows.files.threads import mapped_in_order, thread_count
from pairmill.workflows.protein import tantan
from pairmill.workflows.protein.damage import check_sequences
from pairmill.workflows.protein.profiles import UNKNOWN_SCORE
from pairmill.workflows.protein.residues import ASCII_OF_CODE, UNKNOWN
from pairmill.workflows.protein.sequences import Sequences

PIECE_RESIDUES = 2**20  # enough to repay starting a process, and few enough to share out evenly

# So that a `Database` is masked once, and stays on the cards between calls.
_kept: WeakKeyDictionary[Sequences, dict[tuple[bool, bool], Dataset]] = WeakKeyDictionary()


def masked(sequences: Sequences, *, repeats: bool, lowercase: bool) -> Dataset:
    """As `sequences.data`, which is itself the answer if there is nothing to mask."""
    lowercase = lowercase and sequences.lowercase is not None
    if not lowercase and (not repeats or sequences.masked):
        return sequences.masked if repeats and sequences.masked else sequences.data
    kept = _kept.setdefault(sequences, {})
    if (repeats, lowercase) not in kept:
        kept[repeats, lowercase] = _masked_copy(sequences, repeats, lowercase)
    return kept[repeats, lowercase]


def _masked_copy(sequences: Sequences, repeats: bool, lowercase: bool) -> Dataset:
    data = sequences.masked if repeats and sequences.masked else sequences.data
    check_sequences(data, range(len(sequences)))
    arrays = {name: data[name] for name in data.names}
    codes = arrays["codes"] = data["codes"].copy()
    if repeats and not sequences.masked:
        start = 0
        for piece in without_repeats(sequences.residues):
            codes[start : (start := start + len(piece))] = piece
    if lowercase:
        if "profile" in arrays:
            arrays["profile"] = arrays["profile"].copy()
        for start in range(0, len(codes), PIECE_RESIDUES):
            span = range(start, min(start + PIECE_RESIDUES, len(codes)))
            places = start + np.flatnonzero(sequences.is_lowercase(span))
            codes[places] = UNKNOWN
            if "profile" in arrays:
                arrays["profile"][places, : len(LETTERS)] = UNKNOWN_SCORE
    return Dataset(**arrays)


def without_repeats(residues: Ragged) -> Iterator[np.ndarray]:
    """The codes with X for tantan's repeats, in pieces."""
    pieces = split_weighted(residues.offsets, PIECE_RESIDUES, PIECE_RESIDUES)
    threads = min(thread_count(), len(pieces))
    mask_lines = _in_a_process if threads > 1 else tantan.mask_lines

    def mask(items: range) -> np.ndarray:
        piece = residues.part(items)
        lines = np.insert(ASCII_OF_CODE[piece.values], piece.offsets[1:], ord("\n"))
        letters = np.frombuffer(mask_lines(lines.tobytes()).replace(b"\n", b""), np.uint8)
        return np.where(letters == ord("X"), UNKNOWN, piece.values)

    return mapped_in_order(mask, pieces, threads)


def _in_a_process(lines: bytes) -> bytes:
    """`multiprocessing` would run the caller's script again, or fork a process with threads."""
    done = subprocess.run([sys.executable, "-P", tantan.__file__], input=lines, capture_output=True)
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise RunError(f"masking failed: {cause or f'exit status {done.returncode}'}")
    return done.stdout
