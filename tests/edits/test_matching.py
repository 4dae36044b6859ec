"""Scorers, processors and cutoffs, against RapidFuzz."""

import gzip

import numpy as np
import pytest
from rapidfuzz import fuzz, process, utils
from rapidfuzz.distance import JaroWinkler, Levenshtein

from pairmill import InputError, InputWarning, edits
from pairmill.workflows.edits import job
from pairmill.workflows.edits.text import letters_and_digits
from tests.edits.test_strings import random_strings

PEERS = {
    "levenshtein": Levenshtein.distance,
    "ratio": fuzz.ratio,
    "token_sort_ratio": fuzz.token_sort_ratio,
    "jaro_winkler": JaroWinkler.similarity,
}
CUTOFFS = {"levenshtein": 6, "ratio": 60, "token_sort_ratio": 60, "jaro_winkler": 0.75}


def expected(scorer, a, b, **options):
    kind = np.int32 if scorer == "levenshtein" else np.float32
    return process.cdist(a, b, scorer=PEERS[scorer], dtype=kind, **options)


def ranked(scorer, matrix, k=None, cutoff=None, itself=False):
    """Each row's scores and indices, as lists."""
    sign = 1 if scorer == "levenshtein" else -1
    scores, indices = [], []
    for row, entries in enumerate(matrix):
        order = np.argsort(sign * entries, kind="stable")
        order = order[order != row] if itself else order
        if cutoff is not None:
            order = order[sign * entries[order] <= sign * np.float32(cutoff)]
        scores.append(entries[order[:k]].tolist())
        indices.append(order[:k].tolist())
    return scores, indices


def as_lists(found):
    return tuple([row.tolist() for row in part] for part in found)


def names(count, longest, seed):
    """Few letters make many ties, transpositions and shared prefixes."""
    rng = np.random.default_rng(seed)
    return ["".join(rng.choice(list("aabc d"), n)) for n in rng.integers(longest, size=count)]


@pytest.mark.parametrize("scorer", PEERS)
def test_short_strings(device, scorer):
    a, b = names(150, 12, 0), names(200, 70, 1)
    for sides in ((a, b), (b, a), (a[:3], a[:4])):
        found = edits.cdist(*sides, scorer=scorer, device=device)
        np.testing.assert_array_equal(found, expected(scorer, *sides), strict=True)


@pytest.mark.parametrize("longest", [33, 65])
def test_jaro_winkler_of_full_lanes_against_any_length(device, longest):
    a, b = names(400, longest, 2), [*names(60, 200, 3), ""]
    found = edits.cdist(a, b, scorer="jaro_winkler", device=device)
    np.testing.assert_array_equal(found, expected("jaro_winkler", a, b))


@pytest.mark.parametrize("symbols", [3, 300])
@pytest.mark.parametrize("scorer", ["ratio", "jaro_winkler"])
def test_lengths_around_words_and_stripes(device, scorer, symbols):
    lengths = [1, 2, 1500, *(32 * words + step for words in range(1, 19) for step in (-1, 0, 1))]
    a, b = random_strings(lengths, symbols), random_strings(lengths[::2], symbols, seed=1)
    b += [text[::-1][:7] + text[3:] for text in a[::5]]
    for sides in ((a, b), (b, a), (a[-3:], b[-3:])):
        matrix = expected(scorer, *sides)
        np.testing.assert_array_equal(edits.cdist(*sides, scorer=scorer, device=device), matrix)
        found = edits.nearest(*sides, k=2, scorer=scorer, device=device)
        assert as_lists(found) == ranked(scorer, matrix, 2)


@pytest.mark.parametrize("scorer", PEERS)
def test_the_best_and_all_within_a_cutoff_in_any_tiling(device, scorer, monkeypatch):
    a, b, cutoff = [*names(20, 25, 2), "ab c" * 80], names(700, 25, 3), CUTOFFS[scorer]
    b += ["ab c" * 79, "ba c" * 81]
    matrix = expected(scorer, a, b)
    for options in ({}, {"memory": 2**17}):
        for k, limit in [(1, None), (5, None), (100, None), (5, cutoff), (None, cutoff)]:
            found = edits.nearest(a, b, k=k, scorer=scorer, cutoff=limit, device=device, **options)
            assert as_lists(found) == ranked(scorer, matrix, k, limit)
        monkeypatch.setattr(job, "TILE_TARGETS", 300)


@pytest.mark.parametrize("scorer", PEERS)
def test_one_set_leaves_out_each_string_itself(device, scorer):
    a, cutoff = names(90, 5, 4), CUTOFFS[scorer]
    for k, limit in [(2, None), (2, cutoff), (500, cutoff), (None, cutoff)]:
        found = edits.nearest(a, k=k, scorer=scorer, cutoff=limit, device=device)
        assert as_lists(found) == ranked(scorer, expected(scorer, a, a), k, limit, itself=True)


@pytest.mark.parametrize("scorer", PEERS)
def test_company_names(device, data, scorer):
    every = gzip.decompress((data / "sparse/company_names.txt.gz").read_bytes()).decode()
    b = every.splitlines()[:: 1 if device == "gpu" else 10]
    a = [" ".join(name.upper().split()[::-1]) for name in b[7::200]]
    found = edits.nearest(a, b, k=5, scorer=scorer, processor="default", device=device)
    matrix = expected(scorer, a, b, processor=utils.default_process, workers=-1)
    assert as_lists(found) == ranked(scorer, matrix, 5)


def test_a_score_reaches_a_cutoff_that_equals_it(device):
    for scorer, pair, cutoff in [
        ("jaro_winkler", ("abcdefghij", "xbcdefghiy"), 13 / 15),
        ("ratio", ("abcde", "abcdx"), 80),
    ]:
        for k in (1, None):
            _, indices = edits.nearest(*pair, k=k, scorer=scorer, cutoff=cutoff, device=device)
            assert indices[0].tolist() == [0]


def test_no_strings_to_choose_from():
    assert as_lists(edits.nearest(["a"], [], k=None, cutoff=1)) == ([[]], [[]])
    assert as_lists(edits.nearest(["a"], cutoff=1)) == ([[]], [[]])
    assert edits.nearest([], ["a"], cutoff=1) == ([], [])


def test_the_default_processor():
    for text in [" Müller_&_Söhne, A.G. ", "ΟΔΟΣ İstanbul ½", "東京\u3000電力(株)", "ǅ\x1fß ﬁ", ""]:
        assert letters_and_digits(text) == utils.default_process(text)
    assert edits.cdist("CAFE\u0301!", "café", processor="default").tolist() == [[0]]
    with pytest.warns(InputWarning, match=r"b: the processor leaves nothing of '\*\*'"):
        edits.cdist("a", ["**", "", "a"], processor="default")


def test_a_function_as_the_processor():
    found = edits.cdist("Acme Inc", "Acme Ltd", scorer="ratio", processor=lambda it: it[:4])
    assert found.tolist() == [[100]]


def test_bad_choices():
    for options, message in [
        ({"scorer": "WRatio"}, "choose from levenshtein, ratio"),
        ({"scorer": fuzz.ratio}, "choose from levenshtein, ratio"),
        ({"processor": True}, "unknown processor"),
        ({"processor": str.split}, "and not a string"),
        ({"k": None}, "needs cutoff"),
        ({"scorer": "jaro_winkler", "cutoff": 90}, "from 0 to 1, not 90"),
        ({"cutoff": float("nan")}, "not nan"),
    ]:
        with pytest.raises(InputError, match=message):
            edits.nearest("a", "b", **options)
    with pytest.raises(InputError, match="the limit is 100,000"):
        edits.cdist("a" * 100_001, scorer="ratio")
    with pytest.warns(InputWarning, match="runs from 0 to 100"):
        edits.nearest("a", "b", scorer="ratio", cutoff=0.8)
