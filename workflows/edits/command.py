"""`pairmill wer` and `pairmill match`."""

import os
from pathlib import Path
from typing import Any, Literal, get_args

import click

from pairmill.pipeline.options import RunOptions
from pairmill.workflows.cli.options import job_options
from pairmill.workflows.edits.settings import (
    MAX_SAMPLES,
    CostsName,
    Format,
    Missing,
    NormalizerName,
    Processor,
    ScorerName,
    Settings,
)
from pairmill.workflows.files.names import STDIN, suffix_of
from pairmill.workflows.files.output import (
    check_outputs,
    check_table_name,
    check_text_name,
    destination,
)

_FILE = click.Path(allow_dash=True, readable=False, path_type=Path)


def _choice(name: str, choices: Any, help: str, default: str | None = None) -> Any:
    """The first of a `Literal`'s values is the default, unless another is given."""
    values = get_args(choices)
    kind = click.Choice(values, case_sensitive=False)
    return click.option(name, type=kind, default=default or values[0], show_default=True, help=help)


def _once(context: click.Context, option: click.Parameter, values: tuple[Any, ...]) -> Any:
    """Click would keep the last value, and drop the others in silence."""
    if len(values) > 1:
        raise click.BadParameter("it may be given only once")
    return values[0] if values else None


def _single(*names: str, **details: Any) -> Any:
    return click.option(*names, multiple=True, callback=_once, **details)


def _names_a_file(word: str) -> bool:
    """A pipe is one too. `Path` would raise for a long pattern."""
    return word == STDIN or (os.path.exists(word) and not os.path.isdir(word))  # noqa: PTH110, PTH112


def _check_names(
    tables: list[str | None], alignments: str | None, output: str | None, as_json: bool
) -> None:
    for table in tables:
        check_table_name(table)
    advice = "--per-utterance and --confusions write tables"
    check_text_name(alignments, advice)
    json_endings = (".json", ".jsonl", ".ndjson") if as_json else (".json",)  # it is one line
    check_text_name(output, advice, also=json_endings)


@click.command()
@click.argument("reference", metavar="REF", type=_FILE)
@click.argument("hypotheses", metavar="[HYP]...", type=_FILE, nargs=-1)
@click.option("--cer", is_flag=True, help="Score characters instead of words.")
@_choice("--costs", CostsName, "sclite charges 4 for a substitution and 3 for a gap.")
@_choice("--format", Format, "kaldi is `id text`, and covers TSV and CSV too.")
@_single("--id-column", metavar="NAME", help="The column, or JSON key, that holds the ids.")
@_single("--reference-column", metavar="NAME", help="That of the references; a number will do.")
@click.option(
    "--hypothesis-column",
    "hypothesis_columns",
    metavar="NAME",
    multiple=True,
    help="That of the hypotheses. Repeat it for several systems.",
)
@click.option("--lowercase", is_flag=True, help="Lower-case both sides first.")
@click.option("--remove-punctuation", is_flag=True, help="Delete Unicode punctuation first.")
@_single(
    "--normalize",
    "normalizer",
    type=click.Choice(get_args(NormalizerName), case_sensitive=False),
    help="Apply one of Whisper's normalizers first; needs pairmill[whisper].",
)
@click.option("--ignore-spaces", is_flag=True, help="With --cer, delete all white space first.")
@_choice("--missing", Missing, "empty scores a missing hypothesis as all deletions.")
@click.option(
    "--json", "as_json", is_flag=True, help="Print JSON: an object, or a list of systems."
)
@click.option("--per-utterance", metavar="FILE", help="Write a table: .tsv, .csv or .parquet.")
@click.option("--alignments", metavar="FILE", help="Write aligned transcripts, for reading.")
@click.option("--confusions", metavar="FILE", help="Write a table of errors, commonest first.")
@click.option(
    "--worst",
    metavar="N",
    type=click.IntRange(0),
    default=0,
    help="Show the N utterances with the most errors, aligned.",
)
@_single(
    "--speakers",
    metavar="FILE|COLUMN|PATTERN",
    help="utt2spk, a column, or a pattern on the id. Adds a table; intervals resample speakers.",
)
@click.option("--bootstrap", is_flag=True, help="Add an interval for the error rate.")
@click.option(
    "--compare", metavar="HYP2", type=_FILE, multiple=True, help="Test a second system against HYP."
)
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
    hypotheses: tuple[Path, ...],
    cer: bool,
    reference_column: str | None,
    hypothesis_columns: tuple[str, ...],
    as_json: bool,
    per_utterance: str | None,
    alignments: str | None,
    confusions: str | None,
    bootstrap: bool,
    worst: int,
    speakers: str | None,
    compare: tuple[Path, ...],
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
    Several HYP give a table of systems, each tested against the first.
    """
    if scores and nbest != "mbr":
        raise click.UsageError("--scores needs --nbest mbr")
    if scores and len(hypotheses) > 1:
        raise click.UsageError("--scores serves one HYP")
    utt2spk = Path(speakers) if speakers and _names_a_file(speakers) else None
    inputs = [reference, *hypotheses, *compare, scores, utt2spk]
    if inputs.count(Path(STDIN)) > 1:
        raise click.UsageError("only one file can come from standard input")
    check_outputs([per_utterance, alignments, confusions, output], inputs)
    _check_names([per_utterance, confusions], alignments, output, as_json)

    from pairmill.workflows.edits import systems, write
    from pairmill.workflows.edits.gathering import gather
    from pairmill.workflows.edits.nbest import read_lists

    settings = Settings("character" if cer else "word", **choices)
    files = [*(hypotheses or [None]), *compare]
    sides = gather(reference, files, settings, reference_column, hypothesis_columns)
    choice = systems.Choice(nbest, read_lists(scores) if scores else None, scale) if nbest else None
    compared = len(compare) * (len(hypothesis_columns) or 1)
    named = len(sides) - 1 - compared
    entries = systems.enter(
        sides, [choice] * named + [None] * compared, utt2spk or speakers, settings
    )
    resampling = {"confidence": confidence, "samples": samples, "seed": seed}
    tested = systems.score_all(entries, settings, options, bootstrap, resampling)
    report = write.Report(tested, named > 1 or compared > 1, confidence, worst)
    report.write_tables(per_utterance, confusions)
    if alignments:
        report.write_alignments(alignments)
    report.write_summary(output, as_json or suffix_of(output) == ".json")


@click.command()
@click.argument("a", type=_FILE)
@click.argument("b", type=_FILE, required=False)
@click.option(
    "--column",
    "columns",
    metavar="NAME",
    multiple=True,
    help="The column that holds the names. Give it twice if B's differs from A's.",
)
@click.option(
    "-k",
    type=click.IntRange(1),
    help="Matches for each name.  [default: 1, or with --cutoff all that reach it]",
)
@_choice(
    "--scorer",
    ScorerName,
    "The ratios run to 100 and jaro_winkler to 1; levenshtein is a distance.",
    default="token_sort_ratio",
)
@_choice("--processor", Literal["default", "none"], "default ignores case and punctuation.")
@click.option("--cutoff", type=float, help="Keep only the scores that are at least this good.")
@job_options
def match(
    a: Path,
    b: Path | None,
    columns: tuple[str, ...],
    k: int | None,
    scorer: ScorerName,
    processor: str,
    cutoff: float | None,
    output: str | None,
    options: RunOptions,
) -> None:
    """Find the most similar names in B for each name in A.

    A and B have a name on each line, or are tables with a --column of names. Without B, searches
    A, and a row is not its own match. Writes a table of query, match, score and both rows, counted
    from 0: TSV, or -o FILE.csv or .parquet.
    """
    paths = [a] if b is None else [a, b]
    if len(columns) > len(paths):
        raise click.UsageError("give --column at most once for each file")
    if paths.count(Path(STDIN)) > 1:
        raise click.UsageError("only one file can come from standard input")
    check_table_name(output)

    from pairmill.pipeline.run import write
    from pairmill.workflows.edits.read.names import read_names
    from pairmill.workflows.edits.search import Search, check_choices
    from pairmill.workflows.edits.write_matches import match_writer

    k = k or (1 if cutoff is None else None)
    cleaning: Processor | None = "default" if processor == "default" else None
    check_choices(scorer, cleaning, k, cutoff)
    sides = read_names(paths, columns)
    search = Search.of([(side.source, side.texts) for side in sides], scorer, cleaning)
    job = search.job(k, cutoff)
    writer = match_writer(sides, search.selection(cutoff).pairs, job.score_type, output)
    with destination(output) as target:
        write(job, options, writer, target)


COMMANDS = [wer, match]
