"""How far a run has come: a bar on a terminal, and an occasional plain line in a log."""

import math
import sys
import time
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from pairmill.pipeline.job import Job

BAR_AFTER_SECONDS = 2  # short jobs show nothing
LINE_AFTER_SECONDS = 10
LONGEST_SILENCE_SECONDS = 300  # lines come ever less often, until they are this far apart
_PREFIXES = ("", "k", "M", "G", "T", "P", "E")


@dataclass(frozen=True)
class Status:
    """`done` and `total` are in `unit`, and `rate` is in `unit` a second since this start."""

    job: str
    unit: str
    done: float
    total: float
    rate: float
    elapsed: float
    remark: str = ""  # says more than the speed would

    @property
    def fraction(self) -> float:
        return min(self.done / self.total, 1) if self.total else 1

    @property
    def speed(self) -> str:
        return self.remark or f"{amount(self.rate, self.unit)}/s"

    @property
    def time_left(self) -> str:
        return clock(max(self.total - self.done, 0) / self.rate) if self.rate else "unknown time"

    def __str__(self) -> str:
        share = f"{self.fraction:.1%} of {amount(self.total, self.unit)}"
        if not self.rate:
            return f"{self.job}: {share}, no tile finished after {clock(self.elapsed)}"
        return f"{self.job}: {share}, {self.speed}, {self.time_left} left"


def amount(value: float, unit: str) -> str:
    """Such as "4.28 T cells"."""
    rounded = float(f"{value:.3g}")
    power = min(int(math.log10(max(rounded, 1))) // 3, len(_PREFIXES) - 1)
    return " ".join(filter(None, (f"{rounded / 1000**power:.3g}", _PREFIXES[power], unit)))


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(min(seconds, 1e12))))


class Progress:
    """`resumed` is the cost of the tiles that earlier runs finished."""

    def __init__(self, job: Job, total: float, resumed: float, quiet: bool) -> None:
        self._job, self._total, self._resumed, self._quiet = job, total, resumed, quiet
        self._computed, self.began = 0.0, time.monotonic()
        self._next_line: float = LINE_AFTER_SECONDS
        self._bar: Any = None
        self.remark = ""

    @property
    def status(self) -> Status:
        elapsed = time.monotonic() - self.began
        rate = self._computed / elapsed if elapsed else 0
        done = self._resumed + self._computed
        job = self._job
        return Status(job.name, job.unit, done, float(self._total), rate, elapsed, self.remark)

    def advance(self, cost: float) -> None:
        self._computed += float(cost)

    def show(self) -> None:
        status = self.status
        if self._quiet or sys.stderr is None:
            return
        if not sys.stderr.isatty():
            if status.elapsed >= self._next_line:
                self._next_line = status.elapsed + min(status.elapsed, LONGEST_SILENCE_SECONDS)
                print(f"pairmill: {status}", file=sys.stderr, flush=True)
        elif status.elapsed >= BAR_AFTER_SECONDS:
            self._draw(status)

    def close(self) -> None:
        if self._bar is not None:
            self._draw(self.status)
            self._bar.close()

    def _draw(self, status: Status) -> None:
        if self._bar is None:
            from tqdm import tqdm

            layout = "{desc}: {percentage:3.0f}%|{bar}|{postfix}"
            self._bar = tqdm(desc=status.job, total=1, bar_format=layout, dynamic_ncols=True)
        self._bar.n = status.fraction
        self._bar.set_postfix_str(f"{status.speed}, {status.time_left} left")
