"""`pairmill wer`."""

from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import click

from pairmill.pipeline.options import RunOptions
from pairmill.workflows.cli.options import job_options
from pairmill.workflows.edits.settings import MAX_SAMPLES, CostsName, Format, Missing, Settings
from pairmill.workflows.files.names import suffix_of
from pairmill.workflows.files.output import (
    check_outputs,
    check_table_name,
    check_text_name,
    open_compressing,
)

_FILE = click.Path(allow_dash=True, readable=False, path_type=Path)


def _choice(name: str, choices: Any, help: str) -> Any:
    """The first of a `Literal`'s values is the default."""
    values = get_args(choices)
    kind = click.Choice(values, case_sensitive=False)
    return click.option(name, type=kind, default=values[0], show_default=True, help=help)


def _once(context: click.Context, option: click.Parameter, values: tuple[Any, ...]) -> Any:
    """Click would keep the last value, and drop the others in silence."""
    if len(values) > 1:
        raise click.BadParameter("it may be given only once")
    return values[0] if values else None


def _single(name: str, **details: Any) -> Any:
    return click.option(name, multiple=True, callback=_once, **details)


@click.command()
@click.argument("reference", metavar="REF", type=_FILE)
@click.argument("hypothesis", metavar="[HYP]", type=_FILE, required=False)
@click.option("--cer", is_flag=True, help="Score characters instead of words.")
@_choice("--costs", CostsName, "sclite charges 4 for a substitution and 3 for a gap.")
@_choice("--format", Format, "kaldi is `id text`, and covers TSV and CSV too.")
@_single("--id-column", metavar="NAME", help="The column, or JSON key, that holds the ids.")
@_single("--reference-column", metavar="NAME", help="That of the references; a number will do.")
@_single("--hypothesis-column", metavar="NAME", help="That of the hypotheses.")
@click.option("--lowercase", is_flag=True, help="Lower-case both sides first.")
@click.option("--remove-punctuation", is_flag=True, help="Delete Unicode punctuation first.")
@_choice("--missing", Missing, "empty scores a missing hypothesis as all deletions.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option("--per-utterance", metavar="FILE", help="Write a table: .tsv, .csv or .parquet.")
@click.option("--alignments", metavar="FILE", help="Write aligned transcripts, for reading.")
@click.option("--confusions", metavar="FILE", help="Write a table of errors, commonest first.")
@click.option("--bootstrap", is_flag=True, help="Add an interval for the error rate.")
@_single("--compare", metavar="HYP2", type=_FILE, help="Test a second system against HYP.")
@click.option(
    "--confidence",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.95,
    show_default=True,
    help="The level of intervals.",
)
@click.option(
    "--samples",
    type=click.IntRange(2, MAX_SAMPLES),
    default=10_000,
    show_default=True,
    help="How often to resample.",
)
@click.option(
    "--seed", type=click.IntRange(0), default=0, show_default=True, help="For resampling."
)
@click.option(
    "--nbest",
    type=click.Choice(["oracle", "mbr"], case_sensitive=False),
    help="HYP holds lists (utt-1, utt-2): score each one's best, or its least risky.",
)
@_single("--scores", type=_FILE, metavar="FILE", help="`id log-probability` lines, for mbr.")
@click.option("--scale", default=1.0, show_default=True, help="Multiplies the scores.")
@job_options
def wer(
    reference: Path,
    hypothesis: Path | None,
    cer: bool,
    reference_column: str | None,
    hypothesis_column: str | None,
    as_json: bool,
    per_utterance: str | None,
    alignments: str | None,
    confusions: str | None,
    bootstrap: bool,
    compare: Path | None,
    confidence: float,
    samples: int,
    seed: int,
    nbest: str | None,
    scores: Path | None,
    scale: float,
    output: str | None,
    options: RunOptions,
    **choices: Any,
) -> None:
    """Score transcripts: word or character error rate.

    REF and HYP are Kaldi `id text` files, tables, NeMo manifests, sclite's trn, STM or CTM, or
    plain parallel lines. One table or manifest with both sides stands for both files.
    """
    if scores and nbest != "mbr":
        raise click.UsageError("--scores needs --nbest mbr")
    check_outputs(
        [per_utterance, alignments, confusions, output], [reference, hypothesis, compare, scores]
    )
    check_table_name(per_utterance)
    check_table_name(confusions)
    tables = "--per-utterance and --confusions write tables"
    check_text_name(alignments, tables)
    check_text_name(output, tables, also=(".json",))

    from pairmill.workflows.edits import counting, gathering, pairing, scoring, write
    from pairmill.workflows.edits import nbest as lists
    from pairmill.workflows.files.table_output import write_table

    settings = Settings("character" if cer else "word", **choices)
    hypotheses = [hypothesis, *filter(None, [compare])]
    columns = [hypothesis_column] if hypothesis_column else []
    sides = gathering.gather(reference, hypotheses, settings, reference_column, columns)
    if nbest:
        grouped = lists.group_by_utterance(sides[1])
        paired = pairing.pair(sides[0], grouped, settings, empty=[""])
    else:
        paired = pairing.pair(sides[0], sides[1], settings)
    rival = pairing.pair(sides[0], sides[2], settings) if compare else None

    if nbest == "mbr":
        weighed = lists.read_lists(scores) if scores else None
        choosing = _beside(options, "choice")
        chosen, _ = lists.choose_by_risk(grouped, weighed, scale, settings, choosing)
        scored = lists.score_choices(paired, grouped, chosen, settings, _beside(options, "first"))
    else:
        score = lists.score_oracle if nbest else counting.score
        scored = score(paired, settings, _beside(options, "first") if rival else options)
    result = scoring.totals(scored, "arrow")
    summary = write.Summary(result, settings, paired.format, confidence)
    resampling: dict[str, Any] = {"confidence": confidence, "samples": samples, "seed": seed}
    if bootstrap:
        summary = replace(summary, interval=result.interval(**resampling))
    if rival:
        second = scoring.totals(
            counting.score(rival, settings, _beside(options, "second")), "arrow"
        )
        comparison = scoring.compare(result, second, **resampling)
        summary = replace(summary, second=second, comparison=comparison)

    for path, build in ((per_utterance, scored.table), (confusions, result.confusions)):
        if path:
            table = build()
            write_table([table], table.schema, path, header=True)
    if alignments:
        write.write_alignments(scored, scored.steps, alignments)
    as_json = as_json or suffix_of(output) == ".json"
    with open_compressing(output) as file:
        file.write((summary.as_json() if as_json else summary.as_text()).encode())


def _beside(options: RunOptions, name: str) -> RunOptions:
    """Options for one of several jobs, since a run directory holds only one."""
    folder = options.get("run_dir")
    return options | {"run_dir": Path(folder, name)} if folder else options


COMMANDS = [wer]
