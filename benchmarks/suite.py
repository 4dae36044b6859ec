"""Running one module of benchmarks, and noting on what."""

import dataclasses
import os
import platform
import re
from importlib import import_module, metadata
from pathlib import Path

from benchmarks.harness import STAND_INS
from pairmill.pipeline.execute.devices import probe_card

LIBRARIES = ("numpy", "numba", "cupy-cuda12x", "cupy-cuda13x", "distributed")


def describe_machine(device: str) -> str:
    processor = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    parts = [f"{len(os.sched_getaffinity(0))} cores of {processor[1] if processor else 'a CPU'}"]
    if device == "gpu":
        parts.insert(0, probe_card().name)
    installed = {package.name: package.version for package in metadata.distributions()}
    versions = [f"{name} {installed[name]}" for name in LIBRARIES if name in installed]
    return f"{', '.join(parts)}; Python {platform.python_version()}, {', '.join(versions)}"


def run_suite(suite: str, device: str) -> dict:
    module, rows = import_module(f"benchmarks.{suite}"), []
    for part in (module.measure, getattr(module, "tenfold", lambda device: ())):
        for measurement in part(device):
            print(measurement, flush=True)
            rows.append(dataclasses.asdict(measurement))
    return {"machine": describe_machine(device), "stand_ins": sorted(STAND_INS), "rows": rows}
