"""Families, against a plain set cover of the whole table of hits."""

import gzip
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from Bio import SeqIO
from hypothesis import given
from hypothesis import strategies as st

from pairmill import InputError, InputWarning, protein
from pairmill.workflows.cli.frame import cli
from pairmill.workflows.protein import cover
from pairmill.workflows.protein.families import LENGTH_SLACK
from pairmill.workflows.protein.job import kin
from pairmill.workflows.protein.synthetic import relative_of
from tests.protein.sequences import strangers, write_fasta


def lineages(seed=0):
    """Chains of descent, whose far ends are unlike; with fragments, fusions and copies."""
    rng, sequences = np.random.default_rng(seed), strangers([150, 120, 90, 60, 45, 200], seed)
    for _ in range(70):
        parent = sequences[rng.integers(len(sequences))]
        sequences.append(relative_of(parent[rng.integers(len(parent) // 6) :], rng, 0.25))
    sequences += [sequences[0] + sequences[1], sequences[5][:100], *sequences[3:40:4]]
    sequences += [sequences[5][:60] + sequences[5][130:], *strangers([70] * 4, 9), "MKW", "MKW"]
    return [sequences[place] for place in rng.permutation(len(sequences))]


SEQUENCES = lineages()


def plain_cover(neighbours):
    """`neighbours` has a set for each item, in order of precedence."""
    taker, free = {}, set(neighbours)
    while free:
        best = max((i for i in neighbours if i in free), key=lambda i: len(neighbours[i] & free))
        taker |= dict.fromkeys(neighbours[best] & free | {best}, best)
        free -= set(taker)
    return taker


def expected(sequences, min_identity=0, min_coverage=80, evalue=0.001, exact=False, **options):
    """The rows, from the search of everything against everything."""
    columns = "qseqid,sseqid,nident,length,qstart,qend,qlen,sstart,send,slen"
    hits = protein.search(
        sequences, top=0, evalue=evalue, fast=not exact, columns=columns, **options
    )
    hits = hits[
        (100 * hits.nident >= min_identity * hits.length)
        & (100 * (hits.qend - hits.qstart + 1) >= min_coverage * hits.qlen)
        & (100 * (hits.send - hits.sstart + 1) >= min_coverage * hits.slen)
    ]
    if not exact:
        ratio = np.minimum(hits.qlen / hits.slen, hits.slen / hits.qlen)
        hits = hits[ratio >= LENGTH_SLACK * min_coverage / 100]
    first = [sequences.index(sequence) for sequence in sequences]
    distinct = sorted(set(first), key=lambda i: (-len(sequences[i]), i))
    taker = plain_cover(
        {i: {first[t] for t in hits.sseqid[hits.qseqid == i]} - {i} for i in distinct}
    )
    rows = [[taker[first[member]], member] for member in range(len(sequences))]
    return sorted(rows, key=lambda row: (row[0], row[0] != row[1]))


def rows(sequences, **arguments):
    return protein.families(sequences, **arguments).to_numpy().tolist()


def pairmill(line):
    cli.main([*line.split(), "-q"], standalone_mode=False)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_fasta(Path("all.fasta"), SEQUENCES)


@pytest.fixture
def crowded(monkeypatch):
    """Most lists are then too long to keep, and take several rounds."""
    monkeypatch.setattr(cover, "MOST_LISTED", 3)
    monkeypatch.setattr(cover, "ASKED_PER_ITEM", 1)


@given(
    st.lists(st.sets(st.integers(0, 13)), min_size=14, max_size=14),
    st.integers(0, 8),
    st.integers(0, 3),
)
def test_the_cover_is_the_same_whatever_is_held(sets, most_listed, excess):
    graph = {item: others - {item} for item, others in enumerate(sets)}

    def ask(some, free):
        lists = [np.array(sorted(graph[item] & set(free)), int) for item in some]
        return zip(some, map(len, lists), lists, strict=True)

    known = [
        (item, count, listed) if count <= most_listed else (item, min(count + excess, 13), None)
        for item, count, listed in ask(list(graph), list(graph))
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cover, "MOST_LISTED", most_listed)
        patch.setattr(cover, "ASKED_PER_ITEM", 1)
        assert dict(enumerate(cover.greedy_cover(14, known, ask))) == plain_cover(graph)


CRITERIA = [
    {},
    {"exact": True},
    {"min_identity": 60},
    {"min_coverage": 0},
    {"min_coverage": 95, "exact": True},
    {"min_coverage": 50, "evalue": 1e-25},
]


@pytest.mark.parametrize("criteria", CRITERIA, ids=str)
def test_the_families_are_the_greedy_cover_of_the_hits(criteria, device):
    assert rows(SEQUENCES, device=device, **criteria) == expected(
        SEQUENCES, device=device, **criteria
    )


def test_each_criterion_matters_to_these_sequences():
    assert len({str(expected(SEQUENCES, **criteria)) for criteria in CRITERIA}) == len(CRITERIA)


@pytest.mark.parametrize("exact", [False, True])
def test_tiles_and_rounds_change_nothing(exact, device, crowded, tile_seconds, monkeypatch):
    whole = expected(SEQUENCES, exact=exact, device=device)
    tile_seconds(1e-5 if device == "cpu" else 1e-7)
    monkeypatch.setitem(kin.BLOCK_SEQUENCES, device, 11)
    assert rows(SEQUENCES, exact=exact, device=device, run_dir="run") == whole
    assert Path("run/round-3").is_dir()


def test_a_cluster_agrees_and_every_round_resumes(client, crowded, tile_seconds, monkeypatch):
    whole = expected(SEQUENCES)
    tile_seconds(1e-5)
    assert rows(SEQUENCES, client=client, device="cpu", run_dir="run") == whole
    monkeypatch.delattr(kin.Kin, "_passing")  # so that no tile can be computed again
    assert rows(SEQUENCES, client=False, device="cpu", run_dir="run") == whole
    with pytest.raises(InputError, match="belongs to a different run"):
        rows(SEQUENCES, min_identity=50, run_dir="run")


def test_identical_sequences_are_one_family_and_count_once(device):
    middle = strangers([100])[0]
    left, right = middle[:85], middle[15:]  # each covers the middle, but not the other
    sequences = [*[left] * 3000, right, middle.lower(), "MKW", "XXXX", "MKW*", "XXXX"]
    representatives = protein.families(sequences, min_coverage=85, device=device).representative
    assert representatives.tolist() == [3001] * 3002 + [3002] * 2 + [3003] * 2


def test_sequences_without_residues(device):
    with pytest.warns(InputWarning):
        assert rows(["", "MKW", ""], device=device) == [[0, 0], [0, 2], [1, 1]]
    assert rows([], device=device) == []


def test_memory_and_alignments_grow_only_as_a_family_does(monkeypatch):
    monkeypatch.setattr(cover, "MOST_LISTED", 32)
    monkeypatch.setattr(cover, "ASKED_PER_ITEM", 4)
    monkeypatch.setitem(kin.BAND_SEQUENCES, "cpu", 64)
    monkeypatch.setitem(kin.BLOCK_SEQUENCES, "cpu", 256)
    aligned, finish = [], kin.Kin.finish

    def counting(job, tile, hits, workspace):
        aligned.append(len(hits["query"]))
        return finish(job, tile, hits, workspace)

    monkeypatch.setattr(kin.Kin, "finish", counting)
    rng, (ancestor,) = np.random.default_rng(0), strangers([30])
    family = [relative_of(ancestor, rng, 0.1) for _ in range(2000)]

    def peak(size):
        aligned.clear()
        tracemalloc.start()
        try:
            found = protein.families(family[:size], min_coverage=20, evalue=10, device="cpu")
            assert found.representative.nunique() == 1
            assert 0 < sum(aligned) < 6 * size
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(100)  # loads the kernels
    assert peak(2000) < 4 * peak(500)


def test_the_command_writes_two_columns_and_the_representatives(capfd):
    named = [(f"p{a}", f"p{b}") for a, b in expected(SEQUENCES, min_identity=40, min_coverage=70)]
    line = "families all.fasta --min-identity 40 --min-coverage 70"
    pairmill(f"{line} --representatives kept.fasta.gz")
    assert capfd.readouterr().out == "".join(f"{a}\t{b}\n" for a, b in named)
    with gzip.open("kept.fasta.gz", "rt") as file:
        kept = [(record.description, record.seq) for record in SeqIO.parse(file, "fasta")]
    numbers = [int(a[1:]) for a, b in named if a == b]
    assert kept == [(f"p{i} protein {i}", SEQUENCES[i]) for i in numbers]

    pairmill("makedb all.fasta -o all.pmdb")
    pairmill(f"{line.replace('.fasta', '.pmdb')} -o families.csv")
    lines = Path("families.csv").read_text().splitlines()
    assert lines == ["representative,member", *map(",".join, named)]

    protein.families("all.fasta", min_identity=40, min_coverage=70, representatives="kept.fasta")
    assert Path("kept.fasta").read_bytes() == gzip.decompress(Path("kept.fasta.gz").read_bytes())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--min-identity 101", "min identity, in per cent, must be a number from 0 to 100"),
        ("--min-coverage nan", "min coverage, in per cent, must be"),
        ("--evalue 0", "evalue must be"),
        ("--representatives all.fasta", "already reads or writes"),
        ("--representatives out -o out", "already reads or writes"),
        ("--representatives no/such.fasta", "there is no folder"),
        ("--representatives -", "not both"),
        ("--representatives kept.csv", "choose .fasta"),
        ("-o out.xlsx", "choose .tsv"),
    ],
)
def test_refusals_leave_nothing(flags, message):
    with pytest.raises(InputError, match=message):
        pairmill(f"families all.fasta {flags}")
    assert [path.name for path in Path().iterdir()] == ["all.fasta"]


def test_python_refuses_what_only_it_can_be_given():
    with pytest.raises(InputError, match="already reads or writes"):
        protein.families("all.fasta", representatives="all.fasta")
    with pytest.raises(InputError, match="exact must be True or False"):
        protein.families(SEQUENCES, exact="no")
    profiles = [np.zeros((3, len(protein.PROFILE_LETTERS)), int)]
    with pytest.raises(InputError, match="not of profiles"):
        protein.families(protein.Database(["MKW"], profiles=profiles))


def test_a_fraction_in_the_manner_of_mmseqs_gets_a_warning_and_so_does_dna():
    with pytest.warns(InputWarning, match="did you mean 80"):
        protein.families(["MKW"], min_coverage=0.8)
    with pytest.warns(InputWarning, match="sequences: looks like DNA"):
        protein.families(["ACGT" * 50])
