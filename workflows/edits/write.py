"""What `pairmill wer` prints: Kaldi's summary or JSON, and aligned transcripts."""

import json
from dataclasses import asdict, dataclass, fields
from typing import Any

from pairmill.workflows.edits.alignment import Steps
from pairmill.workflows.edits.scoring import Comparison, ErrorRate, Scored
from pairmill.workflows.edits.settings import Settings
from pairmill.workflows.files.names import PathLike
from pairmill.workflows.files.output import open_compressing


@dataclass(frozen=True)
class Summary:
    result: ErrorRate
    settings: Settings
    format: str | None
    confidence: float
    interval: tuple[float, float] | None = None
    second: ErrorRate | None = None
    comparison: Comparison | None = None

    def as_text(self) -> str:
        result, level = self.result, f"{100 * self.confidence:g}% interval"
        label = "%WER" if self.settings.unit == "word" else "%CER"
        lines = [
            _rate_line(label, result),
            f"%SER {_percent(result.sentence_error_rate)} "
            f"[ {result.wrong_utterances} / {result.utterances} ]",
            f"Scored {result.utterances} sentences, "
            f"{result.missing_hypotheses} not present in hyp.",
        ]
        if self.interval:
            lines.append(f"{level} [ {', '.join(map(_percent, self.interval))} ]")
        if self.second and (change := self.comparison):
            lines += [
                f"Second system: {_rate_line(label, self.second)}",
                f"Difference {100 * change.difference:+.2f}, "
                f"{level} [ {100 * change.low:+.2f}, {100 * change.high:+.2f} ]",
                f"The second has fewer errors in {_percent(change.probability_of_improvement)}% "
                "of resamples.",
            ]
        return "\n".join(lines) + "\n"

    def as_json(self) -> str:
        summary = _totals(self.result)
        summary |= {"unit": self.settings.unit, "costs": self.settings.costs, "format": self.format}
        level = {"confidence": self.confidence}
        if self.interval:
            summary["interval"] = {"low": self.interval[0], "high": self.interval[1]} | level
        if self.second and self.comparison:
            summary["second"] = _totals(self.second)
            summary["comparison"] = asdict(self.comparison) | level
        return json.dumps(summary) + "\n"


def _totals(result: ErrorRate) -> dict[str, Any]:
    return {field.name: getattr(result, field.name) for field in fields(result) if field.repr}


def _percent(rate: float | None) -> str:
    return "n/a" if rate is None else f"{100 * rate:.2f}"


def _rate_line(label: str, result: ErrorRate) -> str:
    return (
        f"{label} {_percent(result.error_rate)} [ {result.errors} / {result.reference_length}, "
        f"{result.insertions} ins, {result.deletions} del, {result.substitutions} sub ]"
    ) + " [PARTIAL]" * bool(result.missing_hypotheses)


def write_alignments(scored: Scored, steps: Steps, path: PathLike) -> None:
    with open_compressing(path) as file:
        for place, (id, counts) in enumerate(zip(scored.ids, scored.counts.tolist(), strict=True)):
            title = "{}: {} ins, {} del, {} sub in {} {}s".format(id, *counts, scored.settings.unit)
            file.write("\n".join([title, *steps.layout(place), "\n"]).encode())
