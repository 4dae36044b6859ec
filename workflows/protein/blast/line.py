"""From the flags of a blastp, blastx or psiblast line to a `Request` and a writer."""

import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from pairmill.pipeline.errors import InputError, check_choice, warn
from pairmill.pipeline.options import RunOptions
from pairmill.workflows.files.names import STDIN, STDOUT, as_unicode, name_of
from pairmill.workflows.files.output import check_outputs, open_compressing
from pairmill.workflows.protein.blast.pairwise import Pairwise
from pairmill.workflows.protein.blast.report import (
    ALIGNMENT_COLUMNS,
    ORDER_COLUMNS,
    Heading,
    Report,
)
from pairmill.workflows.protein.blast.tabular import (
    CommentedTabular,
    Tabular,
    choose_fields,
    column_of,
)
from pairmill.workflows.protein.blast.xml import Xml
from pairmill.workflows.protein.hit_columns import HitTable
from pairmill.workflows.protein.request import Request
from pairmill.workflows.protein.settings import Filters, Rounds, Scheme
from pairmill.workflows.protein.statistics import statistics_for
from pairmill.workflows.protein.substitution import BLAST_GAP_COSTS, blast_matrix

TARGETS, ALIGNED_TARGETS = 500, 250  # BLAST's defaults; the second is for format 0
PAIRWISE, XML, _, COMMENTED, COMMAS = FORMATS = "0", "5", "6", "7", "10"


@dataclass(frozen=True)
class Layout:
    """The value of `-outfmt`. Only tables have `fields`."""

    number: str
    fields: tuple[str, ...] = ()
    delimiter: str = ""

    @classmethod
    def parse(cls, text: str) -> "Layout":
        number, *names = text.split() or [""]
        check_choice("-outfmt", number, FORMATS)
        if number in (PAIRWISE, XML):
            return cls(number)  # BLAST too passes over any names
        delimiter = "," if number == COMMAS else "\t"
        if names and (chosen := re.fullmatch("delim=(.+)", names[0])):
            delimiter, names = chosen[1], names[1:]
        return cls(number, choose_fields(names), delimiter)

    @property
    def columns(self) -> tuple[str, ...]:
        own = map(column_of, self.fields) if self.fields else ALIGNMENT_COLUMNS
        return tuple(dict.fromkeys([*ORDER_COLUMNS, *own]))


@dataclass(frozen=True)
class BlastLine:
    """The flags' values, under BLAST's names. `adjust` is `-comp_based_stats`."""

    program: str
    query: str
    db: str | None
    subject: str | None
    outfmt: str
    evalue: float
    max_target_seqs: int | None
    max_hsps: int | None
    qcov_hsp_perc: float | None
    matrix: str
    gapopen: int | None
    gapextend: int | None
    adjust: bool
    seg: bool
    lcase_masking: bool
    soft_masking: bool
    dbsize: int | None
    exact: bool
    query_gencode: int = 1
    num_iterations: int = 1
    inclusion_ethresh: float = 0.002
    out_ascii_pssm: str | None = None
    save_pssm_after_last_round: bool = False

    def run(self, output: str | None, options: RunOptions) -> None:
        layout, scheme, filters = Layout.parse(self.outfmt), self._scheme(), self._filters()
        targets = self._targets()
        check_outputs([output or STDOUT, self.out_ascii_pssm], [self.query, targets])
        if _is_empty(self.query):  # as in BLAST: a pipeline's last chunk often is
            warn(f"{name_of(self.query)}: there are no queries, so the output is empty")
            with open_compressing(output):
                return
        rounds = Rounds(
            iterations=self.num_iterations,
            inclusion_evalue=self.inclusion_ethresh,
            profiles_out=self.out_ascii_pssm,
            after_last=self.save_pssm_after_last_round,
            as_psiblast=True,
        )
        question = Request(self.query, targets, scheme).search(filters, layout.columns, rounds)
        question.save(lambda table: self._writer(layout, table, output), output, options)

    def _scheme(self) -> Scheme:
        check_choice("-matrix", name := self.matrix.upper(), BLAST_GAP_COSTS)
        usual_open, usual_extend = BLAST_GAP_COSTS[name]
        scheme = Scheme(
            mode="local",
            matrix=blast_matrix(name),
            match=None,
            mismatch=None,
            gap_open=usual_open if self.gapopen is None else self.gapopen,
            gap_extend=usual_extend if self.gapextend is None else self.gapextend,
            db_size=self.dbsize or None,
            adjust=self.adjust,
            # A soft mask only hides words from BLAST's heuristic.
            mask=self.seg and not self.soft_masking,
            mask_lowercase=self.lcase_masking and not self.soft_masking,
            translate=self.program == "blastx",
            genetic_code=self.query_gencode,
        )
        if isinstance(reason := statistics_for(scheme.scoring(), 1), str):
            raise InputError(f"-gapopen {scheme.gap_open} -gapextend {scheme.gap_extend}: {reason}")
        return scheme

    def _filters(self) -> Filters:
        coverage = self.qcov_hsp_perc or 0
        if coverage <= 99:  # BLAST compares what it prints, and rounds up only below 99
            coverage = max(coverage - 0.5, 0)
        return Filters(
            top=self.max_target_seqs or TARGETS,
            evalue=self.evalue,
            min_coverage=coverage or None,
            fill_top=bool(coverage),
            max_hsps=self.max_hsps or 0,
            fast=not self.exact,
        )

    def _targets(self) -> str:
        if self.db is not None and self.subject is None:
            return _find_database(self.db)
        if self.subject is not None and self.db is None:
            return self.subject
        raise InputError("give the targets with either -db or -subject")

    def _writer(self, layout: Layout, table: HitTable, output: str | None) -> Report:
        heading = Heading(
            self.program,
            database=as_unicode(self.db or self.subject or ""),
            is_subject=self.db is None,
            matrix=self.matrix.upper(),
            evalue=self.evalue,
            adjusted=self.adjust,
            masked=self.seg,
        )
        if layout.number == PAIRWISE:
            return Pairwise(table, heading, output, self.max_target_seqs or ALIGNED_TARGETS)
        if layout.number == XML:
            return Xml(table, heading, output)
        kind = CommentedTabular if layout.number == COMMENTED else Tabular
        return kind(table, heading, output, layout.fields, layout.delimiter)


def _find_database(name: str) -> str:
    """Here, or else in BLASTDB's folders. For BLAST's files alone, the reader says what to do."""
    folders = filter(None, os.environ.get("BLASTDB", "").split(os.pathsep))
    for path in [name, *(str(Path(folder, name)) for folder in folders)]:
        if any(os.path.lexists(path + ending) for ending in ("", ".pin", ".pal")):
            if os.path.lexists(path) and os.path.lexists(f"{path}.pog"):
                warn(f"{path}: BLAST's copy has parsed ids, but here an id is a title's first word")
            return path
    if len(name.split()) > 1:
        advice = f"pairmill makedb {name} -o all.pmdb"
        raise InputError(f"-db {name!r}: no such file; join several FASTA files with: {advice}")
    return name


def _is_empty(path: str) -> bool:
    if path == STDIN:
        return bool(sys.stdin) and not sys.stdin.buffer.peek(1)  # type: ignore[union-attr]
    return os.path.isfile(path) and not Path(path).stat().st_size  # noqa: PTH113  Path's may raise
