"""As much CuPy as choosing a card takes. `$OLD`, `$FULL` and `$CROWDED` each name a bad card."""

import os
from types import SimpleNamespace

import numpy as np

VISIBLE = os.environ.get("CUDA_VISIBLE_DEVICES", "0,1,2,3").split(",")
allocator = "pool"


def _is(fault):
    return os.environ.get(fault) == VISIBLE[0]


class ndarray(np.ndarray):
    def get(self):
        return np.asarray(self)


def zeros(*arguments):
    if _is("FULL"):
        raise RuntimeError("cudaErrorMemoryAllocation: out of memory")
    return np.zeros(*arguments).view(ndarray)


def RawKernel(source, name):
    return lambda blocks, threads, arguments: arguments[0].fill(1)


class Device:
    id = 0
    compute_capability = "60" if _is("OLD") else "90"
    mem_info = (2**20 if _is("CROWDED") else 2**34, 2**34)

    def __init__(self, number=0):
        pass

    def __enter__(self):
        pass

    def __exit__(self, *error):
        pass


cuda = SimpleNamespace(
    Device=Device,
    compiler=None,
    set_allocator=lambda new: globals().update(allocator=new),
    runtime=SimpleNamespace(
        getDeviceCount=lambda: 1 if VISIBLE[0].startswith("MIG-") else len(VISIBLE),
        getDeviceProperties=lambda number: {"name": f"card {VISIBLE[0]}".encode()},
    ),
)
