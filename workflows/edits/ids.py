"""Ids that two programs spell differently."""

from collections import Counter
from collections.abc import Sequence
from typing import Any


def respelled(ids: Sequence[Any], known: Sequence[Any], fold_case: bool) -> Sequence[Any]:
    """`ids`, with the `known` spelling of each that differs from just one, and only in form.

    5, "5", "05" and "5.0" are one number, as an id or as NeMo's offset after an "@". With
    `fold_case`, letter case is form too.
    """
    strangers, unclaimed = set(ids).difference(known), set(known).difference(ids)
    keys = {id: _key(id, fold_case) for id in strangers | unclaimed}
    uses = Counter(keys.values())
    spellings = {keys[id]: id for id in unclaimed if uses[keys[id]] == 2}
    return [spellings.get(keys[id], id) if id in strangers else id for id in ids]


def _key(id: Any, fold_case: bool) -> str:
    text = str(id).lower() if fold_case else str(id)
    before, at, last = text.rpartition("@")
    whole, _, fraction = last.partition(".")
    if not (whole + fraction).isdecimal():
        return text
    return f"{before}{at}{whole.lstrip('0')}.{fraction.rstrip('0')}".removesuffix("@.")
