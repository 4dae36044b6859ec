"""Reading FASTA, a few megabytes at a time, without a Python loop over lines or records."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pairmill.kernels.ragged import offsets_of
from pairmill.pipeline.errors import InputError
from pairmill.workflows.protein.residues import Encoder
from pairmill.workflows.reading import decode
from pairmill.workflows.tables import text_array

HEADER, COMMENT, NEWLINE = b">;\n"


def read_fasta(name: str, chunks: Iterable[bytes], encoder: Encoder) -> pa.Array:
    """Feed the sequences to `encoder`, and return their titles."""
    titles: list[pa.Array] = []
    lines_before = 0
    for text in _whole_lines(chunks):
        data = np.frombuffer(text, np.uint8)
        ends = np.flatnonzero(data == NEWLINE) + 1
        starts = np.concatenate([[0], ends[:-1]])
        is_header, is_comment = data[starts] == HEADER, data[starts] == COMMENT
        in_header = np.repeat(is_header, ends - starts)
        ignored = (
            in_header | np.repeat(is_comment, ends - starts) if is_comment.any() else in_header
        )

        def locate(at: int, text: bytes = text, before: int = lines_before) -> str:
            line, column = before + text.count(NEWLINE, 0, at) + 1, at - text.rfind(NEWLINE, 0, at)
            return f"{name}, line {line}, column {column}"

        if not titles:
            preamble = int(starts[is_header][0]) if is_header.any() else len(text)
            stray = np.flatnonzero((data[:preamble] > ord(" ")) & ~ignored[:preamble])
            if len(stray):
                raise InputError(
                    f"{locate(int(stray[0]))}: not FASTA: expected a line starting with '>'"
                )
        encoder.add(text, starts[is_header], locate, ignored)
        if is_header.any():
            titles.append(_titles(data[in_header], (ends - starts)[is_header]))
        lines_before += len(ends)
    if not titles:
        raise InputError(f"{name}: the file is empty: no line starts with '>'")
    return pa.concat_arrays(titles)


def _whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    unfinished: list[bytes] = []
    for chunk in chunks:
        cut = chunk.rfind(NEWLINE) + 1
        if cut:
            yield b"".join([*unfinished, chunk[:cut]])
            unfinished = []
        unfinished.append(chunk[cut:])
    yield b"".join([*unfinished, b"\n"])


def _titles(lines: np.ndarray, lengths: np.ndarray) -> pa.Array:
    titles = text_array(lines, offsets_of(lengths))
    try:
        titles.validate(full=True)
    except pa.ArrowInvalid:
        titles = pa.array(map(decode, titles.view(pa.large_binary()).to_pylist()), titles.type)
    return pc.utf8_trim_whitespace(pc.utf8_slice_codeunits(titles, 1))


def ids_of(titles: pa.Array) -> pa.Array:
    """Each title's first word."""
    words = pc.utf8_split_whitespace(titles, max_splits=1)
    return words.values.take(words.offsets[:-1])
