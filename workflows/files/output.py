"""Writing a result so that it appears whole or not at all."""

import io
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import IO

from pairmill.pipeline.disk.atomic import draft_name, opened
from pairmill.pipeline.errors import InputError, warn, writing
from pairmill.workflows.files.names import STDIN, STDOUT, PathLike, suffix_of
from pairmill.workflows.files.streams import is_open, is_stream, open_stream

# The higher levels of xz crawl.
_LEVELS = {".gz": 6, ".bz2": 9, ".xz": 1, ".zst": 3}

FASTA = (".fasta", ".fa", ".faa", ".fna", ".fas")
# Endings that promise a format. Any other, such as .txt, .out or .m8, may hold any output.
_FORMATS = " ".join(
    [
        ".tsv .csv .parquet .pq .arrow .feather .orc .avro .xls .xlsx .ods .sqlite .rds .pkl",
        ".json .jsonl .ndjson .yaml .yml .xml .html .htm .docx .rtf .pdf .png .svg .jpg .jpeg",
        ".npy .npz .mtx .h5 .hdf5 .h5ad .loom .zarr .mat .pt .graphml .gexf",
        ".sam .bam .cram .paf .daa .dmnd .psl .maf .gff .gff3 .gtf .bed .vcf .asn .fastq .fq",
        ".a3m .a2m .sto .stockholm .hmm .pssm .pmdb",
        ".zip .tar .tgz .7z .rar .lz4 .bgz .br",
        *FASTA,
    ]
).split()


def promises_format(path: PathLike) -> bool:
    """Whether its ending names a format, or a way of compressing."""
    return Path(path).suffix.lower() in (*_FORMATS, *_LEVELS)


def check_format(path: PathLike | None, written: Collection[str], advice: str = "") -> None:
    """Refuse a name that promises a format, unless it is one of those `written`."""
    if (suffix := suffix_of(path)) in _FORMATS and suffix not in written:
        *others, last = written
        choices = f"{', '.join(others)} or {last}" if others else last
        raise InputError(f"cannot write {path}: choose {choices}{advice and f'; {advice}'}")


def check_table_name(path: PathLike | None, *, also: tuple[str, ...] = ()) -> None:
    """`check_format` for a table. The caller `also` writes these endings, but not compressed."""
    tables = [".tsv", ".csv", ".parquet", ".pq"]
    if suffix_of(path) in also and Path(path or "").suffix.lower() in _LEVELS:
        check_format(path, tables, f"{suffix_of(path)} is written uncompressed")
    check_format(path, [*also, *tables])


def check_text_name(path: PathLike | None, advice: str, *, also: tuple[str, ...] = ()) -> None:
    """`check_format` for text that is meant for reading. The first release wrote it to .tsv."""
    if suffix_of(path) == ".tsv":
        warn(f"{path} will hold text for reading, and no table")
    else:
        check_format(path, [".txt", *also], advice)


def check_writable(path: PathLike) -> None:
    """Refuse, before any work is done, a path that could not be written after it."""
    try:
        cause = _obstacle(path)
    except OSError as error:
        cause = error.strerror or str(error)
    if cause:
        raise InputError(f"cannot write {_called(path)}: {cause}")


def _obstacle(path: PathLike) -> str | None:
    if is_stream(path):
        return None if is_open(path) else "it is closed or read-only"
    target = _real(path)
    if target.is_dir() or os.fspath(path).endswith(os.sep):
        return "it is a folder"
    if target.is_symlink():
        return "its links go round in a circle"
    if not target.parent.is_dir():
        return f"there is no folder {target.parent}"
    if target.exists() and not os.access(target, os.W_OK):
        return "it is read-only"
    (probe := draft_name(target)).touch()
    probe.unlink()
    return None


def check_outputs(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None]) -> None:
    """As `check_writable`, and refuse an output that would spoil an input or another output.

    A redirected stream counts as its file.
    """
    read = {_real("/dev/stdin" if os.fspath(name) == STDIN else name) for name in inputs if name}
    replaced: set[Path] = set()
    streamed: set[Path] = set()  # several outputs may follow one another in these
    for name in (name for name in outputs if name is not None):
        check_writable(name)
        path = _real("/dev/stdout" if os.fspath(name) == STDOUT else name)
        if is_stream(name) and not path.is_file():
            continue
        if path in read or path in replaced or (path in streamed and not is_stream(name)):
            cause = "this command already reads or writes it"
            raise InputError(f"cannot write {path if is_stream(name) else name}: {cause}")
        (streamed if is_stream(name) else replaced).add(path)


def _real(path: PathLike) -> Path:
    return Path(os.path.realpath(path))  # `resolve` raises for a circle of links


def _called(path: PathLike) -> str:
    return "standard output" if os.fspath(path) == STDOUT else os.fspath(path)


@contextmanager
def destination(path: PathLike | None) -> Iterator[Path | IO[bytes]]:
    """An open stream for stdout (None or "-"), a pipe or a device; otherwise the checked path."""
    check_writable(path := STDOUT if path is None else path)
    with writing(_called(path)):
        if is_stream(path):
            with open_stream(path) as stream:
                yield stream
        else:
            yield Path(path)


@contextmanager
def open_output(path: PathLike | None) -> Iterator[IO[bytes]]:
    """A stream, or a file that takes its name only if the block succeeds."""
    with destination(path) as target, opened(target) as file:
        yield file


@contextmanager
def open_compressing(path: PathLike | None) -> Iterator[IO[bytes]]:
    """As `open_output`, and compressed if the name asks for it."""
    with open_output(path) as file, compressing(file, path) as inner:
        yield inner


def compressing(file: IO[bytes], name: PathLike | None) -> AbstractContextManager[IO[bytes]]:
    if (suffix := Path(name or "").suffix.lower()) not in _LEVELS:
        return nullcontext(file)
    from xopen import xopen

    return xopen(file, "wb", _LEVELS[suffix], threads=0, format=suffix[1:])


def compressed(text: bytes | memoryview, name: PathLike | None) -> bytes | memoryview:
    """One part of a file. Each of these formats lets compressed parts follow one another."""
    if Path(name or "").suffix.lower() not in _LEVELS:
        return text
    packed = io.BytesIO()
    with compressing(packed, name) as file:
        file.write(text)
    return packed.getvalue()
