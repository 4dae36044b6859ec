import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from pairmill import InputError, edits

strings = st.lists(st.text("ab 😀", max_size=9), max_size=9)


def random_strings(lengths, symbols=3, seed=0):
    rng = np.random.default_rng(seed)
    # These code points are the same after NFC.
    return ["".join(map(chr, 0x4E00 + rng.integers(symbols, size=n))) for n in lengths]


def expected(a, b):
    return cdist(a, b, scorer=Levenshtein.distance, dtype=np.int32)


def assert_nearest(found, matrix, k):
    order = np.argsort(matrix, axis=1, kind="stable")[:, :k]
    np.testing.assert_array_equal(found[1], order, strict=True)
    np.testing.assert_array_equal(found[0], np.take_along_axis(matrix, order, 1), strict=True)


@settings(max_examples=40)
@given(a=strings, b=strings)
def test_small_sets(device, a, b):
    np.testing.assert_array_equal(edits.cdist(a, b, device=device), expected(a, b), strict=True)


@pytest.mark.parametrize("symbols", [2, 256, 3000])
def test_lengths_around_multiples_of_the_word_size(device, symbols):
    lengths = [0, *(32 * words + offset for words in range(1, 19) for offset in (-1, 0, 1))]
    a, b = random_strings(lengths, symbols), random_strings(lengths[::4], symbols, seed=1)
    np.testing.assert_array_equal(edits.cdist(a, b, device=device), expected(a, b))
    np.testing.assert_array_equal(edits.cdist(b, a, device=device), expected(b, a))


def test_every_short_length_against_every_other_on_a_cpu():
    """Enough strings to fill the vector lanes, whose words are shorter than a card's."""
    a, b = random_strings([*range(100)] * 2), random_strings(range(100), seed=1)
    np.testing.assert_array_equal(edits.cdist(a, b, device="cpu"), expected(a, b))
    np.testing.assert_array_equal(edits.cdist(b, a, device="cpu"), expected(b, a))


def test_a_giant_among_small_strings(device):
    a, b = random_strings([3, 70_000, 0]), random_strings([5, 2000, 0, 40], seed=1)
    np.testing.assert_array_equal(edits.cdist(a, b, device=device), expected(a, b))
    assert_nearest(edits.nearest(a, b, k=3, device=device), expected(a, b), 3)


@pytest.mark.parametrize(("longest", "k"), [(6, 1), (6, 40), (6, 300), (400, 7)])
def test_nearest_breaks_ties_by_index_in_any_tiling(device, tile_seconds, longest, k):
    rng = np.random.default_rng(k)
    a, b = (random_strings(rng.integers(longest, size=n), seed=n) for n in (12, 300))
    matrix = expected(a, b)
    assert_nearest(edits.nearest(a, b, k=k, device=device), matrix, k)
    assert_nearest(edits.nearest(a, b, k=k, device=device, memory=2**16), matrix, k)
    tile_seconds(longest**2 * 2e-11)
    assert_nearest(edits.nearest(a, b, k=k, device=device), matrix, k)
    np.testing.assert_array_equal(edits.cdist(a, b, device=device), matrix)


def test_one_set_leaves_out_each_string_itself(device):
    distances, indices = edits.nearest(["x", "x", "x", "xy"], device=device)
    assert (distances.tolist(), indices.tolist()) == ([[0], [0], [0], [1]], [[1], [0], [0], [0]])
    assert edits.cdist(["ab", "b"], device=device).tolist() == [[0, 1], [1, 0]]


def test_characters_are_code_points_after_nfc():
    assert edits.cdist(["e\u0301", "é ", "É", "\ud800"], "é").tolist() == [[0], [1], [1], [1]]


@pytest.mark.parametrize("column", [tuple, iter, np.array, pd.Series, pa.array])
def test_any_column_of_strings(column):
    assert edits.cdist(column(["kitten", ""]), ["sitting"]).tolist() == [[3], [7]]


def test_a_polars_column():
    assert edits.cdist(pytest.importorskip("polars").Series(["ab"]), "b").tolist() == [[1]]


def test_a_file_of_strings(files):
    assert edits.cdist(*files("kitten\r\n\r\n", "sitting")).tolist() == [[3], [7]]


def test_bad_input():
    assert edits.nearest([], ["a"], k=1)[0].shape == (0, 1)
    for call, message in [
        (lambda: edits.nearest(["a"], ["b"], k=2), "only 1 strings"),
        (lambda: edits.nearest(["a"], []), "only 0 strings"),
        (lambda: edits.nearest(["a"], ["b"], k=0), "1 or more, not 0"),
        (lambda: edits.cdist(["a"], ["b", None]), r"b\[1\] is None"),
        (lambda: edits.cdist({"a"}, ["b"]), "in order"),
        (lambda: edits.cdist(["a" * 2_000_001]), "the limit is 2,000,000"),
        (lambda: edits.cdist([""] * 2_000_000), "need 16,000.0 GB"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_a_fence_around_a_file_leaves_no_empty_string(files):
    assert edits.cdist(*files("```\nab\nb\n```\n")).tolist() == [[0, 1], [1, 0]]
