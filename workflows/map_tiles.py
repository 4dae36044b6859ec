"""`map_tiles`: a user's own function on the engine."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal, Unpack

import numpy as np

from pairmill.kernels.interop import array_on_card, to_host
from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.errors import InputError, check_choice, check_number
from pairmill.pipeline.job import Device, Job, Rates, Result, Workspace
from pairmill.pipeline.options import RunOptions
from pairmill.pipeline.planning import Plan, Tile, grid, split_count
from pairmill.pipeline.run import concatenate, run, write
from pairmill.workflows.cards import beside, place_of
from pairmill.workflows.chunks import takes_dask
from pairmill.workflows.files.names import PathLike
from pairmill.workflows.files.npy_output import RowsWriter, check_out
from pairmill.workflows.files.output import destination
from pairmill.workflows.map_inputs import as_rows, height_of, part_of

Merge = Literal["sum", "min", "max"] | Callable[[Any, Any], Any] | None

REDUCTIONS = {"sum": np.add, "min": np.minimum, "max": np.maximum}
TILE_SIDE = 4096  # a tile's matrix of float32 is then 64 MiB
TILE_ROWS_ALONE = 2**18
SINGLE = "result"  # the name of a result that is one array; a tuple's arrays are numbered


@takes_dask("a", "b")
def map_tiles(
    fn: Callable[..., Any],
    a: Any,
    b: Any = None,
    *,
    merge: Merge = None,
    tile_rows: int | None = None,
    tile_columns: int | None = None,
    out: PathLike | None = None,
    **options: Unpack[RunOptions],
) -> Any:
    """Apply `fn` to every run of rows of `a`, against every run of rows of `b`.

    `fn(a_part, b_part)`, or `fn(a_part)` without `b`, receives CuPy arrays on a GPU and NumPy
    arrays on a CPU, and must not change them. The parts of a sparse matrix are CSR matrices, and
    those of strings are lists. It returns an array, or a tuple of arrays, with one entry for each
    row of `a_part`. If it has a parameter named `rows` or `columns`, that receives the range of `a`
    or of `b` that the part came from.

    `merge` combines the results of different parts of `b`: None puts them side by side; "sum",
    "min" and "max" work entry by entry; a function `merge(left, right)` receives two results as
    NumPy arrays, `left` from the earlier part.

    `tile_rows` and `tile_columns` bound the parts of `a` and of `b`; aim for 0.1 to 1 s a call.
    The result is like that of `fn`, for all of `a`: on the card if `a` is, and otherwise NumPy's.
    With `out`, it is streamed to that `.npy` file and returned as a read-only map.
    """
    if not callable(fn):
        raise InputError(f"fn must be a function, not {fn!r}")
    if not (merge is None or callable(merge)):
        check_choice("merge", merge, REDUCTIONS)
    if b is None and (merge is not None or tile_columns is not None):
        raise InputError("merge and tile_columns need b")
    check_out(out)
    height = _side("tile_rows", tile_rows, TILE_ROWS_ALONE if b is None else TILE_SIDE)
    width = _side("tile_columns", tile_columns, TILE_SIDE)
    first = as_rows(a, "a", options)
    second = None if b is None else first if b is a else as_rows(b, "b", options)
    job = MapTiles(fn, first, second, merge, height, width)
    if out is not None:
        with destination(out) as target:
            write(job, options, RowsWriter(SINGLE, height_of(job.a)), target)
        return np.load(out, mmap_mode="r")
    whole = concatenate(run(job, options))
    with place_of(card := array_on_card(a)):
        return _unpack({name: beside(array, card) for name, array in whole.items()})


@dataclass(frozen=True)
class MapTiles(Job):
    name = "map_tiles"
    unit = "pairs"

    fn: Callable[..., Any]
    a: Dataset
    b: Dataset | None
    combine: Merge
    tile_rows: int
    tile_columns: int

    @property
    def cost(self) -> float:
        return height_of(self.a) * self._column_count

    @property
    def rates(self) -> Rates:
        """Unknown. These prefer a card, and take any job of several tiles to be a long one."""
        tile = self.tile_rows * (self.tile_columns if self.b else 1)
        return Rates(gpu=4 * tile, cpu=tile)

    def takes_under(self, seconds: float, device: Device) -> bool:
        return False

    @property
    def _column_count(self) -> int:
        return height_of(self.b) if self.b else 1

    def plan(self, tile_cost: float, workspace: Workspace) -> Plan:
        # An empty side still gets a tile, so that `fn` decides the result's type and shape.
        rows = split_count(height_of(self.a), self.tile_rows) or [range(0)]
        columns = split_count(self._column_count, self.tile_columns) or [range(0)]
        return grid(rows, columns)

    def compute(self, tile: Tile, workspace: Workspace) -> Result:
        parts = [part_of(self.a, tile.rows, workspace)]
        if self.b:
            parts.append(part_of(self.b, tile.columns, workspace))
        asked = _extra_parameters(self.fn, len(parts))
        places = {name: getattr(tile, name) for name in ("rows", "columns") if name in asked}
        result = _pack("fn", self.fn(*parts, **places), len(tile.rows))
        if self.b and self.combine is None and any(array.ndim < 2 for array in result.values()):
            raise InputError("without merge, fn must return matrices, to be put side by side")
        return result

    @property
    def merges(self) -> bool:
        return self.b is not None

    @property
    def splits_columns(self) -> bool:
        """Side by side, the parts of `b` may show in the result."""
        return self.combine is not None

    def merge(self, parts: Sequence[Result]) -> Result:
        if self.combine is None:
            return {name: np.hstack([part[name] for part in parts]) for name in parts[0]}
        return reduce(self._combined, parts)

    def _combined(self, left: Result, right: Result) -> Result:
        if callable(self.combine):
            rows = len(next(iter(left.values())))
            return _pack("merge", self.combine(_unpack(left), _unpack(right)), rows)
        if any(left[name].shape != right[name].shape for name in left):
            raise InputError(f"with merge={self.combine!r}, fn must itself reduce along b")
        return {name: REDUCTIONS[str(self.combine)](left[name], right[name]) for name in left}


def _side(name: str, given: int | None, default: int) -> int:
    if given is not None:
        check_number(name, given, 1)
    return int(given or default)


def _extra_parameters(fn: Callable[..., Any], positional: int) -> list[str]:
    try:
        return list(inspect.signature(fn).parameters)[positional:]
    except ValueError:  # a built-in without a signature
        return []


def _pack(source: str, returned: Any, rows: int) -> Result:
    named = dict(enumerate(returned)) if isinstance(returned, tuple) else {SINGLE: returned}
    result = {str(name): to_host(value) for name, value in named.items()}
    if not result or any(array.dtype.hasobject for array in result.values()):
        raise InputError(
            f"{source} must return an array or a tuple of arrays, not {returned!r:.60}"
        )
    for array in result.values():
        if array.shape[:1] != (rows,):
            raise InputError(
                f"{source} returned the shape {array.shape} for {rows} rows; "
                "its first axis must have an entry for each row"
            )
    # A view of the inputs must not become the caller's result.
    return {name: np.require(array, requirements="W") for name, array in result.items()}


def _unpack(result: Result) -> Any:
    return result[SINGLE] if SINGLE in result else tuple(result.values())
