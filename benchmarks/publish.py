"""Turning the kept results into the tables and the charts of docs/performance.md."""

import re
from collections.abc import Iterator
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
RESULTS = Path(__file__).with_name("results.json")
SUITES = (
    "protein",
    "protein_modes",
    "protein_fast",
    "protein_peers",
    "protein_quality",
    "protein_profiles",
    "protein_families",
    "sparse",
    "edits",
    "names",
    "trips",
    "extrema",
    "scale",
)
OURS, THEIRS = "#2a6f97", "#9a9a9a"
HEADLINES = {
    ("protein", "gpu", "P1"): "Protein search, 20 queries",
    ("protein", "gpu", "P1, one query"): "Protein search, one query",
    ("protein", "gpu", "P2"): "Protein search, a proteome",
    ("protein", "cpu", "P6"): "Protein search on a CPU",
    ("sparse", "gpu", "S1"): "Sparse neighbours",
    ("edits", "gpu", "E3"): "All-pairs edit distance",
    ("extrema", "gpu", "R1 int8"): "Argmax of int8",
}


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def _table(device: str, run: dict) -> Iterator[str]:
    absent = ", ".join(run["stand_ins"])
    stand_ins = f" Generated data stood in for {absent}." if absent else ""
    yield from (f"{device.upper()}: {run['machine']}.{stand_ins}", "")
    yield "| workload | what | seconds | pairmill | peer, same run |"
    yield "|---|---|--:|--:|---|"
    for row in run["rows"]:
        figure = "" if row["unit"] == "s" else f"{_number(row['value'])} {row['unit']}"
        peer = ""
        if row["peer"]:
            ratio = row["value"] / row["peer_value"]
            peer = f"{row['peer']} {_number(row['peer_value'])} ({ratio:.2f}×)"
        cells = (row["workload"], row["description"], _number(row["seconds"]), figure, peer)
        yield f"| {' | '.join(cells)} |"
    yield ""


def write_page(results: dict) -> None:
    """Refill the space between each suite's pair of markers."""

    def refill(match: re.Match) -> str:
        runs = sorted(results.get(match[1], {}).items(), reverse=True)
        lines = [line for device, run in runs if run["rows"] for line in _table(device, run)]
        return "\n".join([f"<!-- {match[1]} -->", *lines, "<!-- end -->"])

    page = DOCS / "performance.md"
    page.write_text(re.sub(r"(?s)<!-- (\w+) -->.*?<!-- end -->", refill, page.read_text()))


def draw_chart(results: dict) -> None:
    bars = {
        f"{label}\nagainst {row['peer']}": row["value"] / row["peer_value"]
        for (suite, device, workload), label in HEADLINES.items()
        for row in results.get(suite, {}).get(device, {}).get("rows", ())
        if row["workload"] == workload and row["peer"]
    }
    figure = Figure(figsize=(7.5, 0.9 + 0.5 * len(bars)), layout="constrained")
    axes = figure.subplots()
    drawn = axes.barh(list(bars), [ratio - 1 for ratio in bars.values()], 0.6, 1, color=OURS)
    axes.bar_label(drawn, [f"{ratio:.1f}×" for ratio in bars.values()], padding=4)
    axes.set(xscale="log", xlabel="Times as fast as the peer, in the same run (log scale)")
    axes.set_xlim(min([1, *bars.values()]), 1.6 * max([2, *bars.values()]))
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.invert_yaxis()
    _save(figure, "speed.svg")


def draw_sensitivity(results: dict) -> None:
    """Each tool's time on the SCOP search, beside what it finds."""
    runs = results.get("protein_profiles", {})
    rows = [row for run in runs.values() for row in run["rows"] if row["unit"] == "%"]
    rows.sort(key=lambda row: (row["value"], row["device"]))
    names = list(dict.fromkeys(row["workload"].removeprefix("SCOP, ") for row in rows))
    figure = Figure(figsize=(8.5, 1.3 + 0.36 * len(names)), layout="constrained")
    found, took = figure.subplots(1, 2, sharey=True)
    for place, name in enumerate(names):
        own = {row["device"]: row for row in rows if row["workload"] == f"SCOP, {name}"}
        colour = OURS if name.startswith("pairmill") else THEIRS
        share = next(iter(own.values()))["value"]
        found.bar_label(found.barh(place, share, 0.6, color=colour), fmt="%.1f%%", padding=4)
        for device, row in own.items():
            marker, seconds = {"gpu": "D", "cpu": "o"}[device], row["seconds"]
            took.plot(seconds, place, marker, color=colour)
            text = f"{seconds:.{int(seconds < 10)}f} s"
            took.annotate(text, (seconds, place), (7, 0), textcoords="offset points", va="center")
    for device, run in sorted(runs.items(), reverse=True):
        label = re.sub(r"NVIDIA (\w+).*|(\d+ cores).*", r"\1\2", run["machine"])
        took.plot([], [], {"gpu": "D", "cpu": "o"}[device], color="black", label=f"on {label}")
    found.set(yticks=range(len(names)), yticklabels=names, xlabel="Remote relatives found")
    found.margins(x=0.18)
    found.xaxis.set_major_formatter("{x:g}%")
    took.set(xscale="log", xlabel="Seconds for the whole command (log scale)")
    took.margins(x=0.22)
    took.xaxis.set_major_formatter("{x:g}")
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    _save(figure, "sensitivity.svg")


def _save(figure: Figure, name: str) -> None:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.hashsalt": "pairmill", "svg.fonttype": "none"}):
        figure.savefig(DOCS / name, metadata={"Date": None, "Creator": None})
