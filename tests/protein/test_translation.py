"""DNA queries: their frames, their files, and their places in the table."""

import gzip
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from Bio.Data.CodonTable import ambiguous_dna_by_id, standard_dna_table
from Bio.Seq import reverse_complement, translate

from pairmill import InputError, InputWarning, protein
from pairmill.workflows.files import reading
from pairmill.workflows.protein import translation
from pairmill.workflows.protein.database import as_sequences
from pairmill.workflows.protein.residues import ASCII_OF_CODE
from tests.cluster.system import need_programs
from tests.protein.sequences import strangers, write_fasta

PROTEINS = strangers([70, 90])


def gene(residues):
    return "".join(standard_dna_table.back_table[letter] for letter in residues)


FORWARD = ["CC"[:shift] + gene(PROTEINS[0]) + "GTCA" for shift in range(3)]
READS = FORWARD + [reverse_complement(read) for read in FORWARD]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_fasta(Path("reads.fasta"), READS, "r")
    write_fasta(Path("t.fasta"), PROTEINS, "t")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("code", ambiguous_dna_by_id)
def test_frames_are_those_of_each_read_alone(monkeypatch, code):
    monkeypatch.setattr(translation, "PIECE_BASES", 50)
    rng = np.random.default_rng(code)
    reads = [
        "".join(rng.choice(list("ACGT" * 5 + "RYSWKMBDHVN"), n)) for n in (0, 1, 400, 2, 3, 4, 35)
    ]
    frames = translation.translated(as_sequences(reads, "reads"), code).residues
    assert [ASCII_OF_CODE[frames[i]].tobytes().decode() for i in range(len(frames))] == [
        re.sub("[BJZ]", "X", translate(strand[shift:], code))
        for read in reads
        for strand in (read, reverse_complement(read))
        for shift in range(3)
    ]


def test_each_frame_finds_the_protein_at_its_place(device, tile_seconds):
    tile_seconds(1e-9)
    columns = "qseqid,sseqid,qframe,qstart,qend,qlen,sstart,send,qcovhsp"
    hits = protein.search(READS, PROTEINS, translate=True, top=1, columns=columns, device=device)
    assert hits.to_numpy().tolist() == [
        [0, 0, 1, 1, 210, 214, 1, 70, 98],
        [1, 0, 2, 2, 211, 215, 1, 70, 98],
        [2, 0, 3, 3, 212, 216, 1, 70, 97],
        [3, 0, -1, 214, 5, 214, 1, 70, 98],
        [4, 0, -2, 214, 5, 215, 1, 70, 98],
        [5, 0, -3, 214, 5, 216, 1, 70, 97],
    ]


@pytest.mark.parametrize("code", [1, 4])
def test_the_table_equals_blastx(command, code):
    need_programs("blastx", "makeblastdb")
    odd = gene(PROTEINS[1][:40]) + "TGAGCN" + gene(PROTEINS[1][42:])
    write_fasta(Path("reads.fasta"), [*READS, odd, reverse_complement(odd)], "r")
    columns = "std score qlen qframe qcovs qseq btop"
    run = {"check": True, "capture_output": True, "text": True}
    subprocess.run(["makeblastdb", "-in", "t.fasta", "-dbtype", "prot"], **run)
    line = "blastx -query reads.fasta -db t.fasta -seg no -comp_based_stats 0 -sum_stats F"
    blast = subprocess.run(
        [*line.split(), "-evalue", "1e-9", "-query_gencode", str(code), "-outfmt", f"6 {columns}"],
        **run,
    )
    done = command(
        *("search", "reads.fasta", "t.fasta", "--translate", "--genetic-code", code),
        *("--evalue", 1e-9, "--columns", columns),
    )
    assert done.stdout.count("\n") == 8
    assert done.stdout == blast.stdout


def test_a_frameshift_gives_two_alignments_under_one_title(command):
    read = gene(PROTEINS[1][:65]) + "A" + gene(PROTEINS[1][65:])
    write_fasta(Path("reads.fasta"), [reverse_complement(read)], "r")
    line = "search reads.fasta t.fasta --translate --max-hsps 2 --evalue 1e-6 --format pairwise"
    text = command(*line.split()).stdout
    assert [text.count(part) for part in ("Query= r0\nLength=271", "> t1", " Score")] == [1, 1, 2]
    assert text.index(" Frame = -1\n") < text.index(" Frame = -2\n")
    assert f"Query  271  {PROTEINS[1][:60]}  92\n" in text
    assert f"Query  91   {PROTEINS[1][60:65]}" in text
    assert f"{PROTEINS[1][-20:]}  1\n" in text


def test_rna_and_masked_codons():
    read = gene("MKWCHHEYAWWCPLI").replace("T", "U")
    typed = read[:26] + read[26].lower() + read[27:]  # the base that alanine does not depend on
    options = {"translate": True, "columns": "score,qseq,nident", "mask_lowercase": True}
    hits = protein.search([read, typed], ["MKWCHHEYAWWCPLI"], **options)
    assert hits["score"][0] - hits["score"][1] == 4
    assert hits[["qseq", "nident"]].to_numpy().tolist() == [["MKWCHHEYAWWCPLI", 15]] * 2


def fastq(width=1000, separator="+"):
    def wrapped(text):
        return "".join(f"{text[at : at + width]}\n" for at in range(0, len(text), width))

    return "".join(
        f"@r{i} protein {i}\n{wrapped(read)}{separator}\n{wrapped('@+>;'[i % 4] * len(read))}"
        for i, read in enumerate(READS)
    )


@pytest.mark.parametrize(
    "content",
    [
        fastq().encode(),
        fastq(width=50, separator="+the title again").encode(),
        fastq().replace("\n@r", " \n\n@r").replace("\n", "\r\n").strip().encode("utf-16"),
        fastq().replace("@r", "\N{BYTE ORDER MARK}@r").encode(),
        gzip.compress(fastq().encode()),
    ],
    ids=["plain", "wrapped", "windows", "joined", "gzip"],
)
def test_fastq_gives_what_its_fasta_does(monkeypatch, content):
    monkeypatch.setattr(reading, "CHUNK_BYTES", 100)
    Path("reads.fq").write_bytes(content)
    options = {"translate": True, "columns": "std,qtitle,qlen"}
    expected = protein.search("reads.fasta", "t.fasta", **options)
    assert protein.search("reads.fq", "t.fasta", **options).equals(expected)


def test_a_read_that_was_trimmed_to_nothing_is_kept():
    Path("reads.fq").write_text("@a\n\n+\n\n@b\nAC\n+\nII\n@c\n\n+\n")
    with pytest.warns(InputWarning, match="no residues: a, c"):
        assert protein.Database("reads.fq").lengths.tolist() == [0, 2, 0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("@a\nAC\n+\nII\n@b\nAC", "line 5: the last FASTQ record is cut short"),
        ("@a\nAC\n+\nIII\n", "line 1: this read's 2 bases need as many qualities"),
        ("@a\nACGT\n+\nIII\n@b\nAC\n+\nII\n", "line 1: this read's 4 bases"),
        ("@a\nAC\n+\nII\nb\nAC\n+\nII\n", "line 5: a FASTQ record must start with '@'"),
        ("@a\nAC\n@b\nAC\n+\nII\n", r"line 3: expected bases, or the line of '\+'"),
        ("@a\nAC\n+\nII\n@b\nA1\n+\nII\n", "line 6, column 2: '1' is not a residue"),
        ("@a\nAC\n+\nII\n@b\nACE\n+\nIII\n", "b, position 3: 'E' is not a base"),
    ],
)
def test_broken_reads_name_the_place(content, message):
    Path("reads.fq").write_text(content)
    with pytest.raises(InputError, match=f"reads.fq. {message}"):
        protein.search("reads.fq", "t.fasta", translate=True)


@pytest.mark.parametrize(
    ("targets", "options", "message"),
    [
        (None, {"translate": True}, "need targets"),
        ("t.fasta", {"translate": True, "genetic_code": 7}, "choose from NCBI's 1, 2, 3"),
        ("t.fasta", {"genetic_code": 11}, "add --translate"),
        ("t.fasta", {"translate": "yes"}, "True or False"),
    ],
)
def test_bad_arguments(targets, options, message):
    with pytest.raises(InputError, match=message):
        protein.search(READS, targets, **options)


def test_dna_gets_a_warning_that_names_the_option():
    with pytest.warns(InputWarning, match="reads.fasta: looks like DNA.* with --translate"):
        protein.search("reads.fasta", "t.fasta")
    with pytest.warns(InputWarning, match="reads.fasta: looks like DNA.* for queries only"):
        protein.search("t.fasta", "reads.fasta")
