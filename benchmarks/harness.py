"""The one timer, and the record that every benchmark yields."""

import os
import statistics
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import psutil

PAIRMILL = (sys.executable, "-m", "pairmill")

STAND_INS: set[str] = set()
"""The real files that this process did without."""


@dataclass(frozen=True)
class Measurement:
    """`value` is in `unit`; `peer_value` is the peer's figure in the same unit and the same run."""

    workload: str
    description: str
    device: str
    seconds: float
    value: float
    unit: str
    peer: str | None = None
    peer_value: float | None = None

    def __str__(self) -> str:
        peer = f"; {self.peer} {self.peer_value:.4g}" if self.peer else ""
        figure = f"{self.value:.4g} {self.unit} in {self.seconds:.4g} s"
        return f"{self.workload} ({self.description}, {self.device}): {figure}{peer}"


def median_seconds(call: Callable[[], object], repeats: int = 3, *, warm_up: bool = True) -> float:
    """Wall time of `call`, including whatever it left queued on the card."""
    if warm_up:
        call()
    times = []
    for _ in range(repeats):
        _drain_card()
        start = time.perf_counter()
        call()
        _drain_card()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def _drain_card() -> None:
    cupy = sys.modules.get("cupy")
    if cupy is not None and cupy.cuda.is_available():
        cupy.cuda.Device().synchronize()


class Ran(NamedTuple):
    """The peaks of a process's resident memory: in all, and without mapped files."""

    seconds: float
    resident_bytes: int
    private_bytes: int


def timed_command(command: list[Any], *, warm_up: bool = False) -> Ran:
    """A warm-up is the same command, since options and inputs choose the kernels to compile."""
    if warm_up:
        subprocess.run(command, check=True)
    start, resident, private = time.perf_counter(), 0, 0
    process = psutil.Popen(command)
    while process.poll() is None:  # `getrusage` would count this process's own peak in
        memory = process.memory_info()
        resident, private = max(resident, memory.rss), max(private, memory.rss - memory.shared)
        time.sleep(0.005)
    assert process.returncode == 0, command
    return Ran(time.perf_counter() - start, resident, private)


def peak_bytes(call: Callable[[], object], device: str) -> int:
    """The most that `call` holds at once: of CuPy's pool, or of Python's and NumPy's memory."""
    if device == "gpu":
        import cupy

        pool = cupy.cuda.MemoryPool()
        cupy.cuda.set_allocator(pool.malloc)  # `using_allocator` would miss the engine's thread
        try:
            call()
        finally:
            cupy.cuda.set_allocator(cupy.get_default_memory_pool().malloc)
        return pool.total_bytes()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def array_library(device: str) -> Any:
    return import_module("cupy" if device == "gpu" else "numpy")


def real_file(name: str) -> Path | None:
    """A file under `PAIRMILL_TEST_DATA`; if absent, the caller generates a stand-in."""
    folder = os.environ.get("PAIRMILL_TEST_DATA")
    if folder and (path := Path(folder, name)).exists():
        return path
    STAND_INS.add(name)
    print(f"{name} is absent: using generated stand-in data", file=sys.stderr)
    return None


def main(*parts: Callable[[str], Iterable[Measurement]]) -> None:
    """`python -m benchmarks.SUITE [cpu|gpu]` prints a suite's figures, and publishes none."""
    for part in parts:
        for measurement in part(sys.argv[1] if sys.argv[1:] else "cpu"):
            print(measurement, flush=True)
