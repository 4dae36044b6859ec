"""What a file's name says: how messages call it, its format, and whether it is a stream."""

import os
from pathlib import Path

PathLike = str | os.PathLike[str]

STDIN = STDOUT = "-"
COMPRESSED = (".gz", ".bz2", ".xz", ".zst")


def name_of(path: PathLike) -> str:
    """What messages call the file."""
    return "standard input" if os.fspath(path) == STDIN else os.fspath(path)


def suffix_of(path: PathLike | None) -> str:
    """The extension that names the format: ".csv" for "hits.CSV.gz"."""
    return _uncompressed(path or "").suffix.lower()


def stem_of(path: PathLike) -> str:
    """The name before that extension: "hits" for "out/hits.CSV.gz"."""
    return _uncompressed(path).stem


def _uncompressed(path: PathLike) -> Path:
    name = Path(path)
    return Path(name.stem) if name.suffix.lower() in COMPRESSED else name
