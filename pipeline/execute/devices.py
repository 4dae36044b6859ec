"""Finding out whether a process has a card that works, and choosing the device."""

import functools
import logging
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from pairmill.pipeline.errors import InputError
from pairmill.pipeline.execute.cupy_cache import import_cupy
from pairmill.pipeline.job import Rates, Workspace

log = logging.getLogger("pairmill")

OLDEST_CAPABILITY = 75
CARD_SHARE = 0.4  # of a card's memory by default: leaves room for a second worker or the caller
LEAST_FREE = 2**29  # a card with less would spend its time halving tiles, while others wait
CPU_MEMORY = 2**30
VISIBLE_VARIABLE, CARD_NAME = "CUDA_VISIBLE_DEVICES", r"[0-9]{1,9}|(GPU|MIG)-[\w/-]+"
HERE = "this process"
CHECK_KERNEL = 'extern "C" __global__ void check(int* out) { *out = 1; }'


@dataclass(frozen=True)
class Card:
    """A process's current card. If `problem` is set, jobs cannot use it."""

    name: str = ""
    memory: int = 0
    problem: str | None = None
    present: bool = True
    is_crowded: bool = False  # others had nearly all its memory when this process came


@functools.cache
def probe_card() -> Card:
    """Compile and run a kernel: a CUDA stack can import cleanly and still be broken."""
    present = _driver_is_loaded()
    try:
        cupy = import_cupy()
    except ImportError as error:
        advice = "install pairmill[cuda12] or pairmill[cuda13]"
        return Card(problem=f"CuPy does not import ({error}); {advice}", present=present)
    try:
        device = cupy.cuda.Device()
        name = cupy.cuda.runtime.getDeviceProperties(device.id)["name"].decode()
        present = True
        if int(device.compute_capability) < OLDEST_CAPABILITY:
            return Card(name, problem=f"{name} is older than compute capability 7.5")
        answer = cupy.zeros(1, "int32")
        cupy.RawKernel(CHECK_KERNEL, "check")((1,), (1,), (answer,))
        if answer.get()[0] != 1:
            return Card(name, problem="a check kernel gave the wrong answer")
        free, total = device.mem_info
        return Card(name, total, is_crowded=free < LEAST_FREE)
    except Exception as error:  # the driver, the runtime and NVRTC each raise their own kinds
        cause = str(error).strip().partition("\n")[0]
        return Card(problem=cause if present else f"no card was found ({cause})", present=present)


def _driver_is_loaded() -> bool:
    if os.environ.get(VISIBLE_VARIABLE) in ("", "-1", "NoDevFiles"):
        return False
    return any(Path(node).exists() for node in ("/dev/nvidiactl", "/dev/dxg"))


def named_cards() -> list[str] | None:
    """The cards in `CUDA_VISIBLE_DEVICES`, if it is set. As for CUDA, a bad name ends the list."""
    if VISIBLE_VARIABLE not in os.environ:
        return None
    names = (name.strip() for name in os.environ[VISIBLE_VARIABLE].split(","))
    return list(dict.fromkeys(takewhile(re.compile(CARD_NAME).fullmatch, names)))


def count_cards() -> int:
    """The cards that this process or its workers may use, without making a context on any."""
    try:
        count = import_cupy().cuda.runtime.getDeviceCount()
    except (ImportError, RuntimeError):
        return 0
    # CUDA shows a process only one of a card's MIG slices.
    return max(count, sum(name.startswith("MIG-") for name in named_cards() or ()))


def wants_card(device: str, rates: Rates) -> bool:
    return device == "gpu" or (device == "auto" and rates.gpu > rates.cpu)


def workspace_here(device: str, rates: Rates, memory: int | None = None) -> Workspace:
    """The device and budget for work in this process."""
    cards = {HERE: probe_card()} if wants_card(device, rates) else {}
    return choose_workspace(device, cards, memory)


def unfit_cards(cards: Mapping[str, Card]) -> dict[str, str]:
    """Why the other `cards` should work without some, by place. Empty if none is better."""
    if not all(card.present for card in cards.values()):  # then it is a cluster of CPU workers
        return {}
    broken = {place: card.problem for place, card in cards.items() if card.problem}
    full = {place: "its memory is nearly full" for place, card in cards.items() if card.is_crowded}
    return next((unfit for unfit in (full | broken, broken) if len(unfit) < len(cards)), {})


def choose_workspace(device: str, cards: Mapping[str, Card], memory: int | None) -> Workspace:
    """The GPU if all of `cards` (by place) but the unfit work; otherwise the CPU, or an error."""
    unfit = unfit_cards(cards)
    cards = {place: card for place, card in cards.items() if place not in unfit}
    broken = {place: card for place, card in cards.items() if card.problem}
    if cards and not broken:
        smallest = min(card.memory for card in cards.values())
        return Workspace("gpu", min(memory or int(smallest * CARD_SHARE), smallest))
    for place, card in broken.items():
        cause = card.problem
        if place == HERE and count_cards() > 1:
            cause = f"{cause}; choose another card with {VISIBLE_VARIABLE}, or start local-cuda"
        if device == "gpu":
            raise InputError(f"the GPU was asked for, but {place} cannot use one: {cause}")
        if card.present:
            log.warning("using the CPU, because %s cannot use its card: %s", place, cause)
            break
    return Workspace("cpu", memory or CPU_MEMORY)
