"""Scores adjusted to composition."""

import zlib
from dataclasses import replace

import numpy as np
import pytest

from pairmill import InputError
from pairmill.kernels import back_end
from pairmill.kernels.protein.adjustment import AMINO_CODES, LONGEST_ADJUSTED, SCALE
from pairmill.kernels.protein.model import LETTERS, Detail, Mode, Queries, Scoring
from pairmill.workflows.protein.statistics import adjustment_for, why_unadjustable
from pairmill.workflows.protein.substitution import constant_matrix, named_matrix
from pairmill.workflows.protein.synthetic import relative_of
from tests.protein import hits_oracle
from tests.protein.hits_oracle import BLOSUM62, STATISTICS, Row, chosen, job_of, result_of, rows_of
from tests.protein.oracle import blosum62
from tests.protein.sequences import encoded, family, strangers

MATRICES = ("BLOSUM45", "BLOSUM50", "BLOSUM62", "BLOSUM80", "BLOSUM90", "PAM30", "PAM70", "PAM250")
AMINO = np.ix_(AMINO_CODES, AMINO_CODES)
ODD = ["", "W", "X" * 40, "Q" * 5000, "W" * 300, "GPP" * 90, LETTERS, "MKWVTFISLLLLFSSAYSRGVFRR"]


def matrices_of(device, queries, targets, scoring=BLOSUM62):
    """By query and target."""
    kernels, shape = back_end("protein", device), (len(queries), len(targets))
    sides = kernels.load_queries(Queries(encoded(queries))), kernels.load_targets(encoded(targets))
    pairs = tuple(np.indices(shape).reshape(2, -1))
    found = kernels.adjusted_matrices(*sides, pairs, scoring, adjustment_for(scoring))
    return (found.get() if device == "gpu" else found).reshape(*shape, *scoring.matrix.shape)


@pytest.mark.parametrize("name", MATRICES)
def test_matrices_are_the_oracles_and_keep_the_scale(device, name):
    scoring, sequences = Scoring(named_matrix(name), 11, 1), ODD + strangers([30, 400])
    adjustment, found = adjustment_for(scoring), matrices_of(device, sequences, sequences, scoring)
    for i, j in np.ndindex(found.shape[:2]):
        pair, own = (sequences[i], sequences[j]), found[i, j]
        exact = hits_oracle.adjusted_matrix(*pair, scoring.matrix, adjustment)
        np.testing.assert_allclose(own[AMINO], exact * SCALE, rtol=0, atol=0.501)
        chance = np.outer(*map(hits_oracle.composition, pair))
        nats = own[AMINO] * adjustment.lambda_ / SCALE
        assert (chance * np.exp(nats)).sum() == pytest.approx(1, abs=0.01)
        own[AMINO] = scoring.matrix[AMINO].astype(int) * SCALE
        np.testing.assert_array_equal(own, scoring.matrix.astype(int) * SCALE)
    assert (chance * np.exp(nats) * nats).sum() == pytest.approx(adjustment.entropy, rel=0.03)


def test_every_machine_gets_the_same_integers(device):
    assert zlib.crc32(matrices_of(device, ODD, ODD).tobytes()) == 2402686358


@pytest.mark.gpu
def test_the_card_rounds_as_the_cpu_does():
    sequences = strangers(range(1, 600, 6))
    on_card, on_cpu = (matrices_of(device, sequences, sequences) for device in ("gpu", "cpu"))
    np.testing.assert_array_equal(on_card, on_cpu)


def test_hits_are_scored_and_aligned_by_their_own_matrices(device):
    queries, targets = [*family([30, 70]), "QQXQBQQHQ" * 5], [*family([45, 90], 1), "QQHQU" * 9]
    matrices = matrices_of("cpu", queries, targets)
    expected = [
        Row(i, j, *found)
        for i, j in np.ndindex(matrices.shape[:2])
        for found in hits_oracle.alignments(queries[i], targets[j], matrices[i, j], 8, SCALE)
    ]
    for max_hsps in (1, 0):
        job = job_of(queries, targets, adjust=True, min_score=8, max_hsps=max_hsps)
        result = result_of(job, device)
        assert rows_of(result) == chosen(expected, max_hsps=max_hsps)[0]
    for row, positives in zip(rows_of(result), result["positives"], strict=True):
        upper = iter(queries[row.query][row.query_start :])
        lower = iter(targets[row.target][row.target_start :].replace("U", "C"))
        columns = [(s != "D" and next(upper), s != "I" and next(lower)) for s in row.steps]
        assert positives == sum(a == b or blosum62(a, b) > 0 for a, b in columns if a and b)


def test_a_shared_bias_is_no_hit_and_does_not_take_the_top(device):
    rng, (query,) = np.random.default_rng(0), strangers([80])
    relative = relative_of(query, rng, 0.3)
    biased = ["".join(rng.choice(list("CHWP"), 150)) for _ in range(6)]
    job = job_of([query + biased.pop()], [*biased, relative], top=1, detail=Detail.SCORE)
    assert result_of(job, device)["target"] != [5]
    assert result_of(replace(job, adjust=True), device)["target"] == [5]
    significant = replace(job, top=0, e_value=1e-3)
    assert len(result_of(significant, device)["target"]) == 6
    assert result_of(replace(significant, adjust=True), device)["target"].tolist() == [5]


def test_a_score_that_adjustment_raises_over_the_cut_is_found(device):
    rng, queries = np.random.default_rng(0), strangers([60, 100, 150])
    targets = [relative_of(query, rng, 0.5) for query in queries * 4]
    plain, adjusted = (
        rows_of(result_of(job_of(queries, targets, adjust=adjust), device))
        for adjust in (False, True)
    )
    before = {row[:2]: row.score for row in plain}
    raised = next(row for row in adjusted if row.score == before[row[:2]] + 3)
    lengths = np.array([[len(queries[raised.query])], [len(targets[raised.target])]])
    e_value = STATISTICS.e_values(np.array([raised.score]), *lengths).item()
    for cut in ({"min_score": raised.score}, {"e_value": e_value}):
        assert raised in rows_of(result_of(job_of(queries, targets, adjust=True, **cut), device))


@pytest.mark.parametrize(
    ("scoring", "has_profile", "cause"),
    [
        (replace(BLOSUM62, gap_open=2), True, "only with the gap costs"),
        (replace(BLOSUM62, mode=Mode.GLOBAL), False, "local alignment only"),
        (replace(BLOSUM62, matrix=constant_matrix(2, -1)), False, "constants only for BLOSUM45"),
        (replace(BLOSUM62, gap_open=2), False, "only with the gap costs"),
        (replace(BLOSUM62, matrix=BLOSUM62.matrix.astype(np.int16)), False, "from -64 to 63"),
    ],
)
def test_what_cannot_be_adjusted_has_a_cause(scoring, has_profile, cause):
    assert cause in why_unadjustable(scoring, has_profile)


def test_adjusted_scores_that_could_overflow_are_refused():
    giant = ["A" * (LONGEST_ADJUSTED + 1)]
    with pytest.raises(InputError, match="both sequences are longer than 2,000,000"):
        job_of(giant, adjust=True)
