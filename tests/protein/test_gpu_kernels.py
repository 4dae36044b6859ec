"""What only the card has: the scan's shapes, the older cards' arithmetic, and the budget."""

import numpy as np
import pytest

from pairmill import protein
from pairmill.kernels.cuda import Kernel
from pairmill.kernels.protein.layout import Shape
from pairmill.pipeline.execute.cache import forget
from tests.protein.oracle import parasail_matrix
from tests.protein.sequences import family, strangers

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore::pairmill.InputWarning")]


@pytest.mark.parametrize("skewed", [False, True])
@pytest.mark.parametrize("rows", [4, 5, 13, 20, 31, 32])
def test_every_shape_of_the_scan(monkeypatch, rows, skewed):
    monkeypatch.setattr(
        "pairmill.kernels.protein.gpu_packed.choose_shape", lambda *_: Shape(rows, skewed)
    )
    stripe = 32 * rows
    queries = family([1, rows - 1, rows, rows + 1, stripe - 1, stripe, stripe + 1, 2 * stripe + 1])
    targets = [*family([1, 2, 31, 32, 33, 63, 64, 65, 400, 2 * stripe], seed=1), "", "", "W"]
    expected = protein.scores(queries, targets, device="cpu")
    np.testing.assert_array_equal(protein.scores(queries, targets, device="gpu"), expected)


@pytest.mark.parametrize("lengths", [[1], [9, 20], [144], [375], [200, 1, 300]])
def test_short_queries_share_a_warp(lengths):
    rng = np.random.default_rng(0)
    queries, targets = family(lengths), family([*rng.integers(0, 400, 150), 3000], seed=1)
    expected = protein.scores(queries, targets, device="cpu")
    np.testing.assert_array_equal(protein.scores(queries, targets, device="gpu"), expected)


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


def test_many_warps_sharing_many_bands():
    rng = np.random.default_rng(0)
    queries, targets = (
        strangers(rng.integers(0, 1500, 60)),
        strangers(rng.integers(0, 600, 3000), 1),
    )
    expected = protein.scores(queries, targets, device="cpu")
    np.testing.assert_array_equal(protein.scores(queries, targets, device="gpu"), expected)


def test_a_database_larger_than_the_budget_streams_within_it(monkeypatch):
    import cupy

    pool, budget, used = cupy.get_default_memory_pool(), 2**20, []
    queries, targets = family([200, 1500]), family([500] * 4000, seed=1)
    launch = Kernel.launch

    def watched(*arguments, **options):
        used.append(pool.used_bytes())
        launch(*arguments, **options)

    monkeypatch.setattr(Kernel, "launch", watched)
    forget()
    before = pool.used_bytes()
    hits = protein.search(queries, targets, device="gpu", memory=budget)
    assert 0 < max(used) - before <= budget
    assert hits.equals(protein.search(queries, targets, device="cpu"))
