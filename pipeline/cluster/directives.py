"""Options of sbatch: which ones ask for the same thing, and which of those prevails.

They come in layers: the preset, `SBATCH_*` variables, the user's files, and `-d`. Each layer
displaces the rivals that earlier ones set, since Slurm would refuse both or honour the wrong one.
"""

import os
import re
from collections.abc import Mapping
from itertools import combinations

from pairmill.pipeline.errors import InputError

Layer = Mapping[str, str | bool | None]
"""None or False drops an option."""

_MEMORY = ("mem", "mem-per-cpu", "mem-per-gpu")
_CORES = ("cpus-per-task", "cpus-per-gpu")
_CARDS = ("gres", "gpus", "gpus-per-node", "gpus-per-socket", "gpus-per-task", "tres-per-task")
_TASKS = ("ntasks", "ntasks-per-node", "ntasks-per-gpu")
_REQUEUE = ("requeue", "no-requeue")
_SHARING = ("exclusive", "oversubscribe")
_RIVALS = (_MEMORY, (*_CORES, "tres-per-task"), _CARDS, _TASKS, _REQUEUE, _SHARING)
# Other rivals can be combined, if one layer asks for that.
_EXCLUSIVE = (_MEMORY, _CORES, _REQUEUE, _SHARING, ("gres", "gpus-per-node"), _TASKS[1:])

# These two list resources of any kind, and are rivals only by their items of the family's kind.
_LISTS = ("gres", "tres-per-task")
_CARD_ITEM, _CORE_ITEM = r"(gres[/:])?(gpu|mps|shard)\b", r"cpu\b"

# Variables that meet the preset's directives.
_INHERITED = ("job-name", "time", "output", "signal", *_MEMORY, *_CARDS, "cpus-per-gpu")
_VARIABLE_NAMES = {
    "array": "ARRAY_INX",
    "bb": "BURST_BUFFER",
    "cpu-freq": "CPU_FREQ_REQ",
    "mem": "MEM_PER_NODE",
    "segment": "SEGMENT_SIZE",
    "switches": "REQ_SWITCH",
    "time": "TIMELIMIT",
}


def overlaid(base: Layer, layer: Layer, place: str) -> dict[str, str | bool]:
    """`base` with `layer` on top. `place` is where a message says that `layer` came from."""
    for name, value in layer.items():
        if fault := _fault(name, value):
            raise InputError(f"{place}: {fault}")
    if layer.get("gres") == f"gpu:{layer.get('gpus-per-node')}":  # one request, said twice
        layer = {**layer, "gpus-per-node": None}
    for names in _EXCLUSIVE:
        for one, other in combinations(_asking(layer, names), 2):
            raise InputError(f"{place}: {one} and {other} exclude each other; keep one")
    kept = dict(base)
    for family in _RIVALS:
        if _asking(layer, family):
            for name in _asking(kept, family):
                kept[name] = _other_items(name, kept[name], family)
    return {name: value for name, value in {**kept, **layer}.items() if value}


def inherited() -> Layer:
    """What `SBATCH_*` variables ask in the preset's place."""
    layer: dict[str, str | bool] = {
        name: value for name in _INHERITED if (value := os.environ.get(_variable(name)))
    }
    if _variable("no-requeue") in os.environ:
        layer["no-requeue"] = True
    return layer


def settled_variables(directives: Layer) -> set[str]:
    """The `SBATCH_*` variables that sbatch must not see: it would prefer them to the script."""
    rivals = (name for family in _RIVALS if _asking(directives, family) for name in family)
    return set(map(_variable, (*directives, *rivals, *_INHERITED)))


def _fault(name: object, value: object) -> str | None:
    if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9-]+", name):
        return f"{name!r} is not the long name of an sbatch option, such as partition"
    if not isinstance(value, str | bool | None):
        return f"{name} must be text, true, or null to drop it"
    if isinstance(value, str) and (not value.isprintable() or set(value) & set('"\\')):
        return f"{name} cannot hold a line break, a double quote or a backslash"
    return None


def _variable(name: str) -> str:
    return "SBATCH_" + _VARIABLE_NAMES.get(name, name.upper().replace("-", "_"))


def _asking(layer: Layer, family: tuple[str, ...]) -> list[str]:
    """The options of `family` by which `layer` asks for what that family gives."""
    given = ((name, value) for name in family if (value := layer.get(name)))
    return [name for name, value in given if _other_items(name, value, family) != value]


def _other_items(name: str, value: str | bool | None, family: tuple[str, ...]) -> str:
    if name not in _LISTS:
        return ""
    pattern = _CARD_ITEM if "gres" in family else _CORE_ITEM
    return ",".join(item for item in str(value).split(",") if not re.match(pattern, item))
