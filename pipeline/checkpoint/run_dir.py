"""A run directory: what was asked, how it was cut into tiles, and what has been finished."""

import io
import json
import logging
import platform
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

import pairmill
from pairmill.pipeline.checkpoint.fingerprint import digest, fingerprint
from pairmill.pipeline.checkpoint.packs import Packs, Record, Stage, count_tiles
from pairmill.pipeline.disk.atomic import replacing
from pairmill.pipeline.disk.private_folders import lock
from pairmill.pipeline.errors import InputError, RunError, first_few, writing
from pairmill.pipeline.job import Job, Workspace
from pairmill.pipeline.planning import Plan

log = logging.getLogger("pairmill")

FORMAT = 2
MANIFEST, PLAN, JOURNAL, TILES, LOCK = "manifest.json", "plan.npz", "journal.jsonl", "tiles", "lock"
FIRST_PLAN = "plan.npy"  # format 1 listed the tiles
PACKAGES = ("numpy", "numba", "dask", "distributed", "dask-cuda", "cupy-cuda12x", "cupy-cuda13x")


class RunDirectory:
    """Made by `open_run_dir`. Call `adopt_plan` before anything else."""

    packs: Packs
    saved: dict[Stage, dict[int, Record]]
    """What earlier starts have left."""

    def __init__(self, path: Path, manifest: dict[str, Any]) -> None:
        self.path, self._manifest, self._begun = path, manifest, False
        self._place = f"to the run directory {path}"

    def adopt_plan(self, new_plan: Callable[[], Plan], workspace: Workspace) -> Plan:
        """The plan that the saved tiles belong to; if there are none, a new one."""
        folder = self.path.absolute() / TILES
        with writing(self._place):
            folder.mkdir(exist_ok=True)
            resuming = "plan" in self._manifest and any(folder.glob("*.pack"))
        plan = self._read_plan() if resuming else self._write_plan(new_plan(), workspace)
        run_id = digest(json.dumps([self._manifest[part] for part in ("inputs", "parameters")]))
        self.packs = Packs(folder, digest(run_id + self._manifest["plan"]["digest"]), self._place)
        counts: dict[Stage, int] = {"compute": plan.bands * plan.blocks, "finish": plan.bands}
        with writing(self._place):
            self.saved = {
                stage: self.packs.recover(stage, count) for stage, count in counts.items()
            }
        if resuming:
            self._check_workspace(workspace)
            kept = len(self.saved["compute"])
            log.info("resuming from %s: %s of %s tiles are done", self.path, kept, len(plan))
        self._begun = True
        self.note("start", host=socket.gethostname(), device=workspace.device, versions=versions())
        return plan

    def note(self, event: str, **facts: Any) -> None:
        self.note_all([{"event": event} | facts])

    def note_all(self, events: Sequence[dict[str, Any]]) -> None:
        """Add lines to the journal, which only the report reads."""
        now = {"time": round(time.time(), 4)}
        with writing(self._place), (self.path / JOURNAL).open("a") as journal:
            for event in events:
                if event["event"] == "start" and journal.tell():
                    journal.write("\n")  # the last run may have died in the middle of a line
                journal.write(f"{json.dumps(now | event)}\n")

    def stop(self, error: BaseException | None) -> None:
        if not self._begun:
            return
        failed = isinstance(error, Exception)
        with suppress(RunError):  # a full disk, already reported
            self.note("end", state="failed" if failed else "stopped" if error else "done")
        if error and (kept := count_tiles(self.packs.folder)):
            total = self._manifest["plan"]["tiles"]
            message = "%d of %d tiles are kept in %s; run the same command again to resume"
            log.warning(message, kept, total, self.path)

    def _write_plan(self, plan: Plan, workspace: Workspace) -> Plan:
        file = io.BytesIO()
        np.savez(file, **vars(plan))
        self._manifest["format"] = FORMAT
        self._manifest["plan"] = {
            "tiles": len(plan),
            "cost": plan.cost,
            "device": workspace.device,
            "memory": workspace.memory,
            "digest": digest(file.getvalue()),
        }
        # The manifest goes first: it marks the other files as ours.
        manifest = json.dumps(self._manifest, indent=2).encode() + b"\n"
        for name, content in ((MANIFEST, manifest), (PLAN, file.getvalue())):
            with writing(self._place), replacing(self.path / name) as new:
                new.write(content)
        return plan

    def _read_plan(self) -> Plan:
        is_first = self._manifest["format"] == 1
        path, content = self.path / (FIRST_PLAN if is_first else PLAN), b""
        with suppress(OSError):
            content = path.read_bytes()
        if digest(content) != self._manifest["plan"].get("digest"):
            raise InputError(f"{path} is missing or damaged; start again in a new run directory")
        stored = np.load(io.BytesIO(content))
        if is_first:
            return _plan_of_tiles(stored)
        arrays = dict(stored)
        return Plan(triangular=bool(arrays.pop("triangular")), **arrays)

    def _check_workspace(self, workspace: Workspace) -> None:
        device, memory = (self._manifest["plan"][name] for name in ("device", "memory"))
        if device != workspace.device and self._holds_floats():
            raise InputError(
                f"{self.path} was begun on the {device.upper()}, whose floating-point results may "
                f"differ from the {workspace.device.upper()}'s; resume with --device {device}"
            )
        if workspace.memory < memory:
            log.info("its tiles were cut for more memory; any that do not fit will be split")

    def _holds_floats(self) -> bool:
        results = (record.load() for record in self.saved["compute"].values())
        sample = next(filter(None, results), {})
        return any(array.dtype.kind in "fc" for array in sample.values())


def _plan_of_tiles(tiles: np.ndarray) -> Plan:
    """Format 1's tiles always form a grid, with costs that are products."""
    blocks = np.count_nonzero((tiles["rows"] == tiles["rows"][0]).all(axis=1))
    costs = tiles["cost"].reshape(-1, blocks)
    return Plan(
        np.append(0, tiles["rows"][::blocks, 1]),
        np.append(0, tiles["columns"][:blocks, 1]),
        costs.sum(axis=1),
        costs.sum(axis=0) / (costs.sum() or 1),
    )


@contextmanager
def open_run_dir(job: Job, path: Path, *, in_subfolder: bool = False) -> Iterator[RunDirectory]:
    """Lock the directory, and refuse it if it belongs to another job.

    With `in_subfolder`, the directory is one under `path` that is named after the job's digest.
    """
    wanted: dict[str, Any] = {"format": FORMAT, "pairmill": pairmill.__version__}
    wanted |= {"job": job.name, "unit": job.unit} | fingerprint(job)
    if in_subfolder:
        path /= f"{job.name}-{digest(json.dumps([wanted['parameters'], wanted['inputs']]))[:12]}"
    try:
        path.mkdir(parents=True, exist_ok=True)
        held = lock(path / LOCK)
    except BlockingIOError:
        raise InputError(f"another run is using {path}; wait for it, or use a new one") from None
    except OSError as error:
        cause = "it is a file" if path.is_file() else error.strerror
        raise InputError(f"cannot use {path} as a run directory: {cause}") from error
    if held is None:
        log.warning("warning: %s cannot be locked, so a second run there would go unnoticed", path)
    with held or nullcontext():
        directory = RunDirectory(path, _reconcile(path, wanted))
        try:
            yield directory
        except BaseException as error:
            directory.stop(error)
            raise
        directory.stop(None)


def read_manifest(path: Path) -> dict[str, Any]:
    file = path / MANIFEST
    try:
        manifest = json.loads(file.read_bytes())
        if manifest["format"] > FORMAT:
            raise InputError(
                f"{path} has format {manifest['format']}, and this pairmill reads format {FORMAT}; "
                "upgrade pairmill"
            )
        _check_shape(manifest)
    except OSError as error:
        raise InputError(f"{path} is not a run directory: {file}: {error.strerror}") from error
    except InputError:
        raise
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"{file} is damaged, or is not pairmill's") from error
    return manifest


def _check_shape(manifest: dict[str, Any]) -> None:
    top = {"pairmill": str, "job": str, "unit": str, "parameters": dict, "inputs": dict}
    plan = {"tiles": int, "cost": float, "device": str, "memory": int, "digest": str}
    for found, kinds in ((manifest, top), (manifest["plan"], plan)):
        if not all(isinstance(found[name], kind) for name, kind in kinds.items()):
            raise TypeError


def versions() -> dict[str, str]:
    found = {"pairmill": pairmill.__version__, "Python": platform.python_version()}
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


def _reconcile(path: Path, wanted: dict[str, Any]) -> dict[str, Any]:
    """The manifest to go on with."""
    if not (path / MANIFEST).exists():
        tiles = (path / TILES).is_file() or any((path / TILES).glob("*"))
        if tiles or any((path / name).exists() for name in (PLAN, JOURNAL)):
            raise InputError(f"{path} has no {MANIFEST}, but holds files that a run would replace")
        return wanted
    found = read_manifest(path)
    if differences := _differences(found, wanted):
        raise InputError(
            f"{path} belongs to a different run: {first_few(differences)}; "
            "use a new run directory, or delete this one"
        )
    return found


def _differences(found: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    if found["job"] != wanted["job"]:
        return [f"the job was {found['job']} and is now {wanted['job']}"]

    def changed(part: str) -> list[tuple[str, str, str]]:
        old, new = found[part], wanted[part]
        values = [(name, old.get(name, "unset"), new.get(name, "unset")) for name in old | new]
        return [(name, was, now) for name, was, now in values if was != now]

    inputs = dict.fromkeys(name.rpartition(".")[0] for name, _, _ in changed("inputs"))
    return [f"the input {name} has changed" for name in inputs] + [
        f"{name} was {was} and is now {now}" for name, was, now in changed("parameters")
    ]
