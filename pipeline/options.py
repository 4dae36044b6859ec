"""The options that every job takes."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypedDict, get_args

from pairmill.pipeline.errors import InputError, check_choice

DeviceChoice = Literal["auto", "gpu", "cpu"]

DEVICES = get_args(DeviceChoice)
SMALLEST_MEMORY = 2**16
# `pairmill submit` sets these for its job: the cluster to use and the folder for run directories,
# where the caller names none.
CLUSTER_VARIABLE, RUNS_VARIABLE = "PAIRMILL_CLUSTER", "PAIRMILL_RUNS"


@dataclass(frozen=True)
class ClusterRequest:
    """The command's `--cluster` and `--workers`: a cluster to start once the input is read."""

    name: str | None = None
    workers: int | None = None


class RunOptions(TypedDict, total=False):
    """Where and how a job runs. None of these changes its answer.

    device: "auto" uses a GPU if one works and is quicker; "gpu" never falls back.
    client: a `distributed.Client`, or whatever `pairmill.cluster` takes; by default the active
        client, if there is one and the job is long enough to gain. False means this process.
    run_dir: a folder that keeps finished tiles, so that the same call resumes.
    memory: each worker's budget for scratch and cache on its device, in bytes or as "4GB".
    quiet: show no progress.
    """

    device: DeviceChoice
    client: Any
    run_dir: str | os.PathLike[str] | None
    memory: int | str | None
    quiet: bool


def check_options(options: RunOptions) -> None:
    for name in options:
        if name not in RunOptions.__annotations__:
            raise TypeError(f"unexpected keyword argument {name!r}")
    check_choice("device", options.get("device", "auto"), DEVICES)
    memory_in_bytes(options.get("memory"))
    if options.get("run_dir") == "":
        raise InputError("the run directory's name is empty")


def for_step(options: RunOptions, name: str) -> RunOptions:
    """For one of several jobs that make up a call: each has its own folder in the run directory."""
    check_options(options)
    folder = options.get("run_dir")
    return options if folder is None else options | RunOptions(run_dir=Path(folder, name))


def memory_in_bytes(memory: int | str | None) -> int | None:
    if memory is None:
        return None
    if isinstance(memory, str):
        from dask.utils import parse_bytes

        try:
            size = parse_bytes(memory) if any(map(str.isdigit, memory)) else None
        except (ValueError, OverflowError):
            size = None
        if size is None:
            raise InputError(f"memory {memory!r} is not a size such as 500MB or 4GiB")
    else:
        size = int(memory)
    if size < SMALLEST_MEMORY:
        raise InputError(f"memory is {size:,} bytes; the least is {SMALLEST_MEMORY:,}")
    return size
