"""The reading and writing that every domain shares."""

import bz2
import csv
import gzip
import io
import json
import lzma
import os
import stat
import subprocess
import sys
import tarfile
import zipfile

import numpy as np
import pyarrow as pa
import pytest
from xopen import zstd

from pairmill import InputError, RunError, edits, extrema, protein, trips
from pairmill.workflows.files.arrow import number_array, string_array
from pairmill.workflows.files.output import check_writable, open_output
from pairmill.workflows.files.reading import read_text
from pairmill.workflows.files.table_output import write_table
from pairmill.workflows.files.tables import to_output
from pairmill.workflows.sparse.read import read_matrices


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


@pytest.mark.parametrize(
    "encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
@pytest.mark.parametrize("word", ["é", "à la", "pää", "ÉÉ", "5 €", "™", "25 °C", "“so” – œ"])
def test_a_short_text_keeps_its_few_accents(tmp_path, word, encoding):
    (tmp_path / "data").write_text(text := f"u1 it is {word}\n", encoding)
    assert read_text(tmp_path / "data") == text


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32"])
@pytest.mark.parametrize("text", ["你好世界\n", "😀 a\n", "Ø", ""])
def test_a_byte_order_mark_is_enough(tmp_path, text, encoding):
    (tmp_path / "data").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "data") == text


def test_contents_tell_the_compression_and_not_the_name(tmp_path):
    for name, content in {"plain.gz": b"a", "other.gz": lzma.compress(b"a")}.items():
        (tmp_path / name).write_bytes(content)
        assert read_text(tmp_path / name) == "a"


@pytest.mark.parametrize("library", [gzip, bz2, lzma, zstd], ids=["gz", "bz2", "xz", "zst"])
def test_broken_compression_is_named(tmp_path, library):
    sound = library.compress(b"some text\n" * 100)
    for content, fault in [(sound[:-9], "cut short"), (sound[:6] + b"\xff" * 99, "damaged|cut")]:
        (tmp_path / "data").write_bytes(content)
        with pytest.raises(InputError, match=f"data: the compressed data is ({fault})"):
            read_text(tmp_path / "data")


def zipped(member):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(member, "a")
    return file.getvalue()


READERS = {
    "fasta": protein.Database,
    "matrix": lambda path: read_matrices([str(path)]),
    "transcripts": edits.wer,
    "stops": trips.Problem,
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (zipped("[Content_Types].xml"), "a spreadsheet or word processor's file"),
        (zipped("data.txt"), "a zip archive"),
        (gzip.compress(tarfile.TarInfo("data.txt").tobuf()), "a tar archive"),
        (rb"{\rtf1\ansi >a}", "rich text"),
    ],
    ids=["xlsx", "zip", "tar", "rtf"],
)
def test_a_wrapping_is_called_by_its_name(tmp_path, reader, content, cause):
    (tmp_path / "data").write_bytes(content)
    with pytest.raises(InputError, match=f"data is {cause}"):
        READERS[reader](tmp_path / "data")


UNDER_A_CAP = """
import resource, sys, psutil, pairmill.edits, pairmill.protein, pairmill.sparse, pairmill.trips
from pairmill.workflows.cli.frame import main
resource.setrlimit(resource.RLIMIT_AS, [psutil.Process().memory_info().vms + 2**28] * 2)
main()
"""


@pytest.mark.parametrize("line", ["search x", "knn m", "wer x x", "trips x x", "argmax x.npy"])
def test_a_file_too_large_for_a_memory_cap_is_named(tmp_path, line):
    (tmp_path / "x").write_bytes(gzip.compress(b">a\n" + b"W" * 2**20 + b"\n") * 1000)
    (tmp_path / "m").write_bytes(gzip.compress(b"1 1:1\n" * 2**17) * 1000)
    np.lib.format.open_memmap(tmp_path / "x.npy", "w+", shape=(2**28,))  # sparse
    arguments = [sys.executable, "-c", UNDER_A_CAP, *line.split(), "--device", "cpu"]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2, done.stderr
    assert f"{line.split()[1]} does not fit in the memory" in done.stderr


@pytest.mark.parametrize(
    "line", ["search q.fasta --matrix x.svg -o x.svg", "trips y y --plot x.svg -o x.svg"]
)
def test_no_command_overwrites_the_file_of_an_option(command, inputs, line):
    assert "already reads or writes" in command(*line.split(), status=2).stderr


@pytest.mark.parametrize("line", ["search q.fasta -outfmt=6", "align -query q.fasta -db q.fasta"])
def test_blastps_options_are_not_taken_for_short_ones(command, inputs, line):
    assert "is blastp's option" in command(*line.split(), status=2).stderr


@pytest.mark.parametrize("line", ["search x", "knn x -k 1", "wer y x", "trips y y x", "argmax x"])
def test_no_command_overwrites_its_input(command, tmp_path, line):
    for name in "xy":
        (tmp_path / name).write_text("precious")
    done = command(*line.split(), "-o", tmp_path / "x", cwd=tmp_path, status=2)
    assert "already reads" in done.stderr
    assert (tmp_path / "x").read_text() == "precious"


@pytest.mark.parametrize(
    ("line", "name", "library"),
    [
        ("search q.fasta q.fasta --format pairwise -o", "hits.txt", gzip),
        ("search q.fasta q.fasta -o", "hits.csv", lzma),
        ("wer said.txt said.txt --alignments", "aligned.txt", bz2),
        ("wer said.txt said.txt -o", "rate.json", gzip),
        ("wer said.txt said.txt -o", "rate.txt", zstd),
    ],
)
def test_any_text_is_compressed_by_its_name(command, inputs, line, name, library):
    packed = name + {gzip: ".gz", lzma: ".XZ", bz2: ".bz2", zstd: ".zst"}[library]
    for output in (name, packed):
        command(*line.split(), output)
    assert library.decompress((inputs / packed).read_bytes()) == (inputs / name).read_bytes() != b""


@pytest.fixture(
    params=[(".gz", gzip), (".BZ2", bz2), (".xz", lzma), (".zst", zstd)], ids=lambda pair: pair[0]
)
def compressed(request, tmp_path):
    ending, library = request.param

    def save(name, content):
        path = tmp_path / (name + ending)
        path.write_bytes(library.compress(content))
        return path

    return save


def test_compressed_tours_are_known_by_their_name(compressed, inputs):
    np.save(saved := io.BytesIO(), [2, 1])
    problem = trips.Problem("stops.csv")
    found = problem.score(compressed("tour.npy", saved.getvalue()), device="cpu")
    assert found == problem.score([2, 1], device="cpu")


@pytest.mark.parametrize(("name", "text"), [("a.csv", b"one,so be it\n"), ("a.trn", b"so (one)\n")])
def test_compressed_transcripts_are_known_by_their_name(compressed, name, text):
    path = compressed(name, text)
    assert edits.wer(path, path, device="cpu").table["id"].tolist() == ["one"]


def test_a_compressed_pssm_is_known_and_called_by_its_name(compressed):
    letters = " ".join(protein.PROFILE_LETTERS[:20])
    untitled = f"{letters}\n1 M{' 1' * 20}\nK Lambda\n"
    assert list(protein.Database(compressed("P1.pssm", untitled.encode())).ids) == ["P1"]


def test_compressed_json_is_json(command, inputs):
    command("trips", "stops.csv", "half.csv", "-o", "ranks.json.gz", status=1)
    assert json.loads(gzip.decompress((inputs / "ranks.json.gz").read_bytes()))[0]["trips"] == 1


@pytest.mark.parametrize(
    "line",
    [
        "search absent -o hits.xlsx",
        "knn absent -o graph.npz.gz",
        "wer absent absent --per-utterance each.json",
        "wer absent absent -o summary.parquet",
        "wer absent absent --alignments aligned.csv",
        "trips absent absent -o ranks.npy",
        "argmax absent -o best.npy.gz",
        "search absent -o hits.xml",
        "search absent -o hits.SAM.gz",
        "search absent --format pairwise -o hits.html",
        "search absent --unaligned rest.fastq",
        "makedb absent -o targets.dmnd",
        "trips absent absent --json -o ranks.csv",
    ],
)
def test_a_table_is_not_written_under_another_formats_name(command, inputs, line):
    assert f"cannot write {line.split()[-1]}: choose " in command(*line.split(), status=2).stderr


def finish_into(stdout, line):
    arguments = [sys.executable, "-m", "pairmill", *line.split()]
    done = subprocess.run(arguments, stdout=stdout, stderr=subprocess.PIPE, text=True)
    assert all(line.startswith("pairmill: ") for line in done.stderr.splitlines()), done.stderr
    return done


@pytest.mark.parametrize(
    ("line", "status"),
    [("trips stops.csv half.csv", 1), ("wer said.txt said.txt", 0), ("submit --dry-run doctor", 0)],
)
def test_a_closed_pipe_leaves_the_verdict_alone(inputs, line, status):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        assert finish_into(pipe, line).returncode == status


@pytest.mark.parametrize("line", ["wer said.txt said.txt", "doctor", "submit --dry-run doctor"])
def test_a_full_standard_output_is_a_clear_error(inputs, line):
    with open("/dev/full", "wb") as full:  # noqa: PTH123
        done = finish_into(full, line)
    assert done.returncode == 1
    assert "cannot write standard output: No space left" in done.stderr


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_no_array_of_a_npy_file_is_passed_over(tmp_path, pack):
    np.save(saved := io.BytesIO(), np.eye(2))
    (tmp_path / "x.npy").write_bytes(pack(saved.getvalue() * 2))
    for read in (extrema.argmax, lambda path: read_matrices([path])):
        with pytest.raises(InputError, match=r"x\.npy holds several arrays"):
            read(str(tmp_path / "x.npy"))
