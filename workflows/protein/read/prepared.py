"""A prepared database's header, and opening one by it. docs/databases.md has the format."""

import json
import math
import os
import struct
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from pairmill.kernels.protein.model import TABLE_WIDTH
from pairmill.pipeline.dataset import Dataset, MappedFile, Stamp
from pairmill.pipeline.errors import InputError
from pairmill.workflows.files.names import STDIN, PathLike, name_of
from pairmill.workflows.files.reading import naming_shortage
from pairmill.workflows.protein.damage import damaged
from pairmill.workflows.protein.labels import Labels, Naming
from pairmill.workflows.protein.sequences import Sequences

MAGIC = b"\x89pairmill-seqs\n\0"
VERSION = 1
ALIGNMENT = 4096  # of each array; the header has as much room

_PRELUDE = struct.Struct("<16sIIQ")  # the magic, the version, and the JSON's length and checksum
_LABELS = ("titles", "title_offsets")
_MASKS = ("lowercase", "masked_codes")


def packed_header(header: dict[str, Any]) -> bytes:
    text = json.dumps(header).encode()
    return _PRELUDE.pack(MAGIC, VERSION, len(text), xxhash.xxh3_64_intdigest(text)) + text


def is_prepared(path: PathLike) -> bool:
    """By its first bytes. A pipe is left unread, and other faults are for its reader to name."""
    if os.fspath(path) == STDIN or not os.path.isfile(path):  # noqa: PTH113  Path's may raise
        return False
    try:
        with Path(path).open("rb") as file:
            head = file.read(len(MAGIC))
    except OSError:
        return False
    return bool(head) and MAGIC.startswith(head)


def open_prepared(path: PathLike) -> Sequences:
    """In constant time: only the header is read, and the ends of the offsets."""
    name, place = name_of(path), Path(path).resolve()
    try:
        with naming_shortage(name):
            stamp = Stamp.of(place)  # first, so that a file that is replaced meanwhile is noticed
            with place.open("rb") as file:
                header = _read_header(name, file, stamp.size)
            sequences = _mapped(name, header, place, stamp)
            if tuple(sequences.data["offsets"][[0, -1]]) != (0, sequences.residue_count):
                raise damaged(sequences.data, "its offsets do not span its residues")
            return sequences
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}") from error


def _read_header(name: str, file: Any, size: int) -> bytes:
    if size < ALIGNMENT:
        raise InputError(f"{name} is cut short within its header")
    magic, version, length, checksum = _PRELUDE.unpack(file.read(_PRELUDE.size))
    if magic != MAGIC:
        raise InputError(f"{name} is not a prepared database")
    if version > VERSION:
        raise InputError(
            f"{name} is a prepared database of version {version}, and this pairmill reads only "
            f"version {VERSION}; upgrade pairmill, or prepare it again"
        )
    text = file.read(min(length, ALIGNMENT))
    if not version or xxhash.xxh3_64_intdigest(text) != checksum:
        raise _bad_header(name)
    return text


def _mapped(name: str, text: bytes, path: Path, stamp: Stamp) -> Sequences:
    try:
        header = json.loads(text)
        entries = {key: header["arrays"][key] for key in _layout(header)}
        files = {
            key: MappedFile(path, np.dtype(dtype), shape, int(entries[key]["offset"]), "C", stamp)
            for key, (dtype, shape) in _layout(header).items()
        }
        if any(min(file.offset, *file.shape) < 0 for file in files.values()):
            raise ValueError("a negative size")
        digests = {key: str(entry["digest"]) for key, entry in entries.items()}
        naming, size = Naming(header["ids"]), int(header["bytes"])
        figures = int(header["longest"]), bool(header["dna"]), int(header["profile_peak"])
    except (ValueError, TypeError, LookupError) as error:
        raise _bad_header(name) from error
    ends = (file.offset + math.prod(file.shape) * file.dtype.itemsize for file in files.values())
    if stamp.size < (size := max(size, *ends)):
        raise InputError(f"{name} is cut short: it has {stamp.size:,} of its {size:,} bytes")

    def dataset(*keys: str, **renamed: str) -> Dataset:
        stored_as = {key: key for key in keys} | renamed
        return Dataset.stored(
            {key: files[stored] for key, stored in stored_as.items()},
            {key: digests[stored] for key, stored in stored_as.items()},
        )

    return Sequences(
        name,
        dataset(*files.keys() - {*_LABELS, *_MASKS}),
        Labels(dataset(*_LABELS), naming),
        *figures,
        dataset("lowercase") if "lowercase" in files else None,
        dataset("offsets", "lengths", codes="masked_codes") if "masked_codes" in files else None,
    )


def _layout(header: dict[str, Any]) -> dict[str, tuple[str, tuple[int, ...]]]:
    """The type and shape of each array that this version knows. It passes over any other."""
    arrays = header["arrays"]
    count, residues, title_bytes = (
        int(arrays[key]["shape"][0]) for key in ("lengths", "codes", "titles")
    )
    layout: dict[str, tuple[str, tuple[int, ...]]] = {
        "codes": ("u1", (residues,)),
        "offsets": ("<i8", (count + 1,)),
        "lengths": ("<i8", (count,)),
        "titles": ("u1", (title_bytes,)),
        "title_offsets": ("<i8", (count + 1,)),
    }
    if "profile" in arrays:
        dtype = {"int8": "i1", "int16": "<i2"}[arrays["profile"]["dtype"]]
        layout["profile"] = dtype, (residues, TABLE_WIDTH)
    if "lowercase" in arrays:
        layout["lowercase"] = "<i8", (int(arrays["lowercase"]["shape"][0]), 2)
    if "masked_codes" in arrays:
        layout["masked_codes"] = layout["codes"]
    return layout


def _bad_header(name: str) -> InputError:
    return InputError(f"{name} is a prepared database whose header is damaged; prepare it again")
