"""The columns beyond BLAST's twelve, and the ids that Python's containers bring."""

import subprocess

import pandas as pd
import pytest
from Bio.Seq import Seq
from Bio.SeqRecord import SeqRecord

from pairmill import protein
from pairmill.workflows.protein import hit_columns
from tests.cluster.system import need_programs
from tests.protein.sequences import family, strangers

A, B, C = strangers([60, 70, 200])
ACCESSIONS = {
    "sp|P12345.2|ABC_ECOLI": "P12345",
    "tr|A0A024R161|A0A024R161_HUMAN": "A0A024R161",
    "ref|NP_000001.3|": "NP_000001",
    "WP_000000002.1": "WP_000000002",
    "AAB12345.1": "AAB12345",
    "Q9XYZ1.2": "Q9XYZ1",
    "gi|123|gb|AAA12345.1|": "AAA12345",
    "pdb|1ABC|A": "1ABC_A",
    "gnl|db|tag": "db:tag",
    "lcl|foo.1": "foo.1",
    "UniRef90_P12345": "UniRef90_P12345",
    "gene7.1": "gene7.1",
}


def blastp(query, subject, columns, *flags):
    need_programs("blastp")
    line = ["blastp", "-query", query, "-subject", subject, "-evalue", "1e-9", *flags]
    return subprocess.check_output(
        [*line, "-comp_based_stats", "0", "-outfmt", f"6 {columns}"], text=True
    )


def test_columns_equal_blastp(command, tmp_path):
    query, targets = tmp_path / "q.fasta", tmp_path / "t.fasta"
    query.write_text(f">q\n{A}{C[:33]}{B}\n")
    changed = f"{B[:10]}VI{B[12:25]}WWW{B[25:50]}{B[54:]}"
    targets.write_text(
        f">swapped\n{B}{C[100:]}{A}\n>twice\n{A}{C[100:]}{A[20:]}\n>gaps\n{changed}\n"
    )
    columns = "sseqid score qstart qend qcovs qcovhsp ppos qframe btop"
    done = command(
        "search", query, targets, "--max-hsps", 0, "--evalue", 1e-9, "--columns", columns
    )
    assert done.stdout.count("\n") == 5
    assert sorted(done.stdout.splitlines()) == sorted(blastp(query, targets, columns).splitlines())


def test_accessions():
    hits = protein.search({"sp|P1|A": A}, dict.fromkeys(ACCESSIONS, A), top=0, columns="qacc,sacc")
    assert hits.to_numpy().tolist() == [["P1", accession] for accession in ACCESSIONS.values()]


def test_those_accessions_are_blastps(tmp_path):
    (query := tmp_path / "q.fasta").write_text("".join(f">{name}\n{A}\n" for name in ACCESSIONS))
    (target := tmp_path / "t.fasta").write_text(f">t\n{A}\n")
    assert blastp(query, target, "qacc", "-parse_deflines").split() == list(ACCESSIONS.values())


def test_titles_taxa_and_the_targets_coverage(tmp_path):
    titles = ["a OS=E. coli OX=83333 GN=x", "b n=2 Tax=Homo TaxID=9606", "c BOX=7"]
    (path := tmp_path / "t.fasta").write_text("".join(f">{t}\n{A}{B}\n" for t in titles))
    hits = protein.search({"my query": A}, path, columns="qtitle,staxids,scovhsp", output="arrow")
    assert hits.to_pydict() == {
        "qtitle": ["my query"] * 3,
        "staxids": ["83333", "9606", None],
        "scovhsp": [46] * 3,
    }


def test_a_pair_is_never_split_between_batches(monkeypatch):
    sides = [A + C + B, *family([90, 80])], [B + A, A + A + A, *family([70])]
    options = {"max_hsps": 3, "evalue": 1e-6, "columns": hit_columns.COLUMNS, "min_identity": 30}
    whole = protein.search(*sides, **options)
    monkeypatch.setattr(hit_columns, "BATCH_HITS", 2)
    assert whole["qcovs"].tolist()[:5] == [39, 39, 18, 18, 18]
    assert protein.search(*sides, **options).equals(whole)


@pytest.mark.parametrize(
    ("source", "ids", "title"),
    [
        (
            [SeqRecord(Seq(A), "a", description="a kinase"), SeqRecord(Seq(B), "b")],
            "ab",
            "a kinase",
        ),
        ([SeqRecord(Seq(A), "a", description="kinase"), B], "a1", "a kinase"),
        ([SeqRecord(Seq(A)), SeqRecord(Seq(B))], [0, 1], "0"),
        (pd.Series([A, B], pd.Index(["a", "b"], name="gene")), "ab", "a"),
        (pd.Series([A, B], [7, 5]), [0, 1], "0"),
    ],
)
def test_ids_of_records_and_of_a_named_index_are_kept(source, ids, title):
    hits = protein.search(source, source, top=1, columns="qseqid,sseqid,qtitle")
    assert hits["qseqid"].tolist() == hits["sseqid"].tolist() == list(ids)
    assert hits["qtitle"][0] == title
