"""Repeats and lower case score as X, and the table shows the real letters."""

import re

import numpy as np
import pytest
from pydustmasker import TantanMasker

from pairmill import InputError, RunError, protein
from pairmill.workflows.files import reading
from pairmill.workflows.protein import masks, tantan
from pairmill.workflows.protein.runs import marked_by, runs_of
from tests.protein.sequences import family, strangers, write_fasta

LEFT, RIGHT, OTHER = strangers([60, 60, 80])
REPEAT = "GPPGAQ" * 12
PLAIN = [LEFT + REPEAT + RIGHT, OTHER + REPEAT, "", *family([90, 150, 40]), "Q" * 50]
TYPED = [s[:10] + s[10:25].lower() + s[25:-3] + s[-3:].lower() for s in PLAIN]
PLACES = {"columns": "qseqid,sseqid,score,qstart,qend,sstart,send,cigar", "top": 0}


def without_repeats(sequence):
    return sequence and TantanMasker(sequence, protein=True, score_threshold=0.9).mask(hard=True)


def without_lowercase(sequence):
    return re.sub("[a-z]", "X", sequence)


def named(sequences):
    return {f"p{i}": sequence for i, sequence in enumerate(sequences)}


def test_a_shared_repeat_is_no_longer_a_hit(device):
    options = {"evalue": 1e-10, "device": device}
    assert protein.search(PLAIN[:1], PLAIN[:2], **options)["sseqid"].tolist() == [0, 1]
    assert protein.search(PLAIN[:1], PLAIN[:2], mask=True, **options)["sseqid"].tolist() == [0]


@pytest.mark.parametrize("threads", ["1", "3"])
def test_repeats_are_tantans_in_any_pieces(monkeypatch, threads):
    monkeypatch.setattr(masks, "PIECE_RESIDUES", 200)
    monkeypatch.setenv("NUMBA_NUM_THREADS", threads)
    database = protein.Database(PLAIN[:2] + PLAIN[3:])
    codes = masks.masked(database._contents, repeats=True, lowercase=False)["codes"]
    assert (codes + ord("A")).tobytes().decode() == "".join(map(without_repeats, PLAIN))


def test_a_failed_masking_process_is_an_error(monkeypatch, tmp_path):
    (script := tmp_path / "broken.py").write_text("raise MemoryError('no room')")
    monkeypatch.setattr(tantan, "__file__", str(script))
    monkeypatch.setattr(masks, "PIECE_RESIDUES", 100)
    monkeypatch.setattr(masks, "thread_count", lambda: 2)
    with pytest.raises(RunError, match="masking failed: MemoryError: no room"):
        protein.search(["MKW"], PLAIN[:2], mask=True)


@pytest.mark.filterwarnings("ignore:.*no residues")
@pytest.mark.parametrize("form", ["dict", "fasta", "makedb", "makedb --mask", "saved"])
def test_masks_score_as_x_from_every_source(command, tmp_path, monkeypatch, form):
    monkeypatch.setattr(reading, "CHUNK_BYTES", 40)
    wrapped = [re.sub("(.{17})", r"\1 \n", sequence) + "*" for sequence in TYPED]
    fasta, path = write_fasta(tmp_path / "t.fasta", wrapped), tmp_path / "t.pmdb"
    if form.startswith("makedb"):
        command(*form.split(), fasta, "-o", path)
    elif form == "saved":
        protein.Database(fasta).save(path, mask=True)
    targets = {"dict": named(TYPED), "fasta": fasta}.get(form, path)
    both = [
        "".join("X" if typed.islower() else letter for typed, letter in zip(t, m, strict=True))
        for t, m in zip(TYPED, map(without_repeats, PLAIN), strict=True)
    ]
    lower = [*map(without_lowercase, TYPED)]
    for options, queries, expected in [
        ({}, PLAIN, PLAIN),
        ({"mask": True}, PLAIN, map(without_repeats, PLAIN)),
        ({"mask_lowercase": True}, lower, lower),
        ({"mask": True, "mask_lowercase": True}, lower, both),
    ]:
        hits = protein.search(TYPED, targets, **options, **PLACES)
        assert hits.equals(protein.search(queries, named(expected), **PLACES))


def test_repeats_are_found_once(tmp_path, monkeypatch):
    database, path = protein.Database(PLAIN[:2]), tmp_path / "t.pmdb"
    first = protein.search([REPEAT], database, mask=True)
    database.save(tmp_path / "plain.pmdb")
    protein.Database(tmp_path / "plain.pmdb").save(path, mask=True)
    monkeypatch.delattr(tantan, "mask_lines")
    assert protein.search([REPEAT], database, mask=True).equals(first)
    assert protein.search([REPEAT], path, mask=True).equals(first)


def test_a_set_that_meets_itself_is_masked_only_as_targets(tile_seconds):
    tile_seconds(1e-6)
    proteins = [sequence for sequence in PLAIN if sequence] * 2
    expected = protein.search(proteins, [*map(without_repeats, proteins)], **PLACES)
    expected = expected.query("qseqid != sseqid").reset_index(drop=True)
    assert protein.search(proteins, mask=True, **PLACES).equals(expected)


def test_the_table_has_the_real_letters_and_their_counts(device):
    query, target = LEFT + "wwiwa" + RIGHT, LEFT + "wwvpa" + RIGHT
    options = {"mask_lowercase": True, "device": device}
    columns = "qseq,sseq,btop,nident,positive,mismatch"
    (row,) = protein.search([query], [target], columns=columns, **options).itertuples(index=False)
    assert row == (query.upper(), target.upper(), "62IVWP61", 123, 124, 2)
    for least, count in [(98, 1), (99, 0)]:
        hits = protein.search([query], [target], columns="score", min_identity=least, **options)
        assert len(hits) == count


def test_lower_case_in_a_profile_scores_as_unknown():
    options = {"profiles": [np.full((5, 20), 4)], "columns": "score", "mask_lowercase": True}
    assert protein.search(["MKwCH"], ["AAAAA"], **options)["score"].tolist() == [15]


def test_masks_are_refused_where_x_would_match():
    with pytest.raises(InputError, match="X, which scores above 0"):
        protein.search(["mkw"], ["mkw"], mask_lowercase=True, match=1, mismatch=-1)


def test_runs_give_back_any_span():
    marked = np.random.default_rng(0).random(30) < 0.5
    for start in range(30):
        for stop in range(start, 31):
            assert np.array_equal(
                marked_by(runs_of(marked), range(start, stop)), marked[start:stop]
            )
