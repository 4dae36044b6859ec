import kaldialign
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pairmill import InputError, edits
from pairmill.workflows.edits import tokens as token_functions
from tests.edits import oracle
from tests.edits.oracle import mutated, padded

COSTS = ["kaldi", "sclite"]
INTEGER_TYPES = [f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)]
short = st.lists(st.integers(0, 3), max_size=14)
batches = st.lists(st.tuples(short, short), min_size=1, max_size=12)


def operations(xp, references, hypotheses, dtype=np.int32, **options):
    (first, m), (second, n) = padded(references, dtype), padded(hypotheses, dtype)
    counts = edits.operations(*map(xp.asarray, (first, second, m, n)), **options)
    assert isinstance(counts, xp.ndarray)
    assert counts.dtype == np.int32
    return counts.tolist()


def kaldi(reference, hypothesis):
    found = kaldialign.edit_distance(reference.tolist(), hypothesis.tolist())
    return [found["ins"], found["del"], found["sub"], len(reference)]


def test_a_tie_goes_to_gaps_as_in_kaldi(xp):
    assert operations(xp, [[0, 1]], [[1, 2]]) == [[1, 1, 0, 2]]


@pytest.mark.parametrize("costs", COSTS)
@settings(max_examples=60)
@given(pairs=batches)
def test_short_pairs_match_the_oracle(xp, costs, pairs):
    expected = [oracle.counts(*pair, costs) for pair in pairs]
    assert operations(xp, *zip(*pairs, strict=True), costs=costs) == expected


@settings(max_examples=60)
@given(
    pairs=batches,
    blank=st.sets(st.integers(0, 3), max_size=2),
    separator=st.sets(st.integers(0, 3), max_size=2),
)
def test_blanks_and_separators(xp, pairs, blank, separator):
    expected = [oracle.counts(*(oracle.units(s, blank, separator) for s in p)) for p in pairs]
    found = operations(xp, *zip(*pairs, strict=True), blank=blank, separator=separator)
    assert found == expected


@pytest.mark.parametrize("middle", [32, 64, 96, 128, 192, 256, 416, 512, 640, 800, 1024, 1536])
def test_lengths_around_multiples_of_the_word_size(xp, middle):
    rng = np.random.default_rng(middle)
    for length in (middle - 1, middle, middle + 1):
        reference = rng.integers(3, size=length)
        others = [mutated(rng, reference, 3), rng.integers(3, size=middle), reference[:5]]
        pairs = [(reference, other) for other in others] + [(reference[:0], reference)]
        assert operations(xp, *zip(*pairs, strict=True)) == [kaldi(*pair) for pair in pairs]


@pytest.mark.parametrize("length", [63, 64, 65, 128, 129, 1025])
def test_sclite_costs_across_stripes(xp, length):
    rng = np.random.default_rng(length)
    reference = rng.integers(4, size=length).tolist()
    hypothesis = mutated(rng, np.array(reference), 4, share=0.8)[:300].tolist()
    found = operations(xp, [reference], [hypothesis], costs="sclite")
    assert found == [oracle.counts(reference, hypothesis, "sclite")]


@pytest.mark.gpu
@pytest.mark.parametrize("strip", [4, 8, 13, 16, 20, 25, 32])
def test_every_shape_of_team(monkeypatch, strip):
    import cupy

    from pairmill.kernels.edits import on_card

    assert strip in on_card.STRIP_ROWS
    monkeypatch.setattr(on_card, "STRIP_ROWS", (strip,))
    # Its cache would hand back shapes of the other strips, and keep these for later tests.
    monkeypatch.setattr(on_card, "_team_shape", on_card._team_shape.__wrapped__)
    rng = np.random.default_rng(strip)
    for lanes in (1, 3, 5, 16, 17):
        references = [rng.integers(3, size=n) for n in rng.integers(strip * lanes + 1, size=40)]
        references[0] = rng.integers(3, size=strip * lanes)
        hypotheses = [mutated(rng, reference, 3) for reference in references]
        expected = list(map(kaldi, references, hypotheses))
        assert operations(cupy, references, hypotheses) == expected


@pytest.mark.parametrize("costs", COSTS)
def test_giant_sequences_and_counts(xp, costs):
    """Distinct tokens leave one best alignment, so the counts are known without an oracle."""
    length = 100_000 if xp is not np or costs == "kaldi" else 9_000
    reference = np.arange(length)
    hypothesis = np.where(reference % 5 < 2, -1, reference)  # substitutions, two in five
    hypothesis = np.concatenate([hypothesis[length // 10 :], [-2] * 7])
    found = operations(xp, [reference], [hypothesis], costs=costs)
    assert found == [[7, length // 10, length * 9 // 25, length]]


@pytest.mark.parametrize("length", [2**14 - 1, 2**14])
def test_the_fullest_cells(xp, length):
    """All matches give the highest score, and no matches the most substitutions."""
    same, other = np.zeros(length, int), np.full(length, 2)
    found = operations(xp, [same, same], [same, other], costs="kaldi" if xp is np else "sclite")
    assert found == [[0, 0, 0, length], [0, 0, length, length]]


def test_one_long_side(xp):
    long, brief = np.arange(70_000), np.array([5, -1, 69_000])
    found = operations(xp, [long], [brief]) + operations(xp, [brief], [long])
    assert found == [[0, 69_997, 1, 70_000], [69_997, 0, 1, 3]]


@pytest.mark.parametrize("dtype", INTEGER_TYPES)
def test_every_integer_type_to_its_ends(xp, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    reference = xp.asarray(np.array([[low, high, 7, high - 1]], dtype))
    hypothesis = xp.asarray(np.array([[low, high // 2, 7, high - 1]], dtype))
    lengths = xp.asarray(np.array([4], dtype))
    assert edits.operations(reference, hypothesis, lengths, lengths).tolist() == [[0, 0, 1, 4]]
    assert edits.operations(reference, hypothesis, blank=high).tolist() == [[1, 0, 0, 3]]


def test_mixed_types_compare_by_value(xp):
    def substitutions(*sides):
        return edits.operations(*(xp.asarray(np.array([v], t)) for v, t in sides)).tolist()[0][2]

    assert substitutions(([255, 1], "u1"), ([-1, 1], "i1")) == 1
    assert substitutions(([2**32 + 1, 1], "i8"), ([1, 1], "i4")) == 1
    assert substitutions(([2**62, 2**63], "u8"), ([2**62 + 1, 0], "i8")) == 2
    with pytest.raises(InputError, match="no integer type"):
        substitutions(([2**64 - 1], "u8"), ([-1], "i8"))


def test_markers_that_the_type_cannot_hold_match_nothing(xp):
    assert operations(xp, [[0, 1]], [[0, 2]], "u1", blank=[256, -1]) == [[0, 0, 1, 2]]
    assert operations(xp, [[0, 1]], [[0, 2]], "u1", separator=256) == [[0, 0, 1, 1]]


def test_words_are_compared_in_full(xp):
    """Thousands of near-equal words crowd one table; Thue-Morse words defeat polynomial hashes."""
    morse = [1 + bin(i).count("1") % 2 for i in range(2048)]
    assert operations(xp, [morse], [[3 - t for t in morse]], separator=0) == [[0, 0, 1, 1]]
    words = np.random.default_rng(0).integers(3, size=(2, 4000))
    expected = kaldialign.edit_distance(*(oracle.units(w, (), {0}) for w in words.tolist()))
    found = operations(xp, words[:1], words[1:], separator=[0])
    assert found[0][:3] == [expected["ins"], expected["del"], expected["sub"]]


def test_empty_things(xp):
    assert operations(xp, [[], [1, 2], []], [[1], [], []]) == [[1, 0, 0, 0], [0, 2, 0, 2], [0] * 4]
    assert operations(xp, [[]], [[]], blank=0, separator=1) == [[0] * 4]
    for width in (0, 5):
        nothing = xp.zeros((0, width), np.int64)
        assert edits.operations(nothing, nothing, separator=1).shape == (0, 4)


def test_a_large_batch_of_views(xp):
    tokens = np.random.default_rng(0).integers(3, size=(3000, 24))
    expected = [kaldi(a, b) for a, b in zip(tokens[::2, ::2], tokens[::-2, 3:12], strict=True)]
    tokens, lengths = xp.asarray(tokens), xp.asarray(np.tile([12, 9], (1500, 1)))
    found = edits.operations(tokens[::2, ::2], tokens[::-2, 3:], lengths[:, 0], lengths[:, 1])
    assert found.tolist() == expected


def test_lists_and_foreign_byte_order():
    assert edits.operations([[1, 2]], np.array([[2, 3]], ">i4")).tolist() == [[1, 1, 0, 2]]
    assert edits.operations([], []).shape == (0, 4)


@pytest.mark.parametrize("markers", [{}, {"blank": 3, "separator": 0}])
def test_host_arrays_in_any_tiling(device, tile_seconds, markers):
    rng = np.random.default_rng(1)
    references = [rng.integers(4, size=n) for n in [*rng.integers(90, size=60), 1100]]
    hypotheses = [mutated(rng, reference, 4) for reference in references]
    whole = operations(np, references, hypotheses, device="cpu", **markers)
    assert operations(np, references, hypotheses, device=device, **markers) == whole
    assert operations(np, references, hypotheses, device=device, memory=2**18, **markers) == whole
    tile_seconds(1e-6)
    assert operations(np, references, hypotheses, device=device, **markers) == whole


@pytest.mark.parametrize("length", [-1, 4, 2**32 + 1, -(2**40)])
def test_a_length_outside_the_array_is_refused(xp, length):
    tokens, lengths = xp.zeros((2, 3), np.int32), xp.asarray([3, length])
    with pytest.raises(InputError, match=rf"hypothesis_lengths\[1\] is {length}, outside"):
        edits.operations(tokens, tokens, None, lengths)
    with pytest.raises(InputError, match=rf"reference_lengths\[1\] is {length}, outside"):
        edits.operations(tokens, tokens, lengths, blank=1, separator=2)
    with pytest.raises(InputError, match=rf"lengths\[1\] is {length}, outside"):
        edits.collapse_repeated(tokens, lengths)
    wide = xp.zeros((2, 70_000), np.int8)
    with pytest.raises(InputError, match=r"reference_lengths\[0\] is 70001, outside"):
        edits.operations(wide, wide, xp.asarray([70_001, length]), xp.asarray([1, 1]))


def test_padding_far_past_the_longest_row(xp):
    tokens = xp.asarray(np.tile(np.arange(50_000), (2, 1)))
    found = edits.operations(tokens, tokens[:, 1:], xp.asarray([40, 0]), xp.asarray([40, 3]))
    assert found.tolist() == [[1, 1, 0, 40], [3, 0, 0, 0]]


@pytest.mark.parametrize("options", [{}, {"blank": 0, "separator": 1}])
def test_ragged_rows_count_as_padded_ones(xp, options):
    rng = np.random.default_rng(0)
    first, second = ([rng.integers(4, size=n).tolist() for n in rng.permutation(9)] for _ in "rh")
    (left, left_lengths), (right, right_lengths) = padded(first, "i8"), padded(second, "i8")
    wanted = edits.operations(left, right, left_lengths, right_lengths, **options).tolist()
    for sides in [
        (first, second),
        ([xp.asarray(row, "i4") for row in first], np.array(second, object)),
        (first, xp.asarray(right), None, xp.asarray(right_lengths)),
        ([[*row, 3] for row in first], second, left_lengths),
    ]:
        assert edits.operations(*sides, **options).tolist() == wanted


def test_other_bad_input(xp, monkeypatch):
    good = xp.zeros((2, 3), np.int32)
    for arguments, options, message in [
        ((good.astype("f4"), good), {}, "reference must hold integers, not float32"),
        ((good, good.astype(bool)), {}, "hypothesis must hold integers"),
        ((good, good[:1]), {}, "2 rows, but hypothesis 1"),
        ((good[0], good[0]), {}, r"shape \(rows, width\)"),
        ((good, good, [1]), {}, r"reference_lengths must have the shape \(2,\)"),
        ((good, good, [1.0, 2.0]), {}, "must hold integers"),
        ((good, [[1], [1, 2.5]]), {}, r"hypothesis\[1\] must hold integers"),
        ((good, [[1], [[1], [2]]]), {}, r"hypothesis\[1\] must be one row"),
        ((good, [[1], [1, 2], []]), {}, "2 rows, but hypothesis 3"),
        ((good, [[1], [1, 2]], None, [2, 2]), {}, r"hypothesis_lengths\[0\] is 2, .* width of 1"),
        ((good, good), {"blank": "-"}, "blank must hold integers"),
        ((good, good), {"costs": "nist"}, "unknown costs"),
    ]:
        with pytest.raises(InputError, match=message):
            edits.operations(*arguments, **options)
    monkeypatch.setattr(token_functions, "MAX_LENGTH", 2)
    with pytest.raises(InputError, match="row 0 has 3 tokens; the limit is 2"):
        edits.operations(good, good)


@settings(max_examples=40)
@given(
    rows=st.lists(st.lists(st.integers(0, 3), max_size=70), max_size=5),
    marked=st.sets(st.integers(0, 3), max_size=3),
)
def test_clean_up(xp, rows, marked):
    before, lengths = padded(rows, "u2")
    tokens, lengths = xp.asarray(before.copy()), xp.asarray(lengths)
    cases = [
        (edits.collapse_repeated, {}, oracle.collapse_repeated),
        (edits.remove_blank, {"blank": marked}, lambda row: oracle.units(row, marked)),
        (edits.strip_separator, {"separator": marked}, lambda r: oracle.strip_separator(r, marked)),
    ]
    for function, options, expect in cases:
        kept, kept_lengths = function(tokens, lengths, padding=65_535, **options)
        expected = list(map(expect, rows))
        assert (kept.shape, kept.dtype) == (tokens.shape, tokens.dtype)
        assert kept_lengths.tolist() == list(map(len, expected))
        assert kept.tolist() == [(row + [65_535] * 70)[: kept.shape[1]] for row in expected]
        assert tokens.tolist() == before.tolist()
        assert lengths.tolist() == list(map(len, rows))


def test_clean_up_of_a_large_transposed_batch(xp):
    tokens = xp.asarray(np.tile([[4], [4], [5]], 2000)).T
    kept, lengths = edits.collapse_repeated(tokens)
    assert (kept.tolist(), lengths.tolist()) == ([[4, 5, 0]] * 2000, [2] * 2000)
    with pytest.raises(InputError, match="padding -1 is not one value of type uint8"):
        edits.collapse_repeated(tokens.astype("u1"), padding=-1)


@pytest.mark.gpu
def test_the_cpu_can_be_asked_for_arrays_on_a_card():
    import cupy

    assert operations(cupy, [[0, 1]], [[1, 2]], device="cpu") == [[1, 1, 0, 2]]


@pytest.mark.gpu
def test_tensors_stay_on_the_callers_stream():
    torch = pytest.importorskip("torch")
    reference = torch.zeros((64, 50), dtype=torch.int64, device="cuda")
    hypothesis, lengths = reference.clone(), torch.full((64,), 50)
    edits.operations(reference, hypothesis, lengths, lengths)  # compiles
    edits.collapse_repeated(hypothesis, lengths)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)  # a kernel on any other stream would see only zeros
        hypothesis[:, :7] = 1
        counts = edits.operations(reference, hypothesis, lengths, lengths)
        _, kept = edits.collapse_repeated(hypothesis, lengths)
        assert (counts.device, counts.dtype) == (reference.device, torch.int32)
        assert counts.tolist() == [[0, 0, 7, 50]] * 64
        assert kept.tolist() == [2] * 64
    views = reference.int().T, hypothesis.to(torch.uint8).T, lengths.cuda()[:50]
    assert edits.operations(*views)[6:8].tolist() == [[14, 0, 50, 50], [14, 0, 0, 50]]
    assert edits.operations(reference[:0], hypothesis[:0], lengths.cuda()[:0]).shape == (0, 4)
    assert edits.operations(reference[3:], hypothesis[3:], separator=1)[0].tolist() == [0, 0, 1, 1]
    on_host = edits.operations(reference.cpu(), hypothesis.cpu(), device="gpu")
    assert torch.equal(on_host, counts.cpu())


def test_clean_up_on_either_device_leaves_the_result_beside_the_input(xp, device):
    given = xp.asarray([[1, 5, 5, 0, 1]])
    for asked in {"cpu", device}:
        for array in (given, np.array(given.tolist())):
            tokens, lengths = edits.collapse_repeated(array, device=asked)
            tokens, lengths = edits.remove_blank(tokens, lengths, blank=0, device=asked)
            tokens, lengths = edits.strip_separator(tokens, lengths, separator=1, device=asked)
            assert type(tokens) is type(lengths) is type(array)
            assert (tokens.tolist(), lengths.tolist()) == ([[5, 0, 0, 0, 0]], [1])
