"""Which hits a search reports, however it is run."""

import numpy as np
import pytest
import scipy.special

import pairmill
from pairmill import protein
from pairmill.kernels import back_end
from pairmill.kernels.topk import order_by
from pairmill.workflows.protein import job, statistics
from tests.protein.oracle import MODES, parasail_matrix
from tests.protein.sequences import family, strangers

QUERIES = family([30, 150, 90, 260, 5])
TARGETS = (family(range(10, 300, 12), seed=1) + strangers(range(3, 400, 9))) * 2  # ties throughout


def triples(table):
    return table[["qseqid", "sseqid", "score"]].to_numpy().tolist()


def ranked(matrix, top, wanted):
    return [
        [query, target, row[target]]
        for query, row in enumerate(matrix)
        for target in [t for t in np.argsort(-row, kind="stable") if wanted[query, t]][
            : top or None
        ]
    ]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("top", [0, 1, 5, 1000])
def test_the_best_hits_with_ties_in_target_order(device, mode, top):
    matrix = parasail_matrix(QUERIES, TARGETS, mode=mode)
    hits = protein.search(
        QUERIES, TARGETS, top=top, mode=mode, columns="qseqid,sseqid,score", device=device
    )
    assert triples(hits) == ranked(matrix, top, (matrix > 0) | (mode != "local"))


def test_any_tiling_gives_the_same_table(device, tile_seconds):
    options = {"columns": "std,score,cigar", "top": 7, "evalue": 50, "device": device}
    whole = protein.search(QUERIES, TARGETS, **options)
    matrix = protein.scores(QUERIES, TARGETS, device=device)
    pairs = protein.align(TARGETS, TARGETS[::-1], device=device)
    assert len(whole) > 20
    for memory, cells in (("70kB", 1e12), (None, 4e4)):
        tile_seconds(cells / getattr(job.LOCAL_RATES, device))
        assert protein.search(QUERIES, TARGETS, memory=memory, **options).equals(whole)
        assert (protein.scores(QUERIES, TARGETS, memory=memory, device=device) == matrix).all()
        assert protein.align(TARGETS, TARGETS[::-1], memory=memory, device=device).equals(pairs)


def test_a_cluster_gives_the_same_table(client, tile_seconds):
    alone = protein.search(QUERIES, TARGETS, device="cpu")
    tile_seconds(2e5 / job.LOCAL_RATES.cpu)
    assert protein.search(QUERIES, TARGETS, device="cpu", client=client).equals(alone)


@pytest.mark.parametrize("cells", [1e12, 2e4])
def test_all_against_all_leaves_out_only_the_same_position(device, tile_seconds, cells):
    tile_seconds(cells / getattr(job.LOCAL_RATES, device))
    sequences = [*QUERIES, *QUERIES, "W" * 200, "W" * 200]
    matrix = parasail_matrix(sequences, sequences)
    hits = protein.search(sequences, top=2, columns="qseqid,sseqid,score", device=device)
    assert triples(hits) == ranked(matrix, 2, (matrix > 0) & ~np.eye(len(matrix), dtype=bool))


def planned(monkeypatch):
    """Collects the plan of each search from now on."""
    plans, real = [], job.Search.plan
    monkeypatch.setattr(job.Search, "plan", lambda *it: plans.append(real(*it)) or plans[-1])
    return plans


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("cut", [{"top": 3}, {"top": 0, "min_score": 25}, {"evalue": 20}])
def test_a_set_against_itself_scores_each_pair_once(device, tile_seconds, monkeypatch, mode, cut):
    if mode != "local" and "evalue" in cut:
        cut = {"top": 1}
    options = {"columns": "qseqid,sseqid,score,qstart,cigar", "mode": mode, "device": device}
    whole, plans = protein.search(TARGETS, **options, **cut), planned(monkeypatch)
    rates = job.LOCAL_RATES if mode == "local" else job.OTHER_MODE_RATES
    tile_seconds(1e7 / getattr(rates, device))
    monkeypatch.setattr(job.search, "QUARTERED_SECONDS", 1e6 / getattr(rates, device))
    assert protein.search(TARGETS, **options, **cut).equals(whole)
    assert plans[0].cost < 0.6 * sum(map(len, TARGETS)) ** 2


def test_a_lopsided_matrix_is_scored_both_ways(tile_seconds, tmp_path):
    (tmp_path / "matrix").write_text("A C\nA 2 1\nC -3 2\n")
    sequences, options = ["AAAA", "CCCC"] * 20, {"matrix": tmp_path / "matrix", "device": "cpu"}
    tile_seconds(400 / job.LOCAL_RATES.cpu)
    hits = protein.search(sequences, top=0, columns="qseqid,sseqid,score", **options)
    assert set(hits[hits["score"] == 4]["qseqid"]) == set(range(0, 40, 2))


def test_a_fast_search_reports_rows_of_the_exact_one(device, tile_seconds, client):
    options, queries = {"columns": "std,score,cigar", "top": 0}, QUERIES + TARGETS[5:25]
    exact = protein.search(queries, TARGETS, device=device, **options)
    fast = protein.search(queries, TARGETS, fast=True, device=device, **options)
    assert fast.equals(exact.merge(fast[["qseqid", "sseqid"]]))
    assert len(fast) < len(exact)
    assert (fast["evalue"] < 1e-10).sum() == (exact["evalue"] < 1e-10).sum() >= 40
    backwards = protein.search(queries, TARGETS[::-1], fast=True, device=device, **options)
    backwards["sseqid"] = len(TARGETS) - 1 - backwards["sseqid"]
    assert sorted(triples(backwards)) == sorted(triples(fast))
    for place, where in ((device, {"memory": "100kB"}), ("cpu", {"client": client})):
        tile_seconds(1e6 / getattr(job.FAST_RATES, place))
        again = protein.search(queries, TARGETS, fast=True, device=place, **options, **where)
        assert again.equals(fast)


def test_a_fast_search_is_refused_in_a_global_mode_before_reading(command):
    line = ("search", "absent.fasta", "--fast", "--mode", "global")
    assert "a fast search needs the local mode" in command(*line, status=2).stderr


def test_a_fast_run_does_not_resume_an_exact_one(tmp_path):
    protein.search(QUERIES, TARGETS, device="cpu", run_dir=tmp_path)
    with pytest.raises(pairmill.InputError, match="fast was unset and is now True"):
        protein.search(QUERIES, TARGETS, fast=True, device="cpu", run_dir=tmp_path)


def test_a_query_with_very_many_hits_is_written_in_little_memory(with_peak, tmp_path):
    (tmp_path / "q.fasta").write_text(">q\nMKWCHHEY\n")
    script = "from pairmill.workflows.cli import main; main()"

    def peak(top):
        line = f"search q.fasta t.fasta --top {top} --device cpu -q -o hits".split()
        peak = with_peak(script, *line, cwd=tmp_path)[1]
        assert (tmp_path / "hits").read_bytes().count(b"\n") == top
        return peak

    (tmp_path / "t.fasta").write_text("".join(f">t{n}\nKWCHE\n" for n in range(600_000)))
    few = peak(1)
    assert peak(600_000) - few < 600_000 * 300


@pytest.mark.parametrize("reach", [5, 2**30], ids=["packed", "too wide to pack"])
def test_hits_are_ordered_by_each_key_in_turn(reach):
    rng = np.random.default_rng(0)
    keys = rng.integers(-reach, reach, 200), rng.integers(-reach, reach, 200), rng.permutation(200)
    assert order_by(*keys).tolist() == np.lexsort(keys[::-1]).tolist()


def test_the_normal_distribution_is_scipys():
    z = np.linspace(-8, 8.99, 100_001)
    np.testing.assert_allclose(statistics._normal(z)[0], scipy.special.ndtr(z), rtol=1e-12)


@pytest.mark.parametrize("top", [0, 2, 9])
def test_cut_offs_apply_before_the_best_are_chosen(device, top):
    options = {"columns": "qseqid,sseqid,score,evalue", "device": device}
    every = protein.search(QUERIES, TARGETS, top=0, **options)

    def best(passing):
        return triples(every[passing].groupby("qseqid").head(top or len(every)))

    for cut in [1e-5, *every["evalue"].quantile([0.1, 0.3, 0.6], interpolation="lower")]:
        hits = protein.search(QUERIES, TARGETS, top=top, evalue=cut, **options)
        assert triples(hits) == best(every["evalue"] <= cut)
    hits = protein.search(QUERIES, TARGETS, top=top, min_score=30, **options)
    assert triples(hits) == best(every["score"] >= 30)


def test_a_lower_score_passes_where_a_higher_fails(device):
    """Chance has less room in a short target, so its E-value is the lower for a like score."""
    query, targets = (
        ["WCHWWC" + "A" * 100 + "WCHWWP"],
        ["WCHWWC" + "G" * 2000, "WCHWWP", *["G"] * 9],
    )
    options = {"columns": "sseqid,evalue", "min_score": 40, "device": device}
    both = protein.search(query, targets, **options).set_index("sseqid")["evalue"]
    assert both.index.tolist() == [0, 1]
    assert both[1] < both[0]
    hits = protein.search(query, targets, top=1, evalue=both[1], **options)
    assert hits["sseqid"].tolist() == [1]


def test_identity_and_coverage_apply_to_the_hits_found(device):
    found = protein.search(QUERIES, TARGETS, columns="std,qlen,score", device=device)
    coverage = 100 * (found["qend"] - found["qstart"] + 1) / found["qlen"]
    expected = found[(found["pident"] >= 25) & (coverage >= 60)]
    options = {"columns": "qseqid,sseqid,score", "device": device}
    hits = protein.search(QUERIES, TARGETS, min_identity=25, min_coverage=60, **options)
    assert 0 < len(hits) < len(found)
    assert triples(hits) == triples(expected)


def test_a_database_is_loaded_once(device, monkeypatch):
    kernels = back_end("protein", device)
    load, loads = kernels.load_targets, []
    monkeypatch.setattr(kernels, "load_targets", lambda part: loads.append(1) or load(part))
    database = protein.Database(TARGETS)
    tables = [protein.search([query], database, device=device) for query in QUERIES]
    assert len(loads) == 1
    assert tables[1].equals(protein.search(QUERIES[1:2], TARGETS, device=device))
    assert (len(database), database.ids[-1]) == (len(TARGETS), len(TARGETS) - 1)


def test_tiles_of_an_unlimited_search_hold_a_bounded_number_of_hits(monkeypatch):
    monkeypatch.setattr(job.search, "MOST_HITS", 2 * len(TARGETS))
    sizes, ranked_hits = [], job.search.Ranking.ranked
    monkeypatch.setattr(
        job.search.Ranking,
        "ranked",
        lambda s, hits: sizes.append(len(hits["score"])) or ranked_hits(s, hits),
    )
    hits = protein.search(QUERIES * 10, TARGETS, top=0, columns="score", device="cpu")
    assert max(sizes) <= job.search.MOST_HITS < len(hits) / 10


@pytest.mark.parametrize(("queries", "targets"), [([], ["MK"]), (["MK"], []), ([], [])])
def test_nothing_to_compare(device, queries, targets):
    assert protein.search(queries, targets, device=device).shape == (0, 12)
    assert protein.scores(queries, targets, device=device).shape == (len(queries), len(targets))
    assert protein.align([], [], device=device).shape == (0, 12)


@pytest.mark.parametrize(("output", "module"), [("polars", "polars"), ("arrow", "pyarrow")])
def test_other_kinds_of_table(output, module):
    pytest.importorskip(module)
    table = protein.search({"q": "MKWC"}, {"t": "AMKWC"}, columns="sseqid,send", output=output)
    assert type(table).__module__.startswith(module)
    assert np.array(table["send"]).tolist() == [5]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"top": -1}, "top must be a whole number of 0 or more"),
        ({"top": 1.5}, "top must be a whole number"),
        ({"evalue": float("nan")}, "evalue must be a number"),
        ({"min_identity": 101}, "from 0 to 100"),
        ({"gap_open": -11}, "gap open cost"),
        ({"mode": "glocal"}, "local, global, semi-global"),
        ({"match": 1}, "give both"),
        ({"match": 1, "mismatch": 1}, "a score and not a penalty"),
        ({"match": 1, "mismatch": -1, "matrix": "PAM30"}, "not both"),
        ({"columns": "score,score"}, "twice"),
        ({"columns": []}, "no column"),
        ({"profiles": [np.zeros((3, 20))]}, r"profile 0 has shape \(3, 20\); expected \(4, 20\)"),
        ({"profiles": [np.zeros((4, 21))]}, "21 columns"),
        ({"profiles": [np.full((4, 20), 0.5)]}, "whole numbers"),
        ({"profiles": []}, "one array for each"),
        ({"profiles": [np.zeros((4, 20))], "matrix": "PAM30"}, "holds its own scores"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(pairmill.InputError, match=message):
        protein.search(["MKWC"], ["MKWC"], **options)


def test_scores_that_could_overflow_32_bits_are_refused():
    with pytest.raises(pairmill.InputError, match=r"could score beyond"):
        protein.scores(["W" * 40000], match=30000, mismatch=-1)
