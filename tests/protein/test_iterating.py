"""Iterated search: what it finds, the profiles that it saves, and how it resumes."""

import gzip
import logging
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pairmill import InputError, InputWarning, RunError, protein
from pairmill.workflows.cli.frame import cli
from pairmill.workflows.protein.job import Enrich, enrich
from pairmill.workflows.protein.synthetic import relative_of
from tests.cluster.system import need_programs
from tests.protein.sequences import strangers, write_fasta


def lineage(ancestor, generations, seed):
    """Each generation is far from the last, but keeps every sixth residue."""
    rng, kin = np.random.default_rng(seed), [ancestor]
    for _ in range(generations):
        drawn = strangers([len(ancestor)], rng.integers(2**30))[0]
        is_kept = (rng.random(len(ancestor)) < 0.6) | (np.arange(len(ancestor)) % 6 == 0)
        kin.append("".join(np.where(is_kept, list(kin[-1]), list(drawn))))
    return kin[1:]


ROOT, ORPHAN, OTHER = strangers([120, 90, 100], seed=11)
KIN = lineage(ROOT, 12, 0)
QUERIES = [ROOT, ORPHAN, "", OTHER]
TARGETS = [*KIN, relative_of(OTHER, np.random.default_rng(1)), *strangers([150] * 60, seed=12)]
SIGNIFICANT = {"top": 0, "evalue": 0.001, "columns": "std,score,positive,btop"}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_fasta(Path("q.fasta"), [query for query in QUERIES if query], "q")
    write_fasta(Path("one.fasta"), [ROOT], "q")
    write_fasta(Path("t.fasta"), TARGETS, "t")


def search(queries="q.fasta", targets="t.fasta", **options):
    return protein.search(queries, targets, **{"device": "cpu"} | SIGNIFICANT | options)


def pairmill(line):
    cli.main([*line.split(), "--device", "cpu", "-q"], standalone_mode=False)


def pairs(hits):
    return set(zip(hits["qseqid"], hits["sseqid"], strict=True))


@pytest.mark.parametrize("options", [{}, {"fast": True}, {"adjust": True, "max_hsps": 2}])
def test_rounds_find_the_remote_relatives_and_no_strangers(device, options):
    family = {("q0", f"t{i}") for i in range(len(KIN))} | {("q2", f"t{len(KIN)}")}
    assert len(pairs(search(**options))) < len(family) - 3
    hits = search(iterations=3, device=device, **options)
    assert pairs(hits) == family
    pd.testing.assert_frame_equal(hits, search(iterations=3, **options))


def test_tiles_workers_and_other_queries_change_nothing(client, tile_seconds, monkeypatch):
    whole = search(iterations=3)
    alone = search("one.fasta", iterations=3)
    pd.testing.assert_frame_equal(alone, whole[whole["qseqid"] == "q0"])
    monkeypatch.setattr(enrich, "RESIDUES_AT_ONCE", 1)
    pd.testing.assert_frame_equal(search(iterations=3), whole)
    tile_seconds(2e-6)
    pd.testing.assert_frame_equal(search(iterations=3, client=client), whole)


def test_a_query_stops_when_it_gains_nothing(caplog):
    with caplog.at_level(logging.INFO, "pairmill"):
        converged = search(iterations=0, run_dir="run")
    rounds = [message for message in caplog.messages if message.startswith("round")]
    assert rounds[0] == "round 1: 2 of 3 queries gained hits"
    assert rounds[-1].endswith("0 of 1 queries gained hits")
    assert len(list(Path("run").iterdir())) == len(rounds) + 1
    pd.testing.assert_frame_equal(search(iterations=50), converged)


def test_it_resumes_in_the_middle_of_a_round(tile_seconds, monkeypatch):
    expected, compute, computed, most = search(iterations=3), Enrich.compute, [], 1000

    def counted(job, tile, workspace):
        if len(computed) >= most:
            raise RunError("the power failed")
        computed.append(("profile" in job.queries.names, tile))
        return compute(job, tile, workspace)

    tile_seconds(2e-6)
    monkeypatch.setattr(Enrich, "compute", counted)
    search(iterations=3)
    total, most = len(computed), len(computed) - 2
    computed.clear()
    with pytest.raises(RunError, match="power"):
        search(iterations=3, run_dir="run")
    assert computed[-1][0]
    most = 1000
    pd.testing.assert_frame_equal(search(iterations=3, run_dir="run"), expected)
    assert len(computed) == total


def test_low_complexity_does_not_corrupt_a_profile():
    rng = np.random.default_rng(5)
    tails = ["".join(rng.choice(list("QQQPPSH"), 70)) for _ in range(31)]
    decoys = [body + tail for body, tail in zip(strangers([80] * 30, 6), tails, strict=False)]
    asked = [ROOT + tails[-1]], [*KIN, *decoys]
    assert search(*asked)["sseqid"].max() >= len(KIN)
    assert set(search(*asked, iterations=4, adjust=True)["sseqid"]) == set(range(len(KIN)))
    search(*asked, iterations=4, profiles_out="learnt")
    search(asked[0], KIN, iterations=4, profiles_out="clean", db_size=sum(map(len, asked[1])))
    assert (protein.scores("learnt", decoys) == protein.scores("clean", decoys)).all()


def test_the_inclusion_threshold_keeps_hits_out():
    search("one.fasta", inclusion_evalue=1e-200, profiles_out="strict")
    search("one.fasta", [ORPHAN], profiles_out="alone")
    search("one.fasta", profiles_out="usual")
    strict, alone, usual = (protein.scores(name, KIN) for name in ("strict", "alone", "usual"))
    assert (strict == alone).all()
    assert (usual[:, 1:] > strict[:, 1:]).all()


def test_a_left_out_self_stays_out_of_the_profile():
    search({"t3": ROOT}, no_self=True, iterations=3, db_size=9000, profiles_out="left")
    without = {f"t{i}": target for i, target in enumerate(TARGETS) if i != 3}
    search({"t3": ROOT}, without, iterations=3, db_size=9000, profiles_out="absent")
    assert (protein.scores("left", KIN) == protein.scores("absent", KIN)).all()


def test_a_set_against_itself():
    hits = search([ROOT, *KIN], None, iterations=3)
    assert set(hits[hits["qseqid"] == 0]["sseqid"]) == set(range(1, len(KIN) + 1))
    assert not (hits["qseqid"] == hits["sseqid"]).any()


def test_empty_sides_and_unknown_letters():
    assert search([], iterations=2, profiles_out="none").empty
    assert search(targets=[], iterations=2).empty
    with pytest.warns(InputWarning, match="no residues"):
        hits = search(["", "XXXX", "W", ROOT[:60] + "XUB*" + ROOT[60:], ""], iterations=3)
    assert set(hits["qseqid"]) == {3}


@pytest.mark.parametrize("name", ["saved", "saved.pssm", "saved.pssm.gz"])
@pytest.mark.parametrize("gaps", [{}, {"gap_open": 14, "gap_extend": 2}])
def test_saved_profiles_give_the_last_round_again(name, gaps):
    matrix = {"matrix": "BLOSUM45"} if gaps else {}
    hits = search(iterations=3, profiles_out=name, columns="std,qtitle", **gaps, **matrix)
    pd.testing.assert_frame_equal(search(name, columns="std,qtitle", **gaps), hits)


def test_a_saved_profile_can_be_iterated_further():
    first = search(profiles_out="first.pssm")
    pd.testing.assert_frame_equal(first, search())
    pd.testing.assert_frame_equal(search("first.pssm"), search(iterations=2))
    assert pairs(search("first.pssm", iterations=2)) == pairs(search(iterations=3))


def test_e_values_of_profiles_count_chance_hits():
    queries = strangers([150] * 10, seed=20)
    kin = [relative for i, query in enumerate(queries) for relative in lineage(query, 10, i)]
    search(queries, kin, iterations=3, profiles_out="profiles")
    by_chance = search("profiles", strangers([200] * 400, seed=21), evalue=10)
    assert 30 < len(by_chance) < 200  # 100 are expected


def test_a_profile_in_other_units_is_noticed():
    gentle = np.where(np.eye(20), 2, -6)
    with pytest.warns(InputWarning, match="E-values are too large"):
        protein.search(["ARNDCQEGHILKMFPSTWYV"], KIN, profiles=[gentle])
    with pytest.raises(InputError, match="profile 0 scores random letters higher"):
        search(["ARNDCQEGHILKMFPSTWYV"], profiles=[10 * gentle])


def test_adjustment_takes_from_a_profile_what_composition_explains():
    search([ROOT + "QP" * 8 + OTHER], KIN, profiles_out="profile")
    asked = {"queries": "profile", "targets": [KIN[0], "PQ" * 30], "evalue": 1000}
    plain, adjusted = (
        search(**asked, adjust=a).set_index("sseqid")["score"] for a in (False, True)
    )
    assert plain[0] - 3 <= adjusted[0] <= plain[0]
    assert adjusted.get(1, 0) < plain[1] - 20


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"iterations": -1}, "iterations"),
        ({"iterations": 2, "inclusion_evalue": 0}, "inclusion evalue"),
        ({"iterations": 2, "translate": True}, "six frames"),
        ({"iterations": 2, "mode": "global", "evalue": None}, "local alignment only"),
        ({"profiles_out": "q.fasta"}, "q.fasta"),
        ({"profiles_out": "p.gz"}, "plain file"),
        ({"profiles_out": "p.hmm"}, "choose .pssm or .pmdb"),
    ],
)
def test_what_cannot_be_iterated_is_refused_before_any_work(options, cause):
    with pytest.raises(InputError, match=cause):
        search(run_dir="run", **options)
    assert not Path("run").exists()


def test_the_command_writes_the_last_round():
    pairmill("search q.fasta t.fasta --iterations 3 --format a3m -o out --profiles-out p.pssm.gz")
    assert Path("out/q0.a3m").read_text().count(">") == 1 + len(KIN)
    assert gzip.decompress(Path("p.pssm.gz").read_bytes()).startswith(b">q0 protein 0\nLast pos")


def test_joined_pssms_are_all_read():
    for name in ("one", "other"):
        write_fasta(Path("a.fasta"), [ROOT if name == "one" else OTHER])
        pairmill(f"psiblast -query a.fasta -db t.fasta -out o -out_ascii_pssm {name}")
    text = Path("one").read_text() + Path("other").read_text()
    Path("both.pssm").write_text(text)
    assert protein.Database("both.pssm").ids == ["both_1", "both_2"]
    apart = np.vstack([protein.scores(name, "t.fasta") for name in ("one", "other")])
    assert (protein.scores("both.pssm", "t.fasta") == apart).all()
    for cut in (text.rindex("Last") + 50, text.rindex("  50 ")):
        Path("both.pssm").write_text(text[:cut])
        with pytest.raises(InputError, match=r"both\.pssm, line"):
            protein.Database("both.pssm")


def test_psiblast_beside_the_real_one():
    need_programs("psiblast")
    line = "psiblast -query one.fasta -subject t.fasta -num_iterations 4 -evalue 0.001 -outfmt 6"
    subprocess.run([*f"{line} -out real -out_ascii_pssm real.pssm".split()], check=True)
    pairmill(f"{line} -out ours -out_ascii_pssm ours.pssm")

    def hits(name):
        return {row.split()[1] for row in Path(name).read_text().splitlines() if "\t" in row}

    def table(name):
        rows = [row.split() for row in Path(name).read_text().splitlines()]
        return [len(row) for row in rows], np.array([row[2:22] for row in rows[3:-6]], int)

    assert hits("ours") >= hits("real")
    (our_shape, ours), (real_shape, real) = table("ours.pssm"), table("real.pssm")
    assert our_shape == real_shape
    assert np.corrcoef(ours.ravel(), real.ravel())[0, 1] > 0.75


def test_psiblast_saves_the_profile_of_the_last_round_or_after_it():
    line = "psiblast -query one.fasta -db t.fasta -out o -out_ascii_pssm"
    pairmill(f"{line} third -num_iterations 3")
    shutil.move("o", "report")
    pairmill(f"{line} after -num_iterations 2 -save_pssm_after_last_round")
    pairmill(f"{line} second -num_iterations 2")
    assert Path("after").read_text() == Path("third").read_text() != Path("second").read_text()
    assert Path("report").read_text().startswith("PSIBLAST")


def test_profiles_are_text_under_a_texts_name_and_on_standard_output(command):
    line = "search one.fasta t.fasta --iterations 2 -o hits.tsv --profiles-out"
    for name in ("p.pssm", "p.txt"):
        pairmill(f"{line} {name}")
    printed = command(*line.split(), "-", cwd=Path.cwd()).stdout
    assert printed == Path("p.txt").read_text() == Path("p.pssm").read_text()


def test_psiblast_goes_on_from_a_saved_profile():
    line = "psiblast -db t.fasta -exact -evalue 0.001 -outfmt 6"
    pairmill(f"{line} -query one.fasta -num_iterations 2 -out second -out_ascii_pssm q0")
    pairmill(f"{line} -query q0 -out again")
    assert Path("again").read_text() == Path("second").read_text() != ""
