"""Scores on both back ends, against the oracles."""

import numpy as np
import parasail
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pairmill import protein
from pairmill.kernels import back_end
from pairmill.kernels.protein.model import LENGTH_CLASSES, Mode, Queries, Scoring, Selection
from pairmill.workflows.protein.substitution import load_matrix
from tests.protein.oracle import (
    AMINO_ACIDS,
    MODES,
    blosum62,
    gotoh,
    parasail_matrix,
    parasail_score,
)
from tests.protein.sequences import encoded, family, strangers

pytestmark = pytest.mark.filterwarnings("ignore::pairmill.InputWarning")


def pair_scores(queries, targets, **options):
    return protein.align(queries, targets, columns="score", **options)["score"].tolist()


def around(*sizes):
    return [size + step for size in sizes for step in (-1, 0, 1)]


@pytest.mark.parametrize(
    ("query", "target", "mode", "score"),
    [
        ("mkwc", "MKWC", "local", 30),
        ("MKWC*", "MKWC", "local", 30),
        ("MKUC", "MKUC", "local", 28),
        ("MOWC", "MKWC", "local", 30),
        ("WJW", "WAW", "local", 22),  # J takes X's row
        ("WBZW", "WDEW", "local", 30),
        ("W*W", "W*W", "local", 23),
        ("", "MKWC", "local", 0),
        ("MKWC", "", "global", -15),
        ("MKWC", "MKWC" + "A" * 54, "global", -35),
        ("MKWC", "MKWC" + "A" * 54, "local", 30),
        ("MKWC", "MKWC" + "A" * 54, "semi-global", 30),
        pytest.param("W" * 3000, "W" * 3000, "local", 33000, id="3000 W"),
    ],
)
def test_known_scores(device, query, target, mode, score):
    assert protein.scores([query], [target], mode=mode, device=device).tolist() == [[score]]
    assert pair_scores([query], [target], mode=mode, device=device) == [score]


@settings(max_examples=60)
@given(
    queries=st.lists(st.text("AWCP", max_size=9), min_size=1, max_size=4),
    targets=st.lists(st.text("AWCP", max_size=12), min_size=1, max_size=5),
    mode=st.sampled_from(MODES),
    gaps=st.sampled_from([(11, 1), (0, 0), (2, 3)]),
)
def test_scores_equal_gotoh(device, queries, targets, mode, gaps):
    expected = [
        [gotoh(q, t, lambda i, j, q=q, t=t: blosum62(q[i], t[j]), mode, *gaps)[0] for t in targets]
        for q in queries
    ]
    options = {"mode": mode, "gap_open": gaps[0], "gap_extend": gaps[1], "device": device}
    assert protein.scores(queries, targets, **options).tolist() == expected


@pytest.mark.parametrize("mode", MODES)
def test_lengths_around_lanes_and_stripes(device, mode):
    queries = family([1, 2, *around(4, 32, 128, 256, 512, 1024)])
    targets = family([1, 2, *around(4, 32, 64), *range(10, 34), 300, 1100], seed=1)
    found = protein.scores(queries, targets, mode=mode, device=device)
    np.testing.assert_array_equal(found, parasail_matrix(queries, targets, mode=mode))


@pytest.mark.parametrize("length", [*around(256, 384, 1280), 2600])
def test_a_single_query(device, length):
    query, targets = family([length]), family([1, 3, 62, 63, 64, 65, 200, 900, 2700], seed=1)
    found = protein.scores(query, targets, device=device)
    np.testing.assert_array_equal(found, parasail_matrix(query, targets))


def test_pairs_of_every_size_class(device):
    lengths = [1, *around(32, 64, 80, 96, 112, 128, 192, 256, 384, 512)]
    queries, targets = family(lengths * 2), family([600] * len(lengths) + lengths[::-1], seed=1)
    expected = list(map(parasail_score, queries, targets))
    assert pair_scores(queries, targets, device=device) == expected


@pytest.mark.parametrize("limit", [127, 255, 2047, 32767, 65535])
@pytest.mark.parametrize("mode", MODES)
def test_scores_around_each_overflow(device, limit, mode):
    """Each position of the profile scores 60 for W, and the last makes up the total."""
    totals = range(limit - 2, limit + 3)
    rows = [[60] * (total // 60) + [total % 60] for total in totals]
    profiles = [np.outer(row, np.array(list(AMINO_ACIDS)) == "W") for row in rows]
    runs = ["W" * len(row) for row in rows]
    options = {"profiles": profiles, "mode": mode, "device": device}
    assert protein.scores(runs, runs, **options).diagonal().tolist() == list(totals)
    assert pair_scores(runs, runs, **options) == list(totals)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("match", "mismatch", "gap_open", "gap_extend"),
    [
        (1, -1, 2, 3),
        (63, -64, 100, 30),
        (64, -65, 5, 1),
        (3000, -2500, 2040, 9),
        (5, -4, 30000, 3000),
    ],
)
def test_constant_scoring_of_any_size(device, mode, match, mismatch, gap_open, gap_extend):
    queries, targets = family([1, 30, 90, 300]), family([2, 45, 80, 270], seed=1)
    gaps = {"mode": mode, "gap_open": gap_open, "gap_extend": gap_extend}
    matrix = parasail.matrix_create(AMINO_ACIDS, match, mismatch)
    expected = parasail_matrix(queries, targets, matrix=matrix, **gaps)
    options = {"match": match, "mismatch": mismatch, "device": device, **gaps}
    np.testing.assert_array_equal(protein.scores(queries, targets, **options), expected)
    assert pair_scores(queries, targets, **options) == expected.diagonal().tolist()


@pytest.mark.parametrize("name", ["blosum45", "blosum90", "pam30", "pam250"])
def test_named_matrices(device, name):
    queries, targets = family([50, 120]), family([70, 200], seed=1)
    expected = parasail_matrix(queries, targets, matrix=getattr(parasail, name))
    np.testing.assert_array_equal(
        protein.scores(queries, targets, matrix=name, device=device), expected
    )


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("spread", [6, 200])
def test_each_query_has_its_own_profile(device, mode, spread):
    rng = np.random.default_rng(0)
    queries, targets = strangers([7, 40, 19]), [*strangers([30, 25], seed=1), "ABZX*A"]
    profiles = [rng.integers(-spread, spread // 2, (len(query), 24)) for query in queries]

    def score(query, profile, target):
        columns = [protein.PROFILE_LETTERS.index(letter) for letter in target]
        return gotoh(query, target, lambda i, j: profile[i, columns[j]], mode)[0]

    expected = np.array(
        [[score(*q, t) for t in targets] for q in zip(queries, profiles, strict=True)]
    )
    options = {"profiles": profiles, "mode": mode, "device": device}
    np.testing.assert_array_equal(protein.scores(queries, targets, **options), expected)
    assert pair_scores(queries, targets, **options) == expected.diagonal().tolist()


def test_titin_against_itself_within_a_gigabyte(device, data):
    titin = data / "protein/titin.fasta"
    assert protein.scores(titin, titin, device=device).tolist() == [[178965]]
    hit = protein.search(titin, titin, columns="score,cigar,pident", device=device, memory="1GB")
    assert hit.to_numpy().tolist() == [[178965, "34350M", 100]]


@pytest.mark.parametrize("mode", [Mode.LOCAL, Mode.SEMI_GLOBAL])
@pytest.mark.parametrize(("top", "shift"), [(0, None), (2, None), (3, 5), (1, -7)])
def test_one_rectangle_gives_the_candidates_of_both_sides(device, mode, top, shift):
    rng, kernels = np.random.default_rng(0), back_end("protein", device)
    sides = [
        [*family(rng.integers(0, 140, count), seed), *["WWC"] * 20, "W" * 200]  # ties, an overflow
        for seed, count in enumerate((20, 45))
    ]
    queries, targets = map(encoded, sides)
    floors = [rng.integers(-5, 40, (len(side), LENGTH_CLASSES), np.int32) for side in sides]
    shifts = (None, None) if shift is None else (shift, -shift)
    selections = [Selection(top, low, low + 9, s) for low, s in zip(floors, shifts, strict=True)]
    found = kernels.mirrored_candidates(
        kernels.load_queries(Queries(queries)),
        kernels.load_targets(targets),
        Scoring(load_matrix("BLOSUM62"), 11, 1, mode),
        *selections,
        2**26,
    )

    name = "local" if mode == Mode.LOCAL else "semi-global"
    scores = protein.scores(*sides, mode=name, device="cpu")
    views = zip(found, selections, (scores, scores.T), sides[::-1], strict=True)
    for hits, selection, matrix, partners in views:
        np.testing.assert_array_equal(hits.score, matrix[hits.query, hits.target])
        classes = [len(partner).bit_length() for partner in partners]
        for owner, row in enumerate(matrix):
            possible, needed, beaten_by = set(), set(), 0
            for partner in np.argsort(-row, kind="stable"):
                own = selection.self_shift is not None and partner == owner + selection.self_shift
                if not own and row[partner] >= selection.possible[owner, classes[partner]]:
                    possible.add(partner)
                    if not top or beaten_by < top:
                        needed.add(partner)
                    beaten_by += row[partner] >= selection.certain[owner, classes[partner]]
            listed = hits.target[hits.query == owner].tolist()
            assert needed <= set(listed) <= possible
            assert len(set(listed)) == len(listed) <= len(needed) + 4 * top


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("with_profiles", [False, True])
def test_a_cpu_takes_the_longer_side_in_pieces(mode, with_profiles):
    long, short = family([0, 63, 64, 65, 129, 700]), family([0, 1, 61, 64, 67, 200], seed=1)
    for queries, targets in ((long, short), (short, long)):
        letters = protein.PROFILE_LETTERS
        profiles = [
            np.array([[blosum62(a, b) for b in letters] for a in query], int).reshape(-1, 24)
            for query in queries
        ]
        options = {"profiles": profiles if with_profiles else None, "mode": mode, "device": "cpu"}
        found = protein.scores(queries, targets, memory="100kB", **options)
        np.testing.assert_array_equal(found, protein.scores(queries, targets, **options))
        expected = parasail_matrix(queries[1:], targets[1:], mode=mode)
        np.testing.assert_array_equal(found[1:, 1:], expected)
