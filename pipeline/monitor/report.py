"""A run directory's journal as one HTML page that needs no other file."""

import json
import math
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from pairmill.pipeline.checkpoint.packs import count_tiles
from pairmill.pipeline.checkpoint.run_dir import JOURNAL, TILES, read_manifest
from pairmill.pipeline.errors import InputError
from pairmill.pipeline.monitor.pages import render

WIDTH = 800  # of the charts' time axis, in pixels
NARROWEST_BAR = 3  # tiles narrower than this are drawn together, which bounds the page's size
MOST_BINS = 80
RETRIES_SHOWN = 200
YEAR_9999 = 253_400_000_000

_NUMBER = (int, float)
_TASK = {"seconds": _NUMBER, "cost": _NUMBER, "tile": int, "worker": str}
_FIELDS: dict[str, dict[str, Any]] = {
    "start": {"host": str, "device": str, "versions": dict},
    "compute": _TASK,
    "finish": _TASK,
    "retry": {"cause": str},
    "end": {"state": str},
}

Event = dict[str, Any]


@dataclass
class Attempt:
    """From one start of the command to its end."""

    start: Event
    tasks: list[Event] = field(default_factory=list)
    retries: list[Event] = field(default_factory=list)
    state: str = "killed, or still running"

    @property
    def began(self) -> str:
        return f"{datetime.fromtimestamp(self.start['time'], UTC):%Y-%m-%d %H:%M:%S} UTC"

    @property
    def computed(self) -> list[Event]:
        return [task for task in self.tasks if task["event"] == "compute"]


class Charts:
    """One attempt's geometry, in pixels from the left of the time axis."""

    def __init__(self, attempt: Attempt) -> None:
        events = [attempt.start, *attempt.tasks, *attempt.retries]
        self._zero = min(event["time"] for event in events)
        end = max(event["time"] + event.get("seconds", 0) for event in events)
        self.seconds = max(end - self._zero, 1e-3)
        self.cost = sum(task["cost"] for task in attempt.computed)
        self.lanes = self._lanes(attempt)
        self.rates = self._rates(attempt.computed)

    def x(self, time: float) -> float:
        return round((time - self._zero) / self.seconds * WIDTH, 1)

    def _lanes(self, attempt: Attempt) -> list[dict[str, Any]]:
        tasks, marks = defaultdict(list), defaultdict(set)
        for task in sorted(attempt.tasks, key=lambda task: task["time"]):
            tasks[task["worker"]].append(task)
        for retry in attempt.retries:
            if "worker" in retry:
                marks[str(retry["worker"])].add(round(self.x(retry["time"])))
        return [
            {
                "worker": worker,
                "busy": min(sum(task["seconds"] for task in tasks[worker]) / self.seconds, 1),
                "bars": self._bars(tasks[worker]),
                "marks": sorted(marks[worker]),
            }
            for worker in sorted({*tasks, *marks}, key=lambda name: (len(name), name))
        ]

    def _bars(self, tasks: list[Event]) -> list[list[Any]]:
        bars: list[list[Any]] = []  # left, right, stage
        for task in tasks:
            left, right = self.x(task["time"]), self.x(task["time"] + task["seconds"])
            if bars and right - bars[-1][0] <= NARROWEST_BAR:
                bars[-1][1] = max(bars[-1][1], right)
            else:
                bars.append([left, right, task["event"]])
        return bars

    def _rates(self, tasks: list[Event]) -> list[float]:
        """Units a second in equal spans of time, each tile's cost spread over its duration."""
        bins = int(np.clip(len(tasks), 1, MOST_BINS))
        rows = [(task["time"] - self._zero, task["seconds"], task["cost"]) for task in tasks]
        start, seconds, cost = np.array(rows, float).reshape(-1, 3).T
        edges = np.linspace(0, self.seconds, bins + 1)
        done = [cost @ np.clip((edge - start) / np.maximum(seconds, 1e-9), 0, 1) for edge in edges]
        return (np.diff(done) * bins / self.seconds).tolist()


def report_html(path: Path) -> str:
    manifest, attempts = read_manifest(path), read_attempts(path)
    return render(
        "report",
        name=path.resolve().name,
        manifest=manifest,
        done=count_tiles(path / TILES),
        attempts=[(attempt, Charts(attempt)) for attempt in attempts],
        retries=sum(len(attempt.retries) for attempt in attempts),
        retries_shown=RETRIES_SHOWN,
        width=WIDTH,
    )


def read_attempts(path: Path) -> list[Attempt]:
    attempts: list[Attempt] = []
    try:
        with (path / JOURNAL).open("rb") as journal:
            for event in filter(None, map(_parse, journal)):
                if event["event"] == "start":
                    attempts.append(Attempt(event))
                elif not attempts:
                    continue
                elif event["event"] == "end":
                    attempts[-1].state = event["state"]
                elif event["event"] == "retry":
                    attempts[-1].retries.append(event)
                else:
                    attempts[-1].tasks.append(event)
    except FileNotFoundError:  # the run died before its first line
        pass
    except OSError as error:
        raise InputError(f"{path / JOURNAL}: {error.strerror}") from error
    return attempts


def _parse(line: bytes) -> Event | None:
    """None for a line that is not whole, which a killed run may leave."""
    try:
        event = json.loads(line)
        kinds = _FIELDS[event["event"]] | {"time": _NUMBER}
        whole = all(isinstance(event[name], kind) for name, kind in kinds.items())
        times = (event["time"], event.get("seconds", 0))
        sane = all(0 <= time < YEAR_9999 for time in times) and math.isfinite(event.get("cost", 0))
    except (ValueError, LookupError, TypeError):
        return None
    return event if whole and sane else None
