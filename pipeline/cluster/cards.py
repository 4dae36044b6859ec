"""Which cards get a worker, by their names in `CUDA_VISIBLE_DEVICES`, and what NVML knows."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pairmill.pipeline.errors import InputError
from pairmill.pipeline.execute.devices import VISIBLE_VARIABLE, count_cards, named_cards

WITHOUT_NVML = {"distributed.diagnostics.nvml": False}


def chosen_cards(devices: Sequence[str] | None = None) -> list[str]:
    """`devices`, or all that are visible. Numbers count the visible cards, as CUDA's do."""
    named = named_cards()
    visible = [str(number) for number in range(count_cards())] if named is None else named
    if not devices or not visible:
        return visible
    counted = all(int(device) < len(visible) for device in devices if device.isdecimal())
    chosen = []  # numbers that cannot be meant so may be the machine's own
    for device in devices:
        if device.isdecimal():
            card = visible[int(device)] if counted else device if device in visible else None
        else:
            card = device if named is None else _with_uuid(device, named)
        if card is None:
            why = f"{VISIBLE_VARIABLE} is {','.join(named)}, so " if named else ""
            raise InputError(
                f"devices: card {device} is not visible; "
                f"{why}the cards here have the numbers 0 to {len(visible) - 1}"
            )
        chosen.append(card)
    if len(set(chosen)) < len(chosen):
        raise InputError("devices: a card is named twice")
    return chosen


def nvml_answers_for(card: str) -> bool:
    """Whether dask-cuda and Dask's monitor can ask NVML about it. Neither starts if NVML refuses.

    dask-cuda asks about the card that a MIG slice is part of, which only root may.
    """
    if card.startswith("MIG-"):
        return False
    with suppress(Exception):  # NVML's bindings may be absent, and their errors with them
        nvml, handle = _handle(card)
        nvml.nvmlDeviceGetMemoryInfo(handle)
        if not card.isdecimal():  # dask-cuda does without the cores only if it has a number
            nvml.nvmlDeviceGetCpuAffinity(handle, 1)
        return True
    return False


def nvml_answers_here() -> bool:
    """For the card that Dask's monitor takes to be this process's."""
    return nvml_answers_for(os.environ.get(VISIBLE_VARIABLE, "").partition(",")[0] or "0")


def _with_uuid(uuid: str, cards: Sequence[str]) -> str | None:
    """The one of `cards` that it names. CUDA takes the beginning of a UUID for the whole."""
    for card in cards:
        its = card
        if card.isdecimal():
            with suppress(Exception):
                nvml, handle = _handle(card)
                its = nvml.nvmlDeviceGetUUID(handle)
        if its.startswith(uuid) or uuid.startswith(its):
            return card
    return None


def _handle(card: str) -> tuple[Any, Any]:
    import pynvml

    pynvml.nvmlInit()
    if card.isdecimal():
        return pynvml, pynvml.nvmlDeviceGetHandleByIndex(int(card))
    return pynvml, pynvml.nvmlDeviceGetHandleByUUID(card.encode())
