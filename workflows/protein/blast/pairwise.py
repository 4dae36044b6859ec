"""Format 0: for each query, a line for each target and then the alignments."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from pairmill.workflows.protein.blast.report import CREDIT, Hit, Query, Report, by_target
from pairmill.workflows.protein.statistics import ungapped_constants
from pairmill.workflows.protein.write import aligned_lines, format_bit_score, format_e_value

SUMMARY = "Sequences producing significant alignments:"
CONSTANTS = "Lambda      K        H        a         alpha"
TITLE_WIDTH = 68
WRAP_AFTER = 60  # a target's title breaks at the first space after each multiple of this


@dataclass(frozen=True)
class Pairwise(Report):
    aligned_targets: int

    def opening(self) -> str:
        targets = self.table.targets
        return (
            f"{self.heading.version}\n\n\nReference: {CREDIT}.\n\n\n\nDatabase: {self._source}\n"
            f"           {len(targets):,} sequences; {targets.residue_count:,} total letters\n\n"
        )

    def body(self, queries: Iterator[Query], hits: pa.Table) -> Iterator[str]:
        rows = hits.to_pylist()
        for query in queries:
            yield "\n".join([*self._query(query, by_target(rows[query.rows])), ""])

    def closing(self) -> str:
        targets, scoring = self.table.targets, self.table.scoring
        return (
            f"\n\n  Database: {self._source}\n    Posted date:  Unknown\n"
            f"  Number of letters in database: {targets.residue_count:,}\n"
            f"  Number of sequences in database:  {len(targets):,}\n\n\n\n"
            f"Matrix: {self.heading.matrix}\n"
            f"Gap Penalties: Existence: {scoring.gap_open}, Extension: {scoring.gap_extend}\n"
        )

    @property
    def _source(self) -> str:
        return self.heading.source + "." * self.heading.is_subject

    def _query(self, query: Query, targets: list[list[Hit]]) -> Iterator[str]:
        title = "\n".join(textwrap.wrap(query.title, TITLE_WIDTH, break_on_hyphens=False))
        yield from ("", "", f"Query= {title}", "", f"Length={query.length}")
        if targets:
            yield from _summary([alignments[0] for alignments in targets])
        else:
            yield from ("", "", "***** No hits found *****", "", "")
        for alignments in targets[: self.aligned_targets]:
            yield ">" + " " * self.heading.is_subject + _wrapped(alignments[0]["stitle"])
            yield from (f"Length={alignments[0]['slen']}", "")
            for hit in alignments:
                yield from self._alignment(hit)
        yield from self._constants()
        yield f"Effective search space used: {self.search_space(query)}"

    def _alignment(self, hit: Hit) -> Iterator[str]:
        bits, expect = format_bit_score(hit["bitscore"]), _short_e_value(hit["evalue"])
        has_matrix = self.table.queries.profile is None
        how = "Compositional matrix adjust" if has_matrix else "Composition-based stats"
        method = f", Method: {how}." * self.heading.adjusted
        yield f" Score = {bits} bits ({hit['score']}),  Expect = {expect}{method}"
        counts = {"Identities": hit["nident"], "Positives": hit["positive"], "Gaps": hit["gaps"]}
        yield " " + ", ".join(f"{name} = {_share(n, hit['length'])}" for name, n in counts.items())
        if self.heading.translated:
            yield f" Frame = {hit['qframe']:+}"
        yield ""
        width = len(str(max(hit["qstart"], hit["qend"], hit["send"]) - 1))  # BLAST counts from 0
        yield from aligned_lines(hit, self.heading.translated, width)
        yield ""

    def _constants(self) -> Iterator[str]:
        """Readers take the first of these lines as the end of the alignments."""
        u, g = ungapped_constants(self.heading.matrix), self.statistics
        ungapped = u["lambda"], u["K"], u["lambda"] / u["a"], u["a"], u["alpha"]
        gapped = g.lambda_, g.k, self.entropy, g.a, g.alpha, g.sigma
        yield from ("", CONSTANTS, _figures(ungapped), "")
        yield from ("Gapped", f"{CONSTANTS}    sigma", _figures(gapped), "")


def _figures(values: tuple[float, ...]) -> str:
    return "".join(f"{value:#8.3g} " for value in values)


def _summary(best: list[Hit]) -> Iterator[str]:
    bits = [format_bit_score(hit["bitscore"]) for hit in best]
    expects = [_short_e_value(hit["evalue"]) for hit in best]
    bits_width, expect_width = max(6, *map(len, bits)), max(5, *map(len, expects))
    yield f"{'':{TITLE_WIDTH}}  {'Score':{bits_width}}    E"
    yield f"{SUMMARY:{TITLE_WIDTH}} {'(Bits)':{bits_width}}  Value"
    yield ""
    for hit, score, expect in zip(best, bits, expects, strict=True):
        title = hit["stitle"]
        title = title if len(title) <= TITLE_WIDTH else f"{title[: TITLE_WIDTH - 3]}..."
        yield f"{title:{TITLE_WIDTH}}  {score:{bits_width}}  {expect:{expect_width}}"
    yield from ("", "")


def _wrapped(title: str) -> str:
    breaks = {title.find(" ", at) + 1 for at in range(WRAP_AFTER, len(title), WRAP_AFTER)}
    starts = sorted({0, *breaks})
    return "\n".join(title[a:b] for a, b in zip(starts, [*starts[1:], None], strict=True))


def _short_e_value(value: float) -> str:
    text = format_e_value(value)
    return f"{value:.0e}" if "e" in text else text


def _share(count: int, length: int) -> str:
    """100% only if it is all."""
    percent = 100 if count == length else min(99, int(100 * count / length + 0.5))
    return f"{count}/{length} ({percent}%)"
