"""Sequences on the card."""

from dataclasses import dataclass, replace
from typing import Self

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
    return cupy.asarray(np.column_stack([starts, lengths]).astype(np.int32))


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


def load_targets(targets: Ragged) -> ResidentTargets:
    plain = load_plain(targets)
    lengths = plain.lengths
    order = np.argsort(-lengths, kind="stable").astype(np.int32)
    starts = (offsets_of(lengths[order] + 2) + STREAM_MARGIN).astype(np.int32)
    start_of = np.empty_like(order)
    start_of[order] = starts[:-1]
    overrun = 2 * plain.longest  # of a group of lanes that waits for its neighbour
    loaded = ResidentTargets(
        cupy.full(int(starts[-1]) + STREAM_MARGIN + overrun, BOUNDARY, np.uint8),
        _spans(start_of, lengths),
        start_of,
        lengths,
        plain.shortest,
        plain.longest,
        order=cupy.asarray(order),
        starts=cupy.asarray(starts),
        host_order=order,
    )
    FILL_STREAM.launch(
        ceil_div(len(order), THREADS // WARP),
        THREADS,
        *(plain.codes, plain.spans, loaded.order, loaded.starts, np.int32(len(order))),
        loaded.codes,
    )
    return loaded
