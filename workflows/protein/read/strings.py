"""Reading sequences from a list, a dict or a Series, of strings or of Biopython's records."""

import os
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from pairmill.kernels.ragged import Ragged, offsets_of
from pairmill.pipeline.errors import InputError
from pairmill.workflows.files.arrow import number_array, string_array
from pairmill.workflows.files.names import suffix_of
from pairmill.workflows.protein.labels import Naming
from pairmill.workflows.protein.residues import Records, encode

STRINGS_AT_ONCE = 10_000


def read_strings(source: Any, name: str) -> Iterator[Records]:
    """One or more batches. The ids are a dict's keys, a named index, records' own, or positions."""
    if isinstance(source, bytes) or not np.iterable(source):
        kind = type(source).__name__
        raise InputError(f"{name} must be a file, a list or a dict, not {kind}")
    if hasattr(type(source), "__bytes__"):  # Biopython's Seq or SeqRecord iterates by letter
        source = [source]
    elif isinstance(source, pa.Array | pa.ChunkedArray):
        source = source.to_pylist()
    if hasattr(source, "columns"):  # iterating would give their names, which are letters too
        raise InputError(f"{name} is a table; pass its column of sequences, or a dict")
    keys, naming = _keys(source), None
    strings, count = iter(source.values() if isinstance(source, Mapping) else source), 0
    while (batch := list(islice(strings, STRINGS_AT_ONCE))) or not count:
        if not count and batch and _names_a_file(batch[0]):
            raise InputError(f"{batch[0]!r} in {name} names a file; pass one file by itself")
        places = range(count, count + len(batch))
        naming = naming or _naming(keys, batch)
        yield encoded(name, batch, places if keys is None else keys[count : places.stop], naming)
        if not (count := places.stop):
            return


def _keys(source: Any) -> list[str] | None:
    if isinstance(source, Mapping):
        return list(map(str, source))
    index: Any = getattr(source, "index", None)  # a list's is a method, which has no `name`
    return None if getattr(index, "name", None) is None else list(map(str, index))


def _naming(keys: list[str] | None, first_batch: list[Any]) -> Naming:
    if keys is not None:
        return Naming.WHOLE_TITLE
    return Naming.FIRST_WORD if any(map(_title_of, first_batch[:1])) else Naming.POSITION


def _title_of(record: Any) -> str | None:
    """As Biopython would write it to a FASTA file."""
    key, description = getattr(record, "id", None), getattr(record, "description", None)
    if key in (None, "", "<unknown id>"):
        return None
    if not description or description == "<unknown description>":
        return str(key)
    return str(description) if description.split()[:1] == [key] else f"{key} {description}"


def encoded(name: str, strings: list[Any], labels: range | list[str], naming: Naming) -> Records:
    texts = [_as_bytes(name, *item) for item in zip(labels, strings, strict=True)]
    offsets = offsets_of(np.fromiter(map(len, texts), np.int64))
    text = Ragged(np.frombuffer(b"".join(texts), np.uint8), offsets)

    def fault(at: int, cause: str) -> Exception:
        index = int(np.searchsorted(offsets, at, side="right")) - 1
        character = at - offsets[index] + 1
        return InputError(f"{name}[{labels[index]!r}], character {character}: {cause}")

    if isinstance(labels, list):
        titles = string_array(labels)
    elif naming == Naming.FIRST_WORD:
        titles = string_array(
            _title_of(s) or str(at) for at, s in zip(labels, strings, strict=True)
        )
    else:
        titles = number_array(np.arange(labels.start, labels.stop)).cast(pa.large_string())
    return encode(name, text, titles, naming, fault)


def _as_bytes(name: str, label: object, sequence: Any) -> bytes:
    if isinstance(sequence, str):
        return sequence.encode(errors="replace")
    if hasattr(sequence, "__bytes__"):  # bytes, or Biopython's sequences
        return bytes(getattr(sequence, "seq", sequence))
    raise InputError(f"{name}[{label!r}] is {type(sequence).__name__}, not a string")


def _names_a_file(item: object) -> bool:
    """Or "db.fasta" would pass for a sequence with a gap."""
    if not isinstance(item, str) or "." not in item:
        return False
    return suffix_of(item) == ".fasta" or os.path.isfile(item)  # noqa: PTH113
