"""`fast_candidates` against the rule's oracle, on the CPU and on each generation of card."""

import functools
import gzip
import zlib

import numpy as np
import pytest

from pairmill.kernels import back_end
from pairmill.kernels.cuda import Kernel
from pairmill.kernels.protein import cpu
from pairmill.kernels.protein.filter_rule import NOT_PASSED, SHORTEST, embedding, why_unfilterable
from pairmill.kernels.protein.model import (
    LENGTH_CLASSES,
    LETTERS,
    NO_FLOOR,
    Mode,
    Queries,
    Scoring,
    Selection,
    as_table,
)
from pairmill.workflows.protein.substitution import _names, constant_matrix, named_matrix
from pairmill.workflows.protein.synthetic import relative_of
from tests.protein.filter_oracle import passing
from tests.protein.sequences import encoded, family, strangers

BLOSUM62 = Scoring(named_matrix("BLOSUM62"), 11, 1)
AMPLE = 2**30
MATRICES = _names()


@pytest.fixture(params=["cpu", *(pytest.param(sm, marks=pytest.mark.gpu) for sm in (90, 80, 75))])
def kernels(request, monkeypatch):
    if request.param == "cpu":
        return cpu
    monkeypatch.setattr("pairmill.kernels.protein.gpu_filter.NEWEST_ARCHITECTURE", request.param)
    return back_end("protein", "gpu")


def floors(queries, floor):
    return np.full((len(queries.residues), LENGTH_CLASSES), floor, np.int32)


def fast_scores(kernels, queries, targets, scoring=BLOSUM62, selection=None, budget=AMPLE):
    selection = selection or Selection(0, *[floors(queries, NO_FLOOR)] * 2)
    loaded = kernels.load_queries(queries), kernels.load_targets(targets)
    hits = kernels.fast_candidates(*loaded, scoring, selection, budget)
    scores = np.full((len(queries.residues), len(targets)), NOT_PASSED)
    scores[hits.query, hits.target] = hits.score
    assert np.count_nonzero(scores != NOT_PASSED) == len(hits.score)
    return scores


def exact_scores(queries, targets, scoring=BLOSUM62):
    return cpu.all_scores(cpu.load_queries(queries), cpu.load_targets(targets), scoring, AMPLE)


def expected_scores(queries, targets, scoring=BLOSUM62):
    passed = passing(queries, targets, scoring.matrix)
    return np.where(passed, exact_scores(queries, targets, scoring), NOT_PASSED)


def mosaics(lengths, seed):
    """Strangers that share a faint motif, at an end or within: many pairs are close to the cut."""
    rng, sequences = np.random.default_rng(seed), []
    (ancestor,) = strangers([54], 99)
    for stranger in strangers(lengths, seed):
        piece = relative_of(ancestor, rng, 0.47)[: len(stranger)]
        room = len(stranger) - len(piece)
        at = rng.choice([0, room, rng.integers(room + 1)])
        sequences.append(stranger[:at] + piece + stranger[at + len(piece) :])
    return sequences


@functools.cache
def close_calls():
    rng = np.random.default_rng(0)
    odd = ["", "W", "XBZJUO*" * 9]
    queries = Queries(encoded(mosaics([*rng.integers(20, 200, 24), 32, 33, 113, 900], 1) + odd))
    targets = encoded(odd + mosaics([*rng.integers(20, 300, 90), 31, 32, 48, 49, 1700], 2))
    return queries, targets, expected_scores(queries, targets)


def test_the_pairs_that_pass_are_the_oracles(kernels):
    queries, targets, expected = close_calls()
    assert 0.2 < np.mean(expected == NOT_PASSED) < 0.8
    np.testing.assert_array_equal(fast_scores(kernels, queries, targets), expected)


@pytest.mark.parametrize("budget", [AMPLE, 2**21, 1])
def test_order_neighbours_and_budget_make_no_difference(kernels, budget):
    queries, targets, expected = close_calls()
    rng = np.random.default_rng(budget)
    rows = rng.integers(len(queries.residues), size=90 if budget > 1 else 9)
    columns = rng.integers(len(targets), size=300)
    shuffled = Queries(queries.residues.take(rows)), targets.take(columns)
    scores = fast_scores(kernels, *shuffled, budget=budget)
    np.testing.assert_array_equal(scores, expected[np.ix_(rows, columns)])


def test_a_seed_is_found_wherever_it_lies_in_long_sequences(kernels):
    (query,) = strangers([9000], 5)
    backgrounds = strangers([9000] + [100] * 60, 6)
    starts = np.linspace(0, len(query) - 40, len(backgrounds)).astype(int)
    targets = [other + query[at : at + 40] for other, at in zip(backgrounds, starts, strict=True)]
    sides = Queries(encoded([query])), encoded(targets)
    np.testing.assert_array_equal(fast_scores(kernels, *sides), exact_scores(*sides))


@functools.cache
def few_close_calls():
    queries = mosaics([40, 90, 150], 3) + family([200])
    return Queries(encoded(queries)), encoded(mosaics(range(35, 200, 12), 4) + queries)


@pytest.mark.parametrize("name", [*MATRICES, "identity"])
def test_every_matrix(kernels, name):
    scoring = Scoring(constant_matrix(1, -1) if name == "identity" else named_matrix(name), 11, 1)
    queries, targets = few_close_calls()
    expected = expected_scores(queries, targets, scoring)
    assert expected[-1, -1] > 0
    np.testing.assert_array_equal(fast_scores(kernels, queries, targets, scoring), expected)


@pytest.mark.parametrize("factor", [1, 100])
def test_profiles_of_any_scale(kernels, factor):
    plain, targets = few_close_calls()
    rows = BLOSUM62.matrix[plain.residues.values, : len(LETTERS)].astype(int)
    rows = factor * rows + np.random.default_rng(0).integers(-factor, factor + 1, rows.shape)
    rows[:40] = abs(rows[:40])  # the first query's are no log-odds
    queries = Queries(plain.residues, as_table(rows))
    scoring = Scoring(named_matrix("PAM30"), 11 * factor, factor)
    expected = expected_scores(queries, targets, scoring)
    assert (expected[0] > 0).all()
    assert 0.1 < np.mean(expected[1:] == NOT_PASSED) < 0.9
    np.testing.assert_array_equal(fast_scores(kernels, queries, targets, scoring), expected)


def test_peptides_are_searched_exactly(kernels):
    peptides, proteins = strangers([0, 1, 9, SHORTEST - 1]), strangers([SHORTEST, 300], 1)
    for queries, targets in [(peptides, proteins), (proteins, peptides), (peptides, peptides)]:
        sides = Queries(encoded(queries)), encoded(targets)
        np.testing.assert_array_equal(fast_scores(kernels, *sides), exact_scores(*sides))


@pytest.mark.parametrize("budget", [AMPLE, 2**19])
def test_runs_and_repeats_find_themselves(kernels, budget):
    units = [*"ACDEFGHIKLMNPQRSTVWY", "GS", "GPP", "PEVK"]
    queries = Queries(encoded([(unit * 40)[:40] for unit in units] + ["Q" * 500]))
    targets = encoded([(unit * 70)[:70] for unit in units] + ["Q" * 900])
    scores = fast_scores(kernels, queries, targets, budget=budget)
    assert (scores.diagonal() > 0).all()
    np.testing.assert_array_equal(scores, expected_scores(queries, targets))


def test_there_is_no_cap_on_hits(kernels):
    (query,) = strangers([80])
    relatives = encoded([query[start : start + 50] for start in range(25)])
    queries, copies = Queries(encoded([query])), np.arange(50_000) % 25
    scores = fast_scores(kernels, queries, relatives.take(copies))
    np.testing.assert_array_equal(scores, exact_scores(queries, relatives)[:, copies])


def test_the_selection_ranks_only_pairs_that_pass(kernels):
    queries, targets, expected = close_calls()
    selection = Selection(3, floors(queries, 25), floors(queries, 30), self_shift=2)
    scores = fast_scores(kernels, queries, targets, selection=selection)
    allowed = (expected >= 25) & ~np.eye(*expected.shape, 2, bool)
    assert (allowed & (scores == expected))[scores != NOT_PASSED].all()
    assert np.count_nonzero(scores != NOT_PASSED) < allowed.sum() / 2
    for found, wanted in zip(scores, np.where(allowed, expected, NOT_PASSED), strict=True):
        best = np.argsort(-wanted, kind="stable")[:3]
        np.testing.assert_array_equal(found[best], wanted[best])


@pytest.mark.gpu
def test_a_flood_of_seeds_stays_within_the_budget(monkeypatch):
    import cupy

    gpu, pool = back_end("protein", "gpu"), cupy.get_default_memory_pool()
    queries, budget, used = Queries(encoded(["A" * 300, "Q" * 300] * 20)), 2**21, []
    loaded = gpu.load_queries(queries), gpu.load_targets(encoded(["A" * 200] * 500))
    launch = Kernel.launch

    def watched(*arguments, **options):
        used.append(pool.used_bytes())
        launch(*arguments, **options)

    monkeypatch.setattr(Kernel, "launch", watched)
    before = pool.used_bytes()
    hits = gpu.fast_candidates(*loaded, BLOSUM62, Selection(0, *[floors(queries, 1)] * 2), budget)
    assert hits.score.tolist() == [4 * 200] * (20 * 500)
    assert 0 < max(used) - before <= budget


@pytest.mark.parametrize("mode", Mode)
def test_only_local_mode_can_be_filtered(mode):
    reason = why_unfilterable(Scoring(BLOSUM62.matrix, 11, 1, mode))
    assert reason is None if mode == Mode.LOCAL else "global" in reason


def test_the_embedding_is_the_same_on_every_machine():
    assert zlib.crc32(b"".join(part.astype("<i4").tobytes() for part in embedding())) == 0xE2E3FE58


def test_blastps_hits_on_the_uniprot_sample_pass(kernels, data):
    def read(text):
        records = [record.split("\n") for record in ("\n" + text).split("\n>")[1:]]
        return {lines[0].split()[0]: "".join(lines[1:]) for lines in records}

    def unzipped(name):
        return gzip.decompress((data / "protein" / name).read_bytes()).decode()

    queries = read((data / "protein/uniprot_queries.fasta").read_text())
    targets, hits = read(unzipped("uniprot_targets.fasta.gz")), {}
    for query, target, *_ in map(str.split, unzipped("uniprot.blastp.tsv.gz").splitlines()):
        hits.setdefault(query, {})[target] = targets[target]
    rows = [
        fast_scores(kernels, Queries(encoded([queries[query]])), encoded(list(found.values())))[0]
        for query, found in hits.items()
    ]
    assert np.mean(np.concatenate(rows) != NOT_PASSED) >= 0.985
