"""Input that FASTA's rules alone would misread: A3M, placeholders, PIR and lone sequences."""

import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from Bio.Seq import MutableSeq, Seq
from Bio.SeqRecord import SeqRecord

from pairmill import InputError, InputWarning, protein
from pairmill.workflows.files import reading
from pairmill.workflows.protein.read import read_records

PLAIN = ">101\nMKWC\n>WP_1 near\nMKaWC\n"
ANNOTATIONS = ">ss_pred PSIPRED\nCCH\nH\n>ss_conf PSIPRED\n9876\n>sa_dssp\nAB-E\n"


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "input").write_text(text)
        return tmp_path / "input"

    return save


def lengths(source):
    database = protein.Database(source)
    return dict(zip(database.ids, database.lengths.tolist(), strict=True))


@pytest.mark.filterwarnings("error::pairmill.InputWarning")
@pytest.mark.parametrize("chunk_bytes", [3, 2**20])
@pytest.mark.parametrize(
    "text",
    [
        "#4\t1\n" + PLAIN,
        "#A3M#\n" + PLAIN.replace(">WP", "#another file\n>WP"),
        ANNOTATIONS + PLAIN,
        PLAIN.replace(">WP", ANNOTATIONS + ">WP") + ANNOTATIONS,
        PLAIN.replace(">WP", "\0>WP") + "\0",
    ],
    ids=["ColabFold", "comments", "HH-suite", "annotations anywhere", "MMseqs2"],
)
def test_a3m_as_tools_write_it(saved, monkeypatch, text, chunk_bytes):
    monkeypatch.setattr(reading, "CHUNK_BYTES", chunk_bytes)
    assert lengths(saved(text)) == {"101": 4, "WP_1": 5}


def test_only_hh_suites_own_titles_are_annotations(saved):
    text = ">ss_1\nMK\n> ss_pred\nW\n>ss_predicted\nCCH\n"
    assert lengths(saved(text)) == {"ss_1": 2, "ss_pred": 1, "ss_predicted": 3}


def test_a_complex_is_pointed_out(saved):
    with pytest.warns(InputWarning, match="several chains"):
        assert lengths(saved("#2,3\t1,1\n>101\t102\nMKWCH\n")) == {"101": 5}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (">P1;CRAB\nALPHA CRYSTALLIN\nMDITIHNPLI*\n", "PIR format"),
        (">a\nMetLysTrpCysHis\n", "three letters"),
        (">a\nMET LYS TRP CYS HIS\n", "three letters"),
        ("# STOCKHOLM 1.0\na MKW\n//\n", "line 2, column 1: not FASTA"),
        (PLAIN + "\0\0\0\0", "line 5, .* is not a residue"),
    ],
    ids=range(5),
)
def test_other_notations_are_refused(saved, text, message):
    with pytest.raises(InputError, match=message):
        protein.Database(saved(text))


@pytest.mark.parametrize(
    "words",
    ["Sequence unavailable", "SEQUENCEUNAVAILABLE", "No UTR is annotated for\nthis transcript"],
)
def test_a_placeholder_has_no_residues(saved, words):
    sequences = {"a": words, "b": "SEQUENCEUNAVAILABLa", "c": words}
    path = saved("".join(f">{id}\n{text}\n" for id, text in sequences.items()))
    for source in (sequences, path):
        with pytest.warns(InputWarning, match="no residues: a, c"):
            assert lengths(source) == {"a": 0, "b": 19, "c": 0}
    assert next(read_records(path)).lowercase.tolist() == [[18, 19]]


def test_a_lone_sequence_is_not_split_into_letters():
    assert lengths(Seq("MKW")) == lengths(MutableSeq("MKW")) == {0: 3}
    assert lengths(SeqRecord(Seq("MKW"), id="a")) == {"a": 3}


def test_an_arrow_column_is_a_list():
    assert lengths(pa.chunked_array([["MKW"], ["C"]])) == {0: 3, 1: 1}


def test_a_database_given_as_the_matrix_is_not_read(saved):
    with pytest.raises(InputError, match="larger than the limit"):
        protein.scores(["MKW"], matrix=saved(PLAIN * 50_000))


def test_a_profiles_columns_go_by_their_letters():
    scores = np.random.default_rng(0).integers(-4, 9, (3, 20))
    frame = pd.DataFrame(scores, columns=list(protein.PROFILE_LETTERS[:20])).sort_index(axis=1)

    def found(profile):
        return protein.scores(["MKW"], ["MKW", "PSTWYV"], profiles=[profile], device="cpu").tolist()

    assert found(scores) != found(frame.to_numpy())
    assert found(scores) == found(frame) == found(pa.table(frame)) == found(pd.DataFrame(scores))
    with pytest.raises(InputError, match="profile 0 has the columns U C D"):
        found(frame.rename(columns={"A": "U"}))


def test_align_points_out_ids_in_another_order(recwarn):
    queries = {"a": "MKW", "b": "CHH"}
    for targets in (queries, {"b": "CHH", "c": "MKW"}, ["CHH", "MKW"]):
        protein.align(queries, targets, device="cpu")
    assert not recwarn
    with pytest.warns(InputWarning, match="same ids in another order"):
        protein.align(queries, {"b": "CHH", "a": "MKW"}, device="cpu")


def test_a_second_database_does_not_replace_the_first(command):
    done = command("blastp", "-query", "q", "-db", "one", "-db", "two", status=2)
    assert "-db is given twice" in done.stderr


def test_binary_data_under_a_pssms_name_is_not_read_to_its_end(tmp_path):
    (tmp_path / "q.pssm").write_bytes(gzip.compress(bytes(2**23)) + b"never reached")
    with pytest.raises(InputError, match="line 1: binary data"):
        protein.Database(tmp_path / "q.pssm")
