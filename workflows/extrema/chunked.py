"""Dask arrays, as a reduction of Dask's own: each chunk is searched where it is computed."""

from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.core import flatten

from pairmill.kernels.interop import is_on_card, on_host
from pairmill.kernels.transfer import upload
from pairmill.pipeline.errors import InputError
from pairmill.pipeline.options import RunOptions
from pairmill.pipeline.run import local_workspace, scheduler_for
from pairmill.workflows.extrema.blocks import (
    Winners,
    in_native_order,
    merge_winners,
    unmasked,
    winners_of_block,
)
from pairmill.workflows.extrema.job import RATES

FAN_IN = 16  # chunks to a merge; bounds how many winners wait in memory


def with_known_sizes(array: Any, options: RunOptions) -> Any:
    if not np.isnan(array.shape).any():
        return array
    with scheduler_for(array, "x", options) as scheduler, dask.config.set(scheduler=scheduler):
        return array.copy().compute_chunk_sizes()


def plain(largest: bool, chunk: Any, name: str) -> np.ndarray:
    block = unmasked(on_host(chunk), largest)
    if block.dtype.hasobject:
        raise InputError(f"{name} is a {type(chunk).__name__}, and no dense array of numbers")
    return block


def winners_of_dask(array: Any, axis: int | None, largest: bool, options: RunOptions) -> Winners:
    filled = array.rechunk(
        tuple(tuple(filter(None, sizes)) for sizes in array.chunks), method="tasks"
    )
    dtype = _record(array.dtype)
    chunks = [
        (1,) * len(sizes) if axis in (None, at) else sizes for at, sizes in enumerate(filled.chunks)
    ]
    search = partial(_search, axis, largest, RunOptions(device=options.get("device", "auto")))
    meta, merge = np.empty((0,) * array.ndim, dtype), partial(_merge, largest)
    each = filled.map_blocks(search, chunks=chunks, dtype=dtype, meta=meta, token="extrema")
    best = da.reduction(
        each, merge, merge, axis, True, dtype, FAN_IN, name="winners", concatenate=False, meta=meta
    )
    with scheduler_for(array, "x", options) as scheduler:
        found = best.compute(scheduler=scheduler).squeeze(axis)
    return Winners(found["values"].copy(), found["indices"].copy())


def _search(
    axis: int | None, largest: bool, options: RunOptions, chunk: Any, block_info: Any
) -> np.ndarray:
    facts, block = block_info[0], chunk
    if not is_on_card(chunk) or options["device"] == "cpu":
        block = plain(largest, chunk, f"x, chunk {facts['chunk-location']}")
        if local_workspace(options, RATES).device == "gpu":
            block = upload(in_native_order(block))
    corner = [start for start, _ in facts["array-location"]]
    found = winners_of_block(block, corner, facts["shape"], axis, largest)
    return _as_records(found).reshape(block_info[None]["chunk-shape"])


def _merge(largest: bool, parts: Any, **ignored: Any) -> np.ndarray:
    winners = [Winners(part["values"], part["indices"]) for part in flatten([parts])]
    return _as_records(merge_winners(winners, largest))


def _as_records(winners: Winners) -> np.ndarray:
    return np.asarray(np.rec.fromarrays(winners, _record(winners.values.dtype)))


def _record(dtype: np.dtype) -> np.dtype:
    return np.dtype([("values", dtype.newbyteorder("=")), ("indices", np.int64)])
