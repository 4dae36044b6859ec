"""Writing a prepared database, from files in a stream or from sequences in memory."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np
import xxhash

from pairmill.kernels.ragged import Ragged
from pairmill.pipeline.dataset import Dataset, digest_text
from pairmill.pipeline.errors import InputError, first_few
from pairmill.workflows.files.names import COMPRESSED, STDIN, PathLike, name_of
from pairmill.workflows.files.output import check_format, check_outputs, open_output
from pairmill.workflows.files.streams import is_stream
from pairmill.workflows.files.threads import Lane
from pairmill.workflows.protein.damage import check_sequences
from pairmill.workflows.protein.gathering import Census
from pairmill.workflows.protein.labels import Labels, Naming
from pairmill.workflows.protein.read import read_records
from pairmill.workflows.protein.read.prepared import ALIGNMENT, is_prepared, packed_header
from pairmill.workflows.protein.sequences import Sequences

COPY_BYTES = 2**22
SYNC_BYTES = 2**27  # the disk starts on so many while more are made, or the end would wait for all


def prepare(sources: Sequence[PathLike], path: PathLike, mask: bool = False) -> tuple[int, int]:
    """Join FASTA files, in memory that does not grow. Gives the sequences' and residues' counts."""
    check_target(path, sources)
    _check_sources(sources)
    with _drafting(path) as draft, Lane() as counting:
        census = Census(draft.scratch())
        for source in sources:
            for batch in read_records(source):
                if batch.profiles is not None:
                    raise InputError(f"{name_of(source)} is a PSSM; makedb takes FASTA files")
                counting.submit(lambda batch: draft.append(census.add(batch)), batch)
        counting.wait()
        titles = Dataset(**{name: draft.so_far(name) for name in ("titles", "title_offsets")})
        if mask:
            _add_masked(draft, Ragged(draft.so_far("codes"), draft.so_far("offsets")))
        counting.submit(draft.finish, Naming.FIRST_WORD, census.longest, census.looks_like_dna)
        name = first_few([name_of(source) for source in sources])
        census.warn_of_oddities(name, Labels(titles, Naming.FIRST_WORD))
        counting.wait()
    return census.count, census.residue_count


def save(sequences: Sequences, path: PathLike, mask: bool = False) -> None:
    check_target(path, [file.path for file in sequences.data.mapped])
    if sequences.path and (sequences.masked or not mask):  # a copy gives no damage a new digest
        sequences.data.mapped[0].check_unchanged()
        with sequences.path.open("rb") as source, open_output(path) as file:
            return shutil.copyfileobj(source, file, COPY_BYTES)
    check_sequences(sequences.data, range(len(sequences)))
    with _drafting(path) as draft:
        for data in filter(None, (sequences.data, sequences.labels.data, sequences.lowercase)):
            draft.append({name: data[name] for name in data.names})
        if mask:
            _add_masked(draft, sequences.residues)
        figures = sequences.longest, sequences.looks_like_dna, sequences.profile_peak
        return draft.finish(sequences.labels.naming, *figures)


def _add_masked(draft: "_Draft", residues: Ragged) -> None:
    from pairmill.workflows.protein.masks import without_repeats

    for codes in without_repeats(residues):
        draft.append({"masked_codes": codes})


def check_target(path: PathLike, sources: Sequence[PathLike]) -> None:
    check_outputs([path], sources)
    check_format(path, [".pmdb"])
    if is_stream(path) or Path(path).suffix.lower() in COMPRESSED:
        raise InputError(f"cannot write {path}: a prepared database is a plain file, to be mapped")


def _check_sources(sources: Sequence[PathLike]) -> None:
    """Before the hour that those ahead of a mistyped name may take."""
    if sum(os.fspath(source) == STDIN for source in sources) > 1:
        raise InputError("standard input can be read only once")
    for source in sources:
        if is_prepared(source):
            raise InputError(f"{source} is a prepared database already; makedb takes FASTA files")
        if os.fspath(source) != STDIN and not os.access(source, os.R_OK):
            next(read_records(source))  # which names the cause


@dataclass
class _Array:
    """One that grows at the end of a file, on a thread of its own."""

    file: IO[bytes]
    lane: Lane
    dtype: np.dtype
    shape: list[int]
    digest: Any = field(default_factory=xxhash.xxh3_128)

    def write(self, part: np.ndarray) -> None:
        content = part.reshape(-1).view(np.uint8).data
        self.file.write(content)
        self.digest.update(content)
        self.shape[0] += len(part)


class _Draft:
    """The codes go straight to their place. The other arrays wait in nameless files beside it."""

    def __init__(self, file: IO[bytes], folder: Path, stack: ExitStack) -> None:
        self._file, self._folder, self._stack = file, folder, stack
        self._arrays: dict[str, _Array] = {}
        self._syncing, self._unsynced = stack.enter_context(Lane()), 0
        file.seek(ALIGNMENT)

    def scratch(self) -> IO[bytes]:
        return self._stack.enter_context(tempfile.TemporaryFile(dir=self._folder))

    def append(self, parts: dict[str, np.ndarray]) -> None:
        for name, part in parts.items():
            if name not in self._arrays:
                file = self._file if name == "codes" else self.scratch()
                lane = self._stack.enter_context(Lane())
                self._arrays[name] = _Array(file, lane, part.dtype, [0, *part.shape[1:]])
            self._arrays[name].lane.submit(self._arrays[name].write, part)
        self._grown_by(len(parts.get("codes", ())))

    def so_far(self, name: str) -> np.ndarray:
        array = self._arrays[name]
        array.lane.wait()
        array.file.flush()
        if not array.shape[0]:  # nothing cannot be mapped
            return np.empty(0, array.dtype)
        return np.memmap(array.file, array.dtype, "r", ALIGNMENT * (array.file is self._file))

    def finish(self, naming: Naming, longest: int, dna: bool, profile_peak: int = 0) -> None:
        entries = {}
        for name, array in sorted(self._arrays.items()):  # the codes are first
            array.lane.wait()
            offset = ALIGNMENT if array.file is self._file else self._move_in(array.file)
            entries[name] = {"dtype": array.dtype.name, "shape": array.shape, "offset": offset}
            entries[name]["digest"] = digest_text(array.dtype, array.shape, array.digest)
        header = {"bytes": self._file.tell(), "ids": naming, "longest": longest, "dna": dna}
        self._file.seek(0)
        self._file.write(packed_header(header | {"profile_peak": profile_peak, "arrays": entries}))
        self._syncing.wait()  # the disk's refusal is reported only once

    def _move_in(self, waiting: IO[bytes]) -> int:
        self._file.write(bytes(-self._file.tell() % ALIGNMENT))
        offset = self._file.tell()
        waiting.seek(0)
        while content := waiting.read(COPY_BYTES):
            self._grown_by(self._file.write(content))
        return offset

    def _grown_by(self, size: int) -> None:
        self._unsynced += size
        if self._unsynced >= SYNC_BYTES and self._syncing.is_idle:
            self._syncing.submit(os.fdatasync, self._file.fileno())
            self._unsynced = 0


@contextmanager
def _drafting(path: PathLike) -> Iterator[_Draft]:
    with open_output(path) as file, ExitStack() as stack:
        yield _Draft(file, Path(path).resolve().parent, stack)
