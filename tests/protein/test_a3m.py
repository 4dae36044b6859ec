"""`--format a3m`, read back by Biopython and by HH-suite."""

import gzip
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from Bio import SeqIO
from hypothesis import given
from hypothesis import strategies as st

from pairmill import InputError, InputWarning, RunError, protein
from pairmill.workflows.cli.frame import cli
from pairmill.workflows.protein import a3m
from pairmill.workflows.protein.synthetic import relative_of
from tests.protein.sequences import strangers, write_fasta

RNG, (ANCESTOR, STRANGER) = np.random.default_rng(0), strangers([130, 70])
KIN = [relative_of(ANCESTOR[RNG.integers(30) : RNG.integers(90, 131)], RNG) for _ in range(18)]
QUERIES = [KIN[0], ANCESTOR, STRANGER, KIN[1]]
TARGETS = [*KIN[2:], ANCESTOR[70:] + ANCESTOR[:70], *strangers([80] * 6, seed=4)]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_fasta(Path("q.fasta"), QUERIES, "q")
    write_fasta(Path("one.fasta"), QUERIES[:1], "q")
    write_fasta(Path("t.fasta"), TARGETS, "t")


def pairmill(line):
    cli.main([*line.split(), "-q"], standalone_mode=False)


def read(path):
    with Path(path).open() as file:
        return [(record.description, str(record.seq)) for record in SeqIO.parse(file, "fasta")]


def read_folder(folder):
    return {path.name: read(path) for path in Path(folder).iterdir()}


def from_the_table(**options):
    """Each file's records, spelt a letter at a time from the same search's table."""
    files = {f"q{i}.a3m": [(f"q{i} protein {i}", query)] for i, query in enumerate(QUERIES)}
    columns = "qseqid,stitle,qstart,qend,qlen,qseq,sseq"
    for hit in protein.search("q.fasta", "t.fasta", columns=columns, **options).itertuples():
        row = "".join(t.lower() if q == "-" else t for q, t in zip(hit.qseq, hit.sseq, strict=True))
        row = "-" * (hit.qstart - 1) + row + "-" * (hit.qlen - hit.qend)
        files[f"{hit.qseqid}.a3m"].append((hit.stitle, row))
    return files


def test_every_query_gets_a_file_of_all_its_significant_hits(device):
    pairmill(f"search q.fasta t.fasta --format a3m -o out --device {device}")
    files = read_folder("out")
    assert files == from_the_table(top=0, evalue=0.001)
    assert len(files["q1.a3m"]) > 11
    assert len(files["q2.a3m"]) == 1
    assert any(re.search("[a-z]", row) for _, row in files["q1.a3m"])
    assert Path("out/q1.a3m").read_text().count("\n") == 2 * len(files["q1.a3m"])


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--top 3", {"top": 3, "evalue": 0.001}),
        ("--min-score 20 --max-hsps 3", {"top": 0, "min_score": 20, "max_hsps": 3}),
        ("--min-coverage 70", {"top": 0, "evalue": 0.001, "min_coverage": 70}),
        ("--iterations 3", {"top": 0, "evalue": 0.001, "iterations": 3}),
        ("--mode global", {"mode": "global"}),
        ("--mode semi-global --min-score 30", {"mode": "semi-global", "min_score": 30, "top": 0}),
    ],
)
def test_the_rows_are_the_tables(flags, options, monkeypatch):
    monkeypatch.setattr(a3m, "BATCH_LETTERS", 500)
    pairmill(f"search q.fasta t.fasta --format a3m -o out {flags}")
    files = read_folder("out")
    assert files == from_the_table(**options)
    for (_, query), *hits in files.values():
        assert {len(re.sub("[a-z]", "", row)) for _, row in hits} <= {len(query)}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"top": 3, "fast": True},
        {"adjust": True, "mask": True, "evalue": 1e-30},
        {"min_identity": 70, "min_coverage": 70},
        {"iterations": 2, "inclusion_evalue": 1e-30},
    ],
    ids=str,
)
def test_python_writes_the_same_files(options):
    files = protein.write_a3m("q.fasta", "t.fasta", Path("out"), **options)
    assert files == [Path(f"out/q{i}.a3m") for i in range(len(QUERIES))]
    assert read_folder("out") == from_the_table(**{"top": 0, "evalue": 0.001} | options)


def test_python_takes_strings_and_writes_one_file():
    assert protein.write_a3m([STRANGER], [STRANGER[5:]], "one.a3m") == [Path("one.a3m")]
    assert [row for _, row in read("one.a3m")] == [STRANGER, "-----" + STRANGER[5:]]
    for path, message in [("one.a3m", "already reads or writes"), ("out.tsv", "name a folder")]:
        with pytest.raises(InputError, match=message):
            protein.write_a3m("one.a3m", "t.fasta", path)


def test_the_example(example, client):
    arguments = "q.fasta", "t.fasta", "out", "--cluster", client.scheduler.address
    lines = example("alignments_for_folding.py", *arguments).splitlines()
    assert read_folder("out") == from_the_table(top=0, evalue=0.001, iterations=3, fast=True)
    assert lines[2] == "out/q2.a3m: depth 1, shallow"


def test_one_query_goes_to_a_file_or_to_standard_output(capfd):
    Path("one.fasta").write_text(">q one\nmkwchheyWWCPLIF\n")
    Path("t.fasta").write_text(">t\nAAKWCHHEYGGWWCPLV\n")
    text = ">q one\nMKWCHHEYWWCPLIF\n>t\n-KWCHHEYggWWCPLV-\n"
    pairmill("search one.fasta t.fasta --format a3m")
    assert capfd.readouterr().out == text
    pairmill("search one.fasta t.fasta -o hits.A3M.gz")
    assert gzip.decompress(Path("hits.A3M.gz").read_bytes()).decode() == text
    pairmill("align one.fasta t.fasta -o pair.a3m")
    assert Path("pair.a3m").read_text() == text


def test_a_pair_that_shares_no_column_has_no_row():
    Path("one.fasta").write_text(">q\nWWW\n")
    Path("t.fasta").write_text(">t\nPPP\n")
    pairmill("align one.fasta t.fasta -o pair.a3m")
    assert read("pair.a3m") == [("q", "WWW")]


def test_a_profile_is_written_as_its_letters(data):
    pssm, fasta = (data / "protein" / f"P07327.{suffix}" for suffix in ("pssm", "fasta"))
    pairmill(f"search {pssm} {fasta} -o profile.a3m")
    assert [row for _, row in read("profile.a3m")] == [read(fasta)[0][1]] * 2


@pytest.mark.skipif(not shutil.which("hhfilter"), reason="needs HH-suite")
def test_hh_suite_reads_every_record_and_column():
    query = QUERIES[0]
    odd = {
        "aa_1": query[:30] + "*" + query[31:],
        "ss_3": query[:40] + "G*G" + query[40:],
        "sa_2 of S.\x0baureus": query[:50] + "UOBZJX" + query[56:],
    }
    with Path("t.fasta").open("a") as file:
        file.writelines(f">{title}\n{letters}\n" for title, letters in odd.items())
    pairmill("search one.fasta t.fasta -o hits.a3m")
    line = "hhfilter -i hits.a3m -o kept.a3m -id 100 -v 1"
    done = subprocess.run(line.split(), capture_output=True, check=True)
    assert done.stderr == b""
    written = [(title.strip(), row) for title, row in read("hits.a3m")]
    assert read("kept.a3m") == written
    assert {"aa_1", "ss_3", "sa_2 of S. aureus"} < {title for title, _ in written}


def test_workers_write_the_same_files_and_a_run_resumes(client, tile_seconds, monkeypatch, caplog):
    tile_seconds(2e-8)
    line = "search q.fasta t.fasta --format a3m -o out --run-dir run --device cpu"
    Path("out").mkdir()
    whole = a3m.A3mWriter.files

    def until_the_disk_is_full(parts):
        yield next(iter(parts))
        raise OSError(28, "No space left on device")

    def failing(*arguments):
        for name, parts in whole(*arguments):
            yield name, until_the_disk_is_full(parts) if name == "q1.a3m" else parts

    monkeypatch.setattr(a3m.A3mWriter, "files", failing)
    with pytest.raises(RunError, match=r"q1\.a3m: No space"):
        pairmill(line)
    expected = from_the_table(top=0, evalue=0.001)
    assert read_folder("out") == {"q0.a3m": expected["q0.a3m"]}

    # This process would still fail, so the files are the workers'.
    cli.main([*line.split(), "--cluster", client.scheduler.address], standalone_mode=False)
    assert "resuming from run" in caplog.text
    assert read_folder("out") == expected


def test_files_are_named_safely_after_the_ids():
    ids = ["sp|P1|A_B", "sp_P1_A_B", "../up", "abc", "ABC", "abc", "abc-2", "-rf", "NUL", "é", ""]
    ids += ["x" * 300, "x" * 301]
    Path("q.fasta").write_text("".join(f">{name}\nMKW\n" for name in ids))
    with pytest.warns(InputWarning):
        pairmill("search q.fasta t.fasta --format a3m -o out/")
    stems = ["sp_P1_A_B-2", "sp_P1_A_B", "_._up", "abc", "ABC-3", "abc-4", "abc-2", "_rf", "_NUL"]
    stems += ["_", "_-2", "x" * 128, "x" * 128 + "-2"]
    expected = {f"{stem}.a3m": [(name, "MKW")] for stem, name in zip(stems, ids, strict=True)}
    assert read_folder("out") == expected


@given(st.lists(st.text("aA-2/.\n", max_size=4), max_size=30))
def test_names_never_collide(ids):
    stems = a3m.file_stems(ids)
    assert len({stem.lower() for stem in stems}) == len(ids)
    assert all(re.fullmatch(r"\w[\w.-]*", stem) for stem in stems)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--format a3m", "holds one query, and q.fasta has 4; write to a folder"),
        ("-o out.a3m", "holds one query"),
        ("--format a3m -o out.tsv", "name a folder, or FILE.a3m"),
        *((f"--format a3m -o out.{end}", "name a folder") for end in ("fa", "aln", "zip", "gz")),
        ("--format a3m -o one.fasta", "name a folder"),
        ("--format a3m -o no/such", "there is no folder"),
        ("--format a3m -o out --header", "not a table"),
        ("--format a3m -o out --translate", "six frames"),
        ("--format a3m -o out --unaligned out", "already reads or writes"),
        ("--format a3m -o . --unaligned q2.a3m", r"choose \.fasta"),
        ("--format table -o out.a3m", r"choose \.tsv"),
        ("-o .", "it is a folder"),
    ],
)
def test_refusals_leave_nothing(flags, message):
    before = set(Path().iterdir())
    with pytest.raises(InputError, match=message):
        pairmill(f"search q.fasta t.fasta {flags}")
    assert set(Path().iterdir()) == before


def test_a_final_slash_makes_any_name_a_folders():
    pairmill("search one.fasta t.fasta --format a3m -o for.fasta/")
    assert list(read_folder("for.fasta")) == ["q0.a3m"]


def test_an_input_in_the_folder_is_not_replaced():
    Path("one.fasta").rename("q0.a3m")
    with pytest.raises(InputError, match="already reads or writes"):
        pairmill("search q0.a3m t.fasta --format a3m -o .")


def test_no_file_is_promised_where_there_are_no_targets(tmp_path):
    with pytest.raises(InputError, match="targets has no sequences"):
        protein.write_a3m(["MKWCHHEYW"], [], tmp_path / "out")
