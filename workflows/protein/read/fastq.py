"""Reading FASTQ as the FASTA that it holds, line for line, so that errors name the right one."""

import codecs
from collections.abc import Iterable, Iterator

from pairmill.pipeline.errors import InputError
from pairmill.workflows.files.reading import CHUNK_BYTES
from pairmill.workflows.protein.read.fasta import LONGEST_LINE

SKIPPED = b";"  # FASTA's comment


def is_fastq(head: bytes) -> bool:
    return head.lstrip().startswith(b"@")


def as_fasta(name: str, chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Qualities may be wrapped, and may start with '@' or '+', so they are counted."""
    title_line = bases = 0  # while a record is open
    qualities: int | None = None  # from its '+' on
    kept, size = [], 0
    for number, line in enumerate(_lines(name, chunks), start=1):
        if not title_line:
            if line := line.removeprefix(codecs.BOM_UTF8):
                if not line.startswith(b"@"):
                    raise InputError(f"{name}, line {number}: a FASTQ record must start with '@'")
                title_line, bases, qualities, line = number, 0, None, b">" + line[1:]
        elif qualities is not None:
            qualities, line = qualities + len(line), SKIPPED
        elif line.startswith(b"+"):
            qualities, line = 0, SKIPPED
        elif line.startswith((b"@", b">", SKIPPED)):
            raise InputError(f"{name}, line {number}: expected bases, or the line of '+'")
        else:
            bases += len(line)
        if title_line and qualities is not None and qualities >= bases:
            if qualities > bases:
                raise _unequal(name, title_line, bases)
            title_line = 0
        kept.append(line)
        if (size := size + len(line) + 1) > CHUNK_BYTES:
            yield b"\n".join([*kept, b""])
            kept, size = [], 0
    if title_line:
        raise InputError(f"{name}, line {title_line}: the last FASTQ record is cut short")
    yield b"\n".join(kept)


def _unequal(name: str, line: int, bases: int) -> InputError:
    return InputError(f"{name}, line {line}: this read's {bases:,} bases need as many qualities")


def _lines(name: str, chunks: Iterable[bytes]) -> Iterator[bytes]:
    rest, count = b"", 0
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        yield from map(bytes.strip, lines)
        count += len(lines)
        if len(rest) > LONGEST_LINE:
            raise InputError(f"{name}, line {count + 1}: longer than {LONGEST_LINE:,} bytes")
    yield rest.strip()
