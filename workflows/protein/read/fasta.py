"""Reading FASTA, in pieces on several cores, without a Python loop over lines or records."""

import codecs
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pairmill.kernels.ragged import Ragged
from pairmill.pipeline.errors import InputError
from pairmill.workflows.files.arrow import number_array, string_array, text_array, text_bytes
from pairmill.workflows.files.reading import decode
from pairmill.workflows.files.threads import parsed_in_order
from pairmill.workflows.protein.labels import Naming
from pairmill.workflows.protein.residues import LONGEST_SEQUENCE, Records, encode

HEADER, COMMENT, NEWLINE, SPACE = b">;\n "
LONGEST_LINE = 4 * LONGEST_SEQUENCE  # bytes, which leaves room for gaps and blanks
# Smaller pieces stay in a core's cache, but their threads wait more for the interpreter's lock.
CHUNKS_IN_PIECE = 4


class _Piece(NamedTuple):
    """Whole records, which end with a line break."""

    text: bytes
    lines_before: int


class _Foreign(NamedTuple):
    """A piece's titles that are not UTF-8, and the place of the first."""

    text: bytes
    place: str


def read_fasta(name: str, chunks: Iterable[bytes]) -> Iterator[Records]:
    """The file's records, in batches of a few chunks."""
    count, warned = 0, False
    for records, foreign in parsed_in_order(partial(_parse, name), _pieces(name, chunks)):
        if foreign and not warned:
            decode(*foreign)  # for its warning, which belongs on the caller's thread
            warned = True
        count += len(records.residues)
        yield records
    if not count:
        raise InputError(f"{name}: the file is empty: no line starts with '>'")


def _pieces(name: str, chunks: Iterable[bytes]) -> Iterator[_Piece]:
    held: list[bytes] = []
    size, lines_before, next_trial = 0, 0, LONGEST_LINE
    for chunk in chunks:
        if len(held) + 1 >= CHUNKS_IN_PIECE and (cut := _last_header(chunk)):
            text = b"".join([*held, chunk[:cut]])
            yield _Piece(text, lines_before)
            lines_before += int(np.count_nonzero(np.frombuffer(text, np.uint8) == NEWLINE))
            held, size, next_trial, chunk = [], 0, LONGEST_LINE, chunk[cut:]
        held.append(chunk)
        size += len(chunk)
        if size > next_trial:  # find the fault before a whole genome fills the memory
            _parse(name, _Piece(b"".join([*held, b"\n"]), lines_before))
            next_trial *= 2
    yield _Piece(b"".join([*held, b"\n"]), lines_before)


def _last_header(chunk: bytes) -> int:
    """Where it starts, or else 0."""
    return chunk.rfind(b"\n>") + 1 or chunk.rfind(b"\n" + codecs.BOM_UTF8 + b">") + 1


def _parse(name: str, piece: _Piece) -> tuple[Records, _Foreign | None]:
    """Every long step is NumPy's or Arrow's, and frees the interpreter's lock."""
    data = np.frombuffer(piece.text, np.uint8)
    if data.max() > 127:  # web pages leave the first, and files joined by `cat` the second
        text = piece.text.replace("\N{NO-BREAK SPACE}".encode(), b" ").replace(codecs.BOM_UTF8, b"")
        data = np.frombuffer(text, np.uint8)
    ends = np.flatnonzero(data == NEWLINE)
    starts = np.concatenate([[0], ends[:-1] + 1])

    def place(line: int) -> str:
        return f"{name}, line {piece.lines_before + line + 1}"

    if (widths := ends - starts).max() > LONGEST_LINE:
        raise InputError(
            f"{place(int(widths.argmax()))}: longer than {LONGEST_LINE:,} bytes; "
            f"a sequence may have {LONGEST_SEQUENCE:,} residues"
        )
    firsts = data[starts]
    headers = np.flatnonzero(firsts == HEADER)
    plain = np.flatnonzero((firsts != HEADER) & (firsts != COMMENT))
    lines = text_bytes(_spans(data, starts[plain], ends[plain]))
    offsets = lines.offsets[np.append(np.searchsorted(plain, headers), len(plain))]

    def locate(at: int, skipped: int = offsets[0]) -> str:
        line = np.searchsorted(lines.offsets, at + skipped, side="right") - 1
        return f"{place(plain[line])}, column {at + skipped - lines.offsets[line] + 1}"

    if (stray := lines.values[: offsets[0]] > SPACE).any():
        cause = "not FASTA: no line before it starts with '>'"
        raise InputError(f"{locate(int(stray.argmax()), 0)}: {cause}")
    titles, foreign = _spans(data, starts[headers] + 1, ends[headers]), None
    if others := _not_utf8(titles):
        titles, raw = _decoded(titles, others)
        foreign = _Foreign(raw, place(headers[others[0]]))
    letters = Ragged(lines.values[offsets[0] :], offsets - offsets[0])
    titles = pc.ascii_trim_whitespace(titles)
    return encode(name, letters, titles, Naming.FIRST_WORD, locate), foreign


def _spans(data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> pa.Array:
    """A copy of each `data[start:end]`. They are in order, and do not overlap."""
    bounds = np.append(np.column_stack([starts, ends]), len(data))
    return text_array(data, bounds).take(number_array(np.arange(0, 2 * len(starts), 2)))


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


def _decoded(titles: pa.Array, foreign: list[int]) -> tuple[pa.Array, bytes]:
    """All the titles, and the bytes of those that had to be decoded."""
    raw = titles.view(pa.large_binary()).to_pylist()
    text = b"\n".join(raw[at] for at in foreign)
    decoded = dict(zip(foreign, decode(text).split("\n"), strict=True))
    strings = (decoded[at] if at in decoded else title.decode() for at, title in enumerate(raw))
    return string_array(strings), text
