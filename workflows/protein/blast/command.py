"""`pairmill blastp`, `blastx` and `psiblast`: which of BLAST's flags they take, and which not."""

import logging
import re
from typing import Any

import click

import pairmill
from pairmill.pipeline.options import RunOptions
from pairmill.workflows.cli.options import job_options, stacked
from pairmill.workflows.protein.blast import BLAST_VERSION
from pairmill.workflows.protein.command import threads_option

log = logging.getLogger("pairmill")

# These tune BLAST's words, extensions and threads. Each has the type of its value, if it has one.
_TUNING = {
    "-word_size": click.IntRange(min=2),
    "-threshold": click.FloatRange(min=0),
    "-window_size": click.IntRange(min=0),
    "-xdrop_ungap": click.FLOAT,
    "-xdrop_gap": click.FLOAT,
    "-xdrop_gap_final": click.FLOAT,
    "-gap_trigger": click.FLOAT,
    "-mt_mode": click.IntRange(0, 1),
    "-use_sw_tback": None,
}
_REFUSED = {
    "-num_alignments -num_descriptions": "use -max_target_seqs",
    "-query_loc -subject_loc": "cut the sequences beforehand",
    "-gilist -seqidlist -taxids -taxidlist -ipglist -entrez_query -negative_gilist"
    " -negative_seqidlist -negative_taxids -negative_taxidlist -negative_ipglist": (
        "give a database of just those sequences"
    ),
    "-db_soft_mask -db_hard_mask": "use pairmill makedb --mask",
    "-culling_limit -best_hit_overhang -best_hit_score_edge -subject_besthit": (
        "hits are limited only by -evalue, -max_target_seqs, -max_hsps and -qcov_hsp_perc"
    ),
    "-html -line_length -show_gis -sorthits -sorthsps": "each format has BLAST's default layout",
    "-import_search_strategy -export_search_strategy": "give the flags themselves",
    "-sum_stats -max_intron_length": "each alignment has its own E-value",
    "-parse_deflines": "an id is always its title's first word",
    "-in_pssm": "give an ASCII PSSM as the -query",
    "-in_msa -msa_master_idx -ignore_msa_master -phi_pattern": "a search starts from the -query",
    "-out_pssm -save_each_pssm": "use -out_ascii_pssm",
    "-pseudocount": "the pseudocounts follow from each column's diversity",
    "-remote": "the search runs here, or on your --cluster",
    "-searchsp": "use -dbsize",
    "-strand": "both are searched, and the column qframe tells them apart",
    "-ungapped": "alignments always allow gaps",
}
_ADVICE = {flag: advice for flags, advice in _REFUSED.items() for flag in flags.split()}


class _BlastCommand(click.Command):
    """click would take an unknown `-query_loc` for `-q -u ...`, and `-outfile` for `-o utfile`."""

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        next(option for option in self.params if option.name == "output").opts.insert(0, "-out")

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        known = {flag: option for option in self.get_params(ctx) for flag in option.opts}
        words, inputs = iter(args), set()
        for word in words:
            flag, equals, _ = word.partition("=")
            if flag in inputs:  # click would keep only the last
                raise click.UsageError(f"{flag} is given twice: join the files into one", ctx)
            inputs |= {flag} & {"-query", "-subject", "-db"}
            if flag in known:
                if not equals and not getattr(known[flag], "is_flag", False):
                    next(words, None)  # its value
            elif re.match("-[^-]", flag):
                advice = _ADVICE.get(flag, "see -help")
                raise click.UsageError(f"pairmill {self.name} does not take {flag}: {advice}", ctx)
        return super().parse_args(ctx, args)


def _print_version(ctx: click.Context, _: click.Parameter, asked: bool) -> None:
    if asked:
        click.echo(f"{ctx.info_name}: {BLAST_VERSION}\n Package: pairmill {pairmill.__version__}")
        ctx.exit()


def _ignored(flag: str, kind: Any) -> Any:
    def note(ctx: click.Context, _: click.Parameter, value: Any) -> None:
        if value is not None and value is not False:
            ctx.meta.setdefault("ignored", []).append(flag)

    return click.option(
        flag, type=kind, is_flag=kind is None, hidden=True, expose_value=False, callback=note
    )


def _parse_seg(_: click.Context, __: click.Parameter, value: str) -> bool:
    if not re.fullmatch(r"yes|no|\d+( +\d*\.?\d+){2}", value.strip()):
        raise click.BadParameter(f"{value!r} is not yes, no or 'window locut hicut'")
    return value.strip() != "no"


def _parse_adjustment(_: click.Context, __: click.Parameter, value: str) -> bool:
    """BLAST reads the first character alone, so `false` serves too."""
    if not re.match("[0-3DFT]", value.upper()):
        raise click.BadParameter(f"{value!r} is not 0, 1, 2, 3, D, F or T")
    return value[0].upper() not in "0F"


def _flags(program: str, seg: str) -> list[Any]:
    count, task = click.IntRange(min=1), click.Choice([program, f"{program}-fast"])
    return [
        click.option("-query", default="-", metavar="FILE", help="FASTA.  [default: stdin]"),
        click.option("-db", metavar="NAME", help="A file from pairmill makedb, or FASTA."),
        click.option("-subject", metavar="FILE", help="The same, in place of -db."),
        click.option(
            "-outfmt",
            default="0",
            metavar="FORMAT",
            help="0 pairwise (the default), 5 XML, 6 table, 7 table with comments, 10 commas."
            " The last three take columns, as in '6 std qlen stitle'.",
        ),
        click.option("-evalue", default=10.0, show_default=True, help="The largest E-value."),
        click.option(
            "-max_target_seqs", type=count, metavar="N", help="Targets for a query.  [default: 500]"
        ),
        click.option(
            "-max_hsps", type=count, metavar="N", help="Alignments for a pair.  [default: all]"
        ),
        click.option(
            "-qcov_hsp_perc",
            type=click.FloatRange(0, 100),
            metavar="PERCENT",
            help="The least per cent of the query in an alignment.",
        ),
        click.option(
            "-matrix",
            default="BLOSUM62",
            metavar="NAME",
            show_default=True,
            help="BLOSUM45, 50, 62, 80 or 90, or PAM30, 70 or 250.",
        ),
        click.option("-gapopen", type=int, help="[default: the matrix's own]"),
        click.option("-gapextend", type=int, help="[default: the matrix's own]"),
        click.option(
            "-comp_based_stats",
            "adjust",
            default="2",
            metavar="0|1|2|3",
            callback=_parse_adjustment,
            help="0 turns the adjustment for composition off. The others all mean 2, the default.",
        ),
        click.option(
            "-seg",
            default=seg,
            metavar="yes|no",
            show_default=True,
            callback=_parse_seg,
            help="Mask repeats, by tantan.",
        ),
        click.option("-lcase_masking", is_flag=True, help="Take lower case as masked."),
        click.option(
            "-soft_masking", default=False, type=bool, help="true: masks change no score."
        ),
        click.option(
            "-dbsize", type=click.IntRange(min=0), metavar="N", help="Residues for E-values."
        ),
        threads_option("-num_threads"),
        click.option("-exact", is_flag=True, help="Align every pair, without the gapless filter."),
        click.option(
            "-version",
            is_flag=True,
            is_eager=True,
            expose_value=False,
            callback=_print_version,
            help="Show the versions of BLAST's formats and of pairmill, and exit.",
        ),
        *(_ignored(flag, kind) for flag, kind in {**_TUNING, "-task": task}.items()),
    ]


_SETTINGS = {"help_option_names": ["-h", "-help", "--help"]}


@click.command(cls=_BlastCommand, context_settings=_SETTINGS)
@stacked(_flags("blastp", seg="no"))
@job_options
def blastp(**given: Any) -> None:
    """Search proteins, with blastp's flags, defaults and formats."""
    _blast("blastp", **given)


@click.command(cls=_BlastCommand, context_settings=_SETTINGS)
@stacked(_flags("blastx", seg="yes"))
@click.option("-query_gencode", default=1, show_default=True, help="NCBI's genetic code.")
@job_options
def blastx(**given: Any) -> None:
    """Search translated DNA, with blastx's flags, defaults and formats."""
    _blast("blastx", **given)


@click.command(cls=_BlastCommand, context_settings=_SETTINGS)
@stacked(_flags("psiblast", seg="no"))
@click.option(
    "-num_iterations",
    type=click.IntRange(min=0),
    default=1,
    metavar="N",
    show_default=True,
    help="Rounds; 0 until none gains a hit. The last is reported.",
)
@click.option(
    "-inclusion_ethresh",
    default=0.002,
    show_default=True,
    help="The largest E-value of a hit that enters a profile.",
)
@click.option("-out_ascii_pssm", metavar="FILE", help="Save the last round's profiles.")
@click.option("-save_pssm_after_last_round", is_flag=True, help="Add that round's hits to them.")
@job_options
def psiblast(**given: Any) -> None:
    """Search proteins in rounds, with psiblast's flags, defaults and formats."""
    _blast("psiblast", **given)


def _blast(program: str, *, output: str | None, options: RunOptions, **flags: Any) -> None:
    from pairmill.workflows.protein.blast.line import BlastLine

    if ignored := click.get_current_context().meta.get("ignored"):
        log.info("note: ignored %s, which only BLAST's heuristic needs", ", ".join(ignored))
    BlastLine(program, **flags).run(output, options)


COMMANDS = [blastp, blastx, psiblast]
