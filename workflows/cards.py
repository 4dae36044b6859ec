"""Which card a call works on, and where its result goes: both follow its inputs."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from pairmill.kernels.interop import as_cupy, card_of, is_on_card, like, on_card_of, to_host
from pairmill.pipeline.errors import InputError


def place_of(leader: Any, *others: Any) -> AbstractContextManager[None]:
    """Make `leader`'s card and stream current, if it is on one. `others` are on no other card."""
    if not is_on_card(leader):
        return nullcontext()
    if others and len(cards := {card_of(it) for it in (leader, *others) if is_on_card(it)}) > 1:
        raise InputError(f"the inputs are on different cards: {sorted(cards)}")
    return on_card_of(leader)


def beside(result: Any, leader: Any) -> Any:
    """`result` on `leader`'s device, and a tensor if that is one. Call within `place_of`."""
    return like(as_cupy(result) if is_on_card(leader) else to_host(result), leader)
