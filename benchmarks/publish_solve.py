"""Turning the traces of `solve` into the table and the chart of docs/solve.md."""

import json
import re
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
TRACES = Path(__file__).with_name("traces")
WINNER = 12_384_507_107.5  # of "Santa's Stolen Sleigh"
SHOWN_MILLIONS = (12_378, 12_470)


def _hardware(run: dict) -> str:
    return run["machine"].split(";")[0].split(",")[0]


def _row(run: dict) -> str:
    seconds, score = run["trace"][-1]
    result = f"{score:,.0f}" if run["instance"] == "santa" else f"{score:,.1f} km"
    solver = "PyVRP" if run["solver"] == "pyvrp" else "pairmill"
    cells = run["instance"].title(), solver, _hardware(run), f"{seconds:.0f}", result
    return f"| {' | '.join(cells)} | {run['trips']:,} |"


def _draw(runs: list[dict]) -> None:
    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes = figure.subplots()
    for run in runs:
        seconds, millions = (np.array(run["trace"]) / (1, 1e6)).T
        (line,) = axes.plot(seconds, millions, label=f"{run['seconds']} s, {_hardware(run)}")
        axes.plot(seconds[-1], millions[-1], "o", color=line.get_color())
        end = seconds[-1], millions[-1]
        label = axes.annotate(f"{end[1]:,.1f}", end, (6, 3), textcoords="offset points")
        label.set_bbox({"color": "white", "pad": 0})  # another run's line may pass behind
    axes.axhline(WINNER / 1e6, color="0.3", linestyle="--", label="The competition's winner")
    longest = max(run["seconds"] for run in runs)
    axes.set(xscale="log", xlim=(1, 2.5 * longest), ylim=SHOWN_MILLIONS)
    axes.set(xlabel="Seconds (log scale)", ylabel="Best weariness so far, in millions")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    with rc_context({"svg.hashsalt": "pairmill", "svg.fonttype": "none"}):
        figure.savefig(DOCS / "solve.svg", metadata={"Date": None, "Creator": None})


def redraw() -> None:
    runs = [json.loads(path.read_text()) for path in TRACES.glob("*.json")]
    runs.sort(key=lambda run: (run["instance"] != "santa", run["solver"], run["seconds"]))
    head = "| stops | solver | on | seconds | result | trips |", "|---|---|---|--:|--:|--:|"
    table = "\n".join(["<!-- traces -->", *head, *map(_row, runs), "", "<!-- end -->"])
    page = DOCS / "solve.md"
    page.write_text(re.sub(r"(?s)<!-- traces -->.*?<!-- end -->", table, page.read_text()))
    _draw([run for run in runs if run["instance"] == "santa"])
