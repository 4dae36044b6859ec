"""Writing a result on the workers, so that only its description crosses the client."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from pairmill.pipeline.disk.atomic import opened
from pairmill.pipeline.errors import writing
from pairmill.pipeline.execute.assignment import Deliver
from pairmill.pipeline.job import Job, Rates, Result, Workspace, Writer
from pairmill.pipeline.planning import Plan, Tile, grid

JOINING = Rates(gpu=1e8, cpu=1e8)
PART_SIZES = "part sizes"  # beside a note's own names


def no_note(tile: Tile, result: Result) -> Result:
    return {}


@dataclass(frozen=True)
class Draft:
    """An output in a hidden `folder` beside its place. Errors call it `name`."""

    writer: Writer
    folder: Path
    name: str
    note: Deliver

    @property
    def path(self) -> Path:
        return self.folder / "whole"

    def place(self, tile: Tile, result: Result) -> Result:
        with writing(self.name), self.path.open("r+b") as file:
            self.writer.place(tile, result, file.fileno())
        return self.note(tile, result)

    def save_parts(self, tile: Tile, result: Result) -> Result:
        sizes = []
        for number, part in enumerate(self.writer.render(tile, result)):
            with writing(self.name), _overwriting(self.folder / part_name(tile, number)) as file:
                sizes.append(file.write(part))
        return self.note(tile, result) | {PART_SIZES: np.array(sizes, np.int64)}


def save_files(writer: Writer, folder: Path, note: Deliver, tile: Tile, result: Result) -> Result:
    """Each appears whole or not at all."""
    for name, parts in writer.files(tile, result):
        with writing(folder / name), opened(folder / name) as file:
            file.writelines(parts)
    return note(tile, result)


def part_name(tile: Tile, number: int) -> str:
    return f"{tile.rows.start}-{tile.columns.start}-{number}"


@dataclass(frozen=True)
class Join(Job):
    """Makes the draft from its parts, on one worker."""

    name = "output"
    unit = "bytes"

    draft: Draft
    parts: Sequence[str]
    size: int

    @property
    def cost(self) -> float:
        return self.size

    @property
    def rates(self) -> Rates:
        return JOINING

    def plan(self, tile_cost: float, workspace: Workspace) -> Plan:
        return grid([range(1)], band_weight=lambda _: self.size)

    def compute(self, tile: Tile, workspace: Workspace) -> Result:
        parts = ((self.draft.folder / name).read_bytes() for name in self.parts)
        with writing(self.draft.name), _overwriting(self.draft.path) as file:
            self.draft.writer.join(parts, file)
        return {}


def _overwriting(path: Path) -> IO[bytes]:
    """Without truncating: a stalled worker may wake up and write the same bytes again."""
    return os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666), "wb")
