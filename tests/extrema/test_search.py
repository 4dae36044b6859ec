from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from pairmill import InputError, InputWarning, extrema
from pairmill.kernels.interop import to_host
from pairmill.workflows.extrema.blocks import boxes
from pairmill.workflows.extrema.job import ExtremaJob

TYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]


def assert_as_numpy(array, axis, given_as=None, **options):
    """Both directions, with the values compared bit for bit."""
    for name in ("argmin", "argmax"):
        x = array if given_as is None else given_as
        found = getattr(extrema, name)(x, axis, return_value=True, **options)
        index, value = map(to_host, found)
        expected = getattr(np, name)(array, axis)
        np.testing.assert_array_equal(index, expected, strict=True)
        if axis is None:
            winners = array.flat[expected]
        else:
            winners = np.take_along_axis(array, np.expand_dims(expected, axis), axis).squeeze(axis)
        native = array.dtype.newbyteorder("=")
        assert value.dtype == native
        assert value.tobytes() == winners.astype(native).tobytes()


def extremes(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        tiny = limits.smallest_subnormal
        return np.array([0, -0.0, tiny, -tiny, limits.max, limits.min, np.inf, -np.inf], dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.array([low, low + 1, 0, high // 2, high // 2 + 1, high - 1, high], dtype)


def tied(shape, dtype="f4", seed=0):
    """Values that repeat, with the winners rare enough to fall anywhere."""
    rng = np.random.default_rng(seed)
    return np.rint(rng.standard_normal(shape) * 2 + 20).astype(dtype)


@pytest.mark.parametrize("dtype", TYPES)
def test_every_type_orders_its_extreme_values(device, dtype):
    values = extremes(np.dtype(dtype))
    pairs = np.stack(np.meshgrid(values, values), axis=-1).reshape(-1, 2)
    assert_as_numpy(pairs, 1, device=device)
    assert_as_numpy(pairs.T.copy(), 0, device=device)
    rows = np.random.default_rng(1).choice(values, (9, 200))
    rows[: len(values), :150] = values[:, None]
    rows[0] = values[0]
    for axis in (None, 0, 1):
        assert_as_numpy(rows, axis, device=device)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_the_first_nan_wins_whatever_its_sign(device, dtype):
    array = tied((70, 300), dtype)
    array[5, 3], array[40, 7], array[40, 200], array[60, 7] = np.inf, -np.nan, np.nan, np.nan
    for axis in (None, 0, 1):
        assert_as_numpy(array, axis, device=device)


@pytest.mark.parametrize("dtype", ["i1", "f8"])
@pytest.mark.parametrize(
    "shape", [(300_001,), (3, 70_001), (70_001, 3), (300, 1028), (5, 700, 12), (2100, 3, 2)]
)
def test_shapes_that_divide_the_work_differently(device, dtype, shape):
    array = tied(shape, dtype)
    for axis in (None, *range(len(shape))):
        assert_as_numpy(array, axis, device=device)


def test_arrays_large_enough_for_many_threads(device):
    array = tied((2, 1500, 700))
    for axis in (None, 0, 1, 2):
        assert_as_numpy(array, axis, device=device)


@st.composite
def views(draw):
    dtype = draw(st.sampled_from(["<i2", ">i2", "<f4", ">f4"]))
    shape = draw(arrays.array_shapes(min_dims=1, max_dims=4, max_side=6))
    array = tied(shape, dtype, draw(st.integers(0, 99)))
    steps = [slice(None, None, draw(st.sampled_from([1, 1, -1, 2]))) for _ in shape]
    array = array[tuple(steps)].transpose(draw(st.permutations(range(len(shape)))))
    if draw(st.booleans()):
        array = np.broadcast_to(array, (2, *array.shape))
    return array, draw(st.none() | st.integers(-array.ndim, array.ndim - 1))


@settings(max_examples=150)
@given(views())
def test_any_strides_and_byte_order(device, view):
    assert_as_numpy(*view, device=device)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
@pytest.mark.parametrize("axis", [None, 0, 1, 2])
def test_tiling_changes_nothing(device, tile_seconds, order, axis):
    array = tied((7, 600, 5)).transpose(order)
    tile_seconds(2e-7)
    assert_as_numpy(array, axis, device=device, memory="1MB")


@given(arrays.array_shapes(max_dims=4, max_side=4), st.data())
def test_boxes_cover_a_range_in_order(shape, data):
    numbers = np.arange(np.prod(shape)).reshape(shape)
    start = data.draw(st.integers(0, numbers.size - 1))
    flat = range(start, data.draw(st.integers(start + 1, numbers.size)))
    assert [n for box in boxes(shape, flat) for n in numbers[box].flat] == list(flat)


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_a_mapped_file_on_a_cluster(client, tile_seconds, tmp_path, axis):
    array = np.asfortranarray(tied((300, 400), ">f4"))
    np.save(tmp_path / "a.npy", array)
    tile_seconds(2e-6)
    assert_as_numpy(array, axis, tmp_path / "a.npy", client=client)


def test_a_run_directory_resumes(tmp_path, monkeypatch):
    array = tied((50, 60))
    for _ in range(2):
        index = extrema.argmax(array, 0, run_dir=tmp_path / "run")
        np.testing.assert_array_equal(index, array.argmax(0))
        monkeypatch.setattr(ExtremaJob, "compute", None)


def test_searching_a_map_keeps_its_unsaved_changes(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros(10_000))
    for mode, position in [("c", 5000), ("r+", 7000)]:
        array = np.load(tmp_path / "a.npy", mmap_mode=mode)
        array[position] = 1
        assert extrema.argmax(array) == position
        assert array[position] == 1
        assert extrema.argmax(array.copy()) == position  # still a `memmap`, but of no file


@pytest.mark.parametrize("axis", [None, 0, 1, 2])
def test_dask_arrays(device, axis):
    array = tied((20, 9, 11))
    array[13, 4, 2] = array[2, 8, 10] = np.nan
    chunked = da.from_array(array, chunks=((7, 0, 13), 3, 3))
    assert_as_numpy(array, axis, chunked, device=device)


def test_a_dask_array_of_unknown_size_on_a_cluster(client):
    array = tied(1000)
    chunked = da.from_array(array, 300)
    assert_as_numpy(array[array < 23], None, chunked[chunked < 23], client=client)


def test_conveniences_match_numpy():
    array = tied((3, 4, 5))
    for axis in (None, 1):
        expected = array.argmin(axis, keepdims=True)
        found = extrema.argmin(array, axis, keepdims=True)
        np.testing.assert_array_equal(found, expected, strict=True)
    assert type(extrema.argmax([[1, 5], [5, 2]])) is np.int64
    assert extrema.argmax(7.5, return_value=True) == (0, 7.5)
    assert extrema.argmax(np.ma.array([1, 9, 3], mask=[0, 1, 0])) == 2
    assert extrema.argmin(np.ones((0, 3)), 1).shape == (0,)
    unaligned = np.frombuffer(b"\0" + np.array([1.0, 3.0, 2.0]).tobytes(), offset=1)
    assert extrema.argmax(unaligned) == 1


@pytest.mark.parametrize(
    ("array", "axis", "message"),
    [
        (np.ones((0, 3)), None, "is empty"),
        (np.ones((0, 3)), 0, "empty along axis 0"),
        (np.ones((2, 3)), 2, "no axis 2"),
        (np.ones((2, 3)), -3, "no axis -3"),
        (np.ones((2, 3)), (0, 1), "must be an integer"),
        (np.ones(3, complex), None, "complex128"),
        (np.ones(3, object), None, "object"),
        (["a"], None, "has type <U1"),
        ([[1], [1, 2]], None, "cannot make an array"),
    ],
)
def test_bad_input(array, axis, message):
    with pytest.raises(InputError, match=message):
        extrema.argmax(array, axis)


@pytest.mark.gpu
class TestOnCard:
    @pytest.mark.parametrize("dtype", ["u1", "f2", "i8"])
    def test_views_stay_there(self, dtype):
        import cupy

        host = tied((37, 64, 20), dtype)
        card = cupy.asarray(host)
        for view in (
            lambda a: a.T,
            lambda a: a[::-2, :, 3:],
            lambda a: a.ravel()[3:],
            lambda a: a.ravel()[1:4001].reshape(100, 40),
        ):
            for axis in (None, 0, -1):
                assert_as_numpy(view(host), axis, view(card))
        for options in ({}, {"device": "cpu"}):
            index = extrema.argmax(card, **options)
            assert isinstance(index, cupy.ndarray)
            assert index.shape == ()
            assert int(index) == host.argmax()

    def test_tensors(self):
        torch = pytest.importorskip("torch")
        host = tied((300, 200))
        for place in ("cuda", "cpu"):
            with torch.cuda.stream(torch.cuda.Stream()):
                tensor = torch.tensor(host, device=place, requires_grad=True).T * 1
                for axis in (None, 0):
                    index, value = extrema.argmin(tensor, axis, return_value=True)
                    assert index.device == value.device == tensor.device
                    assert index.tolist() == host.T.argmin(axis).tolist()

    def test_more_than_2_to_the_32_elements(self):
        import cupy

        if cupy.cuda.Device().mem_info[0] < 2**33:
            pytest.skip("needs 8 GiB on the card")
        array = cupy.zeros(2**32 + 4096, "i1")
        array[2**32 + 77] = array[-1] = 1
        assert int(extrema.argmax(array)) == 2**32 + 77
        assert extrema.argmax(array.reshape(-1, 4), 0).tolist() == [0, 2**30 + 19, 0, 2**30 + 1023]


@pytest.mark.parametrize("column", [pd.Series, partial(pd.Series, dtype="Int64"), pa.array])
def test_missing_values_win_with_a_warning(column, recwarn):
    assert (extrema.argmax(column([1, 2, 3])), len(recwarn)) == (2, 0)
    with pytest.warns(InputWarning, match=r"missing values \(1\)"):
        assert extrema.argmax(column([1, None, 3])) == 1
