"""Matrix Market and svmlight text, with LF line ends. SciPy and scikit-learn do the parsing."""

import bisect
import io
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import scipy.io
import scipy.sparse

from pairmill.pipeline.errors import InputError
from pairmill.workflows.files.reading import CHUNK_BYTES, decode, joined_text
from pairmill.workflows.sparse.matrices import check_shape
from pairmill.workflows.sparse.read.named import Hints, MatrixFile
from pairmill.workflows.sparse.read.tables import parse_delimited

BANNER_REACH = 4096  # bytes in which a Matrix Market banner is looked for
BANNER = re.compile(rb"^[ \t]*%+[ \t]*MatrixMarket\b(.*)\n", re.IGNORECASE | re.MULTILINE)
_SIZES = re.compile(rb"^[ \t]*([^%\s].*)\n", re.MULTILINE)
_INDEX = r"\+?[0-9]{1,19}"
_VALUE = r"[+-]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eEdD][+-]?[0-9]+)?|(?i:nan|inf|infinity))"
_VALUES_IN_ENTRY = {"real": 1, "double": 1, "integer": 1, "unsigned-integer": 1, "pattern": 0}
_SYMMETRIES = ("general", "symmetric", "skew-symmetric")


def parse_text(chunks: Iterator[bytes], name: str, hints: Hints) -> MatrixFile:
    """The first chunk must show the format, so that a wrong file is not read to its end."""
    head, following = next(chunks, b""), next(chunks, b"")
    if not head.strip() and not following:
        raise InputError(f"{name} is empty")
    rest = chain([head, following], chunks, [b"\n"])
    if banner := BANNER.search(head + b"\n", 0, BANNER_REACH):
        kind = _read_banner(banner[1], f"{name}, line {_line_at(head, banner)}")
        return MatrixFile(name, _parse_matrix_market(joined_text(rest, name), name, *kind))
    if b"\0" in head:
        raise InputError(f"{name} is not in a known format: it is binary, but of no kind read here")
    if not _is_svmlight(head):
        return parse_delimited(b"", rest, name, hints)
    if following:
        _parse_svmlight(head[: max(map(head.rfind, b" \t\n")) + 1], name)
    return MatrixFile(name, _parse_svmlight(joined_text(rest, name), name), kind="svmlight")


def _is_svmlight(head: bytes) -> bool:
    """By the first line that is more than a label, since a table's names may have colons too."""
    line = re.search(rb"^[ \t]*(?![#\s])[^\s,;:]*(?:[,;:]|[ \t]+[^#\s]).*", head, re.MULTILINE)
    return bool(line and re.search(rb"(^|[ \t])(qid|[-+.0-9]+):", line[0]))


def _parse_matrix_market(text: bytes, name: str, layout: str, field: str, symmetry: str) -> Any:
    """SciPy reads "1,5" as 1 and trusts the header's sizes, so both are checked first."""
    banner = BANNER.search(text)
    assert banner is not None
    sizes = _SIZES.search(text, banner.end())
    if sizes is None:
        raise InputError(f"{name}: the line that gives the numbers of rows and columns is missing")
    line, body = _line_at(text, sizes), text[sizes.end() :]
    counts = _read_sizes(sizes[1], layout, symmetry, len(body), f"{name}, line {line}")

    fields = [_INDEX] * 2 * (layout == "coordinate") + [_VALUE] * _VALUES_IN_ENTRY[field]
    if b"%" in body:
        body = re.sub(rb"%.*", b"", body)
    _check_entries(body, fields, name, line + 1)
    if layout == "array":  # SciPy pads some short ones with zeros, and crashes on some long ones
        held = sum(len(piece.split()) for piece in _pieces(body))
        if held != (meant := _array_length(counts[0], counts[1], symmetry)):
            raise InputError(f"{name}, line {line}: expected {meant:,} values, but {held:,} follow")
        if not held:
            return scipy.sparse.coo_array((counts[0], counts[1]))
    if b"+" in body or b"D" in body or b"d" in body:  # Fortran's habits
        body = body.translate(bytes.maketrans(b"Dd", b"ee"), delete=b"+")

    # Integers are read as reals, which they become anyway. The comments keep the line numbers.
    field = "pattern" if field == "pattern" else "real"
    header = f"%%MatrixMarket matrix {layout} {field} {symmetry}\n" + "%\n" * (line - 2)
    header += " ".join(map(str, counts)) + "\n"
    try:
        return scipy.io.mmread(io.BytesIO(header.encode() + body), spmatrix=False)
    except (ValueError, OverflowError) as error:
        place = re.sub(r"^Line (\d+)", r", line \1", str(error))
        raise InputError(f"{name}{place}" if place[0] == "," else f"{name}: {error}") from error


def _line_at(text: bytes, match: re.Match[bytes]) -> int:
    return text.count(b"\n", 0, match.start()) + 1


def _shown(line: bytes) -> str:
    return repr(decode(line.strip()[:60]))


def _read_banner(text: bytes, place: str) -> tuple[str, str, str]:
    match decode(text).lower().split():
        case [_, _, "complex", *_]:
            raise InputError(f"{place}: the values are complex; distances need real ones")
        case ["matrix", "coordinate" | "array" as layout, field, symmetry] if (
            field in _VALUES_IN_ENTRY
            and symmetry in _SYMMETRIES
            and (layout, field) != ("array", "pattern")
        ):
            return layout, field, symmetry
    raise InputError(f"{place}: {_shown(text)} is not like 'matrix coordinate real general'")


def _read_sizes(text: bytes, layout: str, symmetry: str, body_bytes: int, place: str) -> list[int]:
    meant = ["rows", "columns", "entries"][: 3 if layout == "coordinate" else 2]
    words = text.partition(b"%")[0].split()
    if len(words) != len(meant) or not all(word.isdigit() and len(word) < 40 for word in words):
        raise InputError(f"{place}: expected the numbers of {', '.join(meant)}, not {_shown(text)}")
    height, width, *listed = counts = [int(word) for word in words]
    check_shape(f"{place}: the matrix", (height, width))
    if symmetry != "general" and height != width:
        raise InputError(f"{place}: a {symmetry} matrix cannot be {height:,} × {width:,}")
    entries = listed[0] if listed else _array_length(height, width, symmetry)
    if entries > body_bytes // 2:
        raise InputError(f"{place}: the file is too short to hold {entries:,} entries")
    return counts


def _array_length(height: int, width: int, symmetry: str) -> int:
    if symmetry == "general":
        return height * width
    return height * (height + (1 if symmetry == "symmetric" else -1)) // 2


def _check_entries(body: bytes, fields: list[str], name: str, line: int) -> None:
    entry = r"[ \t]*(?:" + r"[ \t]+".join(fields) + r"[ \t]*)?"
    for piece in _pieces(body):
        # Arrow's regular expressions pass a good piece several times quicker than Python's.
        if pc.match_substring_regex(pa.scalar(piece), rf"\A(?:{entry}\n)*\z").as_py():
            line += piece.count(b"\n")
            continue
        for number, text in enumerate(piece.split(b"\n"), line):
            if not re.fullmatch(entry.encode(), text):
                meant = ["row", "column", "value"][: len(fields)] if len(fields) > 1 else ["value"]
                advice = "; separate with spaces, and use a decimal point" if b"," in text else ""
                cause = f"expected '{' '.join(meant)}', not {_shown(text)}"
                raise InputError(f"{name}, line {number}: {cause}{advice}")


def _pieces(text: bytes) -> Iterator[bytes]:
    """Runs of whole lines."""
    start = 0
    while start < len(text):
        stop = text.find(b"\n", start + CHUNK_BYTES) + 1 or len(text)
        yield text[start:stop]
        start = stop


def _parse_svmlight(text: bytes, name: str) -> Any:
    """Feature i becomes column i, whether the file counts from 0 or from 1. Labels are dropped."""
    try:
        from sklearn.datasets import load_svmlight_file
    except ImportError as error:
        raise InputError(f"{name}: reading svmlight needs pairmill[sklearn]") from error

    def load(part: bytes) -> Any:
        """The matrix, or why there is none."""
        try:
            return load_svmlight_file(io.BytesIO(part), zero_based=True, multilabel=True)[0]
        except (ValueError, OverflowError) as error:
            return error

    if not isinstance(matrix := load(text), Exception):
        return matrix
    lines = text.split(b"\n")  # scikit-learn does not say which line it refused
    bad = bisect.bisect_left(
        range(len(lines)),
        True,
        key=lambda last: isinstance(load(b"\n".join(lines[: last + 1])), Exception),
    )
    if isinstance(matrix, OverflowError):
        raise InputError(f"{name}, line {bad + 1}: an index is beyond svmlight's limit of 2^31 - 1")
    raise InputError(
        f"{name}, line {bad + 1}: not svmlight: {_shown(lines[bad])} ({str(matrix)[:100]})"
    )
