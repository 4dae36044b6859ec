"""FASTA, PSSM and matrix files as people save them, and as they break."""

import bz2
import gzip
import lzma

import numpy as np
import pandas as pd
import pytest
from Bio.Seq import Seq
from hypothesis import given, settings
from hypothesis import strategies as st

from pairmill import InputError, InputWarning, protein
from pairmill.workflows.files import reading
from pairmill.workflows.protein.read import read_records, strings
from pairmill.workflows.protein.read.fasta import read_fasta
from pairmill.workflows.protein.substitution import load_matrix
from tests.protein.oracle import AMINO_ACIDS

CLEAN = ">a première one\nMKWC\nHHEY\n>b\nWWPC\n"
MATRIX = "# a comment\n   A  W  X\nA  4 -3  0\nW -2 11 -1\nX  0 -1 -1\n"
PROFILE = np.arange(60).reshape(3, 20) % 17 - 12
PSSM = (
    f"\nLast position-specific scoring matrix computed\n     {'  '.join(AMINO_ACIDS * 2)}\n"
    + "".join(
        f"{i + 1:5} {'MKW'[i]}  {''.join(f'{s:3}' for s in row)} {'   0' * 20}  0.36 0.01\n"
        for i, row in enumerate(PROFILE)
    )
    + "\n                      K         Lambda\nStandard Ungapped    0.1369     0.3202\n"
)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="input.fasta"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def contents(source):
    table = protein.align(source, source, columns="sseqid,stitle,sseq", mode="global")
    return table.to_numpy().tolist()


@pytest.mark.filterwarnings("error::pairmill.InputWarning")
@pytest.mark.parametrize("chunk_bytes", [5, 2**22])
@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace(">", "\ufeff>"),
        CLEAN.replace("HH", "HH ").replace(" ", "\N{NO-BREAK SPACE}"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n \n" + CLEAN.replace("\n", " \n\n"),
        CLEAN.replace("MKWC\nHHEY", "mkwc hhey*").replace(">", "> "),
        "; a comment\n" + CLEAN.replace("HHEY", "; another\nHHEY"),
        *(CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le")),
        *(module.compress(CLEAN.encode()) for module in (bz2, lzma)),
        gzip.compress(CLEAN[:9].encode(), mtime=0) + gzip.compress(CLEAN[9:].encode(), mtime=0),
    ],
    ids=range(15),
)
def test_fasta_as_people_save_it(saved, monkeypatch, content, chunk_bytes):
    monkeypatch.setattr(reading, "CHUNK_BYTES", chunk_bytes)
    assert contents(saved(content)) == [["a", "a première one", "MKWCHHEY"], ["b", "b", "WWPC"]]


@pytest.mark.parametrize("chunk_bytes", [5, 2**22])
def test_titles_that_are_not_utf8_draw_one_warning(saved, monkeypatch, chunk_bytes):
    monkeypatch.setattr(reading, "CHUNK_BYTES", chunk_bytes)
    joined = ">a é\nM\n".encode() + ">b première\nK\n>c 5 €\nW\n".encode("cp1252")
    with pytest.warns(InputWarning, match="fasta, line 3: not UTF-8, .* Windows-1252") as caught:
        sequences = protein.Database(saved(joined))
    assert len(caught) == 1
    assert [title for _, title, _ in contents(sequences)] == ["a é", "b première", "c 5 €"]
    with pytest.warns(InputWarning, match="line 1: not UTF-8"):
        protein.Database(saved(">a Белок теплового шока\nMK\n".encode("cp1251")))


def test_a_file_arrives_in_batches_of_whole_records(saved, monkeypatch):
    monkeypatch.setattr(reading, "CHUNK_BYTES", 64)
    batches = list(
        read_records(saved("".join(f">s{n} t\n" + "W-\n" * n + "*\n" for n in range(40))))
    )
    assert len(batches) > 5
    assert [n for batch in batches for n in batch.residues.lengths] == list(range(40))
    assert b"".join(batch.titles.values for batch in batches) == b"".join(
        b"s%d t" % n for n in range(40)
    )
    assert sum(batch.gaps for batch in batches) == sum(range(40))


@pytest.mark.parametrize(
    ("content", "message", "lengths"),
    [
        (">a\n>b\nMK\n>c\n", "no residues: a, c", [0, 2, 0]),
        (">a\nMK\n>a\nW\n>a\nC\n", "repeated ids: a", [2, 1, 1]),
        (">a-1\nM-K.\n>b\n--W\n", "dropped 4 gap characters", [2, 1]),
    ],
)
def test_oddities_are_kept_with_one_warning(saved, content, message, lengths):
    with pytest.warns(InputWarning, match=message) as caught:
        assert protein.Database(saved(content)).lengths.tolist() == lengths
    assert len(caught) == 1


def test_dna_is_pointed_out_only_under_a_protein_matrix(recwarn):
    dna = ["ACGTTGCA" * 5]
    protein.scores(dna, match=1, mismatch=-1)
    assert not recwarn
    with pytest.warns(InputWarning, match="looks like DNA"):
        protein.scores(dna)


@pytest.mark.parametrize("chunk_bytes", [5, 2**22])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        ("\n\nid,sequence\n>a\nMK\n", "line 3, column 1: not FASTA"),
        ("@read\nACGT\n+\nIII\n", "line 1: the last FASTQ record is cut short"),
        (">a\nMK\n>b\nMK1C\n", "line 4, column 3: '1' is not a residue"),
        (">a\r\nMKé\r\n", "line 2, column 3: 'é' is not a residue"),
        (">a\nMK>b\nW\n", "line 2, column 3: '>' is not a residue"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cut short"),
    ],
    ids=range(7),
)
def test_broken_fasta_names_the_place(saved, monkeypatch, content, message, chunk_bytes):
    monkeypatch.setattr(reading, "CHUNK_BYTES", chunk_bytes)
    with pytest.raises(InputError, match=f"input.fasta.*{message}"):
        protein.Database(saved(content))


def test_python_collections(monkeypatch):
    monkeypatch.setattr(strings, "STRINGS_AT_ONCE", 2)
    assert contents(["MK", b"WC", Seq("HH")]) == [[0, "0", "MK"], [1, "1", "WC"], [2, "2", "HH"]]
    assert contents({"x y": "mk*", 7: "W\nC"}) == [["x y", "x y", "MK"], ["7", "7", "WC"]]
    for source, message in [
        ({"a": "MK", "b": "", "c": "W?"}, r"\['c'\], character 2: '\?'"),
        (["MK", None], r"\[1\] is NoneType"),
        ("MKWC", "put a sequence in a list"),
        (7, "not int"),
    ]:
        with pytest.raises(InputError, match=message):
            protein.Database(source)


def test_names_of_columns_or_files_are_not_sequences(saved, monkeypatch):
    table = pd.DataFrame({"id": ["a"], "seq": ["MKW"]})
    with pytest.raises(InputError, match="is a table"):
        protein.Database(table)
    assert protein.Database(table["seq"]).lengths.tolist() == [3]
    monkeypatch.chdir(saved(CLEAN).parent)
    saved(CLEAN, "db.fa")
    for names in (["db.fa"], {"db": "db.fa"}, iter(["db.fa"]), ["absent.fasta"]):
        with pytest.raises(InputError, match="names a file"):
            protein.Database(names)


def test_a_sequence_past_the_limit_is_refused():
    with pytest.raises(InputError, match="big has more residues than the limit of 10,000,000"):
        protein.Database({"big": "W" * 10_000_001})


@pytest.mark.parametrize(
    ("piece", "message"),
    [(b"W" * 2**20 + b"\n", "big has more residues than"), (b"W" * 2**20, "line 4: longer than")],
    ids=["wrapped", "one line"],
)
def test_a_genome_is_refused_before_its_end(piece, message):
    chunks = iter([b">a\nMK\n>big one\n", *[piece] * 50])
    with pytest.raises(InputError, match=message):
        list(read_fasta("genome", chunks))
    assert list(chunks)


def test_files_may_hold_sequences_of_the_limit(saved):
    content = "".join(f">{id}\n{'W' * 10_000_000}*\n" for id in "ab")
    assert protein.Database(saved(content)).lengths.tolist() == [10_000_000] * 2


def test_a_pssm_scores_as_its_array(saved):
    targets = ["MKW", "PSTWYV", "HILKMF"]
    expected = protein.scores(["MKW"], targets, profiles=[PROFILE])
    assert expected.any()
    for content in (PSSM, PSSM.replace("\n", "\r\n").encode("utf-8-sig")):
        for name in ("q.pssm", "profile.txt"):
            assert (protein.scores(saved(content, name), targets) == expected).all()


def test_a_real_pssm_finds_its_family(data):
    folder = data / "protein"
    hits = protein.search(folder / "P07327.pssm", folder / "ecoli.fasta.gz", columns="qlen,stitle")
    assert hits["qlen"][0] == 375
    assert "dehydrogenase" in hits["stitle"][0]


def test_a_pssm_cut_anywhere_is_refused(saved):
    for length in range(PSSM.index("Lambda")):
        with pytest.raises(InputError, match=r"q\.pssm"):
            protein.Database(saved(PSSM[:length], "q.pssm"))


def test_a_matrix_file_has_a_row_for_the_query(saved):
    path = saved(MATRIX.lower().replace("\n", "\r\n"), "matrix")
    found = protein.scores(["A", "W", "C"], ["A", "W"], matrix=path, mode="global")
    assert found.tolist() == [[4, -3], [-2, 11], [0, -1]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (MATRIX[:-11], "no row for X"),
        (MATRIX.replace("11", "1.5"), "line 4: scores must be whole"),
        (MATRIX.replace(" 11", ""), "line 4: 2 scores for 3 letters"),
        (MATRIX.replace("11", "99999"), "line 4: scores must lie within"),
        (CLEAN, "line 1: expected the matrix's letters"),
    ],
    ids=range(5),
)
def test_broken_matrices_name_the_place(saved, content, message):
    with pytest.raises(InputError, match=message):
        load_matrix(saved(content, "matrix"))


@pytest.mark.filterwarnings("ignore::pairmill.InputWarning")
@pytest.mark.parametrize(
    ("read", "text", "name"),
    [
        (protein.Database, CLEAN, "f"),
        (protein.Database, PSSM, "f.pssm"),
        (load_matrix, MATRIX, "f"),
    ],
    ids=["fasta", "pssm", "matrix"],
)
@settings(max_examples=300)
@given(edits=st.lists(st.tuples(st.integers(0, 999), st.integers(0, 5), st.binary(max_size=4))))
def test_damage_gives_a_result_or_a_clear_error(saved, read, text, name, edits):
    content = bytearray(text.encode())
    for place, length, replacement in edits:
        start = place % (len(content) + 1)
        content[start : start + length] = replacement
    path = saved(bytes(content), name)
    message = str(path)
    try:
        read(path)
    except InputError as error:
        message = str(error)
    assert str(path) in message
