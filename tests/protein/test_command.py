"""`pairmill search`, `align` and `demo` as processes."""

import gzip
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from pairmill import protein
from pairmill.workflows.protein.command import search
from pairmill.workflows.protein.hit_columns import COLUMNS
from pairmill.workflows.protein.write import format_bit_score, format_e_value
from tests.protein.sequences import family, strangers, write_fasta


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("q.fasta").write_text(">=q one\nMKWCHHEYWWCPLI\n")
    Path("t.fasta").write_text('>t1 a "quoted", title\nAAMKWCHHEYGGWWCPLV\n>t2\nGGG\n')


def test_the_default_table(command):
    done = command("search", "-", "t.fasta", stdin=gzip.compress(Path("q.fasta").read_bytes()))
    *counts, e_value, bits = done.stdout.split("\t")
    assert counts == ["=q", "t1", "81.250", "16", "1", "1", "1", "14", "3", "18"]
    assert (float(e_value) < 1e-6, bits) == (True, "39.3\n")
    assert done.stderr.count("\n") == 1


def test_csv_keeps_text_as_text_and_parquet_keeps_digits(command):
    command("search", "q.fasta", "t.fasta", "--columns", "qseqid stitle score", "-o", "hits.csv")
    assert Path("hits.csv").read_text() == 'qseqid,stitle,score\n\'=q,"t1 a ""quoted"", title",90\n'
    command("search", "q.fasta", "t.fasta", "-o", "hits.parquet")
    assert pd.read_parquet("hits.parquet").equals(protein.search("q.fasta", "t.fasta"))


def test_align_has_a_row_for_a_pair_without_a_hit(command):
    write_fasta(Path("w.fasta"), ["W", "W"])
    done = command(
        "align", "w.fasta", "t.fasta", "--columns", "score,qstart,send", "--header", "-q"
    )
    assert (done.stdout, done.stderr) == ("score\tqstart\tsend\n11\t1\t5\n0\t\t\n", "")


def test_the_pairwise_view(command):
    text = command("search", "q.fasta", "t.fasta", "--format", "pairwise").stdout
    assert "Identities = 13/16 (81%), Positives = 14/16 (88%), Gaps = 2/16 (12%)" in text
    assert (
        "Query  1   MKWCHHEY--WWCPLI  14\n"
        "           MKWCHHEY  WWCPL+\n"
        "Sbjct  3   MKWCHHEYGGWWCPLV  18\n"
    ) in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("search q.fasta absent.fasta", "absent.fasta: No such file"),
        ("align q.fasta t.fasta", "q.fasta has 1 and t.fasta has 2"),
        ("search q.fasta t.fasta --gap-open -11", "gap open cost"),
        ("search q.fasta t.fasta --columns qseqid,evalu", "'evalu'; choose from std, qseqid"),
        ("search q.fasta t.fasta --matrix BLOSUM63", "BLOSUM60, BLOSUM62"),
        ("search q.fasta t.fasta --mode global --evalue 1", "local alignment only"),
        ("search q.fasta t.fasta --format pairwise --header", "not a table"),
        ("search - -", "not both"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(command, arguments, message):
    done = command(*arguments.split(), "-o", "hits.tsv", status=2)
    assert message in done.stderr
    assert done.stderr.count("\n") == 1
    assert sorted(path.name for path in Path().iterdir()) == ["q.fasta", "t.fasta"]


def test_a_closed_pipe_ends_quietly():
    write_fasta(Path("many.fasta"), family([40] * 300))
    arguments = [sys.executable, "-m", "pairmill", "search", "many.fasta", "--top", "0", "-q"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"p0\t")
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_the_help_lists_every_column():
    (option,) = (parameter for parameter in search.params if parameter.name == "columns")
    assert set(COLUMNS) <= set(option.help.replace(",", " ").split())


def test_numbers_are_written_as_blast_writes_them():
    e_values = map(format_e_value, [1e-200, 1.204e-11, 0.00095, 0.0421, 0.6, 9.24, 17.4])
    assert list(e_values) == ["0.0", "1.20e-11", "0.001", "0.042", "0.60", "9.2", "17"]
    assert list(map(format_bit_score, [23.94, 99.95, 1447.9])) == ["23.9", "99", "1447"]


def test_the_demo_checks_its_answer(command, device):
    done = command("demo", "--device", device)
    assert "planted relatives is its query's best hit" in done.stdout
    assert not re.search(r"\.\d{4}", done.stdout)
    lines = (done.stdout + done.stderr).splitlines()
    assert len(set(lines)) == len(lines)


def test_the_help_groups_the_commands_by_job(command):
    sections = re.split(r"\n\n(?=\S)", command("--help").stdout)
    listed = {part.split(":")[0]: re.findall(r"(?m)^  (\w+)  ", part) for part in sections}
    assert listed["Proteins"][0] == "search"
    assert listed["Trips"] == ["trips", "solve"]
    assert "..." not in "".join(sections[1:])


def test_the_reciprocal_best_hits_example(example):
    pytest.importorskip("matplotlib")
    shared = strangers([120, 200, 90, 150])
    write_fasta(Path("a.fasta"), [*shared, shared[0][:60]], "a")  # a4's best hit prefers a0
    write_fasta(Path("b.fasta"), shared[::-1], "b")
    example("reciprocal_best_hits.py", "a.fasta", "b.fasta", "--cluster", "local-cpu")
    pairs = pd.read_csv("reciprocal_best_hits.tsv", sep="\t")
    assert (pairs["qseqid"] + pairs["sseqid"]).tolist() == ["a0b3", "a1b2", "a2b1", "a3b0"]
    assert Path("reciprocal_best_hits.png").read_bytes().startswith(b"\x89PNG")
