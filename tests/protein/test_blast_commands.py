"""`pairmill blastp` and `pairmill blastx`, beside the real ones on the same lines."""

import gzip
import io
import os
import re
import shlex
import subprocess
from pathlib import Path

import click
import pytest
from Bio import Blast, SearchIO
from Bio.Data.CodonTable import standard_dna_table
from Bio.Seq import reverse_complement

import pairmill
from pairmill.workflows.cli.frame import cli
from pairmill.workflows.protein import hit_columns
from pairmill.workflows.protein.blast import report
from pairmill.workflows.protein.blast.tabular import FIELDS
from pairmill.workflows.protein.substitution import BLAST_GAP_COSTS
from tests.cluster.system import need_programs
from tests.protein.sequences import strangers, write_fasta

A, B, C, D, E = strangers([100, 70, 50, 130, 900], seed=3)
CODONS = {letter: codon for codon, letter in standard_dna_table.forward_table.items()}
ODD_TITLE = "sp|P1|ONE <first> & \"its\" 'title', long enough to be wrapped over two lines of text"
PLAIN = "-evalue 1e-9 -comp_based_stats 0 -seg no"
LINES = {"blastp": "-query q.fa", "blastx": "-query reads.fa"}

# What the manual lists as different, and the date of BLAST's database.
DIFFERENT = re.compile(
    r"(?s:Reference:.*?(?=Database:))|(?<=alpha\n).{27}|(space used|Posted date):.*"
    r"|Neighboring words.*\nWindow for.*\n|<(BlastOutput_reference|Statistics_(hsp|eff|db)).*"
)


def dna(protein):
    return "".join(CODONS[letter] for letter in protein)


def fasta(records):
    return "".join(f">{title}\n{sequence}\n" for title, sequence in records.items())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("blast")
    queries = {"none": "WWWWWCCCCC", ODD_TITLE: A + B, "q.1 third": D, "last": "CCCCWWWW"}
    targets = {
        "t1 two domains, swapped, under a title that is cut in the summary and wrapped below it": (
            f"{B}GGGGG{A[:40]}{A[43:]}"
        ),
        "long, with the better score": E + A[:41],
        "short <&>": A[:40],
        "t.4 with an insertion": f"{D[:70]}PPPP{D[70:100]}W{D[101:]}",
    }
    reads = {
        "forward read": f"A{dna(A)}CC",
        "none": "ACGTACGTAC",
        "reverse": reverse_complement(f"AC{dna(D)}") + "G",
    }
    for name, records in {"q.fa": queries, "t.fa": targets, "reads.fa": reads}.items():
        (folder / name).write_text(fasta(records))
    return folder


@pytest.fixture(autouse=True)
def _within(folder, monkeypatch):
    monkeypatch.chdir(folder)


def ours(line):
    """In this process, which is much quicker than in a new one."""
    with cli.make_context("pairmill", [*shlex.split(line), "-out", "out.txt"]) as context:
        cli.invoke(context)
    return Path("out.txt").read_text()


def theirs(line):
    program, *words = shlex.split(line)
    need_programs(program, "makeblastdb")
    if "-db" in words:
        prepare = ["makeblastdb", "-in", words[words.index("-db") + 1], "-dbtype", "prot"]
        subprocess.run(prepare, check=True, capture_output=True)
    if program == "blastx":
        words += ["-sum_stats", "false"]
    return subprocess.check_output([program, *words], text=True)


def rows(text):
    return [line.split("\t") for line in text.splitlines()]


@pytest.mark.parametrize("program", LINES)
@pytest.mark.parametrize("targets", ["-db t.fa", "-subject t.fa"])
@pytest.mark.parametrize("outfmt", ["0", "5", "6", "7", "10", "'7 delim=@ sacc std sacc'"])
def test_each_format_is_laid_out_as_blast_does(program, targets, outfmt):
    line = f"{program} {LINES[program]} {targets} {PLAIN} -outfmt {outfmt}"
    expected = theirs(line)
    assert "t.4" in expected
    assert DIFFERENT.sub("", ours(line)) == DIFFERENT.sub("", expected)


@pytest.mark.parametrize("program", LINES)
def test_every_column_has_blasts_label_and_values(program):
    different = {"staxids", "qcovhsp"} if program == "blastx" else {"staxids"}
    names = " ".join(name for name in FIELDS if name not in different)
    line = f"{program} {LINES[program]} -db t.fa {PLAIN} -outfmt '7 {names}'"
    assert ours(line) == theirs(line)


def test_a_line_of_gaps_is_laid_out_as_blast_does():
    write_fasta(Path("gapped.fa"), [E[:400] + E[532:]])
    line = f"blastp -query gapped.fa -db t.fa {PLAIN}"
    texts = ours(line), theirs(f"{line} -xdrop_gap 200 -xdrop_gap_final 200")
    found, expected = (set(re.findall("Query +-{60}.*", text)) for text in texts)
    assert found == expected != set()


def test_taxa_come_from_titles():
    Path("taxa.fa").write_text(fasta({"a\tOX=562": A, "b": B}))
    found = ours(f"blastp -query q.fa -db taxa.fa {PLAIN} -outfmt '6 staxid staxids stitle'")
    assert rows(found) == [["562", "562", "a OX=562"], ["N/A", "N/A", "b"]]


@pytest.mark.parametrize("matrix", BLAST_GAP_COSTS)
@pytest.mark.filterwarnings("ignore::pairmill.InputWarning")
def test_each_matrix_has_blasts_gap_costs_and_rare_letters(matrix):
    letters = "ACDEFGHIKLMNPQRSTVWYBJZXUO*"
    write_fasta(Path("rare.fa"), [f"{A}{letter}{D}" for letter in "BJZXUO*"])
    write_fasta(Path("all.fa"), [f"{A}{letter}{D[:50]}{D[53:]}" for letter in letters])
    line = f"blastp -query rare.fa -subject all.fa {PLAIN} -matrix {matrix.lower()}"
    line += " -outfmt '6 qseqid sseqid score evalue bitscore'"
    expected = sorted(rows(theirs(line)))
    assert len(expected) == 7 * len(letters)
    assert sorted(rows(ours(line))) == expected


@pytest.mark.parametrize(
    "flags",
    [
        "-max_hsps 1",
        "-max_target_seqs 1",
        "-qcov_hsp_perc 41",
        "-qcov_hsp_perc 59 -max_target_seqs 1",  # 58.8 passes
        "-gapopen 9",
        "-gapopen=8 -gapextend=2",
        "-dbsize 1000000",
    ],
)
def test_a_flag_does_what_it_does_in_blast(flags):
    line = f"blastp -query q.fa -db t.fa {PLAIN} -outfmt 6 {flags}"
    assert ours(line) == theirs(line) == ours(f"{line} -exact")


@pytest.mark.parametrize("program", LINES)
def test_the_defaults_find_blasts_alignments_with_about_its_scores(program):
    line = f"{program} {LINES[program]} -db t.fa -outfmt '6 qseqid sseqid qstart evalue bitscore'"
    found, expected = (
        {tuple(row[:3]): float(row[4]) for row in rows(text) if float(row[3]) < 1e-9}
        for text in (ours(line), theirs(line))
    )
    assert len(expected) >= 4
    assert found == pytest.approx(expected, rel=0.1)
    assert ours(line) != ours(f"{line} -comp_based_stats F")


def test_the_default_limits_on_targets():
    write_fasta(Path("one.fa"), [C])
    write_fasta(Path("many.fa"), [C] * 520)
    line = "blastp -query one.fa -db many.fa"
    for blast in (ours, theirs):
        pairwise = blast(line)
        assert [len(re.findall(rf"\n{mark}p\d", pairwise)) for mark in ("", ">")] == [500, 250]
        assert blast(f"{line} -max_target_seqs 300").count("\n>p") == 300
        assert blast(f"{line} -outfmt 5").count("<Hit>") == 500


def test_masks():
    repeat = "QP" * 25
    Path("low.fa").write_text(fasta({"repeat": repeat, "lower": A.lower()}))
    Path("low.fna").write_text(fasta({"repeat": dna(repeat), "upper": dna(A)}))
    for flags, found in {
        "blastp -query low.fa": {"repeat", "lower"},
        "blastp -query low.fa -seg yes": {"lower"},
        "blastp -query low.fa -seg '12 2.2 2.5' -lcase_masking": set(),
        "blastp -query low.fa -seg yes -lcase_masking -soft_masking true": {"repeat", "lower"},
        "blastx -query low.fna": {"upper"},
        "blastx -query low.fna -seg no": {"repeat", "upper"},
    }.items():
        line = f"{flags} -subject low.fa -evalue 1e-9 -comp_based_stats 0 -outfmt '6 qseqid'"
        assert set(ours(line).split()) == found, flags


def test_another_genetic_code():
    Path("code4.fa").write_text(fasta({"read": f"{dna(A[:50])}TGA{dna(A[50:])}"}))
    line = f"blastx -query code4.fa -db t.fa {PLAIN} -outfmt '6 qseq score' -query_gencode 4"
    assert f"{A[45:50]}W" in ours(line)
    assert ours(line) == theirs(line)


@pytest.mark.parametrize("program", LINES)
def test_biopython_reads_formats_5_6_and_7_alike(program):
    def read(outfmt, kind, **options):
        text = ours(f"{program} {LINES[program]} -db t.fa -evalue 1e-9 -outfmt {outfmt}")
        return {
            result.id: [(hsp.hit_id, hsp.query_range, hsp.hit_range) for hsp in result.hsps]
            for result in SearchIO.parse(io.StringIO(text), kind, **options)
        }

    xml = read(5, "blast-xml")
    assert xml["none"] == []
    assert sum(map(len, xml.values())) >= 4
    assert read(7, "blast-tab", comments=True) == xml
    assert read(6, "blast-tab") == {query: hits for query, hits in xml.items() if hits}


def test_any_title_leaves_the_xml_well_formed():
    Path("odd.fa").write_text(fasta({"a </Hit_def>]]> &amp; é{x}\x01b": A, "": B}), "utf-8")
    text = ours(f"blastp -query odd.fa -db odd.fa {PLAIN} -outfmt 5")
    titles = [
        (record.query.description, record[0].target.description)
        for record in Blast.parse(io.BytesIO(text.encode()))
    ]
    assert titles[0][0] == titles[0][1]
    assert titles[0][0].endswith("é{x} b")
    assert titles[1] == ("No definition line",) * 2


@pytest.mark.parametrize("program", LINES)
@pytest.mark.parametrize("outfmt", [0, 5, 7])
def test_tiles_batches_and_parts_leave_no_seams(program, outfmt, tile_seconds, monkeypatch):
    line = f"{program} {LINES[program]} -db t.fa -evalue 1e-3 -outfmt {outfmt}"
    whole = ours(line)
    assert "t.4" in whole
    tile_seconds(1e-9)
    monkeypatch.setattr(hit_columns, "BATCH_HITS", 1)
    monkeypatch.setattr(report, "PART_ROWS", 1)
    assert ours(line) == whole


def test_a_cluster_writes_the_same_and_resumes(command, device, tmp_path):
    line = "blastx -query reads.fa -db t.fa -outfmt 5"
    cluster = "local-cuda" if device == "gpu" else "local-cpu"
    expected = ours(f"{line} --device cpu")
    assert "t.4" in expected
    for extra in (["--cluster", cluster, "--workers", 1], []):
        name = tmp_path / f"{len(extra)}.xml.gz"
        command(
            *line.split(), "-out", name, "--device", device, "--run-dir", tmp_path / "run", *extra
        )
        assert gzip.decompress(name.read_bytes()).decode() == expected


def test_standard_streams_any_extension_and_the_note(command):
    line = ["blastp", "-db", "t.fa", "-outfmt", "6", "-num_threads", "64"]
    tuning = ["-word_size", "2", "-task", "blastp-fast", "-use_sw_tback"]
    piped = command(*line, *tuning, stdin=Path("q.fa").read_bytes())
    assert "note: ignored -word_size, -task, -use_sw_tback" in piped.stderr
    assert "note" not in command(*line, "-query", "q.fa", "-out", "hits.parquet").stderr
    assert Path("hits.parquet").read_text() == piped.stdout != ""


def test_no_queries_give_no_output(command):
    done = command("blastp", "-db", "t.fa", "-outfmt", "7")
    assert (done.stdout, "no queries" in done.stderr) == ("", True)
    Path("empty.fa").touch()
    with pytest.warns(pairmill.InputWarning, match="no queries"):
        assert ours("blastp -query empty.fa -db t.fa") == ""


def test_the_ways_to_name_a_database(command, tmp_path, monkeypatch):
    need_programs("makeblastdb", "blastdbcmd")
    line = "blastp -query q.fa -outfmt 6 -db"
    expected = ours(f"{line} t.fa")
    (tmp_path / "parsed").write_text(fasta({"sp|P12345|ONE_ECOLI one": A}))
    for flags in (["t.fa", "-out", tmp_path / "only"], [tmp_path / "parsed", "-parse_seqids"]):
        subprocess.run(["makeblastdb", "-dbtype", "prot", "-in", *flags], check=True)
    monkeypatch.setenv("BLASTDB", f"missing{os.pathsep}{tmp_path}")
    with pytest.raises(pairmill.InputError, match=f"blastdbcmd -db {tmp_path}/only -entry all"):
        ours(f"{line} only")
    with pytest.warns(pairmill.InputWarning, match="parsed ids"):
        ours(f"{line} parsed")
    command("makedb", "t.fa", "-o", tmp_path / "only")
    assert ours(f"{line} only") == expected


@pytest.mark.parametrize("program", LINES)
def test_every_flag_of_blast_is_taken_or_refused_with_advice(program):
    flags = re.findall(r"^ (-\w+)", theirs(f"{program} -help"), re.MULTILINE)
    command = cli.commands[program]
    taken = {flag for option in command.params for flag in option.opts} | {"-h", "-help"}
    assert len(flags) > 50
    for flag in set(flags) - taken:
        with pytest.raises(click.UsageError, match=f"does not take {flag}: (?!see -help)"):
            ours(f"{program} -query q.fa {flag} 1")


def test_every_column_of_blast_is_taken_or_refused_with_advice():
    names = re.findall(r"^\s+(\w+) means", theirs("blastp -help"), re.MULTILINE)
    assert set(FIELDS) < set(names)
    for name in set(names) - set(FIELDS):
        with pytest.raises(pairmill.InputError, match=f"no column {name}: "):
            ours(f"blastp -query q.fa -db t.fa -outfmt '6 {name}'")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "either -db or -subject"),
        ("-db t.fa -subject t.fa", "either -db or -subject"),
        ("-db absent", "absent"),
        ("-db 't.fa q.fa'", "pairmill makedb t.fa q.fa"),
        ("-db t.fa -outfile x", "does not take -outfile"),
        ("-db t.fa -query_gencode 4", "does not take -query_gencode"),
        ("-db t.fa -outfmt 11", "unknown -outfmt '11'"),
        ("-db t.fa -outfmt '6 cigar'", "unknown -outfmt column 'cigar'"),
        ("-db t.fa -matrix PAM120", "unknown -matrix 'PAM120'"),
        ("-db t.fa -matrix PAM30 -gapopen 7", "-gapopen 7 -gapextend 1: .* 7/2"),
        ("-db t.fa -task blastp-short", "blastp-short"),
        ("-db t.fa -seg maybe", "not yes, no or"),
        ("-db t.fa -comp_based_stats 4", "not 0, 1, 2"),
        ("-db t.fa -evalue -1", "evalue must be"),
        ("-db out.txt", "already reads"),
    ],
)
def test_bad_lines_are_refused(flags, message):
    with pytest.raises((click.UsageError, pairmill.InputError), match=message):
        ours(f"blastp -query q.fa {flags}")


def test_the_version_starts_as_blasts_does(command):
    assert command("blastx", "-version").stdout.split() == [
        *("blastx:", "2.12.0+", "Package:", "pairmill", pairmill.__version__)
    ]
