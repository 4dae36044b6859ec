"""What `pairmill wer` prints: Kaldi's summary, a table of systems or JSON, and alignments."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields
from itertools import zip_longest
from typing import Any

import numpy as np
import pyarrow as pa

from pairmill.workflows.edits.alignment import display_width, visible
from pairmill.workflows.edits.scoring import COUNT_COLUMNS, Comparison, ErrorRate, Scored
from pairmill.workflows.files.names import PathLike
from pairmill.workflows.files.output import open_compressing
from pairmill.workflows.files.table_output import write_table


@dataclass(frozen=True)
class System:
    """`comparison` is with the first system."""

    name: str
    format: str | None
    scored: Scored
    result: ErrorRate
    interval: tuple[float, float] | None = None
    comparison: Comparison | None = None


@dataclass(frozen=True)
class Report:
    """Unless `tabular`, there is one system, and perhaps a second that is only compared with it."""

    systems: Sequence[System]
    tabular: bool
    confidence: float
    worst: int

    @property
    def _detailed(self) -> Sequence[System]:
        return self.systems if self.tabular else self.systems[:1]

    @property
    def _label(self) -> str:
        return "%WER" if self.systems[0].scored.settings.unit == "word" else "%CER"

    @property
    def _level(self) -> str:
        return f"{100 * self.confidence:g}% interval"

    def _as_text(self) -> str:
        blocks = [self._table_of_systems() if self.tabular else self._summary()]
        if self.systems[0].scored.speakers is not None:
            blocks.append(self._table_of_speakers())
        for system in self._detailed:
            blocks += self._aligned(system, _worst_of(system.scored, self.worst))
        return "\n\n".join(map("\n".join, blocks)) + "\n"

    def _summary(self) -> list[str]:
        first, second = self.systems[0], self.systems[-1]
        result = first.result
        lines = [
            _rate_line(self._label, result),
            f"%SER {_percent(result.sentence_error_rate)} "
            f"[ {result.wrong_utterances} / {result.utterances} ]",
            f"Scored {result.utterances} sentences, "
            f"{result.missing_hypotheses} not present in hyp.",
        ]
        if first.interval:
            lines.append(f"{self._level} {_span(*first.interval)}")
        if change := second.comparison:
            lines += [
                f"Second system: {_rate_line(self._label, second.result)}",
                f"Difference {100 * change.difference:+.2f}, "
                f"{self._level} {_span(change.low, change.high, '+')}",
                f"The second has fewer errors in {_percent(change.probability_of_improvement)}% "
                "of resamples.",
            ]
        return lines

    def _table_of_systems(self) -> list[str]:
        partial = any(system.result.missing_hypotheses for system in self.systems)
        names = ["system", self._label, *[self._level] * bool(self.systems[0].interval)]
        names += ["ins", "del", "sub", "length", "%SER", *["missing"] * partial]
        rows = [[*names, "difference", self._level, "%better"]]
        for system in self.systems:
            result = system.result
            row = [system.name, _percent(result.error_rate)]
            row += [_span(*system.interval)] if system.interval else []
            row += [str(getattr(result, name)) for name in COUNT_COLUMNS]
            row += [_percent(result.sentence_error_rate)]
            row += [str(result.missing_hypotheses)] * partial
            if change := system.comparison:
                row += [f"{100 * change.difference:+.2f}", _span(change.low, change.high, "+")]
                row += [_percent(change.probability_of_improvement)]
            rows.append(row)
        return _columns(rows)

    def _table_of_speakers(self) -> list[str]:
        """One system's counts, or each of several systems' rates."""
        tables = [system.scored.speaker_table().to_pylist() for system in self._detailed]
        counts = () if self.tabular else COUNT_COLUMNS[:3]
        rates = [system.name for system in self.systems] if self.tabular else [self._label]
        rows = [["speaker", "utterances", "length", *(name[:3] for name in counts), *rates]]
        for each in zip(*tables, strict=True):
            shared = [
                str(each[0][it]) for it in ("speaker", "utterances", "reference_length", *counts)
            ]
            rows.append([*shared, *(_percent(row["error_rate"]) for row in each)])
        return _columns(rows)

    def _aligned(self, system: System, scored: Scored) -> Iterator[list[str]]:
        prefix = f"{system.name}, " * self.tabular
        for place, (id, counts) in enumerate(zip(scored.ids, scored.counts.tolist(), strict=True)):
            title = "{}: {} ins, {} del, {} sub in {} {}s".format(id, *counts, scored.settings.unit)
            yield [visible(prefix + title), *scored.steps.layout(place)]

    def _as_json(self) -> str:
        if self.tabular:
            objects = [{"system": it.name} | self._object(it) for it in self.systems]
            return json.dumps(objects) + "\n"
        summary = self._object(self.systems[0])
        for second in self.systems[1:]:
            summary["second"] = _totals(second.result)
            summary["comparison"] = self._object(second)["comparison"]
        return json.dumps(summary) + "\n"

    def _object(self, system: System) -> dict[str, Any]:
        scored, level = system.scored, {"confidence": self.confidence}
        summary = _totals(system.result)
        summary |= {"unit": scored.settings.unit, "costs": scored.settings.costs}
        summary["format"] = system.format
        if system.interval:
            summary["interval"] = {"low": system.interval[0], "high": system.interval[1]} | level
        if system.comparison:
            summary["comparison"] = asdict(system.comparison) | level
        if scored.speakers is not None:
            summary["speakers"] = scored.speaker_table().to_pylist()
        if self.worst:
            worst = _worst_of(scored, self.worst)
            rows = enumerate(worst.table().to_pylist())
            summary["worst"] = [row | {"alignment": worst.steps.pairs(at)} for at, row in rows]
        return summary

    def write_summary(self, path: PathLike | None, as_json: bool) -> None:
        with open_compressing(path) as file:
            file.write((self._as_json() if as_json else self._as_text()).encode())

    def write_tables(self, utterances: PathLike | None, confusions: PathLike | None) -> None:
        if utterances:
            table = self._stacked([system.scored.table() for system in self._detailed])
            write_table([table], table.schema, utterances, header=True)
        if confusions:
            table = self._stacked([system.result.confusions() for system in self._detailed])
            write_table([table], table.schema, confusions, header=True)

    def _stacked(self, tables: Sequence[pa.Table]) -> pa.Table:
        """The systems' tables as one, which names each row's system if it must."""
        if not self.tabular:
            return tables[0]
        named = [
            table.add_column(0, "system", pa.repeat(system.name, len(table)))
            for system, table in zip(self.systems, tables, strict=True)
        ]
        return pa.concat_tables(named, promote_options="default")

    def write_alignments(self, path: PathLike) -> None:
        with open_compressing(path) as file:
            for system in self._detailed:
                for lines in self._aligned(system, system.scored):
                    file.write("\n".join([*lines, "\n"]).encode())


def _worst_of(scored: Scored, count: int) -> Scored:
    """The utterances with the most errors, the earlier of equals first."""
    places = np.argsort(-scored.errors, kind="stable")[:count]
    return scored.take(places[scored.errors[places] > 0])


def _totals(result: ErrorRate) -> dict[str, Any]:
    return {field.name: getattr(result, field.name) for field in fields(result) if field.repr}


def _percent(rate: float | None) -> str:
    return "n/a" if rate is None else f"{100 * rate:.2f}"


def _span(low: float, high: float, sign: str = "") -> str:
    return f"[ {100 * low:{sign}.2f}, {100 * high:{sign}.2f} ]"


def _rate_line(label: str, result: ErrorRate) -> str:
    return (
        f"{label} {_percent(result.error_rate)} [ {result.errors} / {result.reference_length}, "
        f"{result.insertions} ins, {result.deletions} del, {result.substitutions} sub ]"
    ) + " [PARTIAL]" * bool(result.missing_hypotheses)


def _columns(rows: Sequence[Sequence[str]]) -> list[str]:
    """Names to the left and numbers to the right. A row may be short."""
    cells = [list(map(visible, row)) for row in rows]
    widths = [max(map(display_width, column)) for column in zip_longest(*cells, fillvalue="")]
    lines = []
    for row in cells:
        gaps = [" " * (width - display_width(it)) for it, width in zip(row, widths, strict=False)]
        lines.append("  ".join([row[0] + gaps[0], *map(str.__add__, gaps[1:], row[1:])]))
    return lines
