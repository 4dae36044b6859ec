"""A cluster's settings: a preset of `cluster_configs`, or a user's file that extends one."""

import difflib
import os
import re
import tempfile
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from pairmill import cluster_configs
from pairmill.pipeline.cluster.directives import inherited, overlaid
from pairmill.pipeline.disk.encodings import encoding_of
from pairmill.pipeline.errors import InputError, warn
from pairmill.pipeline.execute.devices import CARD_NAME
from pairmill.pipeline.options import memory_in_bytes

CONFIGS = Path(cluster_configs.__file__).parent
PRESETS = ("local-cuda", "local-cpu", "slurm")
LOOPBACK = "127.0.0.1"
LARGEST_FILE_BYTES = 2**20

# In the folder of a cluster that a batch script started.
SCHEDULER_FILE, SETTINGS_FILE = "scheduler.json", "settings.json"

DASK_CONFIG = {
    # One task at a time, so that a tile that kills its worker takes no other tile with it.
    "distributed.scheduler.worker-saturation": 1.0,
    "distributed.scheduler.dashboard.tasks.task-stream-length": 5000,
    # Dask gives up on a worker that takes 15 s to restart, as one on a busy machine may.
    "distributed.deploy.lost-worker-timeout": "1h",
    # Mapped inputs count as a worker's memory; one that paused for them would never resume.
    "distributed.worker.memory.pause": False,
    "distributed.worker.profile.enabled": False,
    # Dask's default would have malloc return every large array's pages, to fault them in again.
    "distributed.nanny.pre-spawn-environ": {"MALLOC_TRIM_THRESHOLD_": None}
    | dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), 1),
    # Workers' folders are private, and may be on a file system without locks.
    "distributed.worker.use-file-locking": False,
}


@dataclass(frozen=True)
class Settings:
    """The presets explain each field. The defaults here are for a cluster that a user started."""

    preset: str | None = None
    device: str | None = None
    devices: tuple[str, ...] | None = None
    workers: int | None = None
    memory: int | None = None
    host_memory: int | None = None
    protocol: str = "tls"
    interface: str | None = None
    staging: Path = field(default_factory=lambda: Path(tempfile.gettempdir()))
    dashboard: str | None = None
    wait: float = 60
    setup: tuple[str, ...] = ()
    directives: dict[str, str | bool] = field(default_factory=dict)
    requeues: int = 0


def load_settings(name: str | os.PathLike[str]) -> Settings:
    values = _load(os.fspath(name), ())
    values.setdefault("device", "cpu" if values["preset"] == "local-cpu" else "gpu")
    if values["staging"] is None:
        del values["staging"]
    return Settings(**values)


def warn_if_exposed(settings: Settings) -> None:
    if settings.protocol != "tls":
        warn(
            f"protocol {settings.protocol} has no authentication: whoever can reach the cluster's "
            "ports, another user of the same machine included, can run any code as you"
        )
    if settings.dashboard and settings.dashboard.split(":")[0] not in (LOOPBACK, "localhost"):
        warn(f"the dashboard at {settings.dashboard} has no password, and is open to the network")


class _Loader(yaml.SafeLoader):
    """Leaves numbers as text, as YAML reads 4:00:00 as 14400, and refuses two values of a key."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen: dict[str, Any] = {}
        for key, value in node.value:
            if seen.setdefault(name := str(key.value), value.value) != value.value:
                raise yaml.MarkedYAMLError(None, None, f"{name} is set twice", key.start_mark)
        return super().construct_mapping(node, deep)


for _kind in ("int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_kind}", _Loader.construct_yaml_str)


def _load(name: str, extended_by: tuple[Path, ...]) -> dict[str, Any]:
    if name in PRESETS:
        return _preset(name)
    path = Path(name).expanduser()
    if extended_by:
        path = extended_by[-1].parent / path
    if not os.path.exists(path):  # noqa: PTH110 (`Path.exists` raises for an overlong name)
        raise InputError(
            f"unknown cluster {name!r}{_hint(name, PRESETS)}: give {', '.join(PRESETS)}, "
            "a YAML file that exists, or an address such as tcp://host:8786"
        )
    if path.resolve() in extended_by:
        raise InputError(f"{path} extends itself")
    own = _read(path)
    parent = own.pop("extends", None)
    if not isinstance(parent, str):
        for key in difflib.get_close_matches("extends", map(str, own), 1):
            raise InputError(f"{path}: unknown key {key!r} (did you mean 'extends'?)")
        raise InputError(f"{path}: add a line such as `extends: {PRESETS[0]}`")
    base = _load(parent, (*extended_by, path.resolve()))
    known = [key for key in base if key != "preset"]
    for key in own:
        if key not in known:
            raise InputError(
                f"{path}: unknown key {key!r}{_hint(str(key), known)}; "
                f"{base['preset']} has {', '.join(known)}"
            )
    own = _convert(str(path), own)
    if "directives" in own:
        # What a copy of the preset only repeats gives way to what was added to it.
        before = base["directives"]
        new = dict(item for item in own["directives"].items() if item not in before.items())
        own["directives"] = overlaid(before, new, f"{path}: directives")
    return base | own


def _preset(name: str) -> dict[str, Any]:
    values = _read(CONFIGS / f"{name}.yaml")
    values = {"preset": values.pop("extends")} | _convert(name, values)  # that line is for copies
    if "directives" in values:
        values["directives"] = overlaid(values["directives"], inherited(), "SBATCH_* variables")
    return values


def _hint(word: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(word.lower(), known, 1)
    return f" (did you mean {close[0]!r}?)" if close else ""


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(LARGEST_FILE_BYTES + 1)
        if len(content) > LARGEST_FILE_BYTES:
            raise InputError(f"{path}: too large to be a cluster's settings")
        values = yaml.load(_as_text(content), _Loader)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: {error.problem}") from error
    except (yaml.YAMLError, RecursionError, LookupError, TypeError, UnicodeError) as error:
        raise InputError(f"{path}: not YAML text") from error
    if not isinstance(values, dict):
        raise InputError(f"{path}: expected lines of the form `key: value`")
    return values


def _as_text(content: bytes) -> str:
    text = content.decode(encoding_of(content))
    return "\n".join(line.rstrip(" \t\r") for line in text.split("\n"))  # YAML refuses a last tab


def _convert(place: str, values: dict[str, Any]) -> dict[str, Any]:
    converted = {}
    for key, value in values.items():
        try:
            converted[key] = None if value is None and key in _OPTIONAL else _READERS[key](value)
        except ValueError as error:
            raise InputError(f"{place}: {key}: {error}") from error
    return converted


def _matching(pattern: str, wanted: str) -> Callable[[Any], str]:
    def check(value: Any) -> str:
        if not isinstance(value, str) or not re.fullmatch(pattern, value, re.ASCII):
            raise ValueError(f"expected {wanted}, not {value!r}")
        return value

    return check


def _whole(least: int) -> Callable[[Any], int]:
    check = _matching(r"[1-9]\d{0,8}" + "|0" * (least == 0), f"a whole number from {least}")
    return lambda value: int(check(value))


def _size(value: Any) -> int | None:
    return memory_in_bytes(_matching(r".+", "a size such as 4GB")(value))


def _devices(value: Any) -> tuple[str, ...]:
    items = value if isinstance(value, list) else str(value).split(",")
    check = _matching(CARD_NAME, "the numbers or UUIDs of cards, such as [0, 1]")
    devices = tuple(check(str(item).strip()) for item in items or [""])
    if len(set(devices)) < len(devices):
        raise ValueError("a card is named twice")
    return devices


def _folder(value: Any) -> Path:
    text = _matching(r"[^\0]+", "a folder")(value)
    return Path(os.path.expanduser(text)).absolute()  # noqa: PTH111 (leaves an unknown ~ as it is)


def _dashboard(value: Any) -> str:
    address = _matching(r"([\w.-]*:)?\d{1,5}", f"an address such as {LOOPBACK}:8787")(value)
    host, _, port = address.rpartition(":")
    if int(port) >= 2**16:
        raise ValueError(f"there is no port {port}")
    return f"{host or LOOPBACK}:{port}"


def _lines(value: Any) -> tuple[str, ...]:
    lines = value if isinstance(value, list) else [] if value is None else [value]
    return tuple(map(_matching(r"[^\0]*", "lines of shell, in quotes if they hold a colon"), lines))


def _directives(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise ValueError("expected lines such as `partition: gpu`")
    return value or {}


_READERS: dict[str, Callable[[Any], Any]] = {
    "device": _matching("gpu|cpu", "gpu or cpu"),
    "devices": _devices,
    "workers": _whole(1),
    "memory": _size,
    "host_memory": _size,
    "protocol": _matching("tls|tcp|ucx", "tls, tcp or ucx"),
    "interface": _matching(r"\w[\w.:-]*", "a network interface such as ib0"),
    "staging": _folder,
    "dashboard": _dashboard,
    "wait": _whole(1),
    "setup": _lines,
    "directives": _directives,
    "requeues": _whole(0),
}
_OPTIONAL = {"devices", "workers", "memory", "host_memory", "interface", "staging", "dashboard"}
