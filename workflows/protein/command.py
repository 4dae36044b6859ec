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


def threads_option(flag: str) -> Any:
    def limit(context: click.Context, option: click.Parameter, count: int | None) -> None:
        if count:  # before Numba is imported, which reads the variable once
            os.environ["NUMBA_NUM_THREADS"] = str(count)

    return click.option(
        flag,
        type=click.IntRange(1, 4096),
        metavar="N",
        callback=limit,
        expose_value=False,
        help="Cores for this process.  [default: all]",
    )


_THREADS = threads_option("--threads")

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
def search(queries: str, targets: str | None, options: RunOptions, **given: Any) -> None:
    """Find each protein's best hits, as BLAST's table. The search is exact, unless --fast.

    QUERIES and TARGETS are FASTA files, compressed or not, prepared databases, or - for standard
    input. QUERIES may be FASTQ, or a PSI-BLAST .pssm file. Without TARGETS, the queries are
    searched against each other. For hits to annotate by, add --adjust --mask --evalue 0.001. For
    remote relatives, add --iterations 3.
    """
    from pairmill.workflows.protein.a3m import deepened
    from pairmill.workflows.protein.leftovers import SIGNIFICANT
    from pairmill.workflows.protein.request import Request
    from pairmill.workflows.protein.settings import Filters, Rounds, Scheme

    rounds, filters, scheme = (_filled(kind, given) for kind in (Rounds, Filters, Scheme))
    outputs = _outputs(given, queries, targets)
    if outputs.layout == "a3m" and scheme.translate:
        raise InputError("A3M lines hits up under one protein, and --translate gives six frames")
    filters.check_for(scheme)
    rounds.check_for(scheme)

    request = Request(queries, targets, scheme)
    if outputs.layout == "a3m":
        filters = deepened(filters, not isinstance(request.statistics, str), _is_default("top"))
    question = request.search(filters, outputs.needed_columns, rounds)
    counts_cuts = _is_default("top") and not options["quiet"]
    cuts_by = request.statistics if counts_cuts else None
    cuts_by = None if isinstance(cuts_by, str) else cuts_by
    if cut := question.save(outputs.writer, outputs.output, options, outputs.unaligned, cuts_by):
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
def align(queries: str, targets: str, options: RunOptions, **given: Any) -> None:
    """Align protein i of QUERIES with protein i of TARGETS."""
    from pairmill.workflows.protein.request import Request
    from pairmill.workflows.protein.settings import Scheme

    outputs = _outputs(given, queries, targets)
    question = Request(queries, targets, _filled(Scheme, given)).align(outputs.needed_columns)
    question.save(outputs.writer, outputs.output, options)


def _is_default(option: str) -> bool:
    return click.get_current_context().get_parameter_source(option) == ParameterSource.DEFAULT


def _filled(settings: Any, given: dict[str, Any]) -> Any:
    """A dataclass, from the options that are named as its fields are."""
    return settings(**{it.name: given[it.name] for it in fields(settings) if it.name in given})


def _outputs(given: dict[str, Any], queries: str, targets: str | None) -> Any:
    from pairmill.workflows.protein.a3m import SUFFIX
    from pairmill.workflows.protein.outputs import Outputs

    if _is_default("layout") and suffix_of(given["output"]) == SUFFIX:
        given = given | {"layout": "a3m"}
    return _filled(Outputs, given | {"inputs": (queries, targets, given["matrix"])})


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
