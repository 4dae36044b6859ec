"""Inputs that name their rows and columns, and what follows from the names."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.io
import scipy.sparse

from pairmill import InputError, InputWarning, sparse
from pairmill.workflows.sparse.read import read_matrices
from tests.sparse.test_commands import invoke
from tests.sparse.test_files import CELLS, GENES, MATRIX, values, write_10x

pytestmark = pytest.mark.filterwarnings("error::pairmill.InputWarning")

SQUARE = MATRIX[:, :3]
FRAME = pd.DataFrame(MATRIX, columns=GENES)
FOLDERS = {
    "parse": ("count_matrix.mtx", "cell_metadata.csv", "all_genes.csv"),
    "old parse": ("DGE.mtx", "cell_metadata.csv", "all_genes.csv"),
    "kb": ("cells_x_genes.mtx", "cells_x_genes.barcodes.txt", "cells_x_genes.genes.txt"),
    "alevin": ("quants_mat.mtx", "quants_mat_rows.txt", "quants_mat_cols.txt"),
    "10x": ("matrix.mtx", "barcodes.tsv", "genes.tsv"),
}


def write_folder(folder, tool, stored, genes=GENES):
    folder.mkdir(exist_ok=True)
    counts, *lists = FOLDERS[tool]
    scipy.io.mmwrite(folder / counts, scipy.sparse.coo_array(stored))
    for name, names in zip(lists, (CELLS, genes), strict=True):
        lines = ["id,note", *(f'{it},"a, b"' for it in names)] if ".csv" in name else names
        (folder / name).write_text("\n".join(lines))
    return str(folder)


def read_one(path):
    (file,) = read_matrices([str(path)])
    return values(file), file.row_names, file.column_names


def manhattan(x, y=None):
    return sparse.pairwise_distances(x, y, metric="manhattan", device="cpu").tolist()


@pytest.mark.parametrize("tool", FOLDERS)
def test_the_lists_tell_which_side_the_cells_are(tmp_path, tool):
    for stored in (MATRIX, MATRIX.T):
        assert read_one(write_folder(tmp_path, tool, stored)) == (MATRIX.tolist(), CELLS, GENES)


@pytest.mark.parametrize("tool", FOLDERS)
def test_a_square_matrix_goes_by_its_tools_convention(tmp_path, tool):
    stored = SQUARE.T if tool == "10x" else SQUARE
    assert read_one(write_folder(tmp_path, tool, stored, GENES[:3]))[0] == SQUARE.tolist()


def test_a_folder_without_lists_says_what_was_assumed(tmp_path):
    scipy.io.mmwrite(tmp_path / "count_matrix.mtx", MATRIX.T)
    with pytest.warns(InputWarning, match=r"the columns of count_matrix\.mtx are taken as cells"):
        assert read_one(tmp_path) == (MATRIX.tolist(), None, None)


def test_peaks_and_quoted_barcodes(tmp_path):
    write_10x(tmp_path, cells=[f'"{cell}"' for cell in CELLS])
    (tmp_path / "features.tsv.gz").unlink()
    (tmp_path / "peaks.bed").write_text("".join(f"chr1\t{at}\t9\n" for at in range(4)))
    assert read_one(tmp_path)[1:] == (CELLS, [f"chr1:{at}-9" for at in range(4)])


@pytest.fixture
def root(tmp_path):
    with pytest.importorskip("h5py").File(tmp_path / "cells.h5", "w") as root:
        yield root


def closed(root):
    name = root.filename
    root.close()
    return name


def add_counts(group):
    x = scipy.sparse.csr_array(MATRIX)
    group.update(data=x.data, indices=x.indices, indptr=x.indptr, shape=[4, 3], barcodes=CELLS)
    return group


def test_cell_ranger_2(root):
    add_counts(root.create_group("GRCh38"))["genes"] = GENES
    assert read_one(closed(root)) == (MATRIX.tolist(), CELLS, GENES)


def test_cell_ranger_2_with_two_genomes(root):
    for genome in ("hg19", "mm10"):
        add_counts(root.create_group(genome))
    with pytest.raises(InputError, match="a matrix for each of hg19, mm10"):
        read_one(closed(root))


def test_features_of_several_types_draw_a_warning(root, tmp_path):
    types = ["Gene Expression"] * 3 + ["Antibody Capture"]
    add_counts(root.create_group("matrix"))["features/feature_type"] = types
    write_10x(tmp_path, suffix="")
    (tmp_path / "features.tsv").write_text("".join(f"id\tname\t{kind}\n" for kind in types))
    for path in (closed(root), tmp_path):
        with pytest.warns(InputWarning, match="3 Gene Expression, 1 Antibody Capture"):
            assert read_one(path)[0] == MATRIX.tolist()


def test_anndata_of_records(root):
    root["X"] = MATRIX
    root["obs"] = np.array([(c.encode(), 7) for c in CELLS], [("index", "S12"), ("total", "f4")])
    root["var"] = np.array([(gene,) for gene in GENES], [("var_names", "S2")])
    assert read_one(closed(root)) == (MATRIX.tolist(), CELLS, GENES)


def test_anndata_whose_names_are_categories(root):
    root["X"] = MATRIX
    root.update({"obs/cell/codes": [2, 1, 0], "obs/cell/categories": CELLS[::-1]})
    root.update({"var/gene": [3, 2, 1, 0], "var/__categories/gene": GENES[::-1]})
    root["var/gene"].attrs["categories"] = root["var/__categories/gene"].ref
    root["obs"].attrs["_index"], root["var"].attrs["_index"] = "cell", "gene"
    assert read_one(closed(root))[1:] == (CELLS, GENES)


def test_anndata_with_layers_alone(root):
    root.update({"layers/counts": MATRIX, "obs/name": CELLS})
    with pytest.raises(InputError, match="no matrix X; give --key one of layers/counts"):
        read_one(closed(root))


@pytest.mark.parametrize(
    "kind",
    [
        pd.DataFrame,
        lambda frame: pytest.importorskip("polars").from_pandas(frame),
        pa.table,
        lambda frame: frame.astype(pd.SparseDtype(float, 0)),
        lambda frame: frame.rename(columns=GENES.index),
    ],
    ids=["pandas", "polars", "arrow", "sparse", "numbered"],
)
def test_frames_are_paired_by_their_columns_names(kind):
    shuffled = FRAME[["g3", "g1", "g4", "g2"]]
    assert manhattan(kind(FRAME), kind(shuffled)) == manhattan(MATRIX)


def test_files_are_paired_by_their_columns_names(tmp_path):
    order = [2, 0, 3, 1]
    x = write_folder(tmp_path / "x", "10x", MATRIX.T)
    y = write_folder(tmp_path / "y", "parse", MATRIX[:, order], [GENES[at] for at in order])
    written = invoke(f"distances {x} {y} --metric manhattan").stdout_bytes
    assert np.load(io.BytesIO(written)).tolist() == manhattan(MATRIX)


def test_renamed_columns_are_paired_by_position():
    with pytest.warns(InputWarning, match="column 1 is g2 in X, but TP53 in Y"):
        assert manhattan(FRAME, FRAME.rename(columns={"g2": "TP53"})) == manhattan(MATRIX)
    assert manhattan(FRAME, pd.DataFrame(MATRIX)) == manhattan(MATRIX)


def test_another_selection_of_columns_is_refused():
    with pytest.raises(InputError, match="column 0 is g1 in X, but g2 in Y, and X lacks g4"):
        manhattan(FRAME[GENES[:3]], FRAME[GENES[1:]])


def test_a_column_of_row_labels_draws_a_warning():
    with pytest.warns(InputWarning, match="'Unnamed: 0' counts as a feature"):
        manhattan(pd.read_csv(io.StringIO(FRAME.to_csv())))
    with pytest.warns(InputWarning, match="'__index_level_0__' counts as a feature"):
        manhattan(pa.table(FRAME.set_axis([5, 9, 6])))


@pytest.mark.parametrize("metric", ["cosine", "correlation", "hellinger", "jaccard", "dice"])
def test_empty_rows_that_meet_draw_a_warning(metric, device):
    x, options = np.diag([1.0, 0, 0, 0]), {"k": 1, "metric": metric, "device": device}
    with pytest.warns(InputWarning, match=f"3 empty rows, whose 3 pairs will be at {metric}"):
        sparse.kneighbors(x, **options)
    with pytest.warns(InputWarning, match="have 3 and 2 empty rows, whose 6 pairs"):
        sparse.kneighbors(x, x[:3], **options)
    sparse.kneighbors(x[:2], **options)
    sparse.kneighbors(x, x[:1], **options)
    sparse.kneighbors(x, k=1, device=device)
