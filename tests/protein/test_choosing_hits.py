"""The options that choose a search's rows, and what it says of those that it leaves out."""

import gzip
from pathlib import Path
from textwrap import dedent

import pytest
from Bio import SeqIO

from pairmill import InputError, InputWarning, protein
from tests.protein.sequences import strangers, write_fasta

A, B, C, D = strangers([80, 60, 100, 70])


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def found(*sides, **options):
    return protein.search(*sides, columns="sseqid", evalue=1e-6, **options)["sseqid"].tolist()


def test_adjustment_drops_a_hit_of_composition_alone(command, device):
    query, biased = "QNQSQNNQSSQNQQSNQNSQ" * 2 + A, "NQSQQNSNQQSQNNQSQSNQNQQSSNQQNSQNQ" + B
    targets = {"biased": biased, "relative": A}
    options = {"columns": "sseqid", "evalue": 1e-7, "device": device}
    assert protein.search([query], targets, **options)["sseqid"].tolist() == ["relative", "biased"]
    write_fasta(Path("q.fasta"), [query]), write_fasta(Path("t.fasta"), targets.values())
    line = f"search q.fasta t.fasta --adjust --evalue 1e-7 --columns sseqid --device {device}"
    assert command(*line.split()).stdout == "p1\n"


def test_adjustment_needs_no_column_of_statistics_but_needs_statistics():
    assert protein.search([A], [A], adjust=True, columns="sseqid")["sseqid"].tolist() == [0]
    with pytest.raises(InputError, match=r"cannot be adjusted.*local alignment only"):
        protein.search([A], [A], adjust=True, mode="global")


def test_both_domains_of_rbsa(data, device):
    with gzip.open(data / "protein" / "ecoli.fasta.gz", "rt") as file:
        records = {record.id.rpartition("|")[2]: record for record in SeqIO.parse(file, "fasta")}
    sides = [records["RBSA_ECOLI"]], [records["LOLD_ECOLI"]]
    options = {"evalue": 1e-3, "columns": "qacc,qstart,qend,qcovhsp,qcovs", "device": device}
    hits = protein.search(*sides, max_hsps=0, **options)
    assert hits["qacc"].tolist() == ["P04983"] * 2
    assert sorted(hits["qend"])[0] < 250 < sorted(hits["qstart"])[1]
    assert hits["qcovs"][0] == pytest.approx(hits["qcovhsp"].sum(), abs=1)
    assert len(protein.search(*sides, **options)) == 1


def test_the_least_coverage_of_the_target(device):
    targets = {"half": A + C[:80], "whole": A[:50]}
    assert found([A], targets, min_target_coverage=50, device=device) == ["half", "whole"]
    assert found([A], targets, min_target_coverage=51, device=device) == ["whole"]


@pytest.mark.parametrize("least", ["min_identity", "min_coverage", "min_target_coverage"])
def test_top_is_filled_from_the_hits_that_pass(device, least):
    changed = "".join("G" if at % 8 == 4 else letter for at, letter in enumerate(C))
    best, lesser = {
        "min_identity": (changed, C[:50]),
        "min_coverage": (
            C[:90],
            C[:3] + "".join(C[at : at + 7] + "PP" for at in range(3, 85, 9)) + C[93:],
        ),
        "min_target_coverage": (C + A, C[:50]),
    }[least]
    sides, options = ([C], {"best": best, "lesser": lesser}), {"top": 1, "device": device}
    assert found(*sides, **options) == ["best"]
    assert found(*sides, **options, **{least: 95}) == []
    assert found(*sides, **options, **{least: 95}, fill_top=True) == ["lesser"]


def test_a_fraction_gets_a_warning():
    with pytest.warns(InputWarning, match="min identity is in per cent.*did you mean 50"):
        assert found([A], [A], min_identity=0.5) == [0]


def test_no_self_goes_by_id_and_applies_before_top(device):
    targets = {"b": B, "a": A, "twin": A, "part": A[:50]}
    assert found({"a": A}, targets, top=1, device=device) == ["a"]
    assert found({"a": A, "new": B}, targets, top=1, no_self=True, device=device) == ["twin", "b"]
    assert found([A], targets, top=1, no_self=True, device=device) == ["part"]  # by residues


def test_no_self_holds_in_every_frame():
    read = "TTA" + "CCAGCAATGATGTTCATACCACCAGCATTTCAT" * 2
    sides = {"a": read}, dict.fromkeys("ab", "MKCWWYEHHCW" * 2)
    assert found(*sides, translate=True) == ["a", "b"]
    assert found(*sides, translate=True, no_self=True) == ["b"]


def test_unaligned_queries_are_written_as_typed():
    typed = D[:9] + D[9:30].lower() + D[30:]
    queries = {"hit": A, "none at all": typed, "filtered": B + C}
    assert found(queries, [A, B], min_coverage=90, unaligned="rest.fasta.gz") == [0]
    text = gzip.decompress(Path("rest.fasta.gz").read_bytes()).decode()
    assert text == f">none at all\n{typed}\n>filtered\n{B + C}\n"
    assert found([A], [A], unaligned="empty.fasta") == [0]
    assert Path("empty.fasta").read_text() == ""


@pytest.mark.parametrize("where", [[], ["--cluster", "local-cpu", "--workers", "1"]])
def test_the_command_tells_of_what_it_left_out(command, where):
    write_fasta(Path("q.fasta"), [D, A, C[::-1], D[::-1]], "q")
    write_fasta(Path("t.fasta"), [A] * 11 + [C[::-1]] * 10, "t")
    line = ["search", "q.fasta", "t.fasta", "-o", "hits.tsv", "--evalue", "1e-4", *where]
    done = command(*line, "--unaligned", "rest.fasta", "--columns", "qseqid")
    assert Path("hits.tsv").read_text() == "q1\n" * 10 + "q2\n" * 10
    rest = f">q0 protein 0\n{D}\n>q3 protein 3\n{D[::-1]}\n"
    assert Path("rest.fasta").read_text() == rest
    assert done.stderr.count("the default --top 10 cut the hits of 1 query ") == 1


def test_a_chosen_top_or_a_cut_among_chance_hits_goes_unremarked(command):
    write_fasta(Path("t.fasta"), [A] * 12)
    assert "--top" not in command("search", "t.fasta", "--top", 10).stderr
    write_fasta(Path("t.fasta"), strangers([100] * 12))
    assert "--top" not in command("search", "t.fasta").stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--unaligned q.fasta", "already reads or writes it"),
        ("--unaligned hits.tsv -o hits.tsv", "already reads or writes it"),
        ("--unaligned -", "not both"),
        ("--unaligned rest.fasta --max-hsps 2 --mode global", "only the local mode"),
        ("-max_hsps 2", "run `pairmill blastp`, which takes it, or use --max-hsps"),
    ],
)
def test_a_refused_search_writes_nothing(command, words, message):
    write_fasta(Path("q.fasta"), [A])
    assert message in command("search", "q.fasta", *words.split(), status=2).stderr
    assert [path.name for path in Path().iterdir()] == ["q.fasta"]


def test_threads_and_what_a_plain_search_leaves_unimported(with_peak):
    write_fasta(Path("q.fasta"), [A, A])
    code = """
        import sys
        from pairmill.workflows.cli.frame import cli
        line = "search q.fasta --threads 3 -o hits.tsv --device cpu"
        cli.main(line.split(), standalone_mode=False)
        from pairmill.kernels.cores import core_count
        print(core_count(), *{"Bio", "pydustmasker", "pandas"} & set(sys.modules))
    """
    assert with_peak(dedent(code))[0].split() == ["3"]
