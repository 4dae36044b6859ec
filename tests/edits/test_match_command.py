"""`pairmill match`."""

from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from pairmill import InputError, InputWarning
from pairmill.workflows.cli.frame import cli
from pairmill.workflows.edits import job

FILES = {
    "ours.txt": "CORP, ACME\n\nGlobex Ltd\n",
    "theirs.txt": "Globex Inc.\nAcme Corp.\nInitech\n",
    "twins.txt": "Acme\nInitech\nACME\nAcne\n",
    "ours.csv": 'id,Company Name\n1,"CORP, ACME"\n,\n\n  \n3,Globex Ltd\n',
    "one.csv": 'Company Name\n"CORP, ACME"\n\nGlobex Ltd\n',
    "theirs.tsv": "名称\tcity\nGlobex Inc.\tx\nAcme Corp.\ty\nInitech\tz\n",
    "ours.jsonl": '{"name": "CORP, ACME"}\n{"name": null}\n{"name": "Globex Ltd"}\n',
    "empty.txt": "\n",
}
BEST = [
    ["query", "match", "score", "query_row", "match_row"],
    ["CORP, ACME", "Acme Corp.", "100", "0", "1"],
    ["Globex Ltd", "Globex Inc.", "70", "2", "0"],
]


@pytest.fixture(autouse=True)
def _in_a_folder_with_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in FILES.items():
        Path(name).write_text(content)


def match(line, device="cpu", status=0):
    done = CliRunner().invoke(cli, f"match {line} --device {device}", catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.output if status else [row.split("\t") for row in done.stdout.splitlines()]


def test_the_defaults_ignore_case_punctuation_and_order(device):
    assert match("ours.txt theirs.txt", device) == BEST


@pytest.mark.parametrize(
    "line",
    [
        "ours.csv theirs.txt --column company_name",
        "one.csv theirs.txt --column 'company name'",
        "ours.csv theirs.tsv --column 'Company Name' --column 名称",
        "ours.jsonl theirs.txt --column name",
        "ours.parquet theirs.txt --column 'Company Name'",
    ],
)
def test_a_column_of_a_table_keeps_its_row_numbers(line):
    pd.read_csv("ours.csv").to_parquet("ours.parquet")
    assert match(line) == BEST


def test_a_cutoff_alone_gives_every_pair_that_reaches_it():
    def rows(options):
        return [" ".join(row[2:]) for row in match(f"twins.txt {options}")[1:]]

    assert rows("--cutoff 75") == ["100 0 2", "75 0 3", "100 2 0", "75 2 3", "75 3 0", "75 3 2"]
    assert rows("--cutoff 75 -k 1") == ["100 0 2", "100 2 0", "75 3 0"]
    assert rows("--cutoff 1 --scorer levenshtein --processor none") == ["1 0 3", "1 3 0"]
    assert rows("--cutoff 100 --processor none") == []
    assert len(rows("-k 10")) == 4 * 3


@pytest.mark.parametrize("options", ["-k 2", "--cutoff 70"])
def test_workers_write_the_same_table_and_a_run_resumes(client, monkeypatch, options):
    whole = match(f"twins.txt {options}")
    monkeypatch.setattr(job, "TILE_TARGETS", 2)
    for _ in range(2):
        match(f"twins.txt {options} --cluster {client.scheduler.address} --run-dir run -o out.csv")
        assert [line.split(",") for line in Path("out.csv").read_text().splitlines()] == whole


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("ours.csv", "is a table; it begins 'id,Company Name'; name a column with --column"),
        ("ours.csv --column firm", "choose from 'id', 'Company Name' with"),
        ("ours.txt --column name", "no header with 'name'"),
        ("ours.csv theirs.tsv --column 'Company Name'", "theirs.tsv has no header with"),
        ("ours.jsonl", "choose from 'name' with --column"),
        ("empty.txt", "has no names"),
        ("ours.txt theirs.txt -o theirs.txt", "already reads"),
        ("ours.txt --cutoff 101", "from 0 to 100"),
    ],
)
def test_what_is_unclear_is_refused(line, message):
    with pytest.raises(InputError, match=message):
        match(line)


def test_no_column_is_dropped_in_silence():
    assert "once for each file" in match("ours.csv --column id --column x", status=2)
    Path("table.txt").write_text(FILES["theirs.tsv"])
    with pytest.warns(InputWarning, match="whole lines are compared"):
        match("table.txt")


def test_one_column_under_its_header_needs_no_tables_name(command, files):
    names, known = files("name\nAcme, Inc.\n", "name\nZenith\nACME INC\n")
    rows = command("match", names, known, "--column", "name").stdout.splitlines()
    assert rows[1:] == ["Acme, Inc.\tACME INC\t100\t0\t1"]
