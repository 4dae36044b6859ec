"""`pairmill search`, `align`, `families` and `makedb`."""

import logging
import os
from dataclasses import fields
from functools import partial
from typing import Any

import click
from click.core import ParameterSource

from pairmill.pipeline.errors import InputError
from pairmill.pipeline.options import RunOptions
from pairmill.workflows.cli.options import job_options, stacked
from pairmill.workflows.files.names import STDOUT, suffix_of
from pairmill.workflows.files.output import FASTA, check_format, check_outputs, check_table_name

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
        type=click.Choice(["table", "pairwise", "a3m"]),
        default="table",
        help="A table is TSV, or CSV or Parquet by -o's extension. pairwise is for reading."
        " a3m fills the folder -o with an alignment for each query, by default of all hits with"
        " E <= 0.001.",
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

_HIT_OPTIONS = [
    click.option("--fast", is_flag=True, help="Align only the pairs that pass a gapless filter."),
    click.option("--adjust", is_flag=True, help="Adjust scores to composition, as blastp does."),
    click.option("--mask", is_flag=True, help="Score the targets' repeats as X."),
    click.option("--mask-lowercase", is_flag=True, help="Score lower case as X, on both sides."),
    click.option(
        "--iterations",
        default=1,
        show_default=True,
        help="Rounds, each with profiles built from the last one's hits; 0 until none is gained.",
    ),
    click.option(
        "--inclusion-evalue",
        default=0.001,
        show_default=True,
        help="The largest E-value of a hit that enters a profile.",
    ),
    click.option(
        "--profiles-out",
        metavar="FILE",
        help="Save the profiles, to serve as QUERIES: as text if FILE ends in .pssm.",
    ),
    click.option("--translate", is_flag=True, help="The queries are DNA, read in six frames."),
    click.option("--genetic-code", default=1, show_default=True, help="NCBI's number for it."),
    click.option("--top", default=10, show_default=True, help="Targets for each query; 0 for all."),
    click.option(
        "--max-hsps", default=1, show_default=True, help="Alignments for each pair; 0 for all."
    ),
    click.option("--evalue", type=float, help="The largest E-value; applied before --top."),
    click.option("--min-score", type=int, help="The least raw score; applied before --top."),
    click.option("--min-identity", type=float, help="In per cent; applied after --top."),
    click.option("--min-coverage", type=float, help="In per cent of the query; likewise."),
    click.option("--min-target-coverage", type=float, help="In per cent of the target; likewise."),
    click.option("--fill-top", is_flag=True, help="Apply those three before --top."),
    click.option("--no-self", is_flag=True, help="Leave out targets that have the query's id."),
    click.option("--unaligned", metavar="FILE", help="Write the queries with no hit, as FASTA."),
]


def limit_threads(context: click.Context, option: click.Parameter, count: int | None) -> None:
    """Before Numba is imported, which reads the variable once."""
    if count:
        os.environ["NUMBA_NUM_THREADS"] = str(count)


_THREADS = click.option(
    "--threads",
    type=click.IntRange(1, 4096),
    metavar="N",
    callback=limit_threads,
    expose_value=False,
    help="Cores for this process.  [default: all]",
)

_FOR_BLASTP = {
    "-query": "give the FASTA files as arguments, queries first",
    "-db": "give the FASTA files as arguments, queries first",
    "-subject": "give the FASTA files as arguments, queries first",
    "-out": "use -o",
    "-outfmt": "use --columns or --format",
    "-evalue": "use --evalue",
    "-max_target_seqs": "use --top",
    "-max_hsps": "use --max-hsps",
    "-gapopen": "use --gap-open",
    "-gapextend": "use --gap-extend",
    "-matrix": "use --matrix",
    "-dbsize": "use --db-size",
    "-qcov_hsp_perc": "use --min-coverage",
    "-comp_based_stats": "use --adjust",
    "-seg": "use --mask",
    "-lcase_masking": "use --mask-lowercase",
    "-query_gencode": "use --translate and --genetic-code",
    "-num_threads": "use --threads",
    "-num_iterations": "use --iterations",
}


class _AfterBlastp(click.Command):
    """click would take `-outfmt` for `-o utfmt`, and `-query` for `-q -u ...`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        for flag in (argument.partition("=")[0] for argument in args):
            if flag in _FOR_BLASTP:
                advice = f"run `pairmill blastp`, which takes it, or {_FOR_BLASTP[flag]}"
                raise click.UsageError(f"{flag} is blastp's option: {advice}", ctx)
        return super().parse_args(ctx, args)


@click.command(cls=_AfterBlastp)
@click.argument("queries")
@click.argument("targets", required=False)
@stacked([*_HIT_OPTIONS, *_ALIGNMENT_OPTIONS, _THREADS])
@partial(job_options, checks_output=False)
def search(**given: Any) -> None:
    """Find each protein's best hits, as BLAST's table. The search is exact, unless --fast.

    QUERIES and TARGETS are FASTA files, compressed or not, prepared databases, or - for standard
    input. QUERIES may be FASTQ, or a PSI-BLAST .pssm file. Without TARGETS, the queries are
    searched against each other. For hits to annotate by, add --adjust --mask --evalue 0.001. For
    remote relatives, add --iterations 3.
    """
    from pairmill.workflows.protein.leftovers import SIGNIFICANT
    from pairmill.workflows.protein.settings import Filters, Rounds

    rounds = Rounds(*map(given.pop, ("iterations", "inclusion_evalue", "profiles_out")))
    filters = Filters(**{field.name: given.pop(field.name) for field in fields(Filters)})
    counts_cuts = _is_default("top") and not given["options"]["quiet"]
    if cut := _compare(filters, rounds=rounds, counts_cuts=counts_cuts, **given):
        logging.getLogger("pairmill").info(
            f"the default --top {filters.top} cut the hits of {cut:,} "
            f"{'query' if cut == 1 else 'queries'} while still at E <= {SIGNIFICANT}; "
            "--top 0 with --evalue gives all"
        )


@click.command(cls=_AfterBlastp)
@click.argument("queries")
@click.argument("targets")
@stacked([*_ALIGNMENT_OPTIONS, _THREADS])
@partial(job_options, checks_output=False)
def align(**given: Any) -> None:
    """Align protein i of QUERIES with protein i of TARGETS."""
    _compare(None, **given)


def _is_default(option: str) -> bool:
    return click.get_current_context().get_parameter_source(option) == ParameterSource.DEFAULT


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
    unaligned: str | None = None,
    rounds: Any = None,
    counts_cuts: bool = False,
    **scheme: Any,
) -> int:
    """Gives what `Question.save` does."""
    from pairmill.workflows.protein import a3m, write
    from pairmill.workflows.protein.hit_columns import choose_columns
    from pairmill.workflows.protein.request import Request
    from pairmill.workflows.protein.settings import Scheme

    if _is_default("layout") and suffix_of(output) == a3m.SUFFIX:
        layout = "a3m"
    inputs = [queries, targets, scheme["matrix"]]
    extras = [unaligned, rounds and rounds.profiles_out]
    if layout != "table" and (columns is not None or header):
        raise InputError(f"--format {layout} is not a table: drop --columns and --header")
    if output is not None and layout == "a3m" and a3m.names_folder(output):
        a3m.check_folder(output)
        check_outputs(extras, [*inputs, output])
    else:
        check_outputs([STDOUT if output is None else output, *extras], inputs)
        if layout == "table":
            check_table_name(output)
        else:
            endings = [a3m.SUFFIX] if layout == "a3m" else [".txt", ".tsv"]  # as first released
            check_format(output, endings, "or drop --format")
    check_format(unaligned, FASTA)
    if STDOUT in extras and output in (None, STDOUT):
        other = "--unaligned" if unaligned == STDOUT else "--profiles-out"
        raise InputError(f"standard output can take the hits or {other}, not both")
    if layout == "a3m" and scheme.get("translate"):
        raise InputError("A3M lines hits up under one protein, and --translate gives six frames")
    fixed = {"pairwise": write.PAIRWISE_COLUMNS, "a3m": a3m.A3M_COLUMNS}
    chosen = fixed.get(layout) or choose_columns(columns)
    how = Scheme(**scheme)
    if filters:
        filters.check_for(how)
        rounds.check_for(how)
    request = Request(queries, targets, how)
    if layout == "a3m" and filters:
        filters = a3m.deepened(filters, not isinstance(request.statistics, str), _is_default("top"))
    question = request.search(filters, chosen, rounds) if filters else request.align(chosen)
    writer_for: Any = {
        "a3m": partial(a3m.a3m_writer, output=output, used=[*inputs, *extras]),
        "pairwise": partial(write.PairwiseWriter, name=output),
        "table": partial(write.table_writer, path=output, header=header),
    }[layout]
    statistics = request.statistics if counts_cuts else None
    return question.save(
        writer_for, output, options, unaligned, None if isinstance(statistics, str) else statistics
    )


@click.command()
@click.argument("fasta", nargs=-1, required=True)
@click.option("-o", "--output", metavar="DB", required=True, help="The file to write.")
@click.option("--mask", is_flag=True, help="Also store the repeats, for `search --mask`.")
@_THREADS
@click.option("-q", "--quiet", is_flag=True, help="Print only warnings and errors on stderr.")
def makedb(fasta: tuple[str, ...], output: str, mask: bool, quiet: bool) -> None:
    """Prepare proteins once, as a database that opens at once whatever its size.

    Each FASTA is a file, compressed or not, or - for standard input. DB then serves wherever they
    would, and gives the same rows.
    """
    from pairmill.workflows.protein.makedb import prepare

    sequences, residues = prepare(fasta, output, mask)
    if not quiet:
        click.echo(f"pairmill: {output}: {sequences:,} sequences, {residues:,} residues", err=True)


@click.command()
@click.argument("fasta")
@click.option("--min-identity", default=0.0, show_default=True, help="In per cent.")
@click.option("--min-coverage", default=80.0, show_default=True, help="In per cent, of both.")
@click.option("--evalue", default=0.001, show_default=True, help="The largest E-value.")
@click.option("--exact", is_flag=True, help="Try every pair, without the fast search's filter.")
@click.option("--representatives", metavar="FILE", help="Write them here, as FASTA.")
@click.option("--header", is_flag=True, help="Name the columns in a first line.")
@_THREADS
@job_options
def families(
    fasta: str,
    representatives: str | None,
    header: bool,
    output: str | None,
    options: RunOptions,
    **criteria: Any,
) -> None:
    """Group proteins into families, as two columns: representative and member.

    FASTA is a file, compressed or not, a prepared database, or - for standard input. Each member's
    alignment with its representative meets the thresholds.
    """
    from pairmill.workflows.files.table_output import format_of, write_table
    from pairmill.workflows.protein.families import Criteria, find_families

    check_outputs([STDOUT if output is None else output, representatives], [fasta])
    check_table_name(output)
    check_format(representatives, FASTA)
    if representatives == STDOUT and output in (None, STDOUT):
        raise InputError("standard output can take the families or --representatives, not both")
    found = find_families(fasta, Criteria(**criteria), options)
    found.save_representatives(representatives)  # first, since the table's reader may leave early
    table = found.table()
    write_table([table], table.schema, output, header=header or format_of(output) == "csv")


COMMANDS = [search, align, families, makedb]
