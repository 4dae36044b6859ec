"""Commands under a shell's redirections, and with odd file names."""

import gzip
import os
import shlex
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

from pairmill import InputError, sparse
from pairmill.workflows.files.output import check_outputs, open_output


def shell(line, status=0):
    """Runs `pairmill LINE`, and gives its messages."""
    line = f"{shlex.quote(sys.executable)} -m pairmill {line}"
    done = subprocess.run(["bash", "-c", line], capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (status, False), done.stderr
    return done.stderr


@pytest.fixture
def array(inputs):
    np.save("x.npy", [3, 9, 4])


@pytest.mark.parametrize("ending", ["/dev/stdout >> log", "/dev/fd/3 3>> log"])
def test_a_log_is_added_to(inputs, array, ending):
    (inputs / "log").write_text("before\n")
    shell(f"argmax x.npy -o {ending}")
    assert (inputs / "log").read_text() == "before\n1\t9\n"


def test_an_open_file_keeps_its_position(tmp_path):
    with (tmp_path / "log").open("wb", buffering=0) as log:
        (tmp_path / "link").symlink_to(f"/dev/fd/{log.fileno()}")
        log.write(b"a")
        with open_output(tmp_path / "link") as file:
            file.write(b"b")
        log.write(b"c")
    assert (tmp_path / "log").read_text() == "abc"


@pytest.mark.parametrize(
    "line",
    [
        "search q.fasta >> q.fasta",
        "search - -o q.fasta < q.fasta",
        "search q.fasta --unaligned rest > rest",
    ],
)
def test_a_redirection_counts_as_its_file(inputs, line):
    before = (inputs / "q.fasta").read_text()
    assert "already reads or writes" in shell(line, 2)
    assert (inputs / "q.fasta").read_text() == before


@pytest.mark.parametrize("name", ["barcodes.tsv.gz", "features.tsv"])
def test_the_files_of_an_input_folder_are_inputs(inputs, name):
    (inputs / "d").mkdir()
    (inputs / "d/matrix.mtx").write_text("%%MatrixMarket matrix coordinate real general\n1 2 0\n")
    (inputs / "d/barcodes.tsv.gz").write_bytes(barcodes := gzip.compress(b"A\nC\n"))
    assert "already reads" in shell(f"knn d -k 1 -o d/{name}", 2)
    assert (inputs / "d/barcodes.tsv.gz").read_bytes() == barcodes


@pytest.mark.parametrize(
    "line",
    [
        "search q.fasta >&-",
        "blastp -query q.fasta -subject q.fasta >&-",
        "argmax x.npy >&-",
        "argmax x.npy -o /dev/fd/9",
        "argmax - <&-",
        "knn - <&-",
        "search - <&-",
        "trips stops.csv - <&-",
    ],
)
def test_a_closed_stream_is_refused(array, line):
    assert "is closed" in shell(line, 2)


def test_closed_streams_that_are_not_needed_do_no_harm(inputs, array):
    shell("argmax x.npy -o best.tsv <&- >&- 2>&-")
    assert (inputs / "best.tsv").read_text() == "1\t9\n"


def test_an_odd_file_name_spoils_neither_a_table_nor_a_drawing(command, inputs):
    (inputs / (name := os.fsdecode(b"caf\xe9\x01.csv"))).write_text("GiftId,TripId\n1,0\n2,0\n")
    done = command("trips", "stops.csv", name, "--plot", "tour.svg")
    assert "caf\N{REPLACEMENT CHARACTER}" in done.stdout
    assert ElementTree.parse("tour.svg").getroot().tag.endswith("svg")


def test_an_odd_file_name_does_not_spoil_xml(command, inputs):
    (inputs / "q.fasta").rename(name := os.fsdecode(b"caf\xe9\x01.fasta"))
    done = command("blastp", "-query", name, "-subject", name, "-outfmt", "5")
    assert ElementTree.fromstring(done.stdout).findtext(".//Hsp_identity") == "14"


def test_a_circle_of_links_is_refused(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(InputError, match="circle"):
        check_outputs([tmp_path / "loop"], [])


@pytest.mark.parametrize("name", ["d.csv", "d.npy.gz", "/dev/null"])
def test_a_mapped_result_needs_a_plain_npy_file(inputs, name):
    with pytest.raises(InputError, match=r"\.npy"):
        sparse.pairwise_distances(np.eye(2), out=name, device="cpu")
