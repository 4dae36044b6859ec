"""Dask collections give the answers of their in-memory kinds, and stay off the client."""

import gc
import pickle
import tempfile
import tracemalloc

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal, assert_equal
from pandas.testing import assert_frame_equal

from pairmill import InputError, RunError, edits, extrema, map_tiles, protein, sparse, trips
from pairmill.pipeline import dataset
from pairmill.pipeline.cluster import connection
from pairmill.pipeline.execute import staging
from pairmill.workflows.chunks import mapped

RANDOM = np.random.default_rng(0)
DENSE = RANDOM.random((23, 9)) * (RANDOM.random((23, 9)) < 0.4)
TOKENS = RANDOM.integers(0, 4, (23, 9))
TEXTS = ["the cat sat", "", "naïve café", "a b c", "the cap sat down"]
STOPS = pd.DataFrame({"id": [1, 2, 3], "lat": [10, 20, 30], "lon": [5, 50, 9], "weight": [1, 2, 3]})


def chunked(array):
    """With an empty chunk, unknown sizes, and several chunks to a row."""
    padded = da.from_array(
        np.concatenate([array[:1], array]), ((1, 2, len(array) - 2), 4, 4)[: array.ndim]
    )
    return padded[da.arange(len(padded), chunks=padded.chunks[:1]) > 0]


def partitioned(table):
    """With an empty partition. Dask would turn lists into their text."""
    with dask.config.set({"dataframe.convert-string": False}):
        parts = [dask.delayed(table.iloc[at]) for at in (slice(2), slice(0), slice(2, None))]
        return dd.from_delayed(parts, meta=table.iloc[:0])


def of_sparse_chunks(array, kind=scipy.sparse.csr_array):
    return da.from_array(array, ((7, 0, len(array) - 7), 4)).map_blocks(kind)


def same(a):
    return a if isinstance(a, np.ndarray) else a.toarray()


@pytest.fixture(params=["threads", "cluster"])
def where(request):
    return request.param == "cluster" and request.getfixturevalue("client")


@pytest.fixture
def staged_files(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return lambda: list(tmp_path.glob("pairmill-*/*-*"))


@pytest.mark.parametrize(
    "kind",
    [
        chunked,
        of_sparse_chunks,
        lambda array: of_sparse_chunks(array, scipy.sparse.coo_matrix),
        lambda array: partitioned(pd.DataFrame(array)),
    ],
)
def test_sparse(where, kind):
    y = scipy.sparse.csr_array(DENSE[:12])
    assert_equal(sparse.kneighbors(kind(DENSE), k=3, client=where), sparse.kneighbors(DENSE, k=3))
    found = sparse.pairwise_distances(y, kind(DENSE), metric="cosine", client=where)
    assert_array_equal(found, sparse.pairwise_distances(y, DENSE, metric="cosine"), strict=True)
    found = sparse.radius_neighbors(kind(DENSE), kind(DENSE[:12]), radius=1, client=where)
    assert_array_equal(found.toarray(), sparse.radius_neighbors(DENSE, y, radius=1).toarray())


def test_workers_add_up_repeated_entries_and_keep_a_narrow_type():
    chunk = scipy.sparse.csr_array((np.float32([1, 2, 0, 4]), [2, 2, 1, 0], [0, 3, 4]), (2, 3))
    x = da.concatenate([da.from_delayed(dask.delayed(chunk), (2, 3), np.float32)] * 2)
    expected = sparse.pairwise_distances(np.float32([[0, 0, 3], [4, 0, 0]] * 2))
    assert_array_equal(sparse.pairwise_distances(x), expected, strict=True)


def test_the_transformer(where):
    table = pd.DataFrame(DENSE, columns=list("abcdefghi"))
    expected = sparse.KNeighborsTransformer().fit_transform(DENSE).toarray()
    step = sparse.KNeighborsTransformer(client=where)
    assert_array_equal(step.fit_transform(of_sparse_chunks(DENSE)).toarray(), expected)
    assert_array_equal(step.fit(partitioned(table)).transform(table).toarray(), expected)
    assert list(step.feature_names_in_) == list(table)
    step = pickle.loads(pickle.dumps(step.fit(chunked(DENSE)).set_params(client=None)))
    assert_array_equal(step.transform(chunked(DENSE)).toarray(), expected)
    with pytest.raises(ValueError, match="X has 4 features"):
        step.transform(chunked(DENSE[:, :4]))


def test_token_arrays(where):
    given = TOKENS.astype(np.int8), TOKENS[::-1], TOKENS[:, 0] + 5, TOKENS[:, 1]
    found = edits.operations(*map(chunked, given), separator=1, client=where)
    assert_array_equal(found, edits.operations(*given, separator=1), strict=True)
    lengths = partitioned(pd.Series(given[2]))
    for function, marks in [
        (edits.collapse_repeated, {}),
        (edits.remove_blank, {"blank": 0}),
        (edits.strip_separator, {"separator": 1}),
    ]:
        expected = function(TOKENS, given[2], **marks)
        assert_equal(function(chunked(TOKENS), lengths, **marks), expected)


def test_texts_tables_and_lists(where):
    first, second = pd.Series(TEXTS), np.array(TEXTS[::-1])
    table = pd.DataFrame({"text": TEXTS}, pd.Index(list("vwxyz"), name="id"))
    lists = pd.Series([TEXTS[at:] for at in range(5)])
    scores = pd.Series([list(range(5 - at)) for at in range(5)])
    for function, given in [
        (edits.wer, (first, second)),
        (edits.cer, (table, table.assign(text=second)[::-1])),
        (edits.oracle, (first[::-1].reset_index(drop=True), lists)),
        (edits.oracle, (first, np.array([TEXTS[:2]] * 5))),
        (edits.mbr, (lists, scores)),
        (edits.mbr, (np.array([TEXTS] * 5), DENSE[:5, :5])),
        (edits.cdist, (first, second)),
        (edits.nearest, (second,)),
    ]:
        lazy = [chunked(it) if isinstance(it, np.ndarray) else partitioned(it) for it in given]
        found, expected = function(*lazy, client=where), function(*given)
        found, expected = (getattr(it, "table", it) for it in (found, expected))
        (assert_frame_equal if isinstance(found, pd.DataFrame) else assert_equal)(found, expected)


def test_trips(where):
    problem, plain = trips.Problem(partitioned(STOPS)), trips.Problem(STOPS)
    assert_frame_equal(problem.stops(), plain.stops())
    tours = pd.Series([[1, 2, 3], [], [3, 0, 1], [2]])
    submission = pd.DataFrame({"GiftId": [2, 1, 3], "TripId": ["b", "a", "b"]})
    ids, offsets = TOKENS.ravel(), np.array([0, 5, 5, 90, TOKENS.size])
    for given, lazy in [
        (TOKENS, chunked(TOKENS * 1.0)),
        (ids, chunked(ids)),
        (tours, partitioned(tours)),
        (list(TOKENS[:3]), list(map(chunked, TOKENS[:3]))),
        (submission, partitioned(submission)),
    ]:
        assert_equal(problem.score(lazy, client=where), plain.score(given))
    found = problem.best(chunked(ids), 2, offsets=chunked(offsets), client=where)
    assert_equal(found, plain.best(ids, 2, offsets=offsets))

    tour, i = np.array([3, 1, 0, 2]), np.arange(4)
    assert problem.check(chunked(tour)) == plain.check(tour)
    assert_frame_equal(problem.per_trip(partitioned(submission)), plain.per_trip(submission))
    found = problem.cost_changes(chunked(tour), "swap", chunked(i), chunked(i).min())
    assert_equal(found, plain.cost_changes(tour, "swap", i, 0))
    assert_equal(trips.to_tour(partitioned(submission)), trips.to_tour(submission))
    assert_frame_equal(trips.to_submission(chunked(tour)), trips.to_submission(tour))
    assert trips.apply_move(chunked(tour), "swap", 0, 1).tolist() == [1, 3, 0, 2]


def test_proteins(where):
    column = pd.Series(["MKWCH", "HEAGA", "WGHEE"])
    profiles = np.random.default_rng(0).integers(-4, 9, (3, 5, 20))
    database = protein.Database(partitioned(column))
    found = protein.scores(partitioned(column), database, profiles=chunked(profiles), client=where)
    assert_array_equal(found, protein.scores(column, column, profiles=profiles))


def test_map_tiles(where):
    options = {"tile_rows": 5, "client": where, "device": "cpu"}
    for lazy in (chunked(DENSE), of_sparse_chunks(DENSE), partitioned(pd.DataFrame(DENSE))):
        assert_array_equal(map_tiles(same, lazy, **options), DENSE, strict=True)
    assert map_tiles(np.array, partitioned(pd.Series(TEXTS)), **options).tolist() == TEXTS
    assert map_tiles(same, chunked(DENSE)[:, :0], **options).shape == (23, 0)
    assert map_tiles(same, da.from_array(DENSE[:0]), **options).shape == (0, 9)


def test_chunks_on_the_device(device):
    def there(lazy):
        if device == "cpu":
            return lazy
        import cupy
        import cupyx.scipy.sparse

        move = cupy.asarray if isinstance(lazy._meta, np.ndarray) else cupyx.scipy.sparse.csr_matrix
        return lazy.map_blocks(move, meta=lazy._meta)

    expected = sparse.kneighbors(DENSE, k=3, device=device)
    for lazy in (chunked(DENSE), da.from_array(DENSE, (7, -1)).map_blocks(scipy.sparse.csr_matrix)):
        assert_equal(sparse.kneighbors(there(lazy), k=3, device=device), expected)
    assert_array_equal(map_tiles(abs, there(chunked(DENSE)), device=device), DENSE)
    found = edits.operations(there(chunked(TOKENS)), TOKENS[::-1], device=device)
    assert_array_equal(found, edits.operations(TOKENS, TOKENS[::-1]))
    for axis in (None, 0):
        for asked in (device, "cpu"):
            found = extrema.argmax(there(da.from_array(TOKENS, 4)), axis, device=asked)
            assert_array_equal(found, TOKENS.argmax(axis))


def test_a_long_row_of_chunks_is_cut(monkeypatch):
    monkeypatch.setattr(staging, "BAND_BYTES", 100)
    with dask.config.set({"array.chunk-size": 500}):
        heights = mapped(da.from_array(DENSE, (-1, 2)), "x", {}, lambda it, _: np.array([len(it)]))
    assert heights.sum() == len(DENSE) > heights.max()


def test_persisted_collections_are_staged_where_they_lie(client):
    array, column = map(client.persist, [chunked(DENSE), partitioned(pd.Series(TEXTS))])
    for where in (client, None, False):
        assert_array_equal(map_tiles(same, array, client=where, device="cpu"), DENSE)
        assert extrema.argmax(array, client=where) == DENSE.argmax()
        assert edits.wer(column, TEXTS, client=where).errors == 0


@pytest.mark.parametrize(
    "call",
    [
        lambda x, **options: sparse.kneighbors(x, k=2, **options),
        lambda x, **options: edits.operations(x, TOKENS, **options),
        lambda x, **options: trips.Problem(STOPS).score(x, **options),
        lambda x, **options: extrema.argmin(x, 0, **options),
        lambda x, **options: map_tiles(abs, x, **options),
    ],
)
def test_a_run_directory_knows_the_content_however_it_is_cut(call, tmp_path):
    expected = call(TOKENS, run_dir=tmp_path)
    saved = {path: path.stat().st_size for path in tmp_path.glob("tiles/*")}
    for lazy in (chunked(TOKENS), da.from_array(TOKENS, 5)):
        assert_equal(call(lazy, run_dir=tmp_path), expected)
    assert saved == {path: path.stat().st_size for path in tmp_path.glob("tiles/*")} != {}
    with pytest.raises(InputError, match="input"):
        call(chunked(3 - TOKENS), run_dir=tmp_path)


def test_chunks_do_not_reach_the_client(client, monkeypatch):
    """The scheduler shares this process, so whatever passed through either would be counted."""
    x = da.random.default_rng(0).integers(0, 4, (1024, 4096), np.int64, chunks=(128, -1))
    row, problem = np.ones((1, 4096)), trips.Problem(STOPS)
    with dask.config.set({"dataframe.convert-string": False}):
        tours = [dask.delayed(lambda it: pd.Series(list(it)))(it) for it in x.to_delayed().flat]
        column = dd.from_delayed(tours, meta=pd.Series([], dtype=object))
    calls = [
        lambda: x.compute(scheduler=client),  # which shows that the measure works
        lambda: sparse.kneighbors(x.map_blocks(scipy.sparse.csr_array), row, k=1, client=client),
        lambda: edits.operations(x.astype(np.int32), x[:, :4], client=client),
        lambda: problem.score(x * 1.0, client=client),
        lambda: problem.score(column, client=client),
        lambda: map_tiles(lambda a: a.sum(axis=1), x, client=client),
        lambda: extrema.argmax(x, 1, client=client),
    ]
    staged_here, save = [], dataset.save_array
    monkeypatch.setattr(dataset, "save_array", lambda *it: staged_here.append(it[1]) or save(*it))
    peaks = []
    for call in calls:
        call()  # for its imports
        tracemalloc.start()
        try:
            call()
            peaks.append(tracemalloc.get_traced_memory()[1] / x.nbytes)
        finally:
            tracemalloc.stop()
    assert peaks[0] >= 1
    assert max(peaks[1:]) < 0.1
    assert max(array.nbytes for array in staged_here) < x.nbytes / 100


def test_a_named_cluster_starts_once(client, monkeypatch):
    names, connect = [], connection.connect

    def counted(name, *arguments, **options):
        names.append(name)
        return connect(name, *arguments, **options)

    monkeypatch.setattr(connection, "connect", counted)
    address, x = client.scheduler.address, chunked(DENSE)
    sparse.kneighbors(x, chunked(DENSE[:12]), client=address)
    sparse.KNeighborsTransformer(client=address).fit_transform(x)
    extrema.argmax(x, client=address)
    edits.wer(partitioned(pd.Series(TEXTS)), TEXTS, client=address)
    assert names == [address] * 4


def test_staged_files_go_with_their_arrays(staged_files):
    array = mapped(chunked(DENSE), "x", {})[3:]
    (folder,) = staged_files()
    assert sum(path.stat().st_size for path in folder.iterdir()) < 1.1 * DENSE.nbytes
    del array
    assert not staged_files()
    gc.disable()
    try:
        sparse.kneighbors(chunked(DENSE), client=False)
        edits.wer(partitioned(pd.Series(TEXTS)), TEXTS)
        with pytest.raises(InputError):
            sparse.kneighbors(da.from_array(DENSE * np.nan))
        assert not staged_files()
    finally:
        gc.enable()


def test_a_worker_that_cannot_see_the_staging_folder_says_so(client, monkeypatch, tmp_path):
    monkeypatch.setattr(staging, "private_folder", lambda *_: tmp_path / "on another node")
    with pytest.raises(RunError, match=r"cannot write in .*on another node.*`staging`"):
        map_tiles(same, chunked(DENSE), client=client)


def spoilt(array, value):
    array = array.astype(type(value))
    array[8, 2] = value
    return da.from_array(array, (7, -1))


@pytest.mark.parametrize(
    ("call", "given", "message"),
    [
        (sparse.kneighbors, spoilt(DENSE, np.nan), "X, chunk 1, row 1, column 2: the value is NaN"),
        (sparse.kneighbors, da.ones(9), r"X, chunk 0 has the shape \(9,\)"),
        (lambda x: sparse.kneighbors(DENSE, x), da.ones((2, 3)), "X has 9 and Y has 3"),
        (
            sparse.kneighbors,
            da.from_array(DENSE, (20, -1)).map_blocks(lambda it: it[:, : len(it)]),
            r"X, chunk 1 has the shape \(3, 3\), but X, chunk 0 has \(20, 9\)",
        ),
        (trips.Problem(STOPS).score, spoilt(TOKENS, 0.5), "tours, chunk 1: ids must be integers"),
        (trips.Problem(STOPS).score, partitioned(pd.Series([[1], [2], [0.5]])), "chunk 2: .*0.5"),
        (edits.collapse_repeated, of_sparse_chunks(TOKENS), r"tokens, chunk \d must be a dense"),
        (extrema.argmax, da.ones((2, 2)).map_blocks(scipy.sparse.csr_array), "is a csr_array"),
        (edits.cdist, partitioned(pd.Series(["a", "b", None])), r"a\[2\] is nan, not a string"),
        (lambda x: map_tiles(abs, x), partitioned(pd.Series(["a", "b", None])), "chunk 2, row 0"),
        (lambda x: map_tiles(abs, x, client=3), da.ones(3), "client must be a blocking"),
    ],
)
def test_bad_chunks_are_named(call, given, message):
    with pytest.raises(InputError, match=message):
        call(given)


def test_an_error_in_the_users_graph_keeps_its_type_and_names_the_argument(where):
    broken = da.from_array(DENSE, 5).map_blocks(lambda _: 1 / 0, meta=DENSE[:0])
    with pytest.raises(ZeroDivisionError, match="computing the chunks of Y"):
        sparse.kneighbors(DENSE, broken, client=where)
