"""From alignments to a profile's columns, against plain Python."""

from collections import Counter

import numpy as np
import pytest

from pairmill.kernels.protein import log_odds, relatives
from pairmill.kernels.protein.adjustment import AMINO_CODES, BACKGROUND
from pairmill.kernels.protein.model import LETTERS
from pairmill.kernels.ragged import Ragged, offsets_of
from tests.protein.sequences import encoded, strangers

AMINO = [LETTERS[code] for code in AMINO_CODES]
LAMBDA = 0.3176


def as_paths(rows):
    """From rows of A3M: lower case is inserted."""
    cores = [row.strip("-") for row in rows]
    starts = [len(row) - len(row.lstrip("-")) for row in rows]
    ends = [s + sum(not x.islower() for x in core) for s, core in zip(starts, cores, strict=True)]
    steps = [1 if x == "-" else 2 if x.islower() else 0 for x in "".join(cores)]
    targets = encoded([core.replace("-", "").upper() for core in cores])
    firsts = offsets_of(np.array([len(core) for core in cores], int))[:-1]
    paths = np.column_stack([starts, ends, firsts, targets.offsets[:-1]]).astype(np.int64)
    return paths, np.array(steps, np.uint8), targets.values


def expected_columns(query, rows):
    kept = []
    for row in [query, *rows]:
        own = {at: x for at, x in enumerate(x for x in row if not x.islower()) if x in AMINO}
        if not any(10 * len(own.items() & other.items()) >= 9 * len(own) for other in kept):
            kept.append(own)
    counts = [Counter(row[at] for row in kept if at in row) for at in range(len(query))]
    frequencies = np.zeros((len(query), 20))
    for row in kept:
        shares = [counts[at].total() / len(counts[at]) / counts[at][x] for at, x in row.items()]
        for at, x in row.items():
            frequencies[at, AMINO.index(x)] += np.mean(shares)
    totals = np.maximum(frequencies.sum(axis=1, keepdims=True), 1e-300)
    return frequencies / totals, [count.total() for count in counts]


def random_rows(query, rng):
    rows = [query]
    for _ in range(30):
        parent = [x for x in rows[rng.integers(len(rows))] if not x.islower()]
        start, end = sorted(rng.integers(-40, len(query) + 40, 2).clip(0, len(query)))
        changed = rng.choice([0.02, 0.1, 0.5])
        row = [rng.choice([*AMINO, "X", "-"]) if rng.random() < changed else x for x in parent]
        row = ["-" if not start <= at < end else x for at, x in enumerate(row)]
        if "-" not in row[50:52]:
            row.insert(51, "gs")
        rows += ["".join(row)] if set(row) != {"-"} else []
    return rows[1:]


@pytest.mark.parametrize("seed", range(5))
def test_weights_and_redundancy(seed):
    query = "X" + strangers([99], seed)[0]
    rows = random_rows(query, np.random.default_rng(seed))
    codes, (paths, *rest) = encoded([query]).values, as_paths(rows)
    for array in (codes, *rest):
        array.flags.writeable = False
    frequencies, depths = relatives.observed(codes, paths, *rest)
    expected, expected_depths = expected_columns(query, rows)
    assert depths.tolist() == expected_depths
    assert 2 < depths.max() < len(rows)
    np.testing.assert_allclose(frequencies, expected)


def profile_of(query, rows):
    profiles, (paths, *rest) = log_odds.Profiles.blank(len(query)), as_paths(rows)
    ragged = Ragged(paths, np.array([0, len(rows)]))
    log_odds.build(profiles, np.arange(1), encoded([query]), ragged, *rest, LAMBDA)
    return profiles.scores


def test_scores_have_the_lambda_asked_for_and_favour_what_is_conserved():
    query, *others = ["W" + row[:80] + "I" + row[80:] for row in strangers([200] * 25)]
    scores = profile_of(query, others)
    assert (np.exp(LAMBDA * scores) @ BACKGROUND).mean() == pytest.approx(1, abs=0.03)
    isoleucine = dict(zip(AMINO, scores[81], strict=True))
    assert isoleucine["I"] > isoleucine["V"] > isoleucine["D"]
    assert scores[0, AMINO.index("W")] > 10
    assert scores[1:80].max(axis=1).mean() < 5


def test_a_run_of_one_letter_scores_next_to_nothing():
    body = strangers([100])[0]
    scores = profile_of(body[:50] + "Q" + body[50:] + "Q" * 60, [])[:, AMINO.index("Q")]
    assert scores[50] >= 4
    assert scores[130] <= 1
