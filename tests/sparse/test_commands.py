"""The commands and the examples, run as their users run them."""

import io
import resource
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from click.testing import CliRunner

from pairmill import sparse
from pairmill.workflows.cli.frame import cli
from pairmill.workflows.sparse import request
from tests.sparse import oracle
from tests.sparse.test_files import BANNER, CELLS, MARKET, write_10x

X, Y = oracle.sample(30), oracle.sample(40, seed=1)


@pytest.fixture(autouse=True)
def _in_a_folder_with_matrices(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scipy.sparse.save_npz("x.npz", X)
    scipy.sparse.save_npz("y.npz", Y.tocsc())


def invoke(line, status=0):
    """In this process, which is quicker than `command`."""
    done = CliRunner().invoke(cli, [*line.split(), "--device", "cpu"], catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done


def test_knn_writes_arrays_or_tables():
    found, indices = sparse.kneighbors(X, Y, k=3, metric="cosine", device="cpu")
    line = "knn x.npz y.npz -k 3 --metric Cosine"
    invoke(f"{line} -o out.npz")
    with np.load("out.npz") as saved:
        np.testing.assert_array_equal(saved["indices"], indices, strict=True)
        np.testing.assert_array_equal(saved["distances"], found, strict=True)

    invoke(f"{line} -o out.parquet --memory 64KiB")
    printed = pd.read_csv(io.StringIO(invoke(line).stdout), sep="\t", dtype={"distance": "f4"})
    want = {
        "query": np.arange(30).repeat(3),
        "neighbor": indices.ravel(),
        "distance": found.ravel(),
    }
    for table in (printed, pd.read_parquet("out.parquet")):
        pd.testing.assert_frame_equal(table, pd.DataFrame(want), check_exact=True)


def test_k_radius_and_p_together():
    want = sparse.radius_neighbors(X, radius=2.5, k=2, metric="minkowski", p=3, device="cpu")
    invoke("knn x.npz --radius 2.5 -k 2 --metric minkowski -p 3 -o out.npz")
    got = scipy.sparse.load_npz("out.npz")
    assert (got.indices.tolist(), got.data.tolist()) == (want.indices.tolist(), want.data.tolist())
    assert set(np.diff(got.indptr)) == {0, 1, 2}


def test_radius_writes_a_graph_or_a_table():
    want = sparse.radius_neighbors(X, radius=3, device="cpu")
    invoke("knn x.npz --radius 3 -o out.npz")
    got = scipy.sparse.load_npz("out.npz")
    for name in ("data", "indices", "indptr"):
        np.testing.assert_array_equal(getattr(got, name), getattr(want, name))
    invoke("knn x.npz --radius 3 -o out.csv")
    table = pd.read_csv("out.csv")
    assert [table["query"].tolist(), table["neighbor"].tolist()] == np.array(
        want.tocoo().coords
    ).tolist()


def test_distances_go_to_a_file_or_a_pipe():
    want = sparse.pairwise_distances(X.T, dtype="float64", device="cpu")
    invoke("distances x.npz --transpose --dtype float64 -o out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), want, strict=True)
    piped = invoke("distances x.npz --transpose --dtype float64").stdout_bytes
    assert piped == Path("out.npy").read_bytes()


def test_cells_keep_their_names_as_text(tmp_path):
    write_10x(tmp_path)
    invoke("knn . -k 1 -o out.csv")
    table = pd.read_csv("out.csv")
    assert table["query_name"].tolist() == [*CELLS[:2], "'" + CELLS[2]]
    assert table["neighbor_name"].tolist() == [CELLS[1], CELLS[0], CELLS[1]]


@pytest.mark.parametrize(
    "line",
    [
        "knn x.npz -p 3",
        "knn x.npz -o out.npy",
        "knn x.npz -o out.json",
        "distances x.npz -o out.csv",
    ],
)
def test_usage_that_would_mislead(command, line):
    command(*line.split(), status=2)
    assert not list(Path().glob("out*"))


def test_a_matrix_can_be_piped_in(command):
    done = command("knn", "-", "-k", 1, "--metric", "manhattan", stdin=MARKET.encode())
    assert done.stdout == "query\tneighbor\tdistance\n0\t1\t3.5\n1\t0\t3.5\n2\t1\t304\n"


def test_bad_input_exits_with_2_and_writes_nothing(command):
    done = command("knn", "x.npz", "-k", 30, "-o", "out.npz", status=2)
    assert "k is 30, but x.npz has only 29 candidate rows" in done.stderr
    assert not list(Path().glob("*out*"))


def test_a_huge_header_is_refused_under_a_memory_cap(command):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))

    header = f"{BANNER}900000000000 4 1\n1 1 1\n".encode()
    done = command("knn", "-", stdin=header, status=2, preexec_fn=cap)
    assert "line 2: the matrix has 900,000,000,000 rows" in done.stderr
    header = f"{BANNER}900000000 4 1\n1 1 1\n".encode()
    done = command("knn", "-", stdin=header, status=2, preexec_fn=cap)
    assert "is 900,000,000 × 4, and does not fit in memory" in done.stderr
    header = f"{BANNER}20000 4 1\n1 1 1\n".encode()
    done = command("knn", "-", "-k", 15_000, "-o", "o.npz", stdin=header, status=2, preexec_fn=cap)
    assert "20,000 × 15,000 results need 4.8 GB" in done.stderr


def test_a_graph_too_large_for_memory_says_what_to_do(monkeypatch):
    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr(request, "concatenate", exhausted)
    with pytest.raises(MemoryError, match="choose a tighter radius"):
        sparse.radius_neighbors(X, radius=3, device="cpu")


def test_the_name_matching_example(example):
    names = ["Société Générale SA", "Acme Holdings Inc.", "", "Zebra", "SOCIETE GENERALE S.A."]
    Path("names.txt").write_text("\n".join([*names, "ACME Holding Inc"]), encoding="utf-8-sig")
    table = pd.read_csv(io.StringIO(example("match_names.py", "names.txt")), sep="\t")
    assert table[["name", "match"]].to_numpy().tolist() == [
        ["Société Générale SA", "SOCIETE GENERALE S.A."],
        ["Acme Holdings Inc.", "ACME Holding Inc"],
    ]


def test_the_cell_graph_example(example):
    rates = np.kron(np.eye(2), np.full((10, 25), 20)) + 0.2  # two kinds of cell, 25 of each
    scipy.io.mmwrite("matrix.mtx", scipy.sparse.coo_array(np.random.default_rng(0).poisson(rates)))
    assert "50 cells in 2 connected groups" in example("cell_graph.py", ".", "graph.npz")
    rows, columns = scipy.sparse.load_npz("graph.npz").tocoo().coords
    assert len(rows) == 50 * 15
    assert (rows // 25 == columns // 25).all()
