"""Which column holds what, and which rows belong together."""

import json
import logging

import pandas as pd
import pytest

from pairmill import InputError, InputWarning, edits

pytestmark = pytest.mark.filterwarnings("error::pairmill.InputWarning")

IDS, SAID, HEARD = ["a1", "a2"], ["the cat sat down", "good day"], ["the cap sat", "good day"]
RIGHT = (2, 6, 2)
SAVERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "parquet": lambda frame, path: frame.to_parquet(path),
}


def summary(*sides, **options):
    result = edits.wer(*sides, **options)
    return result.errors, result.reference_length, result.utterances


@pytest.fixture(params=[*SAVERS, "frame"])
def table(request, tmp_path):
    """Makes a table of each kind, since one rule serves them all."""

    def make(**columns):
        frame = pd.DataFrame(columns)
        if request.param == "frame":
            return frame
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.{request.param}"
        SAVERS[request.param](frame, path)
        return path

    return make


@pytest.mark.parametrize(
    ("said", "heard"),
    [("target", "prediction"), ("text", "predicted"), ("sentence", "pred_str"), ("Ref", "HYP")],
)
def test_one_table_with_both_sides(table, said, heard):
    both = table(**{heard: HEARD, "id": IDS, said: SAID})
    assert summary(both) == summary(both, both) == RIGHT
    assert summary(table(id=IDS, text=SAID), both) == RIGHT


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"spoken": SAID, "prediction": HEARD}, "against itself.*'spoken'.*--reference-column"),
        ({"text": SAID, "whisper": HEARD}, "'whisper'.*--hypothesis-column"),
        ({"text": SAID, "pred_text_small": HEARD}, "'pred_text_small'.*--hypothesis-column"),
        ({"ref": SAID, "hyp": HEARD, "prediction": SAID}, "more than one.*'hyp', 'prediction'"),
        ({"text": HEARD, "target": SAID, "hyp": HEARD}, "'text', 'target' with --reference-column"),
    ],
)
def test_an_unclear_table_is_refused_until_its_columns_are_named(table, columns, message):
    both = table(id=IDS, **columns)
    with pytest.raises(InputError, match=message):
        edits.wer(both)
    said, heard = (next(key for key in columns if columns[key] is it) for it in (SAID, HEARD))
    assert summary(both, reference_column=said, hypothesis_column=heard) == RIGHT


@pytest.mark.parametrize(
    ("name", "copy"), [("whisper", SAID), ("pred_text_small", [text.upper() for text in SAID])]
)
def test_a_copy_of_the_reference_is_not_taken_for_the_hypothesis(table, name, copy):
    reference, output = table(id=IDS, text=SAID), table(id=IDS, text=copy, **{name: HEARD})
    with pytest.raises(InputError, match=f"'{name}'.*--hypothesis-column"):
        edits.wer(reference, output)
    assert summary(reference, output, hypothesis_column=name) == RIGHT


def test_other_columns_do_not_get_in_the_way(table):
    spare = {"pred_score": [0.5, 0.25], "speaker": ["ann", "bo"], "offset_ms": [1, 2]}
    reference = table(id=IDS, text=SAID, transcript=SAID)
    assert summary(reference, table(id=IDS, text=HEARD, **spare)) == RIGHT
    assert summary(reference, table(id=IDS, text=SAID, **spare)) == (0, 6, 2)
    common_voice = table(client_id=["c", "c"], path=IDS, sentence_id=["s", "t"], sentence=SAID)
    assert summary(common_voice, table(path=IDS[::-1], text=HEARD[::-1])) == RIGHT


def test_ids_of_an_unknown_name_are_not_paired_by_position(table):
    reference = table(take=IDS, text=SAID)
    assert summary(reference, table(take=IDS, text=HEARD)) == summary(reference, HEARD) == RIGHT
    for name in ("take", "source"):
        with pytest.raises(InputError, match=r"'take' in different orders.*--id-column"):
            edits.wer(reference, table(**{name: IDS[::-1], "text": HEARD[::-1]}))
    for name in ("take", "id"):
        reordered = table(**{name: IDS[::-1], "text": HEARD[::-1]})
        assert summary(reference, reordered, id_column="take") == RIGHT
    with pytest.raises(InputError, match="has none; name their column with --id-column"):
        edits.wer(reference, reordered)


def test_a_named_column_must_exist(table):
    both = table(id=IDS, ref=SAID, hyp=HEARD)
    for option in ("id_column", "reference_column", "hypothesis_column"):
        with pytest.raises(InputError, match=r"'typo'.*choose from 'id'"):
            edits.wer(both, **{option: "typo"})
    with pytest.raises(InputError, match="hypothesis is no table"):
        edits.wer(both, HEARD, hypothesis_column="hyp")


def test_the_columns_in_use_are_named(files, caplog):
    with caplog.at_level(logging.INFO, "pairmill"):
        edits.wer(*files("id,target,prediction\nu1,a,b\n"))
    assert "reference: column 'target' of" in caplog.text
    assert "ref.txt, with ids in 'id'" in caplog.text


def test_columns_without_a_header_go_by_number(files):
    lj_speech = 'LJ001-0001|"Dr. No, 1st|"doctor no, first\nLJ001-0002|2 of them|two of them\n'
    paths = files(lj_speech, 'LJ001-0002|two of\nLJ001-0001|"doctor no, first\n', suffix=".csv")
    with pytest.raises(InputError, match=r"'1', '2', '3' with --reference-column"):
        edits.wer(*paths)
    assert summary(*paths, reference_column="3") == (1, 6, 2)
    assert summary(*files("a b\ta\nc\tc\n"), reference_column="1", hypothesis_column="2") == (
        1,
        3,
        2,
    )


def test_a_header_of_unknown_names_is_not_scored(files):
    paths = files(*(f"take,words\na1,{one}\na2,{two}\n" for one, two in (SAID, HEARD)))
    with pytest.raises(InputError, match="line 1 looks like a header"):
        edits.wer(*paths)
    names = {"id_column": "take", "reference_column": "words", "hypothesis_column": "words"}
    assert summary(*paths, **names) == RIGHT


def test_a_single_column_keeps_its_blank_rows(files):
    paths = files('text\n"a, b"\n\nc\n', 'prediction\n"a, b"\nc\n""\n\n', suffix=".csv")
    assert summary(*paths) == (2, 3, 3)


def test_quotes_of_csv_are_no_words(files):
    assert summary(*files('a1, "a, b"\na2, c\n', 'a1,"a, b"\na2,x\n', suffix=".csv")) == (1, 3, 2)
    assert summary(*files('"so, yes"\nno\n', "so, yes\nso\n", suffix=".csv")) == (1, 3, 2)


def test_a_key_that_the_first_record_lacks_is_not_passed_over(files):
    rows = [{"id": 1, "text": "a b"}, {"id": 2, "text": "c d", "pred_text": "c"}]
    with pytest.raises(InputError, match='line 1: "pred_text" is not a string, or is missing'):
        edits.wer(*files("1 a b\n2 c d\n", "\n".join(map(json.dumps, rows))))


def test_a_manifests_weak_ids_count_only_if_distinct(files):
    row = json.dumps({"name": "ann", "audio": {"rate": 8000}, "text": "a b", "pred_text": "a"})
    assert summary(*files(f"{row}\n{row}\n")) == (2, 4, 2)


def test_numbers_in_ids_pair_however_they_are_spelled(files):
    def manifest(offsets, texts):
        rows = zip(offsets, texts, strict=True)
        return "\n".join(json.dumps({"id": "a", "offset": at, "text": it}) for at, it in rows)

    assert summary(*files(manifest([0, 5], SAID), manifest([5.0, "0.0"], HEARD[::-1]))) == RIGHT
    [path] = files("007 the cat sat down\n10 good day\n")
    assert summary(path, {10.0: HEARD[1], 7: HEARD[0]}) == RIGHT
    with pytest.raises(InputError, match="ids missing"):
        edits.wer({"1.1": "a", "1.10": "b"}, {"1.100": "a", "01.1": "b"})


def test_the_case_of_ids_counts_until_that_of_words_does_not(files):
    paths = files("A B (S1-U1)\nC (S1-U2)\n", "c (s1-u2)\na (s1-u1)\n")
    assert summary(*paths, lowercase=True) == (1, 3, 2)
    with pytest.raises(InputError, match="--lowercase ignores the case of ids"):
        edits.wer(*paths)
    assert summary({"u": "a", "U": "b"}, {"U": "b", "u": "a"}, lowercase=True) == (0, 2, 2)


def test_frames_indexed_in_two_orders_get_a_warning():
    frame = pd.DataFrame({"text": SAID})
    with pytest.warns(InputWarning, match="pair by position"):
        edits.wer(frame, frame[::-1])


def test_a_name_that_two_columns_share_chooses_neither(files):
    (table,) = files("id,ref,hyp,hyp\nu1,the cat,the cat,a dog\n", suffix=".csv")
    with pytest.raises(InputError, match="columns 3 and 4 are named 'hyp'"):
        edits.wer(table, hypothesis_column="hyp")
    assert edits.wer(table, hypothesis_column="4").errors == 2


@pytest.mark.parametrize(
    "beside",
    [
        {"asr_model": "conformer"},
        {"pred_lang": ["en", "de"]},
        {"decoder": "beam search"},
        {"predicted": [1, 0]},
        {"pred": [0.25, 0.5]},
    ],
)
def test_notes_on_a_system_are_not_its_transcripts(table, beside):
    assert summary(table(id=IDS, text=SAID), table(id=IDS, text=HEARD, **beside)) == RIGHT


def test_a_system_may_be_perfect_and_have_a_name(table):
    perfect = table(id=IDS, text=SAID, model="Whisper large")
    assert summary(table(id=IDS, text=SAID), perfect) == (0, 6, 2)


def test_digits_beside_a_copy_of_the_reference_are_not_passed_over(table):
    said = ["one", "two"]
    with pytest.raises(InputError, match=r"repeats the reference.*'predicted'"):
        summary(table(id=IDS, text=said), table(id=IDS, text=said, predicted=["1", "2"]))


@pytest.mark.parametrize("key", ["reference", "ref", "target", "transcript", "prediction"])
def test_nemos_own_keys_come_first(files, key):
    rows = (
        json.dumps({"text": said, "pred_text": heard, key: f"{said}.wav"})
        for said, heard in zip(SAID, HEARD, strict=True)
    )
    assert summary(*files("\n".join(rows))) == RIGHT


def test_a_recordings_name_pairs_rows_only_where_it_can(table):
    assert summary(table(clip=["a", "a"], reference=SAID, hypothesis=HEARD)) == RIGHT
    assert summary(table(wav=IDS, text=SAID), table(text=HEARD, speaker="x")) == RIGHT
    assert summary(table(wav=IDS, text=SAID), table(wav=IDS[::-1], text=HEARD[::-1])) == RIGHT
    with pytest.raises(InputError, match="list 'wav' in different orders"):
        summary(table(wav=IDS, text=SAID), table(sample=IDS[::-1], text=HEARD[::-1]))


def test_rows_may_be_counted_from_0_on_one_side_and_from_1_on_the_other(table):
    said, heard = table(line=[1, 2, 3, 4], text=SAID * 2), table(n=[0, 1, 2, 3], text=HEARD * 2)
    assert summary(said, heard) == (4, 12, 4)


def test_a_sentence_that_begins_with_a_columns_name_is_no_header(files):
    said = "text, call or write, me\nyes, sir\nno, sir\n"
    assert summary(*files(said, said.replace("write", "right"))) == (1, 9, 3)


def test_lists_that_their_ids_make_never_pair_by_position(files):
    (nbest,) = files("wav,text\nu-1,a\nu-2,b\n")
    with pytest.raises(InputError, match="has ids, but reference has none"):
        edits.oracle(["a", "b"], nbest)
