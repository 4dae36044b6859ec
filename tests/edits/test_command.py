import json

REFERENCE = "=u1 the cat sat\nu2 a b\nu3\nu4 fine\n"
HYPOTHESIS = "u2 b c\n=u1 the 猫猫 sat\nu3 oh\nu4 fine\n"


def test_kaldis_lines_and_the_files_beside_them(command, files, tmp_path):
    table, aligned, confusions = (tmp_path / name for name in ("t.csv", "a.txt", "c.tsv"))
    reference, _ = files(REFERENCE, "")
    options = "--per-utterance", table, "--alignments", aligned, "--confusions", confusions
    done = command("wer", reference, "-", *options, stdin=HYPOTHESIS.encode())
    assert done.stdout.splitlines() == [
        "%WER 66.67 [ 4 / 6, 2 ins, 1 del, 1 sub ]",
        "%SER 75.00 [ 3 / 4 ]",
        "Scored 4 sentences, 0 not present in hyp.",
    ]
    assert "format: kaldi" in done.stderr
    rows = table.read_text().splitlines()
    assert rows[0] == "id,insertions,deletions,substitutions,reference_length,errors,error_rate"
    assert rows[1].startswith("'=u1,0,0,1,3,1,0.333")
    assert rows[3] == "u3,1,0,0,0,1,"
    assert aligned.read_text().splitlines()[:9] == [
        "=u1: 0 ins, 0 del, 1 sub in 3 words",
        "REF: the cat  sat",
        "HYP: the 猫猫 sat",
        "         S",
        "",
        "u2: 1 ins, 1 del, 0 sub in 2 words",
        "REF: a b *",
        "HYP: * b c",
        "     D   I",
    ]
    assert confusions.read_text().splitlines()[1] == "deletion\ta\t\t1"


def test_json_with_an_interval_and_a_second_system(command, files, tmp_path):
    reference, hypothesis = files(REFERENCE, HYPOTHESIS)
    options = "--bootstrap", "--compare", reference, "--run-dir", tmp_path / "run"
    found = json.loads(command("wer", reference, hypothesis, "--json", *options).stdout)
    expected = {"insertions": 2, "deletions": 1, "substitutions": 1, "reference_length": 6}
    assert found.items() >= (expected | {"error_rate": 4 / 6, "utterances": 4}).items()
    assert found["interval"]["low"] < 4 / 6 < found["interval"]["high"]
    assert (found["second"]["errors"], found["comparison"]["difference"]) == (0, -4 / 6)


def test_characters_and_missing_hypotheses(command, files):
    paths = files("u1 Ab, c\nu2 d\n", "u1 ab c\n")
    options = "--cer", "--lowercase", "--remove-punctuation", "--costs", "sclite", "--bootstrap"
    lines = command("wer", *paths, *options, "--missing", "empty").stdout.splitlines()
    assert lines[0] == "%CER 20.00 [ 1 / 5, 0 ins, 1 del, 0 sub ] [PARTIAL]"
    assert lines[2] == "Scored 2 sentences, 1 not present in hyp."
    assert lines[3].startswith("95% interval [ 0.00, ")


def test_nbest_lists(command, files):
    *paths, scores = files(
        "u1 a b\n", "u1-10 a b\nu1-1 x y\nu1-2 a y\n", "u1-1 0\nu1-2 -9\nu1-10 -9\n"
    )
    for options, errors in [(["oracle"], 0), (["mbr"], 1), (["mbr", "--scores", scores], 2)]:
        done = command("wer", *paths, "--json", "--nbest", *options)
        assert json.loads(done.stdout)["errors"] == errors


def test_bad_input_writes_nothing(command, files, tmp_path):
    paths = files(REFERENCE, "u2 b\n")
    done = command("wer", *paths, "--per-utterance", tmp_path / "t.tsv", status=2)
    assert "=u1, u3, u4" in done.stderr
    assert not done.stdout
    assert sorted(tmp_path.iterdir()) == sorted(paths)


def test_the_long_call_by_characters_within_a_gigabyte(with_peak, data, tmp_path):
    folder, aligned = data / "edits/earnings21", tmp_path / "aligned.txt"
    arguments = [folder / "4341191.ref.txt", folder / "4341191.google.txt", "--alignments", aligned]
    code = "from pairmill.workflows.cli import main; main()"
    printed, peak = with_peak(code, "wer", *arguments, "--cer", "--device", "cpu")
    assert printed.startswith("%CER")
    assert peak < 1e9
    assert max(map(len, aligned.read_text().splitlines())) <= 100


def test_the_example(example):
    assert example("ctc_error_rate.py") == "CER 10.0%\nWER 40.0%\n"


def test_a_json_file_holds_json(command, files, tmp_path):
    command("wer", *files(REFERENCE, HYPOTHESIS), "-o", tmp_path / "wer.json")
    assert json.loads((tmp_path / "wer.json").read_text())["errors"] == 4


def test_names_that_the_first_release_wrote_to(command, files, tmp_path):
    sides = files("u1 a b\n", "u1 a c\n")
    command("wer", *sides, "--json", "-o", tmp_path / "runs.jsonl")
    (line,) = (tmp_path / "runs.jsonl").read_text().splitlines()
    assert json.loads(line)["errors"] == 1
    assert "no table" in command("wer", *sides, "-o", tmp_path / "wer.tsv").stderr
    assert (tmp_path / "wer.tsv").read_text().startswith("%WER 50.00")
