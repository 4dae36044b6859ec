"""Prepared databases: making them, using them as their FASTA, and keeping them on workers."""

import gzip
import json
import os
import pickle
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pairmill import InputError, InputWarning, RunError, protein
from pairmill.pipeline import dataset
from pairmill.workflows.files import reading
from pairmill.workflows.protein import repeats
from pairmill.workflows.protein.makedb import prepare
from pairmill.workflows.protein.request import Request
from pairmill.workflows.protein.settings import Filters, Scheme
from pairmill.workflows.protein.synthetic import random_proteins
from pairmill.workflows.protein.write import table_writer

RNG = np.random.default_rng(13)
TARGETS = random_proteins(RNG.integers(5, 90, 40), RNG)
QUERIES = [target[3:] for target in TARGETS[:3]]
FASTA = "".join(f">t{n} protéine {n}\n{s[:30]}\n{s[30:]}\n" for n, s in enumerate(TARGETS))
COLUMNS = "std qlen slen stitle qseq sseq"


@pytest.fixture
def fasta(tmp_path):
    (tmp_path / "t.fasta").write_text(FASTA)
    return tmp_path / "t.fasta"


@pytest.fixture
def db(fasta, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(reading, "CHUNK_BYTES", 100)
        prepare([fasta], fasta.with_name("db"))
    return fasta.with_name("db")


def test_it_gives_the_rows_of_its_fasta_on_either_side(fasta, db, device, tile_seconds):
    tile_seconds(1e-7 if device == "cpu" else 1e-9)
    for ask in (
        lambda it: protein.search(QUERIES, it, columns=COLUMNS, device=device),
        lambda it: protein.search(it, top=2, columns=COLUMNS, device=device),
        lambda it: protein.align(it, TARGETS[::-1], columns=COLUMNS, device=device),
    ):
        wanted = ask(fasta)
        assert len(wanted) >= 30
        assert ask(db).equals(wanted)
    opened = protein.Database(db)
    assert opened.ids == [f"t{n}" for n in range(40)]
    assert opened.lengths.tolist() == list(map(len, TARGETS))


def test_a_run_that_began_on_the_fasta_resumes_on_it(fasta, db, tmp_path):
    for name, targets in (("a", fasta), ("b", db), ("a", db)):
        protein.search(QUERIES, targets, run_dir=tmp_path / name, device="cpu")
    first, second = (json.loads((tmp_path / n / "manifest.json").read_text()) for n in "ab")
    assert first["inputs"] == second["inputs"]
    assert first["inputs"]["targets.codes"].startswith(f"uint8[{sum(map(len, TARGETS))}] ")


def test_the_command_joins_files_and_standard_input(command, fasta, db, tmp_path):
    cuts = FASTA.index(">t9"), FASTA.index(">t20")
    (tmp_path / "a.gz").write_bytes(gzip.compress(FASTA[: cuts[0]].rstrip().encode()))
    (tmp_path / "c").write_text(FASTA[cuts[1] :], "utf-16")
    middle = FASTA[slice(*cuts)].encode()
    done = command("makedb", "a.gz", "-", "c", "-o", "joined", stdin=middle, cwd=tmp_path)
    assert done.stderr == f"pairmill: joined: 40 sequences, {sum(map(len, TARGETS)):,} residues\n"
    assert (tmp_path / "joined").read_bytes() == db.read_bytes()
    found, wanted = (command("search", it, it, "--format", "pairwise") for it in (db, fasta))
    assert "> t7 protéine 7" in found.stdout
    assert found.stdout == wanted.stdout


def test_save_writes_what_makedb_does(fasta, db, tmp_path):
    for source in (fasta, db):
        protein.Database(source).save(tmp_path / "saved")
        assert (tmp_path / "saved").read_bytes() == db.read_bytes()


@pytest.mark.filterwarnings("ignore::pairmill.InputWarning")
@pytest.mark.parametrize(
    ("sequences", "peak"),
    [
        (TARGETS, None),
        ({f" id {n}": target for n, target in enumerate(TARGETS)}, None),
        ({"": ""}, None),
        ([], None),
        (QUERIES, 9),
        (QUERIES, 900),
    ],
    ids=["list", "dict", "blank", "empty", "profiles", "wide profiles"],
)
def test_any_database_can_be_saved(tmp_path, sequences, peak):
    profiles = peak and [RNG.integers(-peak, peak, (len(query), 20)) for query in sequences]
    made = protein.Database(sequences, profiles=profiles)
    made.save(tmp_path / "db")
    opened = protein.Database(tmp_path / "db")
    assert (opened.ids, repr(opened)) == (made.ids, repr(made))
    found, wanted = (protein.search(it, it, columns=COLUMNS) for it in (opened, made))
    assert found.equals(wanted)


def test_both_ways_mask_the_same_residues(fasta, tmp_path):
    fasta.write_text(f"{FASTA}>repeats\n{'Q' * 60}\n")
    prepare([fasta], tmp_path / "made", mask=True)
    protein.Database(fasta).save(tmp_path / "saved", mask=True)
    assert (tmp_path / "made").read_bytes() == (tmp_path / "saved").read_bytes()


def test_profiles_may_be_added_to_it(db, fasta):
    profiles = [RNG.integers(-5, 5, (len(target), 20)) for target in TARGETS]
    added = pickle.loads(pickle.dumps(protein.Database(db, profiles=profiles)))
    assert (
        protein.scores(added, QUERIES) == protein.scores(fasta, QUERIES, profiles=profiles)
    ).all()


def test_a_saved_profile_marks_its_own_positives(command, tmp_path):
    likes_w = [[5 if letter == "W" else -5 for letter in protein.PROFILE_LETTERS[:20]]]
    protein.Database(["MK", "AAAA"], profiles=[[[-5] * 20] * 2, likes_w * 4]).save(tmp_path / "db")
    done = command("search", tmp_path / "db", "-", "--format", "pairwise", stdin=b">t\nWWWW\n")
    assert "AAAA  4\n          ++++\n" in done.stdout


def test_it_remembers_that_it_looks_like_dna(tmp_path):
    protein.Database(["ACGTTGCA" * 5]).save(tmp_path / "db")
    with pytest.warns(InputWarning, match="db: looks like DNA"):
        protein.scores(QUERIES, tmp_path / "db")


def test_a_pickle_holds_its_path(db, monkeypatch):
    monkeypatch.chdir(db.parent)
    pickled = pickle.dumps(protein.Database("db"))
    monkeypatch.chdir("/")
    assert len(pickled) < len(str(db)) + 150
    assert pickle.loads(pickled).lengths.tolist() == list(map(len, TARGETS))
    db.unlink()
    with pytest.raises(InputError, match="db: No such file"):
        pickle.loads(pickled)


@settings(max_examples=60)
@given(
    ids=st.lists(st.sampled_from(["", "\0", "ab", "ba", *"cdefghijklm"]), min_size=1, max_size=60)
)
def test_repeated_ids_are_found_across_runs(tmp_path, monkeypatch, ids):
    monkeypatch.setattr(reading, "CHUNK_BYTES", 7)
    monkeypatch.setattr(repeats, "RUN_IDS", 6)
    (tmp_path / "in").write_text("; ids\n" + "".join(f">{id}\nMK\n" for id in ids))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        prepare([tmp_path / "in"], tmp_path / "db")
    twice = [id for id in dict.fromkeys(ids) if ids.count(id) > 1]
    listed = ", ".join(twice[:5]) + f" and {len(twice) - 5} more" * (len(twice) > 5)
    wanted = [f"{tmp_path / 'in'}: kept repeated ids: {listed}"] if twice else []
    assert [str(warning.message) for warning in caught] == wanted


def test_bad_fasta_is_named_and_leaves_the_old_database(command, fasta, db, monkeypatch):
    before, bad = db.read_bytes(), fasta.with_name("bad.fasta")
    bad.write_text(FASTA + ">x\nMK1\n" + FASTA + ">y\n2\n")
    message = "bad.fasta, line 122, column 3: '1' is not a residue"
    assert message in command("makedb", fasta, bad, "-o", db, status=2).stderr
    monkeypatch.setattr(reading, "CHUNK_BYTES", 50)
    with pytest.raises(InputError, match=message):
        prepare([bad], db)
    assert db.read_bytes() == before
    assert sorted(os.listdir(db.parent)) == ["bad.fasta", "db", "t.fasta"]  # noqa: PTH208


@pytest.mark.parametrize(
    ("sources", "target", "message"),
    [
        (["t.fasta"], "t.fasta", "already reads"),
        (["t.fasta"], "-", "is a plain file"),
        (["t.fasta"], "/dev/null", "is a plain file"),
        (["t.fasta"], "new.gz", "is a plain file"),
        (["t.fasta"], "no/new", "there is no folder"),
        (["-", "missing"], "new", "missing: No such file"),
        (["-", "-"], "new", "only once"),
        (["db"], "new", "is a prepared database already"),
    ],
)
def test_what_cannot_be_made_is_refused_before_reading(db, monkeypatch, sources, target, message):
    monkeypatch.chdir(db.parent)
    with pytest.raises(InputError, match=message):
        prepare(sources, target)


def test_a_database_that_is_replaced_while_open_says_so(fasta, db):
    opened = protein.Database(db)
    with pytest.raises(InputError, match="already reads"):
        opened.save(db)
    protein.Database(QUERIES).save(db)
    with pytest.raises(RunError, match="db was replaced"):
        protein.search(QUERIES, opened)
    assert protein.search(QUERIES, db, top=1)["sseqid"].tolist() == [0, 1, 2]


def test_memory_grows_neither_in_making_nor_in_opening(with_peak, tmp_path):
    make = """if True:
        import sys
        from pairmill.workflows.protein import makedb, repeats
        repeats.RUN_IDS = 2**14
        makedb.prepare(sys.argv[2:], sys.argv[1])
    """
    use = """if True:
        import sys
        from pairmill.pipeline.checkpoint.fingerprint import fingerprint
        from pairmill.pipeline.job import Workspace
        from pairmill.pipeline.run import plan
        from pairmill.workflows.protein.request import Filters, Request, Scheme
        request = Request(["MKW"], sys.argv[1], Scheme("local", None, None, None, 11, 1))
        job = request.search(Filters(top=10), ("sseqid",)).job
        plan(job, Workspace("cpu", 2**30)), fingerprint(job)
    """
    fasta = tmp_path / "t.fasta"
    fasta.write_text("".join(f">id{n} title\nMKWCHHEYWWCPLI\n" for n in range(100_000)))
    options = {"env": os.environ | {"NUMBA_NUM_THREADS": "2"}}
    made = [with_peak(make, tmp_path / str(n), *[fasta] * n, **options)[1] for n in (6, 36)]
    used = [with_peak(use, tmp_path / str(n))[1] for n in (6, 36)]
    per_array = 8 * 3_000_000  # the least that a pass over the further sequences would touch
    assert made[1] - made[0] < per_array
    assert used[1] - used[0] < per_array


def _count_loads():
    from pairmill.kernels.protein import cpu

    def load(targets):
        cpu.loads.append(len(targets))
        return cpu.load_plain(targets)

    cpu.loads, cpu.load_targets = [], load


def _loads():
    from pairmill.kernels.protein import cpu

    return sum(cpu.loads)


def test_it_stays_on_the_workers_from_one_command_to_the_next(command, fasta, db):
    from distributed import Client, LocalCluster

    alone = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**alone) as cluster, Client(cluster, set_as_default=False) as client:
        client.run(_count_loads)
        on_cluster, loads = ["--cluster", cluster.scheduler_address, "--device", "cpu"], []
        for query, targets in zip(range(3), (db, db, fasta), strict=True):
            stdin = f">q\n{TARGETS[query]}\n".encode()
            done = command("search", "-", targets, *on_cluster, stdin=stdin)
            assert done.stdout.startswith(f"q\tt{query}\t100.000")
            loads += client.run(_loads).values()
    assert loads == [40, 40, 80]


def test_nothing_is_staged_twice_and_a_prepared_one_never(client, fasta, db, monkeypatch):
    staged, save = [], dataset.save_array
    monkeypatch.setattr(dataset, "save_array", lambda *pair: staged.append(pair) or save(*pair))
    in_memory, counts, path = protein.Database(fasta), [], db.with_name("hits.tsv")
    for source in (db, in_memory, in_memory):
        request = Request(source, source, Scheme("local", None, None, None, 11, 1))
        question = request.search(Filters(top=1), ("sseqid", "stitle"))
        question.save(lambda table: table_writer(table, path, False), path, {"client": client})
        assert "t7\tt7 protéine 7\n" in path.read_text()
        counts.append(len(staged))
    assert counts == [0, 5, 5]
