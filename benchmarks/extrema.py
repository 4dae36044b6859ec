"""R1: argmax of 1 GiB, beside the card's copy rate and CuPy, or beside NumPy on a CPU."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import Measurement, array_library, main, median_seconds, peak_bytes
from pairmill import extrema

TYPES = ("float32", "float64", "int8", "int16", "int32", "int64")
SIZES = {"gpu": 2**30, "cpu": 2**28}
REPEATS = {"gpu": 15, "cpu": 3}


def _random_bytes(xp: Any, size: int) -> Any:
    """Without the exponents' top bit they are finite as float32 and as float64."""
    words = np.random.default_rng(0).bit_generator.random_raw(size // 8)
    words &= 0xBFFFFFFF_BFFFFFFF
    return xp.asarray(words)


def _compare(workload: str, note: str, array: Any, axis: int | None, device: str) -> Measurement:
    ours = partial(extrema.argmax, array, axis)
    assert ours().tolist() == array.argmax(axis).tolist()
    seconds = median_seconds(ours, REPEATS[device])
    peer_repeats = REPEATS[device] if axis is None else 1  # along axis 0 it can take seconds
    peer_seconds = median_seconds(partial(array.argmax, axis), peer_repeats, warm_up=False)
    gigabytes, peer = array.nbytes / 1e9, "CuPy" if device == "gpu" else "NumPy"
    description = f"{array.nbytes / 2**30:.3g} GiB of {array.dtype}, {note}"
    rate, peer_rate = gigabytes / seconds, gigabytes / peer_seconds
    return Measurement(workload, description, device, seconds, rate, "GB/s", peer, peer_rate)


def measure(device: str) -> Iterator[Measurement]:
    xp = array_library(device)
    source = _random_bytes(xp, SIZES[device])
    seconds = median_seconds(partial(xp.copyto, xp.empty_like(source), source), REPEATS[device])
    rate = 2 * source.nbytes / seconds / 1e9
    yield Measurement("R1 copy", "the yardstick: reads plus writes", device, seconds, rate, "GB/s")
    for dtype in TYPES:
        array = source.view(dtype)
        yield _compare(f"R1 {dtype}", "resident", array, None, device)
        if dtype in ("float32", "int8"):
            side = math.isqrt(array.size)
            square = array[: side * side].reshape(side, side)
            for axis in (0, 1):
                yield _compare(f"R1 {dtype} axis {axis}", "square", square, axis, device)


def tenfold(device: str) -> Iterator[Measurement]:
    xp = array_library(device)
    array = xp.concatenate([_random_bytes(xp, SIZES[device])] * 10).view("float32")
    array[-12345] = 2
    search = partial(extrema.argmax, array, device=device)
    peak = peak_bytes(search, device)
    assert int(search()) == array.size - 12345
    seconds = median_seconds(search)
    size = f"{array.nbytes / 2**30:.3g} GiB of float32, peak {peak / 1e6:.2f} MB beyond the input"
    yield Measurement("R1 ×10", size, device, seconds, array.nbytes / seconds / 1e9, "GB/s")


if __name__ == "__main__":
    main(measure, tenfold)
