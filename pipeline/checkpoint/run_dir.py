"""A run directory: what was asked, how it was cut into tiles, and what has been finished."""

import io
import json
import logging
import os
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
from pairmill.pipeline.checkpoint.packs import Packs
from pairmill.pipeline.disk.private_folders import lock
from pairmill.pipeline.errors import InputError, RunError, first_few
from pairmill.pipeline.execute.tasks import Key, Outcome, Task
from pairmill.pipeline.job import Job, Result, Tile, Workspace

log = logging.getLogger("pairmill")

FORMAT = 1
MANIFEST, PLAN, JOURNAL, TILES, LOCK = "manifest.json", "plan.npy", "journal.jsonl", "tiles", "lock"
PLAN_ROW = np.dtype([("rows", "<i8", 2), ("columns", "<i8", 2), ("cost", "<f8")])
PACKAGES = ("numpy", "numba", "dask", "distributed", "dask-cuda", "cupy-cuda12x", "cupy-cuda13x")


class RunDirectory:
    """Made by `open_run_dir`. Call `adopt_plan` before anything else."""

    def __init__(self, path: Path, manifest: dict[str, Any]) -> None:
        self.path, self._manifest = path, manifest
        self._packs: dict[str, Packs] = {}

    def adopt_plan(self, plan: Callable[[], Sequence[Tile]], workspace: Workspace) -> list[Tile]:
        """The plan that the saved tiles belong to; if there are none, a new one."""
        with self._writing():
            (self.path / TILES).mkdir(exist_ok=True)
            resuming = "plan" in self._manifest and any((self.path / TILES).glob("*.pack"))
        tiles = self._read_plan() if resuming else self._write_plan(list(plan()), workspace)
        run_id = digest(json.dumps([self._manifest[part] for part in ("inputs", "parameters")]))
        run_id = digest(run_id + self._manifest["plan"]["digest"])
        counts = {"compute": len(tiles), "finish": len({tile.rows for tile in tiles})}
        with self._writing():
            for stage, count in counts.items():
                self._packs[stage] = Packs(self.path / TILES, stage, count, run_id)
        if resuming:
            self._check_workspace(workspace, len(tiles))
            kept = len(self._packs["compute"])
            log.info("resuming from %s: %s of %s tiles are done", self.path, kept, len(tiles))
        self.note("start", host=socket.gethostname(), device=workspace.device, versions=versions())
        return tiles

    def __contains__(self, key: Key) -> bool:
        return key.number in self._packs[key.stage]

    def load(self, key: Key) -> Result | None:
        result = self._packs[key.stage].load(key.number)
        if result is None:
            self.note("retry", cause=f"the saved tile {key.number} was damaged")
        return result

    def save(self, task: Task, outcome: Outcome) -> None:
        with self._writing():
            self._packs[task.key.stage].save(task.key.number, outcome.result)
        for cause in outcome.retries:
            self.note("retry", worker=outcome.worker, cause=cause)
        self.note(
            task.key.stage,
            time=round(outcome.started, 4),
            seconds=round(outcome.seconds, 4),
            tile=task.key.number,
            cost=float(task.tile.cost),
            worker=outcome.worker,
        )

    def note(self, event: str, **facts: Any) -> None:
        """Add a line to the journal, which only the report reads."""
        line = json.dumps({"event": event, "time": round(time.time(), 4)} | facts)
        with self._writing(), (self.path / JOURNAL).open("a") as journal:
            # The last run may have died in the middle of a line.
            journal.write(f"\n{line}\n" if event == "start" and journal.tell() else f"{line}\n")

    def stop(self, error: BaseException | None) -> None:
        if not self._packs:
            return
        failed = isinstance(error, Exception)
        with suppress(RunError):  # a full disk, already reported
            self.note("end", state="failed" if failed else "stopped" if error else "done")
        if error and (kept := len(self._packs["compute"])):
            total = self._manifest["plan"]["tiles"]
            message = "%d of %d tiles are kept in %s; run the same command again to resume"
            log.warning(message, kept, total, self.path)

    def _write_plan(self, tiles: list[Tile], workspace: Workspace) -> list[Tile]:
        rows = (
            ((t.rows.start, t.rows.stop), (t.columns.start, t.columns.stop), t.cost) for t in tiles
        )
        file = io.BytesIO()
        np.save(file, np.fromiter(rows, PLAN_ROW, len(tiles)))
        self._manifest["plan"] = {
            "tiles": len(tiles),
            "cost": float(sum(tile.cost for tile in tiles)),
            "device": workspace.device,
            "memory": workspace.memory,
            "digest": digest(file.getvalue()),
        }
        with self._writing():
            # The manifest goes first: it marks the other files as ours.
            _replace(self.path / MANIFEST, json.dumps(self._manifest, indent=2).encode() + b"\n")
            _replace(self.path / PLAN, file.getvalue())
        return tiles

    def _read_plan(self) -> list[Tile]:
        path, content = self.path / PLAN, b""
        with suppress(OSError):
            content = path.read_bytes()
        if digest(content) != self._manifest["plan"].get("digest"):
            raise InputError(f"{path} is missing or damaged; start again in a new run directory")
        table = np.load(io.BytesIO(content))
        return [Tile(range(*rows), range(*columns), float(cost)) for rows, columns, cost in table]

    def _check_workspace(self, workspace: Workspace, count: int) -> None:
        device, memory = (self._manifest["plan"][name] for name in ("device", "memory"))
        if device != workspace.device and self._holds_floats(count):
            raise InputError(
                f"{self.path} was begun on the {device.upper()}, whose floating-point results may "
                f"differ from the {workspace.device.upper()}'s; resume with --device {device}"
            )
        if workspace.memory < memory:
            log.info("its tiles were cut for more memory; any that do not fit will be split")

    def _holds_floats(self, count: int) -> bool:
        packs = self._packs["compute"]
        results = (packs.load(number) for number in range(count) if number in packs)
        sample = next(filter(None, results), {})
        return any(array.dtype.kind in "fc" for array in sample.values())

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = error.strerror or error
            raise RunError(f"cannot write to the run directory {self.path}: {cause}") from error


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
        if tiles or (path / PLAN).exists() or (path / JOURNAL).exists():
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
        values = [(name, old.get(name, "absent"), new.get(name, "absent")) for name in old | new]
        return [(name, was, now) for name, was, now in values if was != now]

    inputs = dict.fromkeys(name.rpartition(".")[0] for name, _, _ in changed("inputs"))
    return [f"the input {name} has changed" for name in inputs] + [
        f"{name} was {was} and is now {now}" for name, was, now in changed("parameters")
    ]


def _replace(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
