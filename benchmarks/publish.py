"""Turning the kept results into the tables and the chart of docs/performance.md."""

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
    drawn = axes.barh(list(bars), [ratio - 1 for ratio in bars.values()], 0.6, 1, color="#2a6f97")
    axes.bar_label(drawn, [f"{ratio:.1f}×" for ratio in bars.values()], padding=4)
    axes.set(xscale="log", xlabel="Times as fast as the peer, in the same run (log scale)")
    axes.set_xlim(min([1, *bars.values()]), 1.6 * max([2, *bars.values()]))
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.hashsalt": "pairmill", "svg.fonttype": "none"}):
        figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})
