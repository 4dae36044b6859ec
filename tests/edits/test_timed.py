"""STM and CTM, with NIST's sclite as the oracle."""

import random
import re
import shutil
import subprocess

import pytest

from pairmill import InputError, InputWarning, edits

COUNTS = ["substitutions", "deletions", "insertions"]
STM = """\
;; LABEL "O" "Overall" "Everything"
call A ann 0.0 2.0 <o,f0,female> a b
call A gap 2.0 3.0 IGNORE_TIME_SEGMENT_IN_SCORING
call A ann 4.0 6.0 c @ d
call B bo 1.0 5.0 e
"""


def counts(*sides, **options):
    return edits.wer(*sides, **options).table[COUNTS].to_numpy().tolist()


def conversations(rng):
    """Gaps, overlaps, ignored stretches, a silent channel, and words on the very boundaries."""
    stm, ctm = [], []
    for channel in (f"rec{number:02} {side}" for number in range(12) for side in "AB"):
        start = 0
        for _ in range(rng.randint(1, 8)):
            start += rng.randint(5, 30)
            words = rng.choices(["a", "B", "c", "(d)"], k=rng.randint(0, 5))
            text = "ignore_time_segment_in_scoring" if rng.random() < 0.15 else " ".join(words)
            times = f"{start / 10} {(start + rng.randint(1, 25)) / 10}"
            stm.append(f"{channel} s{len(stm)} {times} {rng.choice(['', '<o,f0> '])}{text}\n")
        for tenth in sorted(rng.sample(range(start + 40), 25)) if channel != "rec03 A" else ():
            word = rng.choice(["a", "b", "C", "d"])
            ctm.append(f"{channel.lower()} {tenth / 10} {rng.randint(0, 4) / 5} {word} 0.9\n")
    return "".join(stm), "".join(ctm)


@pytest.mark.skipif(not shutil.which("sctk"), reason="needs NIST's sctk")
@pytest.mark.parametrize("seed", range(5))
def test_each_segment_is_counted_as_sclite_counts_it(files, seed):
    stm, ctm = files(*conversations(random.Random(seed)))
    line = ["sctk", "sclite", "-r", stm, "stm", "-h", ctm, "ctm", "-o", "pra", "stdout"]
    report = subprocess.run(line, capture_output=True, text=True, check=True).stdout
    scores = re.findall(r"Scores: \(#C #S #D #I\) \d+ (\d+) (\d+) (\d+)", report)
    with pytest.warns(InputWarning, match="no words for rec03 A"):
        found = counts(stm, ctm, costs="sclite", lowercase=True)
    assert len(found) > 50
    assert found == [list(map(int, row)) for row in scores]


def test_a_word_goes_to_the_first_segment_that_ends_after_its_middle(files):
    words = [("A", 9, "late"), ("A", 0, "a"), ("A", 1.9, "b"), ("A", 3, "c"), ("B", 0, "e")]
    ctm = "".join(f"call {channel} {start} 0.4 {word}\n" for channel, start, word in words)
    assert counts(*files(STM, ctm)) == [[0, 1, 0], [1, 0, 0], [0, 0, 0]]


@pytest.mark.filterwarnings("error::pairmill.InputWarning")
def test_segments_of_the_same_times_pair_even_where_they_overlap(files):
    reference = "r 1 ann 0.0 9.0 a b c\nr 1 bo 1.0 2.0 d\nr 1 cy 1.0 2.0 e\nr 1 bo 9.0 9.5 f\n"
    hypothesis = "r 1 cy 1.00 2.00 e\nr 1 bo 1 2 x\nr 1 unknown 0 9 a b c\n"
    assert counts(*files(reference, hypothesis)) == [[0, 0, 0], [1, 0, 0], [0, 0, 0], [0, 1, 0]]
    assert edits.wer(*files(STM, STM)).reference_length == 5


def test_segments_of_other_times_are_spread_with_a_warning(files):
    with pytest.warns(InputWarning, match="cuts call A into other segments"):
        found = counts(*files(STM, "call A x 0.0 5.0 a b noise c d\ncall B x 1.0 5.0 e\n"))
    assert found == [[0, 0, 0]] * 3


def test_ctm_against_text_is_an_utterance_for_each_recording(files):
    ctm = "u1 1 0.5 0.1 b\nu1 1 0.0 0.1 a\nu2 1 0.0 0.1 x\n"
    assert counts(*files("u2 c\nu1 a b\n", ctm)) == [[1, 0, 0], [0, 0, 0]]


@pytest.mark.parametrize(
    ("reference", "hypothesis", "message"),
    [
        (STM, "call a b c d e\n", "ref.txt is STM, which pairs by time"),
        (STM, "call 1 0.0 0.1 a\n", "channels missing from .*: call 1; it has call A, call B"),
        (STM + "call B bo 6.0 soon f\n", STM, "line 6: 'soon' is not a time"),
        (STM + "call B bo\n", STM, "line 6: STM has a recording"),
        (STM + "call B bo 6.0 7.0 { um / @ }\n", STM, "line 6: STM's alternatives"),
        (STM, "call A 0.0 0.1 a\n" * 2 + "call A * * <ALT_BEGIN>\n", "line 3: CTM's alternatives"),
    ],
)
def test_what_cannot_be_counted_is_refused(files, reference, hypothesis, message):
    with pytest.raises(InputError, match=message):
        edits.wer(*files(reference, hypothesis))
