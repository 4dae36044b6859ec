"""Files that are not what a prepared database should be: damaged, wrapped, or another program's."""

import gzip
import json
import os
import resource
import shutil
import struct
import subprocess
import sys

import pytest

from pairmill import InputError, protein
from pairmill.workflows.protein.read.prepared import ALIGNMENT, packed_header

SEQUENCES = {"a": "MKWCHHEY", "b": "WWCPLIW", "c": "MKWCHEYW", "d": "HHEYWW"}
FASTA = "".join(f">{id} protein\n{sequence}\n" for id, sequence in SEQUENCES.items())
COLUMNS = "std qlen slen stitle qseq sseq"


@pytest.fixture
def db(tmp_path):
    protein.Database(SEQUENCES).save(tmp_path / "db")
    return tmp_path / "db"


def header_of(content):
    return json.loads(content[32:ALIGNMENT].rstrip(b"\0"))


def with_header(content, header):
    return packed_header(header).ljust(ALIGNMENT, b"\0") + content[ALIGNMENT:]


def flipped(content, at, bits):
    return content[:at] + bytes([content[at] ^ bits]) + content[at + 1 :]


def test_a_file_cut_anywhere_is_refused(db):
    size = db.stat().st_size
    for length in [size - 1, *range(size - 2, 40, -509), *range(40, 0, -1)]:
        os.truncate(db, length)
        with pytest.raises(InputError, match="db is cut short"):
            protein.Database(db)


def test_any_flip_in_the_header_is_refused(db):
    content = db.read_bytes()
    for at in range(len(content[:ALIGNMENT].rstrip(b"\0"))):
        db.write_bytes(flipped(content, at, 1))
        cause = "not FASTA" if at < 16 else "version|header is damaged"
        with pytest.raises(InputError, match=f"db.*({cause})"):
            protein.Database(db)


@pytest.mark.parametrize(
    "change", [{"ids": "last word"}, {"arrays": {}}, {"longest": None}, {"arrays": 3}]
)
def test_a_header_that_makes_no_sense_is_refused(db, change):
    content = db.read_bytes()
    db.write_bytes(with_header(content, header_of(content) | change))
    with pytest.raises(InputError, match="header is damaged"):
        protein.Database(db)


def test_arrays_and_figures_that_a_later_release_adds_are_passed_over(db):
    content = db.read_bytes()
    header = header_of(content) | {"masked_by": "tantan"}
    header["arrays"]["mask"] = {"dtype": "uint8", "shape": [4], "offset": len(content)}
    db.write_bytes(with_header(content, header) + b"mask")
    assert protein.search(db, db).equals(protein.search(SEQUENCES, SEQUENCES))


@pytest.mark.parametrize(
    ("change", "piped", "message"),
    [
        (lambda it: it[:-1], False, "db is cut short: it has"),
        (lambda it: it[:16] + struct.pack("<I", 2) + it[20:], False, "of version 2, and this"),
        (lambda it: flipped(it, ALIGNMENT + 3, 64), False, "db is damaged: it holds a code"),
        (gzip.compress, False, "db is a prepared database, which is mapped and so cannot be"),
        (bytes, True, "standard input is a prepared database, which is mapped"),
    ],
    ids=["cut", "newer", "flipped", "compressed", "piped"],
)
def test_the_command_exits_with_the_cause(command, db, change, piped, message):
    db.write_bytes(content := change(db.read_bytes()))
    done = command("search", "-" if piped else db, stdin=content, status=2)
    assert message in done.stderr
    assert not done.stdout


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("array", ["codes", "offsets", "lengths", "titles", "title_offsets"])
def test_a_flip_in_the_body_reaches_no_kernel(db, array, device, tile_seconds):
    tile_seconds(1e-9 if device == "cpu" else 2e-11)
    content, others = db.read_bytes(), list(SEQUENCES.values())
    entry = header_of(content)["arrays"][array]
    size = entry["shape"][0] * (8 if entry["dtype"] == "int64" else 1)
    options = {"columns": COLUMNS, "device": device}
    asks = [
        lambda it: protein.search(others[:1], it, **options),
        lambda it: protein.search(it, **options),
        lambda it: protein.align(others, it, **options),
    ]
    for at in range(0, size, 1 if device == "cpu" else 7):  # the checks are the host's
        for bits in (0x80, 0x40) if entry["dtype"] == "int64" and at % 8 == 7 else (0x80,):
            (damaged := db.with_name(f"{at}-{bits}")).write_bytes(
                flipped(content, entry["offset"] + at, bits)
            )
            for ask in asks:
                with pytest.raises(InputError, match=f"{damaged} is damaged"):
                    ask(damaged)


@pytest.mark.parametrize(("column", "bits"), [(3, 0x40), (28, 1)], ids=["wide", "padding"])
def test_a_flip_that_would_break_a_profiles_form_is_refused(db, column, bits):
    protein.Database(["MK"], profiles=[[[1] * 20] * 2]).save(db)
    content = db.read_bytes()
    db.write_bytes(
        flipped(content, header_of(content)["arrays"]["profile"]["offset"] + column, bits)
    )
    with pytest.raises(InputError, match="db is damaged: its profile"):
        protein.scores(db, SEQUENCES)


def test_a_mended_file_is_not_answered_from_the_damaged_one(db):
    content = db.read_bytes()
    (draft := db.with_name("draft")).write_bytes(flipped(content, ALIGNMENT + 2, 1))
    os.utime(draft, (0, 0))
    draft.replace(db)
    wanted = protein.scores(["MKW"], SEQUENCES)
    assert (protein.scores(["MKW"], db) != wanted).any()  # W has become X, which no check can see
    protein.Database(SEQUENCES).save(db)
    assert (protein.scores(["MKW"], db) == wanted).all()


def test_a_full_disk_leaves_nothing(command, tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**16, 2**16))

    stdin = b"".join(b">s%d\n%s\n" % (n, b"W" * 999) for n in range(9000))
    done = command(
        "makedb", "-", "-o", tmp_path / "db", stdin=stdin, status=1, preexec_fn=limit_files
    )
    assert "db: File too large" in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("make", "names", "kind"),
    [
        ("makeblastdb -dbtype prot -in in.fa -out NR", ["NR", "NR.pin", "NR.psq"], "a BLAST"),
        ("diamond makedb --in in.fa -d NR", ["NR", "NR.dmnd"], "a DIAMOND"),
        ("mmseqs createdb in.fa NR", ["NR", "NR.index", "NR_h", "NR.dbtype"], "an MMseqs2"),
    ],
    ids=["blast", "diamond", "mmseqs"],
)
def test_the_line_that_converts_another_programs_database(tmp_path, monkeypatch, make, names, kind):
    if not shutil.which(program := make.split()[0]):
        pytest.skip(f"needs {program}")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.fa").write_text(FASTA)
    subprocess.run(make.split(), check=True, capture_output=True)
    lines = set()
    for name in names:
        with pytest.raises(InputError, match=f"^{name} is {kind} database") as caught:
            protein.Database(name)
        lines.add(str(caught.value).partition("with: ")[2])
    (line,) = lines
    subprocess.run(
        line.replace("pairmill", f"{sys.executable} -m pairmill"), shell=True, check=True
    )
    found, wanted = (
        protein.search(SEQUENCES, it, columns=COLUMNS).sort_values(["qseqid", "sseqid"]).to_numpy()
        for it in (line.split()[-1], "in.fa")
    )
    assert found.tolist() == wanted.tolist()


def test_blast_volumes_lead_to_their_alias_and_fasta_keeps_its_own_errors(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("my nr.pal", "my nr.00.pin", "my nr.00.psq", "seqs.pep.pin", "seqs.pep"):
        (tmp_path / name).write_text("1")
    for name in ("my nr", "my nr.00.psq", "my nr.pal"):
        with pytest.raises(InputError, match="blastdbcmd -db"):
            protein.Database(name)
    with pytest.raises(InputError, match=r"seqs\.pep, line 1"):
        protein.Database("seqs.pep")
