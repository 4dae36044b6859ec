"""Normalizers, speakers and sums, from Python."""

import pickle
import sys
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from pairmill import InputError, edits
from pairmill.workflows.edits import text


def corpus(size):
    rng = np.random.default_rng(0)
    words = [f"w{number}" for number in range(30)]
    said = [rng.choice(words, rng.integers(8)).tolist() for _ in range(size)]
    heard = [
        [word for word in row if rng.random() < 0.8] + words[: rng.integers(2)] for row in said
    ]
    return list(map(" ".join, said)), list(map(" ".join, heard))


def test_a_normalizer_sees_both_sides_before_the_other_options():
    options = {"normalizer": lambda it: it.replace("[NOISE]", ""), "lowercase": True}
    result = edits.wer("A [NOISE] b", "[NOISE] a c", **options)
    assert (result.errors, result.reference_length) == (1, 2)
    assert pickle.loads(pickle.dumps(result)) == result
    assert edits.oracle(["a"], [["b", "[NOISE] A"]], **options).errors == 0
    assert edits.mbr([["b", "[NOISE] A", "a"]], **options)["choice"][0] == 1


def test_bad_normalizers(monkeypatch):
    with pytest.raises(InputError, match=r"made \['a'\] of 'a', and not a string"):
        edits.wer("a", "a", normalizer=str.split)
    with pytest.raises(InputError, match="unknown normalizer 'french'; choose from basic, english"):
        edits.wer("a", "a", normalizer="french")
    text._whispers.cache_clear()
    monkeypatch.setitem(sys.modules, "whisper_normalizer.basic", None)
    with pytest.raises(InputError, match=r"needs pairmill\[whisper\]"):
        edits.wer("a", "a", normalizer="basic")


def test_spaces_of_any_kind_can_be_ignored():
    assert edits.cer("今天\u3000天气 好", "今 天天气好").errors == 3
    assert edits.cer("今天\u3000天气 好", "今 天天气好", ignore_spaces=True).errors == 0


def test_resampling_speakers_is_resampling_their_sums():
    """Each utterance only loses words, so a speaker's can be joined into one."""
    rng = np.random.default_rng(0)
    speakers, lengths = rng.integers(12, size=200), rng.integers(1, 9, 200)
    kept = [rng.binomial(lengths, share) for share in (0.4 + speakers / 20, 0.7)]

    def score(said, heard, **options):
        return edits.wer(["a " * n for n in said], ["a " * n for n in heard], **options)

    def summed(counts):
        return np.bincount(speakers, counts).astype(int)

    first, second = score(lengths, kept[0], speakers=speakers), score(lengths, kept[1])
    whole = [score(summed(lengths), summed(counts)) for counts in kept]
    assert first.interval() == whole[0].interval() != score(lengths, kept[0]).interval()
    assert edits.compare(first, second) == edits.compare(*whole)
    assert edits.compare(second, first) == edits.compare(*whole[::-1])
    table = first.by_speaker().astype({"speaker": int}).sort_values("speaker")
    assert table["errors"].tolist() == whole[0].table["errors"].tolist()
    with pytest.raises(InputError, match="different speakers"):
        edits.compare(first, score(lengths, kept[1], speakers=speakers // 2))


def test_speakers_widen_the_interval_of_test_other(data):
    sides = [data / f"edits/librispeech/test-other.{name}" for name in ("ref.txt", "b1.hyp.tsv")]
    result = edits.wer(*sides, speakers=r"^\d+")
    assert len(result.by_speaker()) == 33
    assert result.interval() == pytest.approx((0.078, 0.114), abs=5e-4)
    assert edits.wer(*sides).interval() == pytest.approx((0.092, 0.100), abs=5e-4)


def test_speakers_from_objects_and_from_stm(files):
    frame = pd.DataFrame({"id": [1, 2], "ref": ["a", "b"], "hyp": ["a", ""], "who": ["x", "y"]})
    for given in ("who", {2: "y", 1: "x"}, frame["who"]):
        assert edits.wer(frame, speakers=given).table["speaker"].tolist() == ["x", "y"]
    stm = files(*["r A ann 0.0 1.0 a\nr A bo 1.0 2.0 b\n"] * 2)
    assert edits.wer(*stm, speakers="speaker").by_speaker()["speaker"].tolist() == ["ann", "bo"]
    for given, message in [(["x"], "1 speakers for 2"), (["x", np.nan], "no speaker for 2")]:
        with pytest.raises(InputError, match=message):
            edits.wer(frame, speakers=given)
    with pytest.raises(InputError, match="without speakers"):
        edits.wer(frame).by_speaker()


@pytest.mark.parametrize("rate", [edits.wer, edits.cer])
def test_batches_add_up_to_the_whole(rate):
    sides = *corpus(100), [f"s{number % 7}" for number in range(100)]
    cuts = [0, 0, *range(3, 100, 4), 100, 100]
    batches = [
        rate(sides[0][a:b], sides[1][a:b], speakers=sides[2][a:b]) for a, b in pairwise(cuts)
    ]
    whole = rate(*sides[:2], speakers=sides[2])
    for total in (sum(batches), sum(batches[:5]) + sum(batches[5:])):
        total = pickle.loads(pickle.dumps(total))
        assert total == whole
        assert total.table.equals(whole.table)
        for method in ("alignments", "confusions", "by_speaker"):
            assert getattr(total, method)().equals(getattr(whole, method)())
        assert total.interval() == whole.interval()
        assert edits.compare(total, whole) == edits.Comparison(0, 0, 0, 0)


def test_a_long_loop_holds_few_parts():
    assert len(sum([edits.wer("a b", "a")] * 1000)._later) < 10


def test_sums_keep_their_ids_even_if_they_repeat():
    one, other = edits.wer({"u": "a"}, {"u": "b"}), edits.wer({"v": "a"}, {}, missing="empty")
    total = one + other + one
    assert (total.table["id"].tolist(), total.missing_hypotheses) == (["u", "v", "u"], 1)
    assert edits.compare(total, total).difference == 0
    with pytest.raises(InputError, match="ids repeat"):
        edits.compare(total, one + one + other)


def test_unlike_rates_do_not_add_up():
    result = edits.wer("a", "b")
    for other in (
        edits.cer("a", "b"),
        edits.wer("a", "b", costs="sclite"),
        edits.wer("a", "b", speakers=["x"]),
    ):
        with pytest.raises(InputError, match="do not add up"):
            result + other
    with pytest.raises(TypeError):
        result + 1
