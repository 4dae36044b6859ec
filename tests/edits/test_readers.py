import gzip
import json
import random
import warnings

import pytest

from pairmill import InputError, InputWarning, edits

REFERENCE = "u1 the café is open\nu2 yes\nu3 a b\n"
HYPOTHESIS = [("u3", "b c"), ("u1", "the cafe is"), ("u2", "")]
EXPECTED = (1, 3, 1, 7, 3)


def summary(result):
    counts = result.insertions, result.deletions, result.substitutions
    return (*counts, result.reference_length, result.utterances)


def spelled(template):
    return "".join(template.format(id=id, text=text) + "\n" for id, text in HYPOTHESIS)


SPELLINGS = {
    "kaldi": spelled("{id} {text}"),
    "spacious": "\n# decoded today\n" + spelled("  {id}   {text} \n"),
    "headed": "utt_id Text\n" + spelled("{id} {text}"),
    "no last newline": spelled("{id} {text}").strip(),
    "joined": spelled("\ufeff{id} {text}"),
    "tsv": spelled("{id}\t{text}"),
    "tsv with spare columns": spelled("{id}\t{text}\t\t") + "\t\t\t\n",
    "quoted tsv": spelled('"{id}"\t"{text}"'),
    "titled tsv": "Results\n\nUtt ID\tTranscript\n" + spelled("{id}\t{text}"),
    "wide tsv": "score\thyp\tid\n" + spelled("0.5\t{text}\t{id}"),
    "csv": spelled("{id},{text}"),
    "csv with header": "ID;Text\n" + spelled('{id};"{text}"') + ";\n",
    "deepspeech": "wav_filename,wav_filesize,transcript\n" + spelled("{id},4096,{text}"),
    "two joined csvs": spelled("id,text\n{id},{text}"),
    "pipes": spelled("{id}|{text}"),
    "spaced pipes": spelled("{id} | {text}"),
    "colons": spelled("{id} : {text}"),
    "ruled": "-----\n" + spelled("{id} {text}") + "=====\n",
    "markdown": "| id | text |\n|:---|---|\n" + spelled("| {id} | {text} |"),
    "fenced": "```csv\n" + spelled("{id},{text}") + "```\n\n",
    "excel": "sep=;\n" + spelled("{id};{text}"),
    "trn": ";; a comment\n" + spelled("{text} ({id})"),
    "nemo": spelled('{{"audio_filepath": "{id}", "text": "wrong", "pred_text": "{text}"}}'),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same(files, spelling):
    assert summary(edits.wer(*files(REFERENCE, SPELLINGS[spelling]))) == EXPECTED


@pytest.mark.filterwarnings("error::pairmill.InputWarning")
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_encodings_and_line_ends(files, encoding, newline):
    saved = gzip.compress(REFERENCE.replace("\n", newline).encode(encoding))
    assert edits.wer(*files(saved, REFERENCE)).errors == 0


@pytest.mark.parametrize("packed", [bytes, gzip.compress])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_windows_1252_is_read_and_named_as_a_guess(files, packed, newline):
    saved = packed(REFERENCE.replace("\n", newline).encode("cp1252"))
    with pytest.warns(InputWarning, match="ref.txt, line 1: not UTF-8, .* Windows-1252"):
        assert edits.wer(*files(saved, REFERENCE)).errors == 0


@pytest.mark.parametrize("second", ["u2 да".encode("cp1251"), "u2 да".encode()[:-1]])
def test_another_encoding_or_half_a_character_is_not_scored_in_silence(files, second):
    with pytest.warns(InputWarning, match="hyp.txt, line 2: not UTF-8"):
        edits.wer(*files("u1 a\nu2 да", b"u1 a\n" + second))


@pytest.mark.parametrize(
    ("reference", "hypothesis", "expected"),
    [
        ("hello world\ngood day\n", "hello word\ngood day", (0, 0, 1, 4, 2)),
        ("the cat\n\nthe dog\n\n\n", "a cat\nx\n\n", (1, 2, 1, 4, 3)),
        ("so (laughter)\nno (laughter)\n", "so\nno (laughter)\n", (0, 1, 0, 4, 2)),
        ("u1 so (laughter)\nu2 no (cough)\n", "u1 so\nu2 no (cough)\n", (0, 1, 0, 4, 2)),
        ("第1句\n第2句\n", "第1句\n第3句\n", (0, 0, 1, 2, 2)),
        ("well, yes\nno, then\n", "well, yes\nno then\n", (0, 0, 1, 4, 2)),
        ("spk-a a b\nspk-b c\n", "spk-a a\nspk-b c\n", (0, 1, 0, 3, 2)),
        ("uttA a b\nuttB c\n", "uttA a\nuttB c\n", (0, 1, 0, 3, 2)),
        ("well-known a\nutter b\n", "well-known\nutter b\n", (0, 1, 0, 4, 2)),
        ("said text\n", "said\n", (0, 1, 0, 2, 1)),
        ("alice a b\nbob c\n", "bob c\nalice a\n", (0, 1, 0, 3, 2)),
        ("my café.wav\ta b\n", "my cafe\u0301.wav\ta\n", (0, 1, 0, 2, 1)),
        ("u1 a\tb\u2028c\x85d\n", "u1 a b c d\n", (0, 0, 0, 4, 1)),
        ("a b (one)\nc (two)\n", "c (two)\n(one)\n", (0, 2, 0, 3, 2)),
        ("# one (u1)\n", "one (u1)\n", (0, 1, 0, 2, 1)),
        ("\n```\na b\n\nc\n```\n", "a\n\nc\n", (0, 1, 0, 3, 3)),
        ("1,yes a\n2,no\n", "1,yes\n2,so\n", (0, 1, 1, 3, 2)),
        ("1,000 men\n2,000 men\n", "1,000 men\n2,000 hens\n", (0, 0, 1, 2, 2)),
        ("my clip.wav,a b\n", "my clip.wav,a\n", (0, 1, 0, 2, 1)),
        ("s1|u1 a b\ns1|u2 c\n", "s1|u1 a\ns1|u2 c\n", (0, 1, 0, 3, 2)),
        ("u1 | a b | c |\n", "u1 | a | c |\n", (0, 1, 0, 6, 1)),
        ("u1 5 6 7 8 9\n", "u1 5 6 7 8\n", (0, 1, 0, 5, 1)),
        ("[noise] a\n<unk> b\n", "[noise]\n<unk> b\n", (0, 1, 0, 4, 2)),
        ('u1\t"a b"\n', "u1\ta b\n", (0, 0, 2, 2, 1)),
    ],
)
@pytest.mark.filterwarnings("ignore:.*first words are read as ids")
def test_detection(files, reference, hypothesis, expected):
    assert summary(edits.wer(*files(reference, hypothesis))) == expected


def test_a_format_overrides_detection(files):
    assert edits.wer(*files("1 a\n", "2 a\n"), format="lines").reference_length == 2
    assert edits.wer(*files("x a\n", "x a\n"), format="kaldi").reference_length == 1
    assert edits.wer(*files("a (x)\n", "a (x)\n"), format="trn").reference_length == 1


def test_first_words_that_may_be_ids(files):
    lines = [f"{first}{second} a b\n" for first in "abcdefgh" for second in "abcdefgh"]
    assert edits.wer(*files(*["".join(lines)] * 2)).reference_length == 2 * 64
    with pytest.warns(UserWarning, match="--format kaldi"):
        assert edits.wer(*files(*["".join(lines[:8])] * 2)).reference_length == 3 * 8


def test_a_few_first_words_in_another_order_may_be_text(files):
    paths = files("the cat sat\na dog ran\n", "a cat sat\nthe dog ran\n")
    with pytest.warns(UserWarning, match="read as ids; if they are text, use --format lines"):
        assert edits.wer(*paths).reference_length == 4
    assert summary(edits.wer(*paths, format="lines")) == (0, 0, 2, 6, 2)


def test_text_may_begin_with_the_letters_that_parquet_does(files):
    assert summary(edits.wer(*files("PAR1 a b\nPAR2 c\n", "PAR1 a\nPAR2 c\n"))) == (0, 1, 0, 3, 2)


def test_a_title_without_a_header_is_pointed_out(files):
    with pytest.warns(UserWarning, match="line 1: 'Results' is read as an id"):
        edits.wer(*files(*["Results for dev\n" + REFERENCE] * 2))


def test_a_file_beside_objects(files):
    assert summary(edits.wer(*files(REFERENCE), dict(HYPOTHESIS))) == EXPECTED
    with pytest.warns(InputWarning, match="seems to have ids, but the other side has none"):
        assert edits.wer(*files("1 a\n"), ["1 b"]).reference_length == 2
    with pytest.raises(InputError, match="has ids, but hypothesis has none"):
        edits.wer(*files(SPELLINGS["nemo"]), ["a", "b", "c"])


def test_one_file_with_both_sides(files):
    rows = [
        {"audio_filepath": "a.wav", "offset": t, "text": "a b", "pred_text": "a"} for t in (0, 5)
    ]
    result = edits.wer(*files("\n".join(map(json.dumps, rows))))
    assert result.table["id"].tolist() == ["a.wav", "a.wav@5"]
    assert summary(result) == (0, 2, 0, 4, 2)
    assert summary(edits.wer(*files('id,hyp,ref\nu,a,"a, b"\n'))) == (0, 1, 1, 2, 1)
    without_ids = edits.wer(*files("Hypothesis\tReference\na\ta b\n\tc\n")).table
    assert without_ids[["id", "deletions"]].to_numpy().tolist() == [["2", 1], ["3", 1]]


def test_missing_hypotheses_can_be_scored_as_empty(files):
    result = edits.wer(*files(REFERENCE, "u2 yes\n"), missing="empty")
    assert (result.deletions, result.missing_hypotheses) == (6, 2)
    assert edits.wer(*files(REFERENCE, ""), missing="empty").deletions == 7
    with pytest.raises(InputError, match=r"missing from .*ref.txt: u9"):
        edits.wer(*files(REFERENCE, "u9 yes\n"), missing="empty")


def test_plain_lines_past_the_last_hypothesis_can_be_scored_as_empty(files):
    result = edits.wer(*files("a b\nc d\ne\n\n", "a b\n"), missing="empty")
    assert (*summary(result), result.missing_hypotheses) == (0, 3, 0, 5, 3, 2)
    assert edits.wer(*files("a b\n", ""), missing="empty").deletions == 2
    assert edits.oracle(["a", "b c"], [["x", "a"]], missing="empty").errors == 2
    with pytest.raises(InputError, match="without a partner: 2"):
        edits.wer(*files("a\n", "a\nb\n"), missing="empty")


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ((REFERENCE, "u1 a\n"), r"missing from .*hyp.txt: u2, u3"),
        ((REFERENCE, REFERENCE + "u2 no\n"), r"hyp.txt: repeated ids: u2 \(line 4\)"),
        (("a\nb\nc\n", "a\n"), r"ref.txt has 3 lines, but .* has 1; without a partner: 2, 3"),
        ((REFERENCE, "the cafe\nyes\nb c\n"), "use --format lines"),
        (("a (u1)\nb (u2)\nc\n",) * 2, "line 3: no id in brackets"),
        (("u1\t0.5\ta b\n",) * 2, "line 1: more than two columns"),
        (("u1\tann\tyes\nu2\tbo\tno\nu3\tbo\tso\n",) * 2, "line 1: more than two columns"),
        (("id,duration\nu1,1.5\n",) * 2, "no column named 'text'"),
        (("id,text\nu1,a, b\n",) * 2, "line 2: 3 fields"),
        (('id,text\nu1,"a\n',) * 2, "line 2: a quote is out of place or not closed"),
        (("", ""), "ref.txt: no utterances"),
        ((REFERENCE, "id,text\n"), "hyp.txt: no utterances, so these are missing: u1, u2, u3"),
        (('[\n  {\n    "text": "a"\n  }\n]\n',) * 2, "line 1: not valid JSON by itself"),
        ((b"u1 a\n\0\1", "u1 a\n"), "line 2: binary data"),
        ((REFERENCE,), "not a NeMo manifest"),
        (('{"text": "a"}\n',), "no column named 'hypothesis' or 'pred_text'"),
        (('{"text": null, "pred_text": ""}\n',), '"text" is not a string'),
        (('{"text": "a", "pred_text": "a"}\n{"text"\n',), "line 2: not valid JSON"),
        (('[{"text": "a", "pred_text": "a"}]\n',), "one JSON object on each line"),
        (('{"text": ' + "[" * 100_000,), "not valid JSON"),
        (('{"text": "\\ud800", "pred_text": ""}\n',), "surrogate"),
    ],
)
def test_bad_files_name_the_place_and_the_cause(files, contents, message):
    with pytest.raises(InputError, match=message):
        edits.wer(*files(*contents))


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        ("1\n00:00:00,000 --> 00:00:02,000\na b\n", "SRT"),
        ("WEBVTT\n\n00:00.000 --> 00:02.000\na b\n", "WebVTT"),
        ("0:00:00.000,0:00:02.000\na b\n", "SBV"),
        ("[00:00.000 --> 00:02.000]  a b\n", "Whisper's timed output"),
        ("start\tend\ttext\n0\t2000\ta b\n", "Whisper's table"),
        ("[0.00s -> 2.00s] a b\n", "timed labels"),
        ("0.000000\t2.000000\tyes\n", "timed labels"),
        ("[00:01.50]a b\n", "time stamps"),
        ("u1 0.00 2.00 a b c\n", "segments with their times"),
        ("u1 rec1 0.00 2.00\n", "segments with their times"),
        ("0 46797 She had your dark suit\n", "TIMIT"),
        ('File type = "ooTextFile"\nObject class = "TextGrid"\n', "TextGrid"),
        ("SPEAKER rec1 1 0.50 2.00 <NA> <NA> ann <NA> <NA>\n", "RTTM"),
        ('#!MLF!#\n"*/u1.lab"\na\n.\n', "HTK"),
        ("token|speaker|ts|endTs|punctuation\na|1|||\n", "NLP"),
        ('<?xml version="1.0"?>\n<Trans>a b</Trans>\n', "XML"),
        ('["a b", "c"]\n', "a list or dict"),
        ("{'text': 'a b'}\n", "a list or dict"),
        ("Here it is:\n```text\na b\n```\n", "line 2: a Markdown fence"),
    ],
)
def test_structure_is_refused_by_name_and_not_scored_as_words(files, content, kind):
    for sides in [(content, content), ("a b\n", content)]:
        with pytest.raises(InputError, match=kind):
            edits.wer(*files(*sides))
    assert edits.wer(*files(content, content), format="lines").errors == 0


def test_a_file_past_the_limit_is_refused_unread(files):
    reference, hypothesis = files(REFERENCE, REFERENCE)
    with hypothesis.open("r+b") as file:
        file.truncate(2**32)  # sparse
    with pytest.raises(InputError, match="larger than the limit"):
        edits.wer(reference, hypothesis)


def test_sclite_alternatives_get_a_warning(files):
    with pytest.warns(UserWarning, match="line 1: alternatives"):
        edits.wer(*files("{ a / b } (u1)\n", "a (u1)\n"))


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_damaged_files_give_a_result_or_a_clear_error(files, spelling):
    rng = random.Random(spelling)
    pieces = [
        *(bytes([byte]) for byte in b'\t\n\r "(),;{}[]\\#-\0\xff\x1c'),
        b"\\ud800",
        b"id",
        b"",
    ]
    outcomes = set()
    for _ in range(80):
        content = bytearray(SPELLINGS[spelling].encode())
        for _ in range(rng.randint(1, 5)):
            start = rng.randrange(len(content) + 1)
            content[start : start + rng.choice([0, 1, 9])] = rng.choice(pieces)
        sides = rng.choice([(content, content), (REFERENCE, content), (content,)])
        format = rng.choice(["auto"] * 4 + ["kaldi", "trn", "lines", "nemo", "stm", "ctm"])
        try:
            with warnings.catch_warnings(action="ignore"):
                edits.wer(*files(*sides), format=format, output="arrow").alignments()
            outcomes.add("result")
        except InputError as error:
            outcomes.add("error" if ".txt" in str(error) else str(error))
    assert outcomes == {"result", "error"}
