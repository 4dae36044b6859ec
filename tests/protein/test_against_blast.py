"""E-values, bit scores and tables beside BLAST's own."""

import csv
import io
import subprocess
from pathlib import Path

import pytest
from Bio import SearchIO

import pairmill
from pairmill import protein
from pairmill.workflows.protein import statistics
from pairmill.workflows.protein.write import format_bit_score, format_e_value
from tests.cluster.system import need_programs
from tests.protein.sequences import family, strangers, write_fasta

with Path(statistics.__file__).with_name("gumbel.tsv").open() as file:
    SCORINGS = [row[:3] for row in csv.reader(file, delimiter="\t") if row[1:] and row[1].isdigit()]


def fields(text):
    return [line.split("\t") for line in text.splitlines()]


def test_the_exact_top_ten(command, data, device):
    folder = data / "protein"
    done = command(
        *("search", folder / "queries20.fasta", folder / "ecoli.fasta.gz", "--top", 10),
        *("--columns", "qseqid,sseqid,score", "--device", device),
        *("--cluster", "local-cuda" if device == "gpu" else "local-cpu"),
    )
    assert done.stdout == (folder / "queries20_vs_ecoli.top10.tsv").read_text()


def test_every_hit_of_blastp_is_found_with_its_statistics(command, data, device):
    folder = data / "protein"
    done = command(
        *("search", folder / "queries20.fasta", folder / "ecoli.fasta.gz", "--top", 0),
        *("--evalue", 20, "--columns", "std,score", "--device", device),
    )
    ours = {tuple(row[:2]): row for row in fields(done.stdout)}
    theirs = fields((folder / "queries20_vs_ecoli.blastp.tsv").read_text())
    assert all(int(ours[q, s][12]) >= int(row[-1]) for q, s, *row in theirs)
    equal = [row for row in theirs if ours[row[0], row[1]][12] == row[12]]
    assert len(equal) > len(theirs) / 2
    assert [ours[row[0], row[1]][10:12] for row in equal] == [row[10:12] for row in equal]


@pytest.mark.parametrize(("matrix", "gap_open", "gap_extend"), SCORINGS)
def test_statistics_equal_blastp_for_every_scoring(tmp_path, matrix, gap_open, gap_extend):
    need_programs("blastp", "makeblastdb")
    query = write_fasta(tmp_path / "q.fasta", strangers([200]))
    pieces = [strangers([200])[0][start : start + 8 + start // 3] for start in range(0, 150, 15)]
    targets = write_fasta(
        tmp_path / "t.fasta", [p + s for p, s in zip(pieces, family([90] * 10), strict=True)]
    )
    subprocess.run(
        ["makeblastdb", "-in", targets, "-dbtype", "prot"], check=True, capture_output=True
    )
    blast = subprocess.check_output(
        [
            *("blastp", "-query", query, "-db", targets, "-matrix", matrix, "-max_hsps", "1"),
            *("-gapopen", gap_open, "-gapextend", gap_extend, "-comp_based_stats", "0"),
            *("-outfmt", "6 sseqid score qstart qend evalue bitscore qcovhsp"),
        ],
        text=True,
    )
    hits = protein.search(
        query,
        targets,
        matrix=matrix,
        gap_open=int(gap_open),
        gap_extend=int(gap_extend),
        columns="sseqid,score,qstart,qend,evalue,bitscore,qcovhsp",
    )
    ours = {
        tuple(map(str, key)): [format_e_value(e_value), format_bit_score(bits), str(coverage)]
        for *key, e_value, bits, coverage in hits.itertuples(index=False)
    }
    same = [row for row in fields(blast) if tuple(row[:4]) in ours]
    assert len(same) >= 5
    assert [ours[tuple(row[:4])] for row in same] == [row[4:] for row in same]


def test_biopython_reads_the_table(command, tmp_path):
    query = write_fasta(tmp_path / "q.fasta", ["MKWCHHEY"], "q")
    targets = write_fasta(tmp_path / "t.fasta", ["AAMKWCHHEY", "GGWCH"], "t")
    (result,) = SearchIO.parse(io.StringIO(command("search", query, targets).stdout), "blast-tab")
    first = result[0][0]
    assert (result.id, result.hit_keys) == ("q0", ["t0", "t1"])
    assert (first.query_range, first.hit_range, first.ident_pct) == ((0, 8), (2, 10), 100)


def test_the_database_size_scales_e_values():
    own, larger = (protein.search(["MKWC"], ["MKWCA"], db_size=size) for size in (None, 5000))
    assert larger["evalue"][0] == pytest.approx(1000 * own["evalue"][0])


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"gap_open": 3}, "BLOSUM62 only with the gap costs .* 11/1"),
        ({"matrix": "PAM120"}, "only for BLOSUM45"),
        ({"match": 2, "mismatch": -1}, "only for BLOSUM45"),
        ({"mode": "global"}, "local alignment only"),
        ({"profiles": [[[1] * 20] * 4]}, "scores random letters higher"),
    ],
)
def test_without_constants_there_are_no_e_values(options, reason):
    with pytest.warns(pairmill.InputWarning, match=reason):
        hits = protein.search(["MKWC"], ["MKWC"], **options)
    assert hits[["evalue", "bitscore"]].isna().to_numpy().tolist() == [[True, True]]
    with pytest.raises(pairmill.InputError, match=reason):
        protein.search(["MKWC"], ["MKWC"], evalue=1, **options)
