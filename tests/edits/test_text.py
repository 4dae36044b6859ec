import re
from functools import partial

import jiwer
import numpy as np
import pandas as pd
import pytest

from pairmill import InputError, InputWarning, edits
from tests.edits import oracle

COUNTS = ["insertions", "deletions", "substitutions", "reference_length"]
CLEAN = [195, 225, 1501, 52576]
PUBLISHED = [
    ("librispeech/test-clean.ref.txt", "librispeech/test-clean.b1.hyp.tsv", CLEAN),
    ("librispeech/test-clean.ref.trn", "librispeech/test-clean.b1.hyp.trn", CLEAN),
    ("librispeech/test-clean.ref.trn", "librispeech/test-clean.b1.hyp.tsv", CLEAN),
    (
        "librispeech/test-other.ref.txt",
        "librispeech/test-other.b1.hyp.tsv",
        [563, 563, 3903, 52343],
    ),
    ("mgb3/Alaa.arabic.txt", "mgb3/Ali.arabic.txt", [976, 1080, 3736, 33087]),
    ("punjabi/ref.txt", "punjabi/hyp.txt", [7, 0, 4, 2236]),
    ("earnings21/4341191.ref.txt", "earnings21/4341191.google.txt", [334, 1100, 1413, 14593]),
]


def counts(result):
    return [getattr(result, name) for name in COUNTS]


def paths(data, case):
    return [data / "edits" / name for name in PUBLISHED[case][:2]]


@pytest.mark.parametrize("case", range(len(PUBLISHED)), ids=[case[1] for case in PUBLISHED])
def test_published_counts(data, device, case):
    assert counts(edits.wer(*paths(data, case), device=device)) == PUBLISHED[case][2]


@pytest.mark.parametrize(("costs", "tool"), [("kaldi", "kaldialign"), ("sclite", "sclite")])
def test_each_utterance_of_test_other(data, device, costs, tool):
    expected = pd.read_csv(data / "edits/librispeech/test-other.b1.expected.tsv", sep="\t")
    table = edits.wer(*paths(data, 3), costs=costs, device=device).table.set_index("id")
    columns = [f"{tool}_ins", f"{tool}_del", f"{tool}_sub", "ref_len"]
    np.testing.assert_array_equal(table.loc[expected["id"], COUNTS], expected[columns])


def test_a_manifest_scores_as_its_source(data):
    manifest = edits.wer(data / "edits/librispeech/test-clean.b1.first500.nemo.jsonl").table
    whole = edits.wer(*paths(data, 0)).table.set_index("id")
    ids = manifest["id"].str.removesuffix(".flac")
    assert len(manifest) == 500
    np.testing.assert_array_equal(manifest[COUNTS], whole.loc[ids, COUNTS])


def test_the_long_call_by_characters(data, device):
    texts = [path.read_text().split(None, 1)[1] for path in paths(data, 6)]
    result = edits.cer(*paths(data, 6), device=device, memory="16MB")
    assert result.error_rate == jiwer.cer(*texts)
    assert counts(result) == counts(edits.cer(*texts, device="cpu"))


def test_the_interval_is_kaldis(data):
    low, high = edits.wer(*paths(data, 5)).interval()
    assert (100 * low, 100 * high) == pytest.approx((0.21, 0.78), abs=0.01)


def test_totals_are_sums_and_empty_sides_are_scored(device):
    result = edits.wer(["a b c", "", "d", ""], ["", "x y", "d", ""], device=device)
    assert counts(result) == [2, 3, 0, 4]
    assert (result.error_rate, result.sentence_error_rate, result.utterances) == (1.25, 0.5, 4)
    assert result.table["error_rate"].isna().tolist() == [False, True, False, True]
    assert edits.wer("", "x", device=device).error_rate is None
    assert edits.wer([], [], device=device).table.shape == (0, 7)


def test_text_is_compared_as_given_after_nfc():
    assert edits.wer("café Hello, x", "cafe\u0301 hello x").substitutions == 1
    assert edits.wer("Hello,", "hello", lowercase=True).errors == 1
    assert (
        edits.wer("«Hello» — it's", "hello its", lowercase=True, remove_punctuation=True).errors
        == 0
    )
    assert edits.cer("a — b", "a b", remove_punctuation=True).errors == 0
    assert counts(edits.wer("a\u00a0b\u3000c\u2028d\te", " a b  c d e\n")) == [0, 0, 0, 5]
    assert counts(edits.cer(" 😀 é\n", "😀e\u0301")) == [0, 1, 0, 3]


@pytest.mark.parametrize("convert", ["to_pandas", "clone", "to_arrow"])
def test_tables_and_mappings_pair_by_id(convert):
    frame = pytest.importorskip("polars").DataFrame({"id": ["u", "v"], "text": ["a b", "c"]})
    reference = getattr(frame, convert)()
    found = edits.wer(reference, {"v": "c", "u": "a"}, output="polars").table
    assert found.select("id", "deletions").rows() == [("u", 1), ("v", 0)]


def test_bad_objects(files):
    for sides, message in [
        ((["a"], ["a", "b"]), "hypothesis has 2 utterances, but reference has 1"),
        (({"u": "a"}, ["a"]), "reference has ids, but hypothesis has none"),
        (({"u": "a", "v": "b"}, {"u": "a"}), "missing from hypothesis: v"),
        ((["a"], [float("nan")]), r"hypothesis\[0\] is nan"),
        ((pd.DataFrame({"id": [1, 1], "text": ["a", "b"]}), {1: "a"}), "repeated ids: 1"),
        ((pd.DataFrame({"words": ["a"]}), ["a"]), "column named 'text'"),
        (("a",), "hypothesis is needed"),
        (("a " * 2_000_001, "a"), "2,000,001 words; the limit"),
    ]:
        with pytest.raises(InputError, match=message):
            edits.wer(*sides)
    with pytest.warns(InputWarning, match="pathlib.Path"):
        edits.wer(*map(str, files("a", "b")))


@pytest.mark.parametrize("costs", ["kaldi", "sclite"])
def test_alignments_are_the_oracles(costs):
    rng = np.random.default_rng(0)
    sides = [
        ["".join(rng.choice(list("abc"), n)) for n in rng.integers(150, size=12)] for _ in "rh"
    ]
    table = edits.cer(*sides, costs=costs).alignments()
    for id, rows in table.groupby("id"):
        assert rows["operation"].tolist() == oracle.steps(sides[0][id], sides[1][id], costs)
        assert "".join(rows["hypothesis"].dropna()) == sides[1][id]
    assert "".join(table["reference"].dropna()) == "".join(sides[0])


@pytest.mark.parametrize("costs", ["kaldi", "sclite"])
def test_a_traceback_from_checkpoints_is_the_same(costs):
    """The long pair is past the size where every border is kept; what it adds aligns by itself."""
    rng = np.random.default_rng(0)
    sides = ["".join(rng.choice(list("abc"), 400)) for _ in "rh"]
    shared = "".join(map(chr, 0x4E00 + np.arange(9000)))
    found = edits.cer(*(shared + side + shared[::-1] for side in sides), costs=costs).alignments()
    assert found["operation"].tolist()[9000:-9000] == oracle.steps(*sides, costs)


def test_confusions_come_commonest_first():
    result = edits.wer(["a b x", "a c", "d"], ["z b", "z c", "d y"], output="arrow")
    assert [tuple(row.values()) for row in result.confusions().to_pylist()] == [
        ("substitution", "a", "z", 2),
        ("deletion", "x", None, 1),
        ("insertion", None, "y", 1),
    ]
    assert len(result.confusions(top=1)) == 1
    assert len(edits.wer("", "").confusions()) == 0


def test_the_interval_agrees_with_plain_resampling():
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, 20, 200)
    errors = rng.binomial(lengths, 0.2)
    result = edits.wer(["a " * n for n in lengths], ["a " * n for n in lengths - errors])
    draws = rng.integers(200, size=(10_000, 200))
    rates = errors[draws].sum(axis=1) / lengths[draws].sum(axis=1)
    assert result.interval(confidence=0.9) == pytest.approx(np.quantile(rates, [0.05, 0.95]), 0.01)
    assert result.interval(seed=1) == result.interval(seed=1) != result.interval(seed=2)
    for bad in ({"confidence": 95}, {"samples": 1}, {"seed": -1}):
        with pytest.raises(InputError, match=next(iter(bad))):
            result.interval(**bad)
    with pytest.raises(InputError, match="every reference is empty"):
        edits.wer("", "a").interval()


def test_a_comparison_is_paired():
    """The systems differ on one utterance in 40, which a resample lacks with chance 0.363."""
    reference = dict.fromkeys(range(40), "a b c d")
    first = {i: "a b c d"[: 2 * (i % 4)] for i in reference}
    better = edits.wer(dict(reversed(reference.items())), first | {0: "a b"})
    change = edits.compare(edits.wer(reference, first), better)
    assert change.difference == -2 / 160
    assert change.probability_of_improvement == pytest.approx(1 - (39 / 40) ** 40, abs=0.02)
    assert change.low < change.difference < 0 < change.high
    assert edits.compare(better, better) == edits.Comparison(0, 0, 0, 0)
    with pytest.raises(InputError, match="only one system has the ids 1"):
        edits.compare(edits.wer(["a"], ["a"]), edits.wer(["a", "b"], ["a", "b"]))
    with pytest.raises(InputError, match="differ in length"):
        edits.compare(edits.wer("a", "a"), edits.wer("a b", "a"))


def random_lists(count=12):
    rng = np.random.default_rng(0)
    sizes = rng.integers(1, 7, count)
    lists = [[" ".join(rng.choice(list("abc"), rng.integers(6))) for _ in range(n)] for n in sizes]
    return lists, [rng.normal(size=n) - 1000 for n in sizes]


def distance(first, second):
    return sum(oracle.counts(first.split(), second.split())[:3])


def test_the_oracle_takes_the_first_best(device):
    lists, _ = random_lists()
    errors = [[distance("a b c", text) for text in entries] for entries in lists]
    result = edits.oracle(["a b c"] * len(lists), lists, device=device)
    assert result.table["choice"].tolist() == list(map(np.argmin, errors))
    assert result.errors == sum(map(min, errors)) == result.confusions()["count"].sum()


@pytest.mark.parametrize("seconds", [1, 1e-9])
def test_minimum_bayes_risk(device, tile_seconds, seconds):
    tile_seconds(seconds)
    lists, scores = random_lists()
    weighted, even = (
        edits.mbr(lists, scores, scale=2, device=device),
        edits.mbr(lists, device=device),
    )
    for i, entries in enumerate(lists):
        matrix = np.array([[distance(a, b) for a in entries] for b in entries])
        weights = np.exp(2 * (scores[i] + 1000))
        risks = matrix @ weights / weights.sum()
        assert weighted["risk"][i] == pytest.approx(risks.min())
        assert weighted["text"][i] == entries[risks.argmin()]
        assert even["choice"][i] == matrix.sum(axis=1).argmin()


def test_bad_lists():
    assert len(edits.mbr([])) == edits.oracle([], []).utterances == 0
    for arguments, message in [
        (([[]],), "0 hypotheses"),
        ((["a b"],), "is a string, not a list"),
        (([["a", 1]],), r"nbest\[0\]\[1\] is 1"),
        (([["a", "b"]], [[0.0]]), "1 scores for 2 hypotheses"),
        (([["a"]], [[float("nan")]]), "must not be NaN"),
        (([["a"]], [["high"]]), "not a number"),
        (({"u": ["a"]}, {"v": [0]}), "only one of nbest and scores has u, v"),
    ]:
        with pytest.raises(InputError, match=message):
            edits.mbr(*arguments)


def test_a_cluster_and_a_run_directory_change_nothing(client, tile_seconds, tmp_path):
    lists, scores = random_lists()
    a, b = [entries[0] for entries in lists], [entries[-1] for entries in lists]
    calls = {
        "wer": lambda **options: edits.wer(a, b, costs="sclite", **options).table[COUNTS],
        "mbr": lambda **options: edits.mbr(lists, scores, **options)[["choice", "risk"]],
        "cdist": lambda **options: edits.cdist(a, b, **options),
        "nearest": lambda **options: edits.nearest(a, b, k=3, **options),
    }
    alone = {name: call(device="cpu") for name, call in calls.items()}
    tile_seconds(2e-9)
    for name, call in calls.items():
        for _ in ("first", "resumed"):
            found = call(device="cpu", client=client, run_dir=tmp_path / name)
            np.testing.assert_array_equal(found, alone[name])


@pytest.mark.parametrize(("id", "text"), [("ID", "text"), ("Utt ID", "Transcript")])
def test_a_tables_columns_are_found_as_in_a_file(id, text):
    reference = pd.DataFrame({id: ["u", "v"], text: ["a b", "c"]})
    hypothesis = pd.DataFrame({text: ["c", "a"], id: ["v", "u"]})
    assert edits.wer(reference, hypothesis).errors == 1
    assert edits.wer(reference.set_index(id), hypothesis.set_index(id)).errors == 1
    both = pd.DataFrame({"audio": [{"rate": 8000}], "hyp": ["a"], "ref": ["a b"]})
    assert edits.wer(both, both).deletions == 1


def test_columns_indexed_in_two_orders_get_a_warning():
    column = pd.Series({"u": "a", "v": "b"})
    with pytest.warns(UserWarning, match="pair by position"):
        assert edits.wer(column, column[::-1]).errors == 2


@pytest.mark.parametrize(
    ("reference", "hypothesis", "message"),
    [
        ("THE CAT SAT", "the cat sad", "only in letter case"),
        ("a b", "nan", r"a missing hypothesis is scored as a word in 0 \(nan\)"),
        ("a b", "<|en|><|0.00|> a b", "Whisper's special tokens"),
        ("a b", "[' a b']", "quotes of a list"),
        ("a b", "<s> a b </s>", "a decoder's marks"),
        ("a cat", "▁a ▁c at", "subword pieces"),
    ],
)
@pytest.mark.parametrize("rate", [edits.wer, edits.cer, lambda r, h: edits.oracle([r], [[h]])])
def test_a_score_that_is_surely_not_meant_gets_a_warning(rate, reference, hypothesis, message):
    with pytest.warns(InputWarning, match=message):
        rate(reference, hypothesis)


def test_words_of_a_script_without_spaces_get_a_warning():
    with pytest.warns(InputWarning, match="--cer scores characters"):
        edits.wer("今天天气很好。", "今天天气很差")


def test_a_normalizer_silences_only_the_markup_that_it_mends():
    with pytest.warns(InputWarning) as caught:
        edits.wer(["a", "b"], ["<|en|>a", "['b']"], normalizer=partial(re.sub, r"[<[].*[]>]", ""))
    assert ["quotes of a list" in str(warning.message) for warning in caught] == [True]


@pytest.mark.filterwarnings("error::pairmill.InputWarning")
def test_a_poor_score_alone_gets_none():
    assert edits.wer("▁a ▁c at", "▁a ▁c ap").errors == 1
    assert edits.wer("今天 天气很好", "今天 天气很差").errors == 1
    assert edits.wer(["The cat sat", "none left"], ["the dog ran", "None"]).errors == 5


def test_a_bootstrap_over_one_utterance_gets_a_warning():
    result = edits.wer("a b", "a")
    for resample in (result.interval, lambda: edits.compare(result, result)):
        with pytest.warns(InputWarning, match="over one utterance"):
            resample()
