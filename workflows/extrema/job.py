"""Argmin and argmax of a host array as tiles: rows are the kept axes, columns the reduced one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pairmill.kernels.transfer import upload
from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.job import Job, Rates, Result, Workspace
from pairmill.pipeline.planning import Plan, Tile, grid, split_count
from pairmill.workflows.extrema.blocks import (
    Winners,
    boxes,
    in_native_order,
    inverse,
    memory_order,
    merge_winners,
    winners_of_block,
)
from pairmill.workflows.files.npy import release_pages

# The bus is slower than the cores, so "auto" leaves host arrays on the host.
RATES = Rates(gpu=25e9, cpu=40e9)
TILE_BYTES = 2**27  # bounds the resident part of a mapped file
WINNER_BYTES = 64  # for each kept element, with the copies that merging makes
FEWEST_COLUMNS = 256  # in a tile, if the axis has them: merging costs as much as reading these


@dataclass(frozen=True)
class ExtremaJob(Job):
    """`data["array"]` is the user's array with its axes in `order`, so that tiles read runs.

    `axis` counts in that order too. For None there is one row, and every element is a column.
    """

    name: ClassVar[str] = "extrema"
    unit: ClassVar[str] = "bytes"

    data: Dataset
    order: tuple[int, ...]
    axis: int | None
    largest: bool

    @classmethod
    def of(cls, array: np.ndarray, axis: int | None, largest: bool) -> "ExtremaJob":
        order = tuple(memory_order(array))
        data = Dataset(array=array.transpose(order))
        return cls(data, order, None if axis is None else order.index(axis), largest)

    @property
    def kept_shape(self) -> tuple[int, ...]:
        shape = self.data["array"].shape
        return () if self.axis is None else shape[: self.axis] + shape[self.axis + 1 :]

    @property
    def cost(self) -> float:
        return self.data["array"].nbytes

    @property
    def rates(self) -> Rates:
        return RATES

    @property
    def merges(self) -> bool:
        return True

    def plan(self, tile_cost: float, workspace: Workspace) -> Plan:
        array, rows = self.data["array"], math.prod(self.kept_shape)
        columns = array.size // rows
        size = min(tile_cost, TILE_BYTES, workspace.scratch_bytes / 2)
        inner = 1 if self.axis is None else math.prod(array.shape[self.axis + 1 :])
        # Take whole slabs of the later axes while they fit: those are contiguous.
        width = min(columns, max(size / array.itemsize / inner, FEWEST_COLUMNS))
        height = size / (width * array.itemsize + WINNER_BYTES)
        if width < columns:
            height = min(inner, size / (width * array.itemsize) + 1)
        return grid(
            split_count(rows, height),
            split_count(columns, width),
            lambda band: len(band) * array.itemsize,
        )

    def compute(self, tile: Tile, workspace: Workspace) -> Result:
        if self.axis is None:
            every_box = boxes(self.data["array"].shape, tile.columns)
            parts = [merge_winners([self._search(b, workspace) for b in every_box], self.largest)]
        else:
            span = slice(tile.columns.start, tile.columns.stop)
            parts = [
                self._search((*box[: self.axis], span, *box[self.axis :]), workspace)
                for box in boxes(self.kept_shape, tile.rows)
            ]
        return {
            name: np.concatenate([getattr(part, name).ravel() for part in parts])
            for name in Winners._fields
        }

    def _search(self, box: tuple[slice, ...], workspace: Workspace) -> Winners:
        array = self.data["array"]
        view = array[box]
        block = upload(in_native_order(view)) if workspace.device == "gpu" else view
        corner, shape = tuple(side.start for side in box), array.shape
        if self.axis is None:  # the index is flat in the user's order of axes
            back = inverse(self.order)
            block = block.transpose(back)
            corner, shape = (tuple(sizes[axis] for axis in back) for sizes in (corner, shape))
        found = winners_of_block(block, corner, shape, self.axis, self.largest)
        release_pages(view)
        return found

    def merge(self, parts: Sequence[Result]) -> Result:
        return merge_winners([Winners(**part) for part in parts], self.largest)._asdict()

    def assemble(self, result: Result) -> Winners:
        """All the rows' results, in the user's order of axes."""
        kept = [axis for place, axis in enumerate(self.order) if place != self.axis]
        back = [] if self.axis is None else inverse(kept)
        return Winners(*(a.reshape(self.kept_shape).transpose(back) for a in Winners(**result)))
