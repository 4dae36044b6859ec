"""Opening files as people save them: compressed or piped, in any encoding and line ending."""

import codecs
import errno
import io
import math
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any

from pairmill.pipeline.disk.encodings import encoding_of
from pairmill.pipeline.errors import InputError, warn
from pairmill.workflows.files.names import STDIN, PathLike, name_of

CHUNK_BYTES = 2**20  # small enough that a parser's temporaries stay in the cache
_WRAPPINGS = {  # what people hand over in place of the file inside, by its first bytes
    rb"PK\x03\x04.{26}(\[Content_Types\]|_rels/|docProps/|xl/|word/|mimetype)|\xd0\xcf\x11\xe0": (
        "a spreadsheet or word processor's file; save it as CSV or plain text"
    ),
    rb"\{\\rtf": "rich text (RTF); save it as plain text",
    rb"PK\x03\x04": "a zip archive; unpack it first",
    rb".{257}ustar( {2})?\0": "a tar archive; unpack it first",
}


@contextmanager
def naming_shortage(name: str) -> Iterator[None]:
    """Blame the file, if memory runs out while it is read or mapped."""
    try:
        yield
    except (MemoryError, OSError) as error:
        if isinstance(error, OSError) and error.errno != errno.ENOMEM:
            raise
        raise InputError(f"{name} does not fit in the memory that this process may use") from error


@contextmanager
def open_bytes(path: PathLike) -> Iterator[IO[bytes]]:
    """The file, or stdin for "-", decompressed. Only a plain file is seekable.

    A failure to read within the block becomes an `InputError` that names the file.
    """
    from xopen import xopen

    name = name_of(path)
    try:
        with naming_shortage(name), ExitStack() as stack:
            if os.fspath(path) == STDIN:
                if sys.stdin is None:
                    raise InputError(f"{name} is closed")
                file: Any = sys.stdin.buffer
            else:
                file = stack.enter_context(Path(path).open("rb"))
                file.raw.name = ""  # or xopen trusts a ".gz" that a browser has left on plain text
            opened = xopen(file, "rb", threads=0)
            if opened is not file:
                file = io.BufferedReader(_Decompressed(stack.enter_context(opened), name))
            yield file
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}") from error


class _Decompressed(io.RawIOBase):
    """Names the file in a decompressor's errors, which have no class in common."""

    def __init__(self, source: Any, name: str) -> None:
        self._source, self._name = source, name

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return self._source.readinto(buffer)
        except MemoryError:
            raise
        except Exception as error:
            fault = "cut short at its end" if isinstance(error, EOFError) else f"damaged ({error})"
            raise InputError(f"{self._name}: the compressed data is {fault}") from error


def read_chunks(path: PathLike) -> Iterator[bytes]:
    """A text file in pieces, without its byte order mark and with every line ending as LF.

    UTF-16 and UTF-32 become UTF-8; other bytes pass as they are, since the first accent, by
    which to judge them, may come gigabytes later.
    """
    with open_bytes(path) as file:
        yield from chunks_of(file, name_of(path))


def chunks_of(file: IO[bytes], name: str) -> Iterator[bytes]:
    """`read_chunks` for a file that is already open."""
    chunk = file.read(CHUNK_BYTES)
    refuse_wrapping(chunk, name)
    encoding = encoding_of(re.sub(rb"[\xd8-\xdf]", b"?", chunk[:4]))  # with no half of a surrogate
    is_wide = len("\n".encode(encoding)) > 1
    decoder = codecs.getincrementaldecoder(encoding)() if is_wide else None
    chunk, after_return = chunk.removeprefix(codecs.BOM_UTF8), False
    while chunk:
        following = file.read(CHUNK_BYTES)
        if decoder:
            try:
                chunk = decoder.decode(chunk, final=not following).encode()
            except UnicodeError as error:
                raise InputError(f"{name}: not valid {encoding} text") from error
        if after_return:
            chunk = chunk.removeprefix(b"\n")
        after_return = chunk.endswith(b"\r")
        yield chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in chunk else chunk
        chunk = following


def refuse_wrapping(head: bytes, name: str) -> None:
    for magic, cause in _WRAPPINGS.items():
        if re.match(magic, head, re.DOTALL):
            raise InputError(f"{name} is {cause}")


def decode(text: bytes, place: str | None = None) -> str:
    """Give the text's `place`, for a warning, if a wrong guess would change the answer."""
    encoding = encoding_of(text, narrow=True)
    if place and encoding != "utf_8":
        guess = encoding.replace("cp", "Windows-")
        warn(f"{place}: not UTF-8, so read as {guess}; if it is not that, save the file as UTF-8")
    return text.decode(encoding)


def read_text(
    path: PathLike,
    most_bytes: float = math.inf,
    *,
    letters_count: bool = False,
    check_head: Callable[[str], object] | None = None,
) -> str:
    """A whole text file. Split it on "\\n": `str.splitlines` also breaks at other characters.

    `letters_count` says that a wrong guess at the encoding would change the answer.
    `check_head` sees the first lines of a long file, and may refuse it before the rest is read.
    """
    name = name_of(path)
    with naming_shortage(name):
        content = _read_whole(path, most_bytes, check_head)
        try:
            return content.decode()
        except UnicodeDecodeError as error:
            line = 1 + content.count(b"\n", 0, error.start)
        return decode(content, f"{name}, line {line}" if letters_count else None)


def _read_whole(
    path: PathLike, most_bytes: float, check_head: Callable[[str], object] | None
) -> bytes:
    stored = Path(path).stat().st_size if os.path.isfile(path) else 0  # noqa: PTH113
    if stored > most_bytes:
        raise _too_large(name_of(path), most_bytes)
    chunks = read_chunks(path)
    head, following = next(chunks, b""), next(chunks, b"")
    if check_head and following:
        check_head(decode(joined_text([head], name_of(path)).rpartition(b"\n")[0]))
    return joined_text(chain([head, following], chunks), name_of(path), most_bytes)


def joined_text(pieces: Iterable[bytes], name: str, most_bytes: float = math.inf) -> bytes:
    """It stops at the first piece that is binary, or past the limit."""
    chunks: list[bytes] = []
    size = 0
    for chunk in pieces:
        if (size := size + len(chunk)) > most_bytes:
            raise _too_large(name, most_bytes)
        if (position := chunk.find(b"\0")) >= 0:
            line = 1 + sum(part.count(b"\n") for part in (*chunks, chunk[:position]))
            raise InputError(f"{name}, line {line}: binary data where text was expected")
        chunks.append(chunk)
    return b"".join(chunks)


def _too_large(name: str, most_bytes: float) -> InputError:
    return InputError(f"{name}: larger than the limit of {most_bytes:,} bytes")
