"""Reading FASTA, in pieces on several cores, without a Python loop over lines or records."""

import codecs
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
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

HEADER, COMMENT, A3M_COMMENT, NEWLINE, SPACE = b">;#\n "
# HH-suite's records of secondary structure, solvent accessibility and their confidence.
_ANNOTATION = r"^(ss|sa|aa)_(dssp|pred|conf)(\s|$)"
LONGEST_LINE = 4 * LONGEST_SEQUENCE  # bytes, which leaves room for gaps and blanks
# Smaller pieces stay in a core's cache, but their threads wait more for the interpreter's lock.
CHUNKS_IN_PIECE = 4


_Piece = list[bytes | memoryview]  # whole records, which end with a line break


class _Parsed(NamedTuple):
    """`foreign` is the first line whose title is not UTF-8, and the bytes of all such titles."""

    records: Records
    lines: int
    foreign: tuple[int, bytes] | None


@dataclass
class _Fault(Exception):
    """Lines count from the piece's start: only when its turn comes are those before it known."""

    line: int
    column: int | None
    cause: str


def read_fasta(name: str, chunks: Iterable[bytes]) -> Iterator[Records]:
    """The file's records, in batches of a few chunks."""
    count, line, warned = 0, 1, False
    try:
        parsed = parsed_in_order(partial(_parse, name), _pieces(name, chunks))
        for records, lines, foreign in parsed:
            if foreign and not warned:
                decode(foreign[1], f"{name}, line {line + foreign[0]}")  # for its warning
                warned = True
            count, line = count + len(records.residues), line + lines
            yield records
    except _Fault as fault:
        column = "" if fault.column is None else f", column {fault.column + 1}"
        raise InputError(f"{name}, line {line + fault.line}{column}: {fault.cause}") from None
    if not count:
        raise InputError(f"{name}: the file is empty: no line starts with '>'")


def _pieces(name: str, chunks: Iterable[bytes]) -> Iterator[_Piece]:
    """It neither copies nor counts, since this one thread feeds all the others."""
    held: _Piece = []
    size, next_trial = 0, LONGEST_LINE
    for chunk in chunks:
        cut = _last_header(chunk) if len(held) >= CHUNKS_IN_PIECE else 0
        if cut:
            yield [*held, memoryview(chunk)[:cut]]
            held, size, next_trial = [], 0, LONGEST_LINE
        held.append(memoryview(chunk)[cut:])
        size += len(held[-1])
        if size > next_trial:  # find the fault before a whole genome fills the memory
            _parse(name, [*held, b"\n"])
            next_trial *= 2
    yield [*held, b"\n"]


def _last_header(chunk: bytes) -> int:
    """Where it starts, or else 0."""
    return chunk.rfind(b"\n>") + 1 or chunk.rfind(b"\n" + codecs.BOM_UTF8 + b">") + 1


def _parse(name: str, piece: _Piece) -> _Parsed:
    """Every long step is NumPy's or Arrow's, and frees the interpreter's lock."""
    data = np.concatenate([np.frombuffer(chunk, np.uint8) for chunk in piece])
    if data.max() > 127:  # web pages leave the first, and files joined by `cat` the second
        text = data.tobytes().replace("\N{NO-BREAK SPACE}".encode(), b" ")
        data = np.frombuffer(text.replace(codecs.BOM_UTF8, b""), np.uint8)
    ends = np.flatnonzero(data == NEWLINE)
    starts = np.concatenate([[0], ends[:-1] + 1])
    if (widths := ends - starts).max() > LONGEST_LINE:
        limit = f"a sequence may have {LONGEST_SEQUENCE:,} residues"
        raise _Fault(int(widths.argmax()), None, f"longer than {LONGEST_LINE:,} bytes; {limit}")
    starts += data[starts] == 0  # MMseqs2 and ffindex end each alignment with one NUL
    titles, headers, plain = _sorted_lines(data, starts, ends)
    lines = text_bytes(_spans(data, starts[plain], ends[plain]))
    offsets = lines.offsets[np.append(np.searchsorted(plain, headers), len(plain))]

    def fault(at: int, cause: str, skipped: int = offsets[0]) -> _Fault:
        line = np.searchsorted(lines.offsets, at + skipped, side="right") - 1
        return _Fault(plain[line], at + skipped - lines.offsets[line], cause)

    if (stray := lines.values[: offsets[0]] > SPACE).any():
        raise fault(int(stray.argmax()), "not FASTA: no line before it starts with '>'", 0)
    foreign = None
    if others := _not_utf8(titles):
        titles, raw = _decoded(titles, others)
        foreign = headers[others[0]], raw
    letters = Ragged(lines.values[offsets[0] :], offsets - offsets[0])
    titles = pc.ascii_trim_whitespace(titles)
    return _Parsed(encode(name, letters, titles, Naming.FIRST_WORD, fault), len(ends), foreign)


def _sorted_lines(
    data: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """The sequences' titles, the lines that have those, and the lines of their residues."""
    firsts = data[starts]
    is_header = firsts == HEADER
    is_plain = ~is_header & (firsts != COMMENT) & (firsts != A3M_COMMENT)
    headers = np.flatnonzero(is_header)
    titles = _spans(data, starts[headers] + 1, ends[headers])
    initials, thirds = (data.take(starts[headers] + at, mode="clip") for at in (1, 3))
    if ((initials >= ord("a")) & (thirds == ord("_"))).any():  # spares most files the pattern
        is_kept = pc.invert(pc.match_substring_regex(titles, _ANNOTATION))
        kept = pc.indices_nonzero(is_kept).to_numpy()
        if len(kept) < len(headers):
            is_plain &= np.isin(is_header.cumsum() - 1, [-1, *kept.tolist()])
            titles, headers = titles.filter(is_kept), headers[kept]
    return titles, headers, np.flatnonzero(is_plain)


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
