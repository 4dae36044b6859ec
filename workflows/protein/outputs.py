"""What `pairmill search` and `align` will write, checked before any sequence is read."""

from dataclasses import dataclass
from typing import Literal

from pairmill.pipeline.errors import InputError
from pairmill.pipeline.job import Writer
from pairmill.workflows.files.names import STDOUT
from pairmill.workflows.files.output import (
    FASTA,
    check_format,
    check_outputs,
    check_table_name,
    check_text_name,
)
from pairmill.workflows.protein import a3m, write
from pairmill.workflows.protein.hit_columns import HitTable, choose_columns


@dataclass(frozen=True)
class Outputs:
    """The options' values. `inputs` are the files that no output may replace."""

    inputs: tuple[str | None, ...]
    output: str | None
    layout: Literal["table", "pairwise", "a3m"]
    columns: str | None
    header: bool
    unaligned: str | None = None
    profiles_out: str | None = None

    def __post_init__(self) -> None:
        if self.layout == "table":
            choose_columns(self.columns)
        elif self.columns is not None or self.header:
            raise InputError(f"--format {self.layout} is not a table: drop --columns and --header")
        if self.output is not None and self.layout == "a3m" and a3m.names_folder(self.output):
            a3m.check_folder(self.output)
            check_outputs(self._extras, [*self.inputs, self.output])
        else:
            self._check_file(STDOUT if self.output is None else self.output)
        check_format(self.unaligned, FASTA)

    def _check_file(self, name: str) -> None:
        check_outputs([name, *self._extras], self.inputs)
        if self.layout == "table":
            check_table_name(name)
        elif self.layout == "pairwise":
            check_text_name(name, "or drop --format")
        else:
            check_format(name, [a3m.SUFFIX], "or drop --format")
        if name == STDOUT and STDOUT in self._extras:
            other = "--unaligned" if self.unaligned == STDOUT else "--profiles-out"
            raise InputError(f"standard output can take the hits or {other}, not both")

    @property
    def _extras(self) -> tuple[str | None, ...]:
        return self.unaligned, self.profiles_out

    @property
    def needed_columns(self) -> tuple[str, ...]:
        fixed = {"pairwise": write.PAIRWISE_COLUMNS, "a3m": a3m.A3M_COLUMNS}
        return fixed.get(self.layout) or choose_columns(self.columns)

    def writer(self, table: HitTable) -> Writer:
        if self.layout == "a3m":
            return a3m.a3m_writer(table, self.output, [*self.inputs, *self._extras])
        if self.layout == "pairwise":
            return write.PairwiseWriter(table, self.output)
        return write.table_writer(table, self.output, self.header)
