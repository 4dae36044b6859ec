"""The reading and writing that every domain shares."""

import csv
import gzip
import os
import stat

import numpy as np
import pyarrow as pa
import pytest

from pairmill import InputError, RunError
from pairmill.workflows.reading import read_text
from pairmill.workflows.tables import number_array, string_array, to_output, write_table
from pairmill.workflows.writing import check_writable, open_output


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "result"
    path.write_text("old")

    def write_until_full():
        with open_output(path) as file:
            file.write(b"new")
            raise OSError(28, "No space left on device")

    with pytest.raises(RunError, match="result: No space left"):
        write_until_full()
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("result", "old")]


def test_writing_keeps_links_permissions_and_pipes(tmp_path):
    real, link, pipe = tmp_path / "real", tmp_path / "link", tmp_path / "pipe"
    real.touch(0o600)
    link.symlink_to(real)
    os.mkfifo(pipe)
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    for path in (link, pipe):
        with open_output(path) as file:
            file.write(b"new")
    assert (real.read_text(), stat.S_IMODE(real.stat().st_mode)) == ("new", 0o600)
    assert (link.is_symlink(), pipe.is_fifo(), os.read(reader, 9)) == (True, True, b"new")
    os.close(reader)


@pytest.mark.parametrize(("name", "cause"), [(".", "is a folder"), ("no/file", "no folder")])
def test_an_unwritable_path_is_refused(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        check_writable(tmp_path / name)


def test_text_survives_each_table_format(tmp_path):
    texts = ["=1+1", "+a", "-1.5", "@b", 'c,"d"\ne', "é\tf"]
    table = pa.table({"=name": string_array(texts), "n": number_array(-np.arange(6))})
    for name in ("t.csv", "t.tsv.gz"):
        write_table([table[:2], table[2:2], table[2:]], table.schema, tmp_path / name, header=True)
    with (tmp_path / "t.csv").open(newline="", encoding="utf-8") as file:
        names, numbers = zip(*csv.reader(file), strict=True)
    assert names == ("'=name", "'=1+1", "'+a", "-1.5", "'@b", 'c,"d"\ne', "é\tf")
    assert numbers[-1] == "-5"
    lines = gzip.decompress((tmp_path / "t.tsv.gz").read_bytes()).decode().splitlines()
    assert lines[-3:] == ["@b\t-3", 'c,"d" e\t-4', "é f\t-5"]


def test_missing_integers_stay_integers_in_pandas():
    column = number_array(np.array([2**60 + 1, 0]), missing=np.array([False, True]))
    frame = to_output(pa.table({"n": column}), "pandas")
    assert (frame["n"][0], frame["n"].isna().tolist()) == (2**60 + 1, [False, True])


def test_binary_data_is_not_text(tmp_path):
    (tmp_path / "data").write_bytes(b"one\ntwo\0")
    with pytest.raises(InputError, match="data, line 2: binary"):
        read_text(tmp_path / "data")


@pytest.mark.parametrize("line", ["search x", "knn x -k 1", "wer y x", "trips y y x", "argmax x"])
def test_no_command_overwrites_its_input(command, tmp_path, line):
    for name in "xy":
        (tmp_path / name).write_text("precious")
    done = command(*line.split(), "-o", tmp_path / "x", cwd=tmp_path, status=2)
    assert "already reads" in done.stderr
    assert (tmp_path / "x").read_text() == "precious"
