"""Opening files as people save them: compressed or piped, in any encoding and line ending."""

import bz2
import codecs
import errno
import gzip
import io
import lzma
import math
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from pairmill.pipeline.errors import InputError, warn
from pairmill.workflows.files.names import STDIN, PathLike, name_of

CHUNK_BYTES = 2**20  # small enough that a parser's temporaries stay in the cache
_DECOMPRESSORS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"\xfd7zXZ\0": lzma.open} | {
    b"BZh%d" % level: bz2.open for level in range(1, 10)
}
_BYTE_ORDER_MARKS = {  # UTF-32's begins with UTF-16's, so it comes first
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_WRAPPINGS = {  # what people hand over in place of the file inside, by its first bytes
    rb"PK\x03\x04.{26}(\[Content_Types\]|_rels/|docProps/|xl/|word/|mimetype)|\xd0\xcf\x11\xe0": (
        "a spreadsheet or word processor's file; save it as CSV or plain text"
    ),
    rb"\{\\rtf": "rich text (RTF); save it as plain text",
    rb"PK\x03\x04": "a zip archive; unpack it first",
    rb".{257}ustar( {2})?\0": "a tar archive; unpack it first",
    rb"\x28\xb5\x2f\xfd": "compressed with Zstandard; pipe it in from `zstd -dc`",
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
    """The file, or stdin for "-", decompressed as its first bytes say.

    A failure to read within the block becomes an `InputError` that names the file.
    """
    try:
        with naming_shortage(name_of(path)), ExitStack() as stack:
            if os.fspath(path) == STDIN:
                file: Any = sys.stdin.buffer
            else:
                file = stack.enter_context(Path(path).open("rb"))
            head = file.read(8)
            if file.seekable():
                file.seek(-len(head), os.SEEK_CUR)
            else:
                file = io.BufferedReader(_Rejoined(head, file))
            for magic, decompress in _DECOMPRESSORS.items():
                if head.startswith(magic):
                    file = stack.enter_context(decompress(file))
            yield file
    except EOFError as error:
        raise InputError(f"{name_of(path)}: the compressed data is cut short at its end") from error
    except (zlib.error, lzma.LZMAError, OSError) as error:
        cause = getattr(error, "strerror", None) or f"the compressed data is damaged ({error})"
        raise InputError(f"{name_of(path)}: {cause}") from error


class _Rejoined(io.RawIOBase):
    """A pipe with the bytes already taken from it put back in front."""

    def __init__(self, head: bytes, rest: io.BufferedIOBase) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._head.readinto(buffer) or self._rest.readinto(buffer)


def read_chunks(path: PathLike) -> Iterator[bytes]:
    """A text file in pieces, without its byte order mark and with every line ending as LF.

    UTF-16 and UTF-32 become UTF-8; other bytes pass as they are, for `decode`.
    """
    with open_bytes(path) as file:
        yield from chunks_of(file, name_of(path))


def chunks_of(file: IO[bytes], name: str) -> Iterator[bytes]:
    """`read_chunks` for a file that is already open."""
    chunk = file.read(CHUNK_BYTES)
    refuse_wrapping(chunk, name)
    encoding = _wide_encoding(chunk)
    decoder = codecs.getincrementaldecoder(encoding)() if encoding else None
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


def _wide_encoding(head: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return encoding
    zeros = [byte == 0 for byte in head[:4]]
    if zeros == [False, True] * 2:
        return "utf-16-le"
    return "utf-16-be" if zeros == [True, False] * 2 else None


def decode(text: bytes) -> str:
    """UTF-8 if it is valid, else Windows-1252, the usual encoding of older Western files."""
    try:
        return text.decode()
    except UnicodeDecodeError:
        try:
            return text.decode("cp1252")
        except UnicodeDecodeError:
            return text.decode("latin-1")


def read_text(path: PathLike, most_bytes: float = math.inf, *, letters_count: bool = False) -> str:
    """A whole text file. Split it on "\\n": `str.splitlines` also breaks at other characters.

    `letters_count` says that a wrong guess at the encoding would change the answer.
    """
    name = name_of(path)
    with naming_shortage(name):
        content = _read_whole(path, most_bytes)
        try:
            return content.decode()
        except UnicodeDecodeError as error:
            line = 1 + content.count(b"\n", 0, error.start)
        if letters_count:
            warn(
                f"{name}, line {line}: not UTF-8, so the whole file is read as Windows-1252; "
                "if it is not that, save it as UTF-8"
            )
        return decode(content)


def _read_whole(path: PathLike, most_bytes: float) -> bytes:
    chunks: list[bytes] = []
    size, stored = 0, Path(path).stat().st_size if os.path.isfile(path) else 0  # noqa: PTH113
    for chunk in read_chunks(path):
        size += len(chunk)
        if max(size, stored) > most_bytes:
            raise InputError(f"{name_of(path)}: larger than the limit of {most_bytes:,} bytes")
        if (position := chunk.find(b"\0")) >= 0:
            line = 1 + sum(part.count(b"\n") for part in (*chunks, chunk[:position]))
            raise InputError(f"{name_of(path)}, line {line}: binary data where text was expected")
        chunks.append(chunk)
    return b"".join(chunks)
