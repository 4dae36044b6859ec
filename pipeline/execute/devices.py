"""Finding out whether a process has a card that works, and choosing the device."""

import functools
import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pairmill.pipeline.errors import InputError
from pairmill.pipeline.job import Rates, Workspace

log = logging.getLogger("pairmill")

OLDEST_CAPABILITY = 75
CARD_SHARE = 0.4  # of a card's memory by default: leaves room for a second worker or the caller
CPU_MEMORY = 2**30
HERE = "this process"
CHECK_KERNEL = 'extern "C" __global__ void check(int* out) { *out = 1; }'


@dataclass(frozen=True)
class Card:
    """A process's current card. If `problem` is set, jobs cannot use it."""

    name: str = ""
    memory: int = 0
    problem: str | None = None
    present: bool = True


@functools.cache
def probe_card() -> Card:
    """Compile and run a kernel: a CUDA stack can import cleanly and still be broken."""
    present = _driver_is_loaded()
    try:
        import cupy
    except ImportError as error:
        advice = "install pairmill[cuda12] or pairmill[cuda13]"
        return Card(problem=f"CuPy does not import ({error}); {advice}", present=present)
    try:
        device = cupy.cuda.Device()
        name = cupy.cuda.runtime.getDeviceProperties(device.id)["name"].decode()
        if int(device.compute_capability) < OLDEST_CAPABILITY:
            return Card(name, problem=f"{name} is older than compute capability 7.5")
        answer = cupy.zeros(1, "int32")
        cupy.RawKernel(CHECK_KERNEL, "check")((1,), (1,), (answer,))
        if answer.get()[0] != 1:
            return Card(name, problem="a check kernel gave the wrong answer")
        return Card(name, device.mem_info[1])
    except Exception as error:  # the driver, the runtime and NVRTC each raise their own kinds
        cause = str(error).strip().partition("\n")[0]
        return Card(problem=cause if present else f"no card was found ({cause})", present=present)


def _driver_is_loaded() -> bool:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    return any(Path(node).exists() for node in ("/dev/nvidiactl", "/dev/dxg"))


def count_cards() -> int:
    """The cards that this process may use, without making a context on any."""
    try:
        import cupy

        return cupy.cuda.runtime.getDeviceCount()
    except (ImportError, RuntimeError):
        return 0


def wants_card(device: str, rates: Rates) -> bool:
    return device == "gpu" or (device == "auto" and rates.gpu > rates.cpu)


def workspace_here(device: str, rates: Rates, memory: int | None = None) -> Workspace:
    """The device and budget for work in this process."""
    cards = {HERE: probe_card()} if wants_card(device, rates) else {}
    return choose_workspace(device, cards, memory)


def choose_workspace(device: str, cards: Mapping[str, Card], memory: int | None) -> Workspace:
    """The GPU if every one of `cards` (by place) works; otherwise the CPU, or an error."""
    broken = {place: card for place, card in cards.items() if card.problem}
    if cards and not broken:
        smallest = min(card.memory for card in cards.values())
        return Workspace("gpu", min(memory or int(smallest * CARD_SHARE), smallest))
    for place, card in broken.items():
        if device == "gpu":
            raise InputError(f"the GPU was asked for, but {place} cannot use one: {card.problem}")
        if card.present:
            log.warning("using the CPU, because %s cannot use its card: %s", place, card.problem)
            break
    return Workspace("cpu", memory or CPU_MEMORY)
