"""Sequences on the card."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import cupy
import numpy as np

from pairmill.kernels.cuda import WARP, DeviceArray, Kernel, ceil_div, constant
from pairmill.kernels.protein.model import BOUNDARY, Queries, Scoring
from pairmill.kernels.ragged import Ragged, offsets_of

FILL_STREAM = Kernel("protein/stream.cu", "fill_stream")
THREADS = 256
STREAM_MARGIN = 128  # lanes run this far before and after their targets, at most


@dataclass(frozen=True)
class Resident:
    """Fewer than 2^30 codes. `spans` holds each sequence's start and length."""

    codes: DeviceArray
    spans: DeviceArray
    host_starts: np.ndarray
    lengths: np.ndarray
    shortest: int
    longest: int

    def __len__(self) -> int:
        return len(self.lengths)

    def pieces(self, which: np.ndarray, start: np.ndarray, end: np.ndarray) -> Self:
        """A set whose sequence i is that stretch of `which[i]`, in the same codes."""
        starts, lengths = self.host_starts[which] + start, end - start
        return replace(self, spans=_spans(starts, lengths), host_starts=starts, lengths=lengths)

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in vars(self).values() if isinstance(part, cupy.ndarray))


@dataclass(frozen=True)
class ResidentQueries(Resident):
    profile: DeviceArray | None
    host_profile: np.ndarray | None

    def table_arguments(self, scoring: Scoring) -> tuple[DeviceArray, np.int32, DeviceArray]:
        """The kernels' `table`, `by_position` and `query_codes`."""
        table = constant(scoring.matrix) if self.profile is None else self.profile
        return table, np.int32(self.profile is not None), self.codes

    def score_range(self, scoring: Scoring) -> tuple[int, int]:
        """The lowest and the highest score of a pair of residues, with 0 between them."""
        table = scoring.matrix if self.host_profile is None else self.host_profile
        return int(table.min(initial=0)), int(table.max(initial=0))


@dataclass(frozen=True)
class ResidentTargets(Resident):
    """`codes` is the stream of scan.cu: target `order[i]` begins at `starts[i]`."""

    order: DeviceArray
    starts: DeviceArray
    host_order: np.ndarray


def _spans(starts: np.ndarray, lengths: np.ndarray) -> DeviceArray:
    return cupy.asarray(_host_spans(starts, lengths))


def _host_spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    return np.stack([starts, lengths], axis=1, dtype=np.int32)


def _extremes(lengths: np.ndarray) -> tuple[int, int]:
    return int(lengths.min()), int(lengths.max())


def load_plain(sequences: Ragged) -> Resident:
    starts, lengths = sequences.offsets[:-1], sequences.lengths
    codes = cupy.asarray(sequences.values)
    return Resident(codes, _spans(starts, lengths), starts, lengths, *_extremes(lengths))


def load_queries(queries: Queries) -> ResidentQueries:
    profile = None if queries.profile is None else cupy.asarray(queries.profile)
    plain = load_plain(queries.residues)
    return ResidentQueries(**vars(plain), profile=profile, host_profile=queries.profile)


class _Stream(NamedTuple):
    """Where targets lie in the stream, the longest first, and where they come from."""

    lengths: np.ndarray
    order: np.ndarray
    starts: np.ndarray
    spans: np.ndarray
    plain_spans: np.ndarray

    @classmethod
    def of(cls, targets: Ragged) -> "_Stream":
        lengths = targets.lengths
        shortfalls = (lengths.max() - lengths).astype(np.min_scalar_type(lengths.max()))
        order = np.argsort(shortfalls, kind="stable")  # by radix, if they have 16 bits
        starts = (offsets_of(lengths[order] + 2) + STREAM_MARGIN).astype(np.int32)
        start_of = np.empty(len(order), np.int32)
        start_of[order] = starts[:-1]
        spans = (_host_spans(first, lengths) for first in (start_of, targets.offsets[:-1]))
        return cls(lengths, order.astype(np.int32), starts, *spans)


def load_targets(targets: Ragged) -> ResidentTargets:
    with ThreadPoolExecutor(1) as beside:  # the index takes as long as the copy
        indexing = beside.submit(_Stream.of, targets)
        plain = cupy.empty(len(targets.values), np.uint8)
        plain.set(targets.values)  # `asarray` would first pin as much memory, and copy into that
        stream = indexing.result()
    shortest, longest = _extremes(stream.lengths)
    overrun = 2 * longest  # of a group of lanes that waits for its neighbour
    loaded = ResidentTargets(
        cupy.full(int(stream.starts[-1]) + STREAM_MARGIN + overrun, BOUNDARY, np.uint8),
        cupy.asarray(stream.spans),
        stream.spans[:, 0],
        stream.lengths,
        shortest,
        longest,
        order=cupy.asarray(stream.order),
        starts=cupy.asarray(stream.starts),
        host_order=stream.order,
    )
    FILL_STREAM.launch(
        ceil_div(len(targets), THREADS // WARP),
        THREADS,
        *(plain, cupy.asarray(stream.plain_spans), loaded.order, loaded.starts),
        *(np.int32(len(targets)), loaded.codes),
    )
    return loaded
