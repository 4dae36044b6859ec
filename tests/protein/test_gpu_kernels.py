"""What only the card has: the scan's shapes, the older cards' arithmetic, and the budget."""

import numpy as np
import pytest

from pairmill import protein
from pairmill.kernels.cuda import Kernel
from pairmill.kernels.protein.layout import Shape
from pairmill.kernels.protein.model import Queries, Scoring
from pairmill.pipeline.execute.cache import forget
from pairmill.workflows.protein.profiles import profile_table
from pairmill.workflows.protein.substitution import load_matrix
from tests.protein.oracle import MODES, parasail_matrix
from tests.protein.sequences import encoded, family, strangers

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore::pairmill.InputWarning")]


def check_against_the_cpu(queries, targets, **options):
    found = protein.scores(queries, targets, device="gpu", **options)
    np.testing.assert_array_equal(found, protein.scores(queries, targets, device="cpu", **options))


@pytest.mark.parametrize(("mode", "skewed"), [("local", True), *((mode, False) for mode in MODES)])
@pytest.mark.parametrize("rows", [4, 5, 13, 20, 31, 32])
def test_every_shape_of_the_scan(monkeypatch, rows, mode, skewed):
    monkeypatch.setattr(
        "pairmill.kernels.protein.gpu_packed.choose_shape", lambda *_: Shape(rows, skewed)
    )
    stripe = 32 * rows
    queries = family([1, rows - 1, rows, rows + 1, stripe - 1, stripe, stripe + 1, 2 * stripe + 1])
    targets = [*family([1, 2, 31, 32, 33, 63, 64, 65, 400, 2 * stripe], seed=1), "", "", "W"]
    check_against_the_cpu(["", *queries], targets, mode=mode)


@pytest.mark.parametrize("lengths", [[1], [9, 20], [144], [375], [200, 1, 300]])
def test_short_queries_share_a_warp(lengths):
    rng = np.random.default_rng(0)
    queries, targets = family(lengths), family([*rng.integers(0, 400, 150), 3000], seed=1)
    check_against_the_cpu(queries, targets)


@pytest.mark.parametrize("arithmetic", ["half_max", "saturating"])
def test_the_arithmetic_of_older_cards(monkeypatch, arithmetic):
    monkeypatch.setenv("PAIRMILL_ARITHMETIC", arithmetic)
    near_limit = ["W" * 185 + tail for tail in ("W", "AH", "CA", "WW" * 100)]  # 2,046 and up
    queries, targets = family([30, 100, 1100]) + near_limit, family([50, 700, 1200], 1) + near_limit
    expected = parasail_matrix(queries, targets)
    np.testing.assert_array_equal(protein.scores(queries, targets, device="gpu"), expected)
    np.testing.assert_array_equal(
        protein.scores(queries[2:3], targets, device="gpu"), expected[2:3]
    )
    pairs = protein.align(queries, targets, columns="score", device="gpu")
    assert pairs["score"].tolist() == expected.diagonal().tolist()


@pytest.mark.parametrize("mode", MODES[1:])
@pytest.mark.parametrize("arithmetic", ["dpx", "half_max", "saturating"])
def test_global_scores_at_the_ends_of_the_16_bit_range(monkeypatch, arithmetic, mode):
    """The scan can take targets of about 120 residues here, and leaves the longer ones."""
    if arithmetic != "dpx":
        monkeypatch.setenv("PAIRMILL_ARITHMETIC", arithmetic)
    queries = ["W" * 400, "P" * 400, "W" * 100, *family([1, 50, 300])]
    targets = ["W" * length for length in (*range(105, 150), 400)] + family([0, 3, 90], seed=1)
    for scoring in ({"match": 250, "gap_extend": 1}, {"match": 2, "gap_extend": 130}):
        check_against_the_cpu(queries, targets, mismatch=-300, mode=mode, **scoring)
    check_against_the_cpu(queries, targets, match=1, mismatch=-300, gap_extend=220, mode=mode)


@pytest.mark.parametrize("mode", MODES)
def test_many_warps_sharing_many_bands(mode):
    rng = np.random.default_rng(0)
    queries, targets = (
        strangers(rng.integers(0, 1500, 60)),
        strangers(rng.integers(0, 600, 3000), 1),
    )
    check_against_the_cpu(queries, targets, mode=mode)


@pytest.fixture
def used(monkeypatch):
    """The bytes that were newly in use on the card at each launch."""
    import cupy

    forget()
    pool, launch, seen = cupy.get_default_memory_pool(), Kernel.launch, []
    before = pool.used_bytes()

    def watched(*arguments, **options):
        seen.append(pool.used_bytes() - before)
        launch(*arguments, **options)

    monkeypatch.setattr(Kernel, "launch", watched)
    return seen


def test_a_database_larger_than_the_budget_streams_within_it(used):
    queries, targets = family([200, 1500]), family([500] * 4000, seed=1)
    hits = protein.search(queries, targets, device="gpu", memory=2**20)
    assert 0 < max(used) <= 2**20
    assert hits.equals(protein.search(queries, targets, device="cpu"))


def test_a_long_list_is_scored_within_its_budget(used):
    queries, targets = family([10, 260, 600]), family([20, 30, 1500, 600], seed=1)
    rng, budget, inputs = np.random.default_rng(0), 2**17, 2**16
    pairs = np.repeat(range(3), [4000, 200, 60]), rng.choice(4, 4260, p=[0.45, 0.45, 0.05, 0.05])
    expected = protein.scores(queries, targets, device="cpu")[pairs]
    np.testing.assert_array_equal(listed_scores(queries, targets, pairs, budget), expected)
    assert 0 < max(used) <= budget + inputs


def listed_scores(queries, targets, pairs, scratch_bytes=2**28, profile=None):
    import cupy

    from pairmill.kernels.protein import gpu, gpu_list

    sides = gpu.load_queries(Queries(encoded(queries), profile)), gpu.load_targets(encoded(targets))
    lists = [cupy.asarray(np.array(side, np.int32)) for side in pairs]
    scoring = Scoring(load_matrix("BLOSUM62"), 11, 1)
    return gpu_list.list_scores(*sides, *lists, scoring, scratch_bytes).get()


@pytest.mark.parametrize("scratch_bytes", [2**28, 2**15])
def test_a_list_of_pairs(scratch_bytes):
    rng = np.random.default_rng(0)
    near_limit = ["W" * 185 + tail for tail in ("W", "AH", "CA", "WW" * 100)]  # 2,046 and up
    lengths = [0, 1, 63, 64, 65, 128, 129, 192, 193, 255, 256, 257, 512, 513, 1100]
    queries = family(lengths) + near_limit
    targets = family([*range(20), *rng.integers(20, 400, 20), 1500], seed=1) + near_limit
    listed = rng.random((len(queries), len(targets))) < rng.random((len(queries), 1))
    listed[-5:, -5:] = True
    pairs, expected = np.nonzero(listed), protein.scores(queries, targets, device="cpu")[listed]
    np.testing.assert_array_equal(listed_scores(queries, targets, pairs, scratch_bytes), expected)


def test_lists_that_are_empty_or_longer_than_a_window():
    rng = np.random.default_rng(0)
    queries, targets = family([30, 270, 9]), family(rng.integers(0, 60, 50), seed=1)
    pairs = np.repeat(range(3), [2100, 1, 1030]), rng.integers(0, 50, 3131)
    expected = protein.scores(queries, targets, device="cpu")[pairs]
    np.testing.assert_array_equal(listed_scores(queries, targets, pairs), expected)
    assert len(listed_scores(queries, targets, ([], []))) == 0


@pytest.mark.parametrize("spread", [6, 3000])
def test_a_list_with_profiles(spread):
    rng = np.random.default_rng(0)
    queries, targets = strangers([7, 300, 90]), strangers([0, 3, 40, 41, 200], seed=1)
    profiles = [rng.integers(-spread, spread // 2, (len(query), 24)) for query in queries]
    expected = protein.scores(queries, targets, profiles=profiles, device="cpu").ravel()
    table = profile_table(profiles, encoded(queries).lengths)
    found = listed_scores(queries, targets, np.divmod(range(15), 5), profile=table)
    np.testing.assert_array_equal(found, expected)
