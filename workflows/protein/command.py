"""`pairmill search`, `pairmill align` and `pairmill makedb`."""

from typing import Any

import click

from pairmill.pipeline.errors import InputError
from pairmill.pipeline.options import RunOptions
from pairmill.workflows.cli.options import job_options, stacked
from pairmill.workflows.files.output import check_outputs, check_table_name

_ALIGNMENT_OPTIONS = [
    click.option(
        "--columns",
        metavar="NAMES",
        help="Any of qseqid sseqid pident length mismatch gapopen qstart qend sstart send evalue"
        " bitscore (together: std, the default) score qlen slen qframe nident positive ppos gaps"
        " qcovhsp scovhsp qcovs cigar btop qseq sseq qtitle stitle qacc sacc staxids, with commas.",
    ),
    click.option("--header", is_flag=True, help="Name the columns in a first line."),
    click.option(
        "--format",
        "layout",
        type=click.Choice(["table", "pairwise"]),
        default="table",
        help="A table is TSV, or CSV or Parquet by -o's extension. pairwise is for reading.",
    ),
    click.option(
        "--mode",
        type=click.Choice(["local", "global", "semi-global"], case_sensitive=False),
        default="local",
        show_default=True,
        help="semi-global has free end gaps.",
    ),
    click.option("--matrix", metavar="NAME|FILE", help="BLOSUM or PAM.  [default: BLOSUM62]"),
    click.option("--match", type=int, help="The score of equal letters, instead of a matrix."),
    click.option("--mismatch", type=int, help="The score of unequal letters, such as -1."),
    click.option("--gap-open", default=11, show_default=True, help="A gap of k costs this, and"),
    click.option("--gap-extend", default=1, show_default=True, help="k times this."),
    click.option("--db-size", type=int, help="Residues for E-values.  [default: the targets']"),
]

_FOR_BLASTP = {
    "-query": "give the FASTA files as arguments, queries first",
    "-db": "give the FASTA files as arguments, queries first",
    "-subject": "give the FASTA files as arguments, queries first",
    "-out": "use -o",
    "-outfmt": "the default is its format 6; use --columns or --format for others",
    "-evalue": "use --evalue",
    "-max_target_seqs": "use --top",
    "-gapopen": "use --gap-open",
    "-gapextend": "use --gap-extend",
    "-matrix": "use --matrix",
    "-dbsize": "use --db-size",
    "-qcov_hsp_perc": "use --min-coverage",
    "-num_threads": "every core is used, or NUMBA_NUM_THREADS",
}


class _AfterBlastp(click.Command):
    """click would take `-outfmt` for `-o utfmt`, and `-query` for `-q -u ...`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        for flag in (argument.partition("=")[0] for argument in args):
            if flag in _FOR_BLASTP:
                raise click.UsageError(f"{flag} is blastp's option: {_FOR_BLASTP[flag]}", ctx)
        return super().parse_args(ctx, args)


@click.command(cls=_AfterBlastp)
@click.argument("queries")
@click.argument("targets", required=False)
@click.option("--fast", is_flag=True, help="Align only the pairs that pass a gapless filter.")
@click.option("--top", default=10, show_default=True, help="Hits for each query; 0 for all.")
@click.option("--evalue", type=float, help="The largest E-value; applied before --top.")
@click.option("--min-score", type=int, help="The least raw score; applied before --top.")
@click.option("--min-identity", type=float, help="In per cent; applied after --top.")
@click.option("--min-coverage", type=float, help="In per cent of the query; applied after --top.")
@stacked(_ALIGNMENT_OPTIONS)
@job_options
def search(
    fast: bool,
    top: int,
    evalue: float | None,
    min_score: int | None,
    min_identity: float | None,
    min_coverage: float | None,
    **shared: Any,
) -> None:
    """Find each protein's best hits, as BLAST's table. The search is exact, unless --fast.

    QUERIES and TARGETS are FASTA files, compressed or not, or - for standard input. QUERIES may be
    a PSI-BLAST .pssm file. Without TARGETS, the queries are searched against each other.
    """
    from pairmill.workflows.protein.settings import Filters

    _compare(Filters(top, evalue, min_score, min_identity, min_coverage, fast), **shared)


@click.command(cls=_AfterBlastp)
@click.argument("queries")
@click.argument("targets")
@stacked(_ALIGNMENT_OPTIONS)
@job_options
def align(**shared: Any) -> None:
    """Align protein i of QUERIES with protein i of TARGETS."""
    _compare(None, **shared)


def _compare(
    filters: Any,
    *,
    queries: str,
    targets: str | None,
    columns: str | None,
    header: bool,
    layout: str,
    output: str | None,
    options: RunOptions,
    **scheme: Any,
) -> None:
    from pairmill.workflows.files.table_output import format_of
    from pairmill.workflows.protein import write
    from pairmill.workflows.protein.hit_columns import choose_columns
    from pairmill.workflows.protein.request import Request
    from pairmill.workflows.protein.settings import Scheme

    check_outputs([output], [scheme["matrix"]])
    check_table_name(output)
    pairwise = layout == "pairwise"
    if pairwise and (columns is not None or header or format_of(output) != "tsv"):
        raise InputError(
            "--format pairwise is not a table: drop --columns, --header, CSV or Parquet"
        )
    chosen = write.PAIRWISE_COLUMNS if pairwise else choose_columns(columns)
    how = Scheme(**scheme)
    if filters:
        filters.check_for(how)
    request = Request(queries, targets, how)
    question = request.search(filters, chosen) if filters else request.align(chosen)
    if pairwise:
        question.save(write.PairwiseWriter(question.table, output), output, options)
    else:
        question.save(write.table_writer(question.table, output, header), output, options)


@click.command()
@click.argument("fasta", nargs=-1, required=True)
@click.option("-o", "--output", metavar="DB", required=True, help="The file to write.")
@click.option("-q", "--quiet", is_flag=True, help="Print only warnings and errors on stderr.")
def makedb(fasta: tuple[str, ...], output: str, quiet: bool) -> None:
    """Prepare proteins once, as a database that opens at once whatever its size.

    Each FASTA is a file, compressed or not, or - for standard input. DB then serves wherever they
    would, and gives the same rows.
    """
    from pairmill.workflows.protein.makedb import prepare

    sequences, residues = prepare(fasta, output)
    if not quiet:
        click.echo(f"pairmill: {output}: {sequences:,} sequences, {residues:,} residues", err=True)


COMMANDS = [search, align, makedb]
