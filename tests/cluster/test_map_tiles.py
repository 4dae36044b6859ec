import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from pairmill import InputError, RunError, map_tiles
from pairmill.kernels.interop import on_host

A, B = (
    np.random.default_rng(seed).integers(0, 9, (count, 3)) for seed, count in [(0, 23), (1, 17)]
)


def distances(a, b):
    return abs(a[:, None] - b[None]).sum(axis=2)


WHOLE = distances(A, B)


@pytest.mark.parametrize("tile", [(None, None), (5, 4), (1, 100)])
@pytest.mark.parametrize("merge", [None, "sum", "min", "max"])
def test_any_tiling_equals_one_call(device, merge, tile):
    def reduced(a, b):
        return getattr(distances(a, b), merge)(axis=1) if merge else distances(a, b)

    options = {"tile_rows": tile[0], "tile_columns": tile[1], "device": device}
    assert_array_equal(map_tiles(reduced, A, B, merge=merge, **options), reduced(A, B), strict=True)


def test_fn_gets_the_devices_arrays_and_learns_its_place(device):
    def describe(a, rows):
        assert type(a).__module__.startswith("cupy" if device == "gpu" else "numpy")
        return a.sum(axis=1), np.array(rows)

    sums, places = map_tiles(describe, A, tile_rows=4, device=device)
    assert (sums.tolist(), places.tolist()) == (A.sum(axis=1).tolist(), list(range(len(A))))


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.lil_array])
def test_fn_gets_the_devices_csr_parts(device, kind):
    def products(a, b):
        assert type(a).__module__.startswith("cupyx" if device == "gpu" else "scipy")
        assert a.format == b.format == "csr"
        return (on_host(a) @ on_host(b).T).toarray()

    found = map_tiles(products, kind(A), kind(B), tile_rows=5, tile_columns=4, device=device)
    assert_array_equal(found, A @ B.T)


@pytest.mark.gpu
def test_a_sparse_matrix_on_the_card_gives_an_array_there():
    import cupyx.scipy.sparse

    matrix = cupyx.scipy.sparse.csr_matrix(sparse.csr_matrix(A * 1.0))
    assert_array_equal(map_tiles(lambda a: a.get().toarray(), matrix, tile_rows=5).get(), A)


WORDS = ["", "kitten", "naïve", "日本語", "a\0b", "🙂"]


@pytest.mark.parametrize("kind", [list, np.array, pd.Series, pa.array])
def test_fn_gets_lists_of_strings(device, kind):
    def same(a, b):
        assert type(a) is type(b) is list
        return np.array([[left == right for right in b] for left in a])

    found = map_tiles(same, kind(WORDS), WORDS[::-1], tile_rows=4, tile_columns=5, device=device)
    assert_array_equal(found, np.eye(len(WORDS))[::-1])


@pytest.mark.parametrize(
    ("given", "other"), [(WORDS, WORDS[::-1]), (sparse.csr_array(A), sparse.csr_array(A[::-1]))]
)
def test_strings_and_sparse_matrices_resume_on_a_cluster(client, tmp_path, given, other):
    def traced(a, rows):
        (tmp_path / f"call-{rows.start}").touch(exist_ok=False)
        return np.array([len(row) for row in a]) if isinstance(a, list) else a.toarray()

    expected = [len(word) for word in given] if given is WORDS else A
    options = {"tile_rows": 4, "run_dir": tmp_path / "run"}
    for where in (client, False):
        assert_array_equal(map_tiles(traced, given, client=where, **options), expected)
    with pytest.raises(InputError, match="the input a has changed"):
        map_tiles(traced, other, **options)


def test_a_merge_of_ones_own_on_a_cluster(client):
    def closest(a, b, columns):
        return distances(a, b).min(axis=1), distances(a, b).argmin(axis=1) + columns.start

    def keep(left, right):
        return tuple(np.where(right[0] < left[0], r, x) for x, r in zip(left, right, strict=True))

    found = map_tiles(closest, A, B, merge=keep, tile_rows=9, tile_columns=2, client=client)
    assert_array_equal(found, (WHOLE.min(axis=1), WHOLE.argmin(axis=1)))


def test_it_resumes_unless_the_function_has_changed(tmp_path):
    def traced(a):
        with (tmp_path / "calls").open("a") as calls:
            calls.write("x")
        return a * 2

    for _ in range(2):
        assert_array_equal(map_tiles(traced, A, tile_rows=5, run_dir=tmp_path / "run"), A * 2)
    assert (tmp_path / "calls").read_text() == "xxxxx"
    with pytest.raises(InputError, match="fn was function"):
        map_tiles(lambda a: a * 3, A, tile_rows=5, run_dir=tmp_path / "run")


def test_empty_sides_keep_their_shape():
    assert map_tiles(distances, A[:0], B).shape == (0, len(B))
    assert map_tiles(distances, A, B[:0]).shape == (len(A), 0)


def test_the_inputs_are_neither_changed_nor_handed_back():
    values = A.copy()
    assert not np.shares_memory(map_tiles(lambda a: a, values, device="cpu"), values)
    with pytest.raises(RunError, match="read-only"):
        map_tiles(lambda a: np.add(a, 1, out=a), values, device="cpu")
    assert values.flags.writeable


@pytest.mark.gpu
def test_an_array_on_the_card_gives_one():
    import cupy

    found = map_tiles(distances, cupy.asarray(A), B, tile_columns=5)
    assert_array_equal(found.get(), WHOLE)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((3, A), {}, "fn must be a function"),
        ((abs, [["a"]]), {}, "a must be an array of numbers"),
        ((abs, ["a", None]), {}, "a, row 1: None is not a string"),
        ((abs, sparse.csr_array(([1], [7], [0, 1]), (1, 3))), {}, "a is a broken sparse matrix"),
        ((distances, A, [[1], [1, 2]]), {}, "b is not an array"),
        ((distances, A, B), {"merge": "mean"}, "unknown merge 'mean'"),
        ((abs, A), {"merge": "sum"}, "need b"),
        ((abs, A), {"tile_rows": 0}, "tile_rows must be a whole number"),
        ((lambda a: a.sum(), A), {}, r"fn returned the shape \(\) for 23 rows"),
        ((lambda a: None, A), {}, "must return an array or a tuple of arrays, not None"),
        ((lambda a, b: a[:, 0], A, B), {}, "without merge, fn must return matrices"),
        ((distances, A, B), {"merge": "sum", "tile_columns": 5}, "reduce along b"),
    ],
)
def test_misuse_is_refused(arguments, options, message):
    with pytest.raises(InputError, match=message):
        map_tiles(*arguments, **options)


def test_the_example(example, tmp_path):
    for _ in range(2):  # the second process must recognise the first one's functions
        assert example("own_kernel.py", tmp_path).startswith("2000 of 2000 queries")
    assert (tmp_path / "journal.jsonl").read_text().count('"compute"') == 10
