"""Format 5: BLAST's XML."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from pairmill.workflows.protein.blast.report import CREDIT, Hit, Query, Report, by_target

PROLOGUE = """\
<?xml version="1.0"?>
<!DOCTYPE BlastOutput PUBLIC "-//NCBI//NCBI BlastOutput/EN" \
"http://www.ncbi.nlm.nih.gov/dtd/NCBI_BlastOutput.dtd">
"""
UNTITLED = "No definition line"

# XML cannot hold these even as references. NCBI joins a sequence's titles with the second.
_FORBIDDEN = [*range(9), 11, 12, *range(14, 32), 0xFFFE, 0xFFFF]
_ESCAPES = dict.fromkeys(_FORBIDDEN, " ") | str.maketrans(
    {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&apos;"}
)

_ALIGNMENT = """\
    <Hsp>
      <Hsp_num>{number}</Hsp_num>
      <Hsp_bit-score>{bitscore:g}</Hsp_bit-score>
      <Hsp_score>{score}</Hsp_score>
      <Hsp_evalue>{evalue:g}</Hsp_evalue>
      <Hsp_query-from>{first}</Hsp_query-from>
      <Hsp_query-to>{last}</Hsp_query-to>
      <Hsp_hit-from>{sstart}</Hsp_hit-from>
      <Hsp_hit-to>{send}</Hsp_hit-to>
      <Hsp_query-frame>{frame}</Hsp_query-frame>
      <Hsp_hit-frame>0</Hsp_hit-frame>
      <Hsp_identity>{nident}</Hsp_identity>
      <Hsp_positive>{positive}</Hsp_positive>
      <Hsp_gaps>{gaps}</Hsp_gaps>
      <Hsp_align-len>{length}</Hsp_align-len>
      <Hsp_qseq>{qseq}</Hsp_qseq>
      <Hsp_hseq>{sseq}</Hsp_hseq>
      <Hsp_midline>{midline}</Hsp_midline>
    </Hsp>
"""


class Xml(Report):
    def opening(self) -> str:
        heading, scoring = self.heading, self.table.scoring
        (first,) = self.queries(np.arange(1), np.zeros(2, int))
        about = _elements(
            "  <BlastOutput",
            program=heading.program,
            version=heading.version,
            reference=CREDIT,
            db="" if heading.is_subject else heading.database,
            **_about_query(first),
        )
        parameters = _elements(
            "      <Parameters",
            matrix=heading.matrix,
            expect=f"{heading.evalue:g}",
            gap_open=scoring.gap_open,
            gap_extend=scoring.gap_extend,
            filter="L;" if heading.masked else "F",
        )
        return (
            f"{PROLOGUE}<BlastOutput>\n{about}"
            f"  <BlastOutput_param>\n    <Parameters>\n{parameters}    </Parameters>\n"
            "  </BlastOutput_param>\n<BlastOutput_iterations>\n"
        )

    def body(self, queries: Iterator[Query], hits: pa.Table) -> Iterator[str]:
        rows = hits.to_pylist()
        for query in queries:
            about = _elements("  <Iteration", iter_num=query.number, **_about_query(query))
            yield f"<Iteration>\n{about}<Iteration_hits>\n"
            targets = by_target(rows[query.rows])
            for number, alignments in enumerate(targets, start=1):
                yield from self._target(number, alignments)
            yield "</Iteration_hits>\n  <Iteration_stat>\n    <Statistics>\n"
            yield self._statistics(query)
            yield "    </Statistics>\n  </Iteration_stat>\n"
            if not targets:
                yield _elements("  <Iteration", message="No hits found")
            yield "</Iteration>\n"

    def closing(self) -> str:
        return "</BlastOutput_iterations>\n</BlastOutput>\n\n"

    def _target(self, number: int, alignments: list[Hit]) -> Iterator[str]:
        title, place, length = (alignments[0][name] for name in ("stitle", "target", "slen"))
        name, accession = f"gnl|BL_ORD_ID|{place}", place
        if self.heading.is_subject:
            accession = f"Subject_{place + 1}"
            name = next(iter(title.split()), accession)
        about = {"id": name, "def": title or UNTITLED, "accession": accession, "len": length}
        yield f"<Hit>\n{_elements('  <Hit', num=number, **about)}  <Hit_hsps>\n"
        for rank, hit in enumerate(alignments, start=1):
            first, last = sorted((hit["qstart"], hit["qend"]))  # on either strand
            frame = hit["qframe"] if self.heading.translated else 0
            yield _ALIGNMENT.format(number=rank, frame=frame, first=first, last=last, **hit)
        yield "  </Hit_hsps>\n</Hit>\n"

    def _statistics(self, query: Query) -> str:
        targets, statistics = self.table.targets, self.statistics
        return _elements(
            "      <Statistics",
            db_num=len(targets),
            db_len=targets.residue_count,
            hsp_len=0,
            eff_space=self.search_space(query),
            kappa=statistics.k,
            **{"lambda": statistics.lambda_},
            entropy=self.entropy,
        )


def _about_query(query: Query) -> dict[str, Any]:
    title = query.title or UNTITLED
    return {"query_ID": f"Query_{query.number}", "query_def": title, "query_len": query.length}


def _elements(parent: str, **values: Any) -> str:
    """A line for each value. `parent` is how the lines start, indent and all."""
    lines = []
    for name, value in values.items():
        opening = f"{parent}_{name.replace('_', '-')}>"
        lines.append(f"{opening}{str(value).translate(_ESCAPES)}</{opening.lstrip(' <')}\n")
    return "".join(lines)
