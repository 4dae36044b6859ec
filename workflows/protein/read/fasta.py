"""Reading FASTA, a megabyte at a time, without a Python loop over lines or records."""

import codecs
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pairmill.kernels.ragged import offsets_of
from pairmill.pipeline.errors import InputError
from pairmill.workflows.files.arrow import string_array, text_array
from pairmill.workflows.files.reading import decode
from pairmill.workflows.protein.residues import LONGEST_SEQUENCE, Encoder, Records

HEADER, COMMENT, NEWLINE, SPACE = b">;\n "
LONGEST_LINE = 4 * LONGEST_SEQUENCE  # bytes, which leaves room for gaps and blanks


def read_fasta(name: str, chunks: Iterable[bytes]) -> Iterator[Records]:
    """The records that each chunk completes."""
    encoder, lines_before = Encoder(name), 0
    unfinished = string_array([])  # the last title so far, whose sequence may go on
    warned = False
    for text in _whole_lines(chunks):
        if text[-1] != NEWLINE:
            raise InputError(
                f"{name}, line {lines_before + 1}: longer than {LONGEST_LINE:,} bytes; "
                f"a sequence may have {LONGEST_SEQUENCE:,} residues"
            )
        if not text.isascii():  # web pages leave the first, and files joined by `cat` the second
            text = text.replace("\N{NO-BREAK SPACE}".encode(), b" ").replace(codecs.BOM_UTF8, b"")
        data = np.frombuffer(text, np.uint8)
        ends = np.flatnonzero(data == NEWLINE) + 1
        lengths = np.diff(ends, prepend=0)
        starts = ends - lengths
        is_header, is_comment = data[starts] == HEADER, data[starts] == COMMENT
        openers = starts[is_header]
        in_title = np.repeat(is_header, lengths)
        in_title[openers] = False
        sequence_text = bytearray(text)
        bare = np.frombuffer(sequence_text, np.uint8)
        bare[in_title] = SPACE
        if is_comment.any():
            bare[np.repeat(is_comment, lengths)] = SPACE

        locate = partial(_locate, name, text, lines_before)
        if not len(unfinished):
            stray = np.flatnonzero(bare[: openers[0] if len(openers) else None] > SPACE)
            if len(stray):
                raise InputError(
                    f"{locate(stray[0])}: not FASTA: no line before it starts with '>'"
                )
        encoder.add(sequence_text, openers, locate)
        if len(openers):
            titles = text_array(data[in_title], offsets_of(lengths[is_header] - 1))
            if foreign := _not_utf8(titles):
                line = lines_before + 1 + np.flatnonzero(is_header)[foreign[0]]
                titles = _decoded(titles, foreign, None if warned else f"{name}, line {line}")
                warned = True
            titles = pa.concat_arrays([unfinished, pc.ascii_trim_whitespace(titles)])
            finished, unfinished = titles[:-1], titles[-1:]
            if len(finished):
                yield encoder.take(ids_of(finished), finished)
        lines_before += len(ends)
        if encoder.last_length > LONGEST_SEQUENCE + 1:  # before a whole genome fills the memory
            culprit, limit = ids_of(unfinished)[0], f"{LONGEST_SEQUENCE:,}"
            raise InputError(f"{name}: {culprit} has more residues than the limit of {limit}")
    if not len(unfinished):
        raise InputError(f"{name}: the file is empty: no line starts with '>'")
    yield encoder.take(ids_of(unfinished), unfinished)


def _locate(name: str, text: bytes, lines_before: int, at: int) -> str:
    line, column = lines_before + text.count(NEWLINE, 0, at) + 1, at - text.rfind(NEWLINE, 0, at)
    return f"{name}, line {line}, column {column}"


def _whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Each piece ends a line, unless that line is past `LONGEST_LINE`."""
    unfinished: list[bytes] = []
    for chunk in chunks:
        cut = chunk.rfind(NEWLINE) + 1
        if cut:
            yield b"".join([*unfinished, chunk[:cut]])
            unfinished = []
        unfinished.append(chunk[cut:])
        if sum(map(len, unfinished)) > LONGEST_LINE:
            yield chunk
    yield b"".join([*unfinished, b"\n"])


def _not_utf8(titles: pa.Array) -> list[int]:
    """The places of such titles. Files that `cat` has joined may hold both kinds."""
    try:
        titles.validate(full=True)
        return []
    except pa.ArrowInvalid:
        raw = titles.view(pa.large_binary()).to_pylist()
        return [
            at for at, title in enumerate(raw) if title.decode(errors="ignore").encode() != title
        ]


def _decoded(titles: pa.Array, foreign: list[int], place: str | None) -> pa.Array:
    raw = titles.view(pa.large_binary()).to_pylist()
    lines = decode(b"".join(raw[at] for at in foreign), place).split("\n")
    decoded = dict(zip(foreign, lines, strict=False))
    return string_array(
        decoded[at] if at in decoded else title.decode() for at, title in enumerate(raw)
    )


def ids_of(titles: pa.Array) -> pa.Array:
    """Each title's first word."""
    words = pc.ascii_split_whitespace(titles, max_splits=1)
    return words.values.take(words.offsets[:-1])
