"""Tracebacks, and the columns that come from them."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pairmill import protein
from pairmill.workflows.protein.hit_columns import COLUMNS
from tests.protein.oracle import MODES, blosum62, gotoh, parasail_score, rescore
from tests.protein.sequences import family

pytestmark = pytest.mark.filterwarnings("ignore::pairmill.InputWarning")

short = st.text("AWCP", max_size=14)


def rows_of(queries, targets, **options):
    return protein.align(queries, targets, columns=COLUMNS, output="arrow", **options).to_pylist()


def check_consistent(row, query, target, gaps=(11, 1)):
    upper, lower = row["qseq"], row["sseq"]
    assert rescore(upper, lower, *gaps) == row["score"]
    assert query[(row["qstart"] or 1) - 1 : row["qend"] or 0] == upper.replace("-", "")
    assert target[(row["sstart"] or 1) - 1 : row["send"] or 0] == lower.replace("-", "")
    pairs = [(a, b) for a, b in zip(upper, lower, strict=True) if "-" not in (a, b)]
    assert row["nident"] == sum(a == b for a, b in pairs)
    assert row["mismatch"] == sum(a != b for a, b in pairs)
    assert row["positive"] == sum(a == b or blosum62(a, b) > 0 for a, b in pairs)
    assert row["nident"] + row["mismatch"] + row["gaps"] == row["length"] == len(upper)
    assert row["gapopen"] == len(re.findall("-+", upper) + re.findall("-+", lower))
    assert row["pident"] == (100 * row["nident"] / len(upper) if upper else None)


@settings(max_examples=120)
@given(
    pairs=st.lists(st.tuples(short, short), min_size=1, max_size=6),
    mode=st.sampled_from(MODES),
    gaps=st.sampled_from([(11, 1), (0, 0), (0, 1), (2, 0), (1, 1)]),
)
@example(pairs=[("WWCC", "PPWWCC"), ("WWCCPP", "WWCC"), ("W", "P")], mode="global", gaps=(11, 1))
@example(pairs=[("CCWWCC", "CCPPCC")], mode="local", gaps=(0, 1))  # an insertion by a deletion
@example(pairs=[("W", "P"), ("W", "W"), ("", "W")], mode="semi-global", gaps=(1, 1))
def test_the_same_alignment_as_gotoh_among_equals(device, pairs, mode, gaps):
    options = {"mode": mode, "gap_open": gaps[0], "gap_extend": gaps[1], "device": device}
    for row, (q, t) in zip(rows_of(*zip(*pairs, strict=True), **options), pairs, strict=True):
        expected = gotoh(q, t, lambda i, j, q=q, t=t: blosum62(q[i], t[j]), mode, *gaps)
        assert (row["score"], row["qend"] or 0, row["send"] or 0, row["cigar"]) == expected
        check_consistent(row, q, t, gaps)


@pytest.mark.parametrize("mode", MODES)
def test_alignments_across_stripes(device, mode):
    lengths = [1, 7, 8, 9, 127, 128, 129, 255, 256, 257, 511, 512, 513, 900]
    queries, targets = family(lengths * 2), family(lengths + lengths[::-1], seed=1)
    whole = queries[-1]
    queries += [whole, whole[:200] + whole[600:]]  # gaps longer than a stripe, in each direction
    targets += [whole[:200] + whole[600:], whole]
    rows = rows_of(queries, targets, mode=mode, device=device)
    assert rows == rows_of(queries, targets, mode=mode, device="cpu", memory="100kB")
    assert rows[-2]["gaps"] == rows[-1]["gaps"] == 400
    for row, query, target in zip(rows, queries, targets, strict=True):
        assert row["score"] == parasail_score(query, target, mode)
        check_consistent(row, query, target)


def test_ties_across_stripes_go_to_the_first_end(device):
    query, target = "WC" + "P" * 300 + "CW" + "P" * 300 + "CW", "CWGGGGWC"
    (row,) = rows_of([query], [target], device=device)
    assert (row["score"], row["qend"], row["send"]) == (20, 304, 2)


@pytest.mark.parametrize("mode", MODES)
def test_each_column_is_the_same_alone(device, mode):
    queries, targets = family([40, 300]), family([60, 280], seed=1)
    every = protein.align(queries, targets, columns=COLUMNS, mode=mode, device=device)
    for name in COLUMNS:
        alone = protein.align(queries, targets, columns=[name], mode=mode, device=device)
        assert alone[name].equals(every[name])


@pytest.mark.parametrize("masked", [False, True])
def test_equal_letters_are_positive_whatever_they_score(device, masked):
    """blastp 2.12 gives 18 and 18."""
    options = {"columns": "nident,positive", "mask_lowercase": masked, "device": device}
    sequences = ["MKWCHHEYXXwWCPLIDE"]
    assert protein.search(sequences, sequences, **options).to_numpy().tolist() == [[18, 18]]


def test_a_pair_with_no_positive_score(device):
    assert protein.search(["WWW"], ["PPP"], device=device).shape == (0, 12)
    row = protein.align(["WWW"], ["PPP"], columns="std,score", device=device).iloc[0]
    assert (row["score"], row["length"]) == (0, 0)
    assert all(pd.isna(row[name]) for name in ("qstart", "qend", "sstart", "send", "evalue"))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("gaps", [(11, 1), (0, 1), (3, 0)])
def test_ties_and_long_gaps_in_any_budget(device, mode, gaps):
    """Few letters make many equal paths, and these cross every kind of border and checkpoint."""
    rng = np.random.default_rng(0)
    sizes = [(150, 600), (600, 150), (290, 290), (20, 700), (17, 33), (129, 64)]
    queries, targets = (
        ["".join(rng.choice(list("AWP"), size[side])) for size in sizes] for side in (0, 1)
    )
    options = {"mode": mode, "gap_open": gaps[0], "gap_extend": gaps[1], "device": device}
    rows = rows_of(queries, targets, **options)
    assert rows == rows_of(queries, targets, memory="66kB", **options)
    for row, q, t in zip(rows, queries, targets, strict=True):
        expected = gotoh(q, t, lambda i, j, q=q, t=t: blosum62(q[i], t[j]), mode, *gaps)
        assert (row["score"], row["qend"] or 0, row["send"] or 0, row["cigar"]) == expected


@pytest.mark.gpu
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("scoring", [{}, {"match": 300, "mismatch": -200, "gap_extend": 40}])
def test_pairs_of_very_unequal_sizes_together(mode, scoring):
    lengths = np.random.default_rng(0).integers(0, 300, (2, 60)).tolist()
    queries = family([*lengths[0], 1600, 2100, 3, 2500])
    targets = family([*lengths[1], 1700, 1300, 17000, 40], seed=1)
    expected = rows_of(queries, targets, mode=mode, device="cpu", **scoring)
    assert rows_of(queries, targets, mode=mode, device="gpu", **scoring) == expected


GIANT = """
import sys
from pairmill import protein

length, giant_is_query = int(sys.argv[1]), sys.argv[2] == "query"
piece = "MKWCHHWY"
sides = ["G" * (length - 1000) + piece + "G" * (1000 - len(piece))], [piece]
for mode in ("local", "global"):
    hits = protein.search(
        *sides[:: 1 if giant_is_query else -1], mode=mode, columns="score,nident,length",
        device="cpu", memory="64MB", quiet=True,
    )
    print(*hits.iloc[0])
"""


@pytest.mark.parametrize("side", ["query", "target"])
def test_the_longest_sequence_takes_little_memory_on_a_cpu(with_peak, side):
    with_peak(GIANT, 2000, side)  # compiling would count in the peak
    _, usual = with_peak(GIANT, 2000, side)
    printed, peak = with_peak(GIANT, 10**7, side)
    own = sum(blosum62(letter, letter) for letter in "MKWCHHWY")
    assert printed.splitlines() == [f"{own} 8 8", f"{own - 22 - (10**7 - 8)} 8 {10**7}"]
    assert peak - usual < 150e6
