"""Dask arrays. Their chunks are the tiles, so each is reduced where Dask computes it."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import accumulate
from typing import Any

import dask
import numpy as np

from pairmill.kernels.interop import is_on_card
from pairmill.kernels.transfer import upload
from pairmill.pipeline.cluster.connection import cluster
from pairmill.pipeline.errors import InputError
from pairmill.pipeline.options import RunOptions
from pairmill.pipeline.run import local_workspace
from pairmill.workflows.extrema.blocks import (
    Winners,
    in_native_order,
    merge_winners,
    unmasked,
    winners_of_block,
)
from pairmill.workflows.extrema.job import RATES

FAN_IN = 16  # chunks to a merge; bounds how many winners wait in memory


def winners_of_dask(array: Any, axis: int | None, largest: bool, options: RunOptions) -> Winners:
    if options.get("run_dir") is not None:
        raise InputError("run_dir cannot resume a Dask array; store it as .npy and pass the path")
    starts = [list(accumulate(sizes, initial=0)) for sizes in array.chunks]
    local = RunOptions(device=options.get("device", "auto"))
    groups: dict[tuple[tuple[int, int], ...], list[Any]] = {}
    for place, chunk in np.ndenumerate(array.to_delayed()):
        sides = [(at[number], at[number + 1]) for at, number in zip(starts, place, strict=True)]
        if all(start < stop for start, stop in sides):
            corner = [start for start, _ in sides]
            kept = () if axis is None else (*sides[:axis], *sides[axis + 1 :])
            task = dask.delayed(_search)(chunk, corner, array.shape, axis, largest, local)
            groups.setdefault(kept, []).append(task)

    with ExitStack() as stack:
        client = options.get("client")
        if isinstance(client, str | os.PathLike):
            client = stack.enter_context(cluster(os.fspath(client)))
        merged = dask.compute(
            *(_merge_tree(g, largest) for g in groups.values()),
            scheduler="threads" if client is False else client,
        )

    shape = () if axis is None else array.shape[:axis] + array.shape[axis + 1 :]
    whole = Winners(np.empty(shape, array.dtype.newbyteorder("=")), np.empty(shape, np.int64))
    for kept, winners in zip(groups, merged, strict=True):
        box = tuple(slice(*side) for side in kept)
        whole.values[box], whole.indices[box] = winners
    return whole


def _search(
    chunk: Any,
    corner: Sequence[int],
    shape: Sequence[int],
    axis: int | None,
    largest: bool,
    options: RunOptions,
) -> Winners:
    if is_on_card(chunk):
        block = chunk.get() if options["device"] == "cpu" else chunk
    else:
        block = unmasked(chunk, largest)
        if local_workspace(options, RATES).device == "gpu":
            block = upload(in_native_order(block))
    return winners_of_block(block, corner, shape, axis, largest)


def _merge_tree(tasks: list[Any], largest: bool) -> Any:
    while len(tasks) > 1:
        batches = (tasks[start : start + FAN_IN] for start in range(0, len(tasks), FAN_IN))
        tasks = [dask.delayed(_merge)(batch, largest) for batch in batches]
    return tasks[0]


def _merge(batch: list[Winners], largest: bool) -> Winners:
    return merge_winners(batch, largest)
