"""Tables of numbers, and the other matrices of an `.h5ad`."""

import gzip
import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
import scipy.sparse

from pairmill import InputError
from pairmill.workflows.sparse.read import read_matrices
from pairmill.workflows.sparse.read.named import Hints
from tests.sparse.test_commands import invoke
from tests.sparse.test_files import values

ROWS, IDS, NAMES = [[1.5, 0], [-2, 30]], ["u", "v"], ["a", "b"]
FRAME = pd.DataFrame(ROWS, IDS, NAMES)


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content, **hints):
        (tmp_path / "t").write_bytes(content.encode() if isinstance(content, str) else content)
        (file,) = read_matrices(["t"], hints=Hints(**hints))
        return np.asarray(values(file)).tolist(), file.row_names, file.column_names

    return read


def parquet(**columns):
    pyarrow.parquet.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "ids", "names"),
    [
        ("1.5,0\n-2,3e1", None, None),
        ("a,b\n1.5,0\n-2,30\n", None, NAMES),
        ("# a,b\n1.5,0\n-2,30\n", None, NAMES),
        ("u\t1.5\t0\nv\t-2\t30\n", IDS, None),
        ("a,b,kind\n1.5,0,u\n-2,30,v\n", IDS, NAMES),
        ("userId,a,b\n7,1.5,0\n08,-2,30\n", ["7", "08"], NAMES),
        ('name,a,b\n"u\nw",1.5,0\nv,-2,30\n', ["u\nw", "v"], NAMES),
        ("peak,a,b\nchr1:5,1.5,0\nchr2:6,-2,30\n", ["chr1:5", "chr2:6"], NAMES),
        ('"a"\t"b"\n"u"\t1.5\t0\n"v"\t-2\t30\n', IDS, NAMES),
        ("a\tb\nu\t1.5\t0\nv\t-2\t30\n", IDS, NAMES),
        ("Scores;;\r\n\r\nname;a;b;\r\nu;1,5;FALSE;\r\n;;;\r\nv; -2 ;30;\r\n", IDS, NAMES),
        (FRAME.to_csv().encode("utf-16"), IDS, NAMES),
        (gzip.compress(FRAME.to_csv().encode(), mtime=0), IDS, NAMES),
        (pd.DataFrame(ROWS).to_csv(), ["0", "1"], ["0", "1"]),
        (pd.DataFrame(ROWS).to_csv(index=False), None, ["0", "1"]),
        (FRAME.to_parquet(), IDS, NAMES),
        (FRAME.reset_index(drop=True).to_parquet(), None, NAMES),
        (FRAME.set_axis([5, 3]).rename_axis("plot").to_parquet(), ["5", "3"], NAMES),
        (parquet(text=IDS, embedding=ROWS), IDS, None),
    ],
    ids=range(19),
)
def test_tables_as_people_save_them(read, content, ids, names):
    assert read(content) == (ROWS, ids, names)


def test_options_settle_what_a_table_leaves_open(read):
    text = "land,2019,2020\nu,1,2\n"
    assert read(text, header=True) == ([[1, 2]], ["u"], ["2019", "2020"])
    assert read(text, header=False) == ([[2019, 2020], [1, 2]], ["land", "u"], None)
    for content, column in [("a,n,b\n1,7,2\n", "n"), (parquet(a=[1], n=[7], b=[2]), "2")]:
        assert read(content, id_column=column) == ([[1, 2]], ["7"], NAMES)


@pytest.mark.parametrize(
    ("content", "hints", "message"),
    [
        ("land,2019,2020\nu,1,2\n", {}, "line 1 may be a header or a row; give --header"),
        ("0,1,2\n3,4,5\n", {}, "line 1 may be a header or a row"),
        ("a,b\n1,2\n\n3,\n", {}, "line 4, column 'b': the value is missing"),
        ("a,b\n1,NA\n", {}, "line 2, column 'b': 'NA' is not a finite number$"),
        ("a,b\n1,2\n1,2,3\n", {}, "line 3: 3 fields where 2"),
        ("a,b\n1,2,3\n1,2,3\n", {}, "line 2: 3 fields where 2"),
        ("a\tb\n1,234\t2\n", {}, "line 2, column 'a': '1,234' is not a finite number"),
        ("a,b\n1x,2\n3,4\n5,6\n", {}, "line 2, column 'a': '1x' is not a number; .*--id-column"),
        ("n,kind,a\nu,x,1\n", {}, "line 2, column 'kind': .* only one column may be text"),
        ("a,b\n1,2\n", {"id_column": "c"}, "no column 'c'; its columns are 'a'"),
        ("a,b\n1,2\n", {"key": "X"}, "--key chooses a matrix of an .h5ad file"),
        ("1 1:2\n", {"header": True}, "are for tables"),
        (parquet(a=[1, None]), {}, "column 'a', row 1: the value is missing"),
        (parquet(a=[[1, 2], [3]]), {}, "column 'a', row 1: 1 values, where the first row has 2"),
        (parquet(a=IDS, b=IDS, c=[1, 2]), {}, "column 'b' holds string"),
        (parquet(a=IDS), {}, "no column of numbers"),
        (parquet(a=[1])[:-9], {}, "not a readable Parquet file"),
    ],
    ids=range(17),
)
def test_a_bad_table_is_refused_by_its_place(read, content, hints, message):
    with pytest.raises(InputError, match=message):
        read(content, **hints)


def test_knn_pairs_two_tables_columns_and_names_their_rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("x.csv")
    FRAME.iloc[::-1, ::-1].to_parquet("y.parquet")
    assert invoke("knn x.csv y.parquet -k 1").stdout.splitlines()[1:] == [
        "0\t1\t0\tu\tu",
        "1\t0\t0\tv\tv",
    ]


@pytest.fixture
def h5ad():
    h5py = pytest.importorskip("h5py")
    counts = scipy.sparse.csc_array([[0, 4], [5, 0]])
    with h5py.File(file := io.BytesIO(), "w") as root:
        for frame, names in {"obs": IDS, "var": NAMES, "raw/var": ["c"], "obsm/meta": IDS}.items():
            root[f"{frame}/_index"] = names
            root[frame].attrs["_index"] = "_index"
        root["X"] = root["layers/both"] = root["obsm/both"] = ROWS
        root["obsm/X_pca"], root["raw/X"] = [[1, 2, 3], [4, 5, 6]], [[7], [8]]
        for array in ("data", "indices", "indptr"):
            root[f"layers/counts/{array}"] = getattr(counts, array)
        root["layers/counts"].attrs.update({"encoding-type": "csc_matrix", "shape": (2, 2)})
    return file.getvalue()


@pytest.mark.parametrize(
    ("key", "rows", "names"),
    [
        ("obsm/X_pca", [[1, 2, 3], [4, 5, 6]], None),
        ("counts", [[0, 4], [5, 0]], NAMES),
        ("raw", [[7], [8]], ["c"]),
    ],
)
def test_a_key_chooses_the_matrix(read, h5ad, key, rows, names):
    assert read(h5ad, key=key) == (rows, IDS, names)


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("both", "more than one both; give --key one of layers/both.* obsm/both"),
        ("obsm/meta", "no matrix obsm/meta; give --key one of X, raw/X, layers/both"),
    ],
)
def test_a_wrong_key_lists_the_right_ones(read, h5ad, key, message):
    with pytest.raises(InputError, match=message):
        read(h5ad, key=key)
