"""`pairmill wer` with several systems, speakers and the worst utterances."""

import json
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from pairmill import InputError, edits
from pairmill.workflows.cli.frame import cli

FILES = {
    "ref": "ann-1 the cat sat\nann-2 a b\nbo-1 good day to you\n",
    "base": "ann-1 the cap sat\nann-2 a b\nbo-1 day two\n",
    "tuned": "bo-1 good day to you\nann-2 a b\nann-1 the cap sat\n",
    "short": "ann-1 the cat sat\n",
    "utt2spk": "bo-1 bo\nann-1 ann\nann-2 ann\ncy-1 cy\n",
    "speakers.csv": "id,age,speaker\nbo-1,30,bo\nann-1,40,ann\nann-2,40,ann\n",
    "all.csv": "id,who,text,base,tuned\nann-1,ann,the cat sat,the cap sat,the cap sat\n"
    "ann-2,ann,a b,a b,a b\nbo-1,bo,good day to you,day two,good day to you\n",
}


@pytest.fixture(autouse=True)
def _in_a_folder_with_transcripts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in FILES.items():
        Path(name).write_text(content)


def wer(line, status=0):
    """In this process, which is quicker than `command`."""
    done = CliRunner().invoke(
        cli, ["wer", *line.split(), "--device", "cpu"], catch_exceptions=False
    )
    assert done.exit_code == status, done.output
    return done.output if status else done.stdout


def test_several_systems_make_a_table():
    header, *rows = (
        line.split() for line in wer("ref base tuned short --missing empty").splitlines()
    )
    assert header[:8] == ["system", "%WER", "ins", "del", "sub", "length", "%SER", "missing"]
    assert rows[0] == ["base", "44.44", "0", "2", "2", "9", "66.67", "0"]
    assert rows[1][:9] == ["tuned", "11.11", "0", "0", "1", "9", "33.33", "0", "-33.33"]
    assert rows[2][:9] == ["short", "66.67", "0", "6", "0", "9", "66.67", "2", "+22.22"]


def test_each_system_is_tested_against_the_first():
    found = json.loads(wer("ref base tuned ref --json --bootstrap --run-dir run"))
    results = [edits.wer(Path("ref"), Path(name)) for name in ("base", "tuned", "ref")]
    assert [(it["system"], it["errors"]) for it in found] == [("base", 4), ("tuned", 1), ("ref", 0)]
    assert "comparison" not in found[0]
    for row, result in zip(found[1:], results[1:], strict=True):
        assert row["comparison"] == vars(edits.compare(results[0], result)) | {"confidence": 0.95}
        assert (row["interval"]["low"], row["interval"]["high"]) == result.interval()
    assert json.loads(wer("ref base --compare tuned --compare ref --json --bootstrap")) == found


def test_a_tables_columns_are_systems_too():
    columns = "--hypothesis-column base --hypothesis-column tuned"
    assert wer(f"all.csv {columns}") == wer("ref base tuned")


def test_the_files_beside_the_table_name_each_system():
    wer("ref base tuned --per-utterance u.csv --confusions c.csv --alignments a.txt")
    assert pd.read_csv("u.csv").groupby("system")["errors"].sum().to_dict() == {
        "base": 4,
        "tuned": 1,
    }
    assert pd.read_csv("c.csv").groupby("system")["count"].sum().to_dict() == {
        "base": 4,
        "tuned": 1,
    }
    assert "tuned, ann-1: 0 ins, 0 del, 1 sub" in Path("a.txt").read_text()


def test_several_systems_of_nbest_lists():
    Path("one").write_text("u-1 a b\n")
    Path("lists").write_text("U-1-1 x y\nU-1-2 a y\nU-1-3 a y\n")
    Path("better").write_text("u-1-1 a b\n")
    found = json.loads(wer("one lists better --nbest mbr --lowercase --json --run-dir run"))
    assert [system["errors"] for system in found] == [1, 0]


@pytest.mark.parametrize(
    "line",
    [
        "ref base --speakers utt2spk",
        "ref base --speakers speakers.csv",
        "ref base --speakers ^[^-]+",
        r"ref base --speakers (\w+)-\d",
        "all.csv base --speakers Who",
        "ref all.csv --hypothesis-column base --speakers who",
    ],
)
def test_a_table_by_speaker(line):
    assert wer(line).splitlines()[4:] == [
        "speaker  utterances  length  ins  del  sub   %WER",
        "ann               2       5    0    0    1  20.00",
        "bo                1       4    0    2    1  75.00",
    ]


def test_speakers_of_several_systems():
    assert wer("ref base tuned --speakers utt2spk").split()[-5:] == [
        "bo",
        "1",
        "4",
        "75.00",
        "0.00",
    ]
    found = json.loads(wer("ref base tuned --speakers utt2spk --json"))
    assert [[row["errors"] for row in it["speakers"]] for it in found] == [[1, 3], [1, 0]]


@pytest.mark.parametrize(
    ("speakers", "message"),
    [
        ("short", "short gives no speaker for ann-2, bo-1"),
        ("^ann", "gives no speaker for bo-1"),
        ("utt2spkk", "no file, no column and no pattern.*the columns are 'who'"),
        ("(", "no regular expression"),
    ],
)
def test_speakers_that_are_not_found(speakers, message):
    with pytest.raises(InputError, match=message):
        wer(f"all.csv base --speakers {speakers}")


def test_no_input_is_dropped_or_replaced():
    assert "only once" in wer("ref base --nbest mbr --scores a --scores b", status=2)
    assert "serves one HYP" in wer("ref base tuned --nbest mbr --scores a", status=2)
    for name in ("tuned", "utt2spk"):
        with pytest.raises(InputError, match="already reads"):
            wer(f"ref base tuned --speakers utt2spk --alignments {name}")


def test_the_worst_utterances_are_shown_aligned():
    assert wer("ref base --worst 1").splitlines()[4:] == [
        "bo-1: 0 ins, 2 del, 1 sub in 4 words",
        "REF: good day to  you",
        "HYP: **** day two ***",
        "     D        S   D",
    ]
    worst = json.loads(wer("ref base --worst 9 --json"))["worst"]
    assert [(row["id"], row["errors"]) for row in worst] == [("bo-1", 3), ("ann-1", 1)]
    assert worst[0]["alignment"] == [["good", None], ["day", "day"], ["to", "two"], ["you", None]]
    assert wer("ref ref --worst 3") == wer("ref ref")


def test_normalizing_and_ignoring_spaces():
    pytest.importorskip("whisper_normalizer")
    Path("said").write_text("Mr. Grey won't pay twenty dollars.\n")
    Path("heard").write_text("mister gray will not pay $20\n")
    assert wer("said heard --normalize english").startswith("%WER 0.00 [ 0 / 6,")
    Path("said").write_text("今天 天气 很好。\n")
    Path("heard").write_text("今 天 天 气 很 差\n")
    assert wer("said heard --cer --normalize basic --ignore-spaces").startswith(
        "%CER 16.67 [ 1 / 6,"
    )
    with pytest.raises(InputError, match="--cer"):
        wer("said heard --ignore-spaces")


def test_one_system_may_have_words_where_the_last_reference_is_blank(command, files):
    sides = files("a b\nc d\n\n", "a b\nc d\n\n", "a b\nc d\num\n")
    systems = json.loads(command("wer", *sides, "--json").stdout)
    assert [(it["insertions"], it["utterances"]) for it in systems] == [(0, 3), (1, 3)]
