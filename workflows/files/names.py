"""What a file's name says: how messages call it, its format, and whether it is a stream."""

import os
import re
from pathlib import Path

PathLike = str | os.PathLike[str]

STDIN = STDOUT = "-"
COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
_UNPRINTABLE = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def name_of(path: PathLike) -> str:
    """What messages call the file."""
    return "standard input" if os.fspath(path) == STDIN else as_unicode(os.fspath(path))


def as_unicode(name: str) -> str:
    """A name or an argument with � for any bytes that are not UTF-8, so that it can be written."""
    return name.encode(errors="surrogateescape").decode(errors="replace")


def printable(text: str) -> str:
    """With � for control characters too, which XML forbids."""
    return _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", text)


def suffix_of(path: PathLike | None) -> str:
    """The extension that names the format: ".csv" for "hits.CSV.gz"."""
    return _uncompressed(path or "").suffix.lower()


def stem_of(path: PathLike) -> str:
    """The name before that extension: "hits" for "out/hits.CSV.gz"."""
    return _uncompressed(path).stem


def _uncompressed(path: PathLike) -> Path:
    name = Path(path)
    return Path(name.stem) if name.suffix.lower() in COMPRESSED else name
