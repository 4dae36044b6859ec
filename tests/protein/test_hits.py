"""Further alignments, frames, filling and exclusion; and the same rows for every tiling."""

import functools
import gzip
import itertools
from dataclasses import replace

import numpy as np
import pytest
from Bio import SeqIO

from pairmill import InputError
from pairmill.kernels.protein.model import Detail, Mode
from pairmill.pipeline.dataset import Dataset
from pairmill.workflows.protein.job import MOST_ALIGNMENTS, Search, Thresholds
from tests.protein.hits_oracle import (
    BLOSUM62,
    Row,
    alignments,
    chosen,
    job_of,
    result_of,
    rows_of,
)
from tests.protein.sequences import family, strangers

LEAST = 22


def mosaics(count, seed):
    """Strings of changed copies of three short domains."""
    rng, domains = np.random.default_rng(seed), strangers([9, 12, 15])

    def changed(domain):
        return "".join(x if rng.random() < 0.85 else rng.choice(list("AGS")) for x in domain)

    return ["".join(map(changed, rng.choice(domains, rng.integers(1, 5)))) for _ in range(count)]


QUERIES, TARGETS = [*mosaics(11, 0), ""], mosaics(12, 1) * 2  # ties throughout


@functools.cache
def every_alignment():
    of_pair = functools.cache(lambda *pair: alignments(*pair, BLOSUM62.matrix, LEAST))
    pairs = itertools.product(enumerate(QUERIES), enumerate(TARGETS))
    return [Row(i, j, *found) for (i, q), (j, t) in pairs for found in of_pair(q, t)]


def check(device, expected, fields, **limits):
    result = result_of(job_of(QUERIES, TARGETS, min_score=LEAST, **fields, **limits), device)
    assert (rows_of(result), result["cut"].tolist()) == chosen(expected, **limits)


@pytest.mark.parametrize("frames", [1, 6])
@pytest.mark.parametrize(("top", "max_hsps"), [(0, 0), (0, 2), (3, 1), (3, 3), (20, 0)])
def test_the_top_targets_with_their_best_alignments(device, top, max_hsps, frames):
    check(device, every_alignment(), {}, top=top, max_hsps=max_hsps, frames=frames)


def test_two_alignments_never_share_residues_of_both_sequences():
    rows = rows_of(result_of(job_of(QUERIES, TARGETS, max_hsps=0), "cpu"))
    shared = {
        (
            max(a.query_start, b.query_start) < min(a.query_end, b.query_end),
            max(a.target_start, b.target_start) < min(a.target_end, b.target_end),
        )
        for _, own in itertools.groupby(rows, lambda row: row[:2])
        for a, b in itertools.combinations(own, 2)
    }
    assert shared == {(False, False), (True, False), (False, True)}


def test_scores_alone_are_those_of_the_alignments(device):
    job = job_of(QUERIES, TARGETS, min_score=LEAST, max_hsps=0, detail=Detail.SCORE)
    expected = [row.score for row in chosen(every_alignment())[0]]
    assert result_of(job, device)["score"].tolist() == expected


def test_a_repeat_gives_a_bounded_number_of_alignments(device):
    result = result_of(job_of(["WCHM"], ["WCHM" * 300], min_score=33, max_hsps=0), device)
    assert result["target_start"].tolist() == list(range(0, 4 * MOST_ALIGNMENTS, 4))


def test_only_local_alignments_have_further_ones():
    with pytest.raises(InputError, match="only the local mode"):
        job_of(QUERIES, max_hsps=2, scoring=replace(BLOSUM62, mode=Mode.GLOBAL))


@pytest.mark.parametrize("adjust", [False, True])
def test_both_domains_of_a_transporter(device, data, adjust):
    with gzip.open(data / "protein" / "ecoli.fasta.gz", "rt") as file:
        ecoli = {it.id.rpartition("|")[2]: str(it.seq) for it in SeqIO.parse(file, "fasta")}
    rbsa, lold = [ecoli["RBSA_ECOLI"]], [ecoli["LOLD_ECOLI"]]
    rows = rows_of(result_of(job_of(rbsa, lold, e_value=1e-3, max_hsps=0, adjust=adjust), device))
    assert [row[3:7] for row in rows] == [(19, 222, 24, 226), (255, 478, 3, 228)]  # as blastp's


@pytest.mark.parametrize(("frames", "max_hsps"), [(1, 1), (1, 0), (6, 1), (6, 0)])
@pytest.mark.parametrize("fill", [Thresholds(85), Thresholds(0, 90, 0), Thresholds(70, 20, 90)])
def test_the_top_is_filled_from_the_hits_that_pass(device, fill, frames, max_hsps):
    def passes(row):
        query, target = QUERIES[row.query], TARGETS[row.target]
        upper, lower = iter(query[row.query_start :]), iter(target[row.target_start :])
        same = sum((s != "D" and next(upper)) == (s != "I" and next(lower)) for s in row.steps)
        return (
            100 * same >= fill.identity * len(row.steps)
            and 100 * (row.query_end - row.query_start) >= fill.query_coverage * len(query)
            and 100 * (row.target_end - row.target_start) >= fill.target_coverage * len(target)
        )

    pairs = [list(own) for _, own in itertools.groupby(every_alignment(), lambda row: row[:2])]
    passing = [row for own in pairs if passes(own[0]) for row in own if passes(row)]
    assert chosen(passing, 3, 1) != chosen(every_alignment(), 3, 1)
    check(device, passing, {"fill": fill}, top=3, max_hsps=max_hsps, frames=frames)


def test_targets_with_the_querys_key_do_not_take_the_top(device):
    keys = Dataset(queries=np.arange(len(QUERIES)) % 3, targets=np.arange(len(TARGETS)) % 2)
    others = [row for row in every_alignment() if row.query % 3 != row.target % 2]
    check(device, others, {"excluded": keys}, top=2, max_hsps=1)


def test_results_without_the_flag_still_merge():
    job = job_of(QUERIES, TARGETS, top=1)
    old = {"query": np.array([0, 1]), "target": np.array([0, 0]), "score": np.array([5, 5])}
    new = {"query": [0, 2], "target": [1, 1], "score": [9, 9], "cut": [False, True]}
    merged = job.merge([old, {name: np.array(values) for name, values in new.items()}])
    assert (merged["target"].tolist(), merged["cut"].tolist()) == ([1, 0, 1], [True, False, True])


@pytest.mark.parametrize(
    "fields",
    [
        {"top": 3},
        {"top": 3, "e_value": 1, "max_hsps": 0, "fill": Thresholds(45), "skip_self": True},
        {"top": 2, "e_value": 100, "max_hsps": 2, "frames": 6, "fast": True},
    ],
    ids=["open", "triangle", "frames"],
)
def test_any_tiling_gives_the_same_adjusted_rows(device, tile_seconds, monkeypatch, fields):
    sequences = family(range(30, 150, 12)) + strangers([20, 90]) + QUERIES + TARGETS[:6]
    job = job_of(sequences, adjust=True, **{"skip_self": False} | fields)
    whole, plans, plan = result_of(job, "cpu"), [], Search.plan
    assert whole["cut"].sum() > 0
    monkeypatch.setattr(Search, "plan", lambda *it: plans.append(plan(*it)) or plans[-1])
    for memory, cells in (("70kB", 1e12), (None, 2e5)):
        tile_seconds(cells / getattr(job.rates, device))
        np.testing.assert_equal(result_of(job, device, memory=memory), whole)
    assert len(plans[-1]) > 2
    assert plans[-1].triangular == job.skip_self
