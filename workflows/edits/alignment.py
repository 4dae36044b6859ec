"""Alignments step by step: as tables, and laid out for reading."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pairmill.kernels.edits.sequences import COSTS, Spans, Step
from pairmill.kernels.ragged import Ragged

GAP = -1
LINE_WIDTH = 100
_ROW_LABELS = ("REF: ", "HYP: ", "     ")
_MARKS = {Step.MATCH: "", Step.SUBSTITUTION: "S", Step.INSERTION: "I", Step.DELETION: "D"}


@dataclass(frozen=True)
class Steps:
    """Each utterance's steps, with the unit that either side has at each, or `GAP`."""

    operations: Ragged
    reference: np.ndarray
    hypothesis: np.ndarray
    vocabulary: list[str]

    def _columns(self, steps: np.ndarray | slice) -> dict[str, pa.Array]:
        names = pa.array([step.name.lower() for step in Step])
        vocabulary = pa.array(self.vocabulary, pa.large_string())
        sides = {"reference": self.reference[steps], "hypothesis": self.hypothesis[steps]}
        return {"operation": names.take(self.operations.values[steps])} | {
            name: vocabulary.take(pa.array(units, mask=units == GAP))
            for name, units in sides.items()
        }

    def table(self, ids: pa.Array) -> pa.Table:
        utterances = np.repeat(np.arange(len(ids)), self.operations.lengths)
        return pa.table({"id": ids.take(utterances)} | self._columns(slice(None)))

    def confusions(self) -> pa.Table:
        errors = pa.table(self._columns(self.operations.values != Step.MATCH))
        keys = errors.column_names
        counted = errors.group_by(keys).aggregate([([], "count_all")])
        counted = counted.select([*keys, "count_all"]).rename_columns([*keys, "count"])
        order = [("count", "descending"), *((key, "ascending") for key in keys)]
        return counted.take(pc.sort_indices(counted, order))

    def pairs(self, utterance: int) -> list[list[str | None]]:
        """Each step's reference and hypothesis, with None for a gap."""
        steps = slice(*self.operations.offsets[utterance : utterance + 2])
        sides = zip(self.reference[steps].tolist(), self.hypothesis[steps].tolist(), strict=True)
        return [[None if unit == GAP else self.vocabulary[unit] for unit in it] for it in sides]

    def layout(self, utterance: int) -> Iterator[str]:
        """Lines that set the reference above the hypothesis, and mark each error below them."""
        columns: list[list[str]] = []
        used = len(_ROW_LABELS[0])
        operations = self.operations[utterance].tolist()
        for operation, units in zip(operations, self.pairs(utterance), strict=True):
            shown = [unit and _shown(unit) for unit in units]
            width = max(1, *(display_width(text) for text in shown if text))
            if columns and used + width > LINE_WIDTH:
                yield from _rows(columns)
                columns, used = [], len(_ROW_LABELS[0])
            cells = [*(text or "*" * width for text in shown), _MARKS[operation]]
            columns.append([cell + " " * (width - display_width(cell)) for cell in cells])
            used += width + 1
        yield from _rows(columns)


def align(references: Ragged, hypotheses: Ragged, vocabulary: list[str], costs: str) -> Steps:
    """Always on the CPU: people read these, so there are never many."""
    from pairmill.kernels.edits import cpu

    paths = cpu.alignments(
        Spans.from_ragged(references), Spans.from_ragged(hypotheses), COSTS[costs]
    )
    reference, hypothesis = np.full((2, len(paths.values)), GAP, np.int32)
    reference[paths.values != Step.INSERTION] = references.values
    hypothesis[paths.values != Step.DELETION] = hypotheses.values
    return Steps(paths, reference, hypothesis, vocabulary)


def _rows(columns: Sequence[Sequence[str]]) -> Iterator[str]:
    for row, label in enumerate(_ROW_LABELS):
        yield (label + " ".join(column[row] for column in columns)).rstrip()


def _shown(unit: str) -> str:
    return "␣" if unit.isspace() else visible(unit)


def visible(text: str) -> str:
    """Text whose control characters cannot act on the reader's terminal."""
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) == "Cc" else c for c in text)


def display_width(text: str) -> int:
    """In a terminal's columns."""
    if text.isascii():
        return len(text)
    spacing = (c for c in text if unicodedata.category(c) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in spacing)
