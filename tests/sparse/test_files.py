"""Every format, as people save it and as it gets damaged."""

import gzip
import io
import random
import warnings

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from pairmill import InputError, InputWarning
from pairmill.workflows.sparse.read import read_matrices
from pairmill.workflows.sparse.request import Request

MATRIX = np.array([[1.5, 0, -2, 0], [0, 0, 0, 0], [0, 300, 0, 4]])
CELLS, GENES = ["AAAC-1", "cellule é", "=TTG 1"], ["g1", "g2", "g3", "g4"]
BANNER = "%%MatrixMarket matrix coordinate real general\n"
ARRAY = "%%MatrixMarket matrix array real "
MARKET = BANNER + "% café\n3 4 4\n1 1 1.5\n1 3 -2\n3 2 3e2\n3 4 4\n"
SVMLIGHT = "+1 1:1.5 3:-2 # café\n-1\n1,2 qid:7 2:3e2 4:4\n"


def saved(save, matrix, **options):
    file = io.BytesIO()
    save(file, matrix, **options)
    return file.getvalue()


def npz(layout, **options):
    return saved(scipy.sparse.save_npz, scipy.sparse.csr_array(MATRIX).asformat(layout), **options)


def raw_npz(**changes):
    x = scipy.sparse.csr_array(MATRIX)
    arrays = {"format": "csr", "shape": x.shape, "data": x.data, "indices": x.indices}
    return saved(lambda file, a: np.savez(file, **a), arrays | {"indptr": x.indptr} | changes)


def hdf5(layout):
    h5py = pytest.importorskip("h5py")
    file = io.BytesIO()
    with h5py.File(file, "w") as root:
        if layout == "dense":
            root["X"] = MATRIX
        else:
            x = scipy.sparse.csr_array(MATRIX).asformat("csc" if layout == "csc" else "csr")
            group = root.create_group("matrix" if layout == "10x" else "X")
            group.update(data=x.data, indices=x.indices, indptr=x.indptr)
            group.attrs.update({"encoding-type": f"{layout}_matrix", "shape": x.shape})
        if layout == "10x":
            root["matrix"].update({"shape": [4, 3], "barcodes": CELLS, "features/id": GENES})
        else:
            for frame, names in [("obs", CELLS), ("var", GENES)]:
                root[f"{frame}/name"] = names
                root[frame].attrs["_index"] = "name"
    return file.getvalue()


def write_10x(folder, prefix="", features="features", suffix=".gz", cells=CELLS):
    contents = {
        "matrix.mtx": saved(scipy.io.mmwrite, scipy.sparse.coo_array(MATRIX.T)),
        "barcodes.tsv": "\r\n".join(cells).encode(),
        f"{features}.tsv": "".join(f"{gene}\tsymbol\n" for gene in GENES).encode(),
    }
    for name, content in contents.items():
        packed = gzip.compress(content) if suffix else content
        (folder / f"{prefix}{name}{suffix}").write_bytes(packed)
    return str(folder)


@pytest.fixture
def read(tmp_path):
    def read(*contents, **options):
        paths = [tmp_path / f"input{number}" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_matrices(list(map(str, paths)), **options)

    return read


def values(file):
    """The matrix as the jobs get it."""
    x = Request.of(file.matrix, None, "euclidean", None, (file.name, "")).x
    return scipy.sparse.csr_array(x.csr[::-1], (x.height, x.width)).toarray().tolist()


@pytest.mark.parametrize(
    "content",
    [
        *(npz(layout) for layout in ("csr", "csc", "coo", "bsr", "dia")),
        gzip.compress(npz("csr")),
        saved(np.save, MATRIX),
        saved(np.savez, MATRIX),
        saved(scipy.io.mmwrite, MATRIX),
    ],
    ids=["csr", "csc", "coo", "bsr", "dia", "gzip", "npy", "dense npz", "dense mtx"],
)
def test_formats(read, content):
    assert values(read(content)[0]) == MATRIX.tolist()


SAVED_AS = {
    "clean": str.encode,
    "gzip": lambda text: gzip.compress(text.encode()),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "cp1252": lambda text: text.encode("cp1252"),
    "no last newline": str.rstrip,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \n"),
    "tabs and padding": lambda text: text.replace(" ", " \t").replace("\n", " \n "),
}


@pytest.mark.parametrize("text", [MARKET, SVMLIGHT], ids=["mtx", "svmlight"])
@pytest.mark.parametrize("variant", SAVED_AS)
def test_text_as_people_save_it(read, text, variant):
    assert values(read(SAVED_AS[variant](text))[0]) == MATRIX.tolist()


@pytest.mark.parametrize(
    "text",
    [
        MARKET.lower(),
        MARKET.upper(),
        "My export\n" + MARKET,
        MARKET.replace("real", "integer"),
        MARKET.replace("3e2", "+0.3D+03"),
        MARKET.replace("-2\n", "-2 % checked\n% and so on\n"),
    ],
)
def test_matrix_market_habits(read, text):
    assert values(read(text)[0]) == MATRIX.tolist()


def test_real_files(data):
    for path in sorted((data / "sparse/mtx").iterdir()):
        if "complex" not in path.name:
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                want = scipy.sparse.coo_array(scipy.io.mmread(path)).toarray().tolist()
            assert values(read_matrices([str(path)])[0]) == want
    heart, cells = (
        read_matrices([str(data / "sparse" / n)])[0] for n in ("heart_scale.svm", "10x_v3")
    )
    assert (heart.matrix.shape, heart.matrix[0, 0]) == ((270, 13), 0.708333)
    assert (cells.matrix.shape, len(cells.row_names)) == ((1107, 507), 1107)


def test_svmlight_files_agree_on_their_columns(read):
    assert [values(f) for f in read("0 1:5", "0 3:7")] == [[[5, 0, 0]], [[0, 0, 7]]]
    assert [values(f) for f in read("0 1:5", "0 0:7")] == [[[0, 5]], [[7, 0]]]
    assert values(read("0 2:5", MARKET)[0]) == [[0, 5, 0, 0]]


@pytest.mark.parametrize("layout", ["csr", "csc", "dense", "10x"])
def test_hdf5(read, layout):
    (file,), (turned,) = read(hdf5(layout)), read(hdf5(layout), transpose=True)
    assert (values(file), file.row_names) == (MATRIX.tolist(), CELLS)
    assert (values(turned), turned.row_names) == (MATRIX.T.tolist(), GENES)


@pytest.mark.parametrize("packed", [bytes, gzip.compress])
def test_hdf5_on_which_the_library_loops_for_ever(read, packed, monkeypatch):
    monkeypatch.setattr("pairmill.workflows.sparse.read.hdf5.TRIAL_SECONDS", 0.5)
    sound = hdf5("csr")
    assert values(read(packed(sound))[0]) == MATRIX.tolist()
    at = sound.index(b"GCOL") + 16  # the heap of strings, whose first object then has no size
    with pytest.raises(InputError, match=r"input0 is (damaged|not a readable)"):
        read(packed(sound[:at] + bytes(16) + sound[at + 16 :]))


def test_hdf5_on_which_the_library_crashes(read):
    sound = hdf5("csr")
    at = sound.index(b"\x19\x01\x01\x00") + 1  # an attribute's kind of variable-length type
    with pytest.raises(InputError, match=r"input0 is (damaged|not a readable)"):
        read(sound[:at] + b"\x54" + sound[at + 1 :])


@pytest.mark.parametrize("naming", [{}, {"features": "genes", "suffix": ""}, {"prefix": "GSM1_"}])
def test_cells_of_a_10x_folder_become_rows(tmp_path, naming):
    (file,) = read_matrices([write_10x(tmp_path, **naming)])
    assert (values(file), file.row_names, file.column_names) == (MATRIX.tolist(), CELLS, GENES)


def test_folders_that_are_not_one_sample(tmp_path):
    with pytest.raises(InputError, match=r"no matrix\.mtx"):
        read_matrices([str(tmp_path)])
    with pytest.raises(InputError, match="names 2 cells, but its matrix has 3"):
        read_matrices([write_10x(tmp_path, cells=CELLS[:2])])
    with pytest.raises(InputError, match="several samples"):
        read_matrices([write_10x(tmp_path, prefix="other_")])


def test_a_near_miss_of_a_10x_folder_is_pointed_out(tmp_path, recwarn):
    (inner := tmp_path / "filtered").mkdir()
    counts = f"{write_10x(inner)}/matrix.mtx.gz"
    with pytest.raises(InputError, match=r"these have one: .*filtered"):
        read_matrices([str(tmp_path)])
    assert values(read_matrices([counts], transpose=True)[0]) == MATRIX.tolist()
    assert not recwarn
    with pytest.warns(InputWarning, match="its rows are features"):
        read_matrices([counts])


def test_a_plain_npy_is_mapped(tmp_path):
    np.save(tmp_path / "x.npy", MATRIX)
    assert isinstance(read_matrices([str(tmp_path / "x.npy")])[0].matrix, np.memmap)


@pytest.mark.parametrize(
    "start", [b"", b"a,b\n12:30,2\n", BANNER.replace("real", "complex").encode(), BANNER.encode()]
)
def test_a_wrong_file_is_refused_long_before_its_end(read, start):
    """The stream is cut short, which would be the complaint if it were read to there."""
    filler = b"\0" if start in (b"", BANNER.encode()) else b"1,2\n"
    with pytest.raises(
        InputError, match=r"known format|not a finite|not svmlight|complex|binary data"
    ):
        read(gzip.compress(start + filler * 2**23, 1)[:-9])


def test_svmlight_of_many_chunks(read):
    line = "1 " + " ".join(f"{column}:0.125" for column in range(1, 150_001))
    assert read(f"{line}\n{line}")[0].matrix.sum(axis=1).tolist() == [[18_750], [18_750]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a b\n1 2\n", "not in a known format"),
        (MARKET.replace("1.5", "1,5"), "line 4: expected 'row column value'.*decimal point"),
        (MARKET.replace("1 3 -2", "1;3;-2"), "line 5: expected"),
        (MARKET.replace("1 3 -2", "1 3 -2 8"), "line 5: expected"),
        (MARKET.replace("1 3 -2", "1 3.5 -2"), "line 5: expected"),
        (MARKET.replace("1 3 -2", "4 3 -2"), "line 5: Row index out of bounds"),
        (MARKET.replace("1.5", "NaN"), "row 0, column 0: the value is NaN"),
        (MARKET.replace("3 4 4", "3 4 5", 1), "Truncated"),
        (MARKET.replace("3 4 4", "3 4", 1), "line 3: expected the numbers of rows"),
        (MARKET.replace("real", "complex"), "line 1: the values are complex"),
        (MARKET.replace("general", "symmetric"), "cannot be 3 × 4"),
        (MARKET.replace("coordinate", "coords"), "line 1: .* is not like"),
        (BANNER, "rows and columns is missing"),
        (BANNER + "900000000000 4 1\n1 1 1\n", "line 2: .* 900,000,000,000 rows"),
        (BANNER + "3 4 900000000000\n1 1 1\n", "too short to hold 900,000,000,000 entries"),
        (ARRAY + "general\n900000 900000\n1\n", "too short"),
        (ARRAY + "symmetric\n2 2\n1.0\n2.0\n", "line 2: expected 3 values, but 2 follow"),
        (ARRAY + "general\n0 2\n1\n", "line 2: expected 0 values, but 1 follow"),
        (BANNER + "0 2 1\n1 1 1\n", "line 3: Row index out of bounds"),
        (SVMLIGHT + "1 1:0,5\n1 1:1\n", "line 4: not svmlight: '1 1:0,5'"),
        (SVMLIGHT + "1 99999999999999999999:1\n", "line 4: an index is beyond svmlight's limit"),
        (raw_npz(indptr=[0, 2, 1, 4]), "row 1: indptr is broken"),
        (raw_npz(indptr=[0, 2, 2, 5]), "row 2: indptr is broken"),
        (raw_npz(indices=[0, 2, 1, 4]), "row 2: index 4 is outside"),
        (raw_npz(shape=[9 * 10**11, 4]), "900,000,000,000 rows"),
        (raw_npz(data=np.array([{}])), "a pickle"),
        (saved(np.save, MATRIX).replace(b"(3, 4), }      ", b"(3000000, 4), }"), "cut short"),
        (npz("csr")[:-30], r"not a readable \.npz"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) and "\n" not in value else "",
)
def test_bad_files_name_the_place_and_cause(read, content, message):
    with pytest.raises(InputError, match=f"input0.*{message}"):
        values(read(content)[0])


def mutated(content, chance):
    pieces = [b"", b"\n", b" ", b"-", b":", b"%", b".", b"e", b"0", b"\0", b"\xff", b"9" * 20]
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(content) + 1)
        if chance.random() < 0.5:
            content = content[:at] + chance.choice(pieces) + content[at + chance.randint(0, 2) :]
        else:
            content = content[:at] + chance.randbytes(1) + content[at + 1 :]
    return content


@pytest.mark.parametrize(
    "content",
    [
        MARKET.encode(),
        saved(scipy.io.mmwrite, MATRIX @ MATRIX.T),
        SVMLIGHT.encode(),
        saved(np.save, MATRIX),
        npz("csr"),
    ],
    ids=["mtx", "symmetric dense mtx", "svmlight", "npy", "npz"],
)
def test_fuzzed_files_give_a_matrix_or_a_clear_error(read, content):
    chance, refusals = random.Random(0), []
    for _ in range(300):
        try:
            (file,) = read(mutated(content, chance))
            Request.of(file.matrix, None, "euclidean", None, (file.name, ""))
        except InputError as error:
            refusals.append(str(error))
    assert 0 < len(refusals) < 300
    assert all("input0" in message for message in refusals)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia"])
def test_fuzzed_arrays_give_a_matrix_or_a_clear_error(read, layout):
    """A checksum stops changed bytes, so these archives are sound and their arrays are not."""
    chance, refused = random.Random(0), 0
    for _ in range(150):
        arrays = dict(np.load(io.BytesIO(npz(layout))))
        name = chance.choice(sorted(arrays))
        array = arrays[name]
        if array.dtype.kind == "i" and chance.random() < 0.6:
            array.flat[chance.randrange(array.size)] = chance.choice([-1, 0, 1, 5, 2**31 - 1])
        else:
            flat = array.ravel()
            arrays[name] = chance.choice(
                [flat[1:], flat[:0], flat[0], array[None], array.astype("S")]
            )
        try:
            (file,) = read(saved(lambda file, a: np.savez(file, **a), arrays))
            Request.of(file.matrix, None, "euclidean", None)
        except InputError:
            refused += 1
    assert 0 < refused < 150
