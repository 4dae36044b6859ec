import gzip
import io
import pickle
import random

import numpy as np
import pytest

from pairmill import InputError, extrema

MATRIX = np.array([[0.1, 7.5, -2], [9, 7.5, -3]], "f4")


def saved(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def header(shape, descr="|i1"):
    file = io.BytesIO()
    description = {"shape": shape, "descr": descr, "fortran_order": False}
    np.lib.format.write_array_header_1_0(file, description)
    return file.getvalue()


@pytest.fixture
def matrix(tmp_path):
    np.save(tmp_path / "a.npy", MATRIX)
    return tmp_path / "a.npy"


def test_prints_the_index_then_the_value(command, matrix):
    assert command("argmax", matrix).stdout == "3\t9.0\n"
    assert command("argmin", matrix, "--axis", "0").stdout == "0\t0.1\n0\t7.5\n1\t-3.0\n"


def test_a_compressed_pipe_and_64_bit_values(command):
    piped = gzip.compress(saved(np.array([2**64 - 2, 2**64 - 1], "u8")))
    assert command("argmax", "-", stdin=piped).stdout == f"1\t{2**64 - 1}\n"


def test_arrays_as_output(command, matrix, tmp_path):
    command("argmax", matrix, "--axis", "-1", "-o", tmp_path / "out.npz")
    with np.load(tmp_path / "out.npz") as result:
        assert result["indices"].tolist() == [1, 0]
        assert result["values"].tolist() == [7.5, 9]


def test_bad_input_exits_2(command, matrix):
    done = command("argmax", matrix, "--axis", "2", status=2)
    assert "a.npy has shape (2, 3), so there is no axis 2" in done.stderr
    assert not done.stdout


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "the file is empty"),
        (b"1,2,3\n", "not a .npy file"),
        (b"PK\3\4", ".npz archive"),
        (pickle.dumps([1]), "not a .npy file"),
        (saved(np.array([{}])), "pickle"),
        (saved(np.zeros(0)), "is empty"),
        (saved(np.zeros(2, complex)), "complex128"),
        (saved(MATRIX)[:-1], "cut short"),
        (header((900 * 10**9,)), "cut short"),
        (gzip.compress(header((2**60,))), "does not fit in the memory"),
        (header((0, 2**70)), "damaged"),
        (header((-1, -2)) + b"ab", "damaged"),
        (b"\x93NUMPY\2\0\xff\xff\xff\xff", "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(tmp_path, content, message):
    (tmp_path / "a.npy").write_bytes(content)
    with pytest.raises(InputError, match=rf"a\.npy.*{message}"):
        extrema.argmin(tmp_path / "a.npy")


def test_damaged_files_give_a_result_or_a_clear_error(tmp_path):
    rng, refused = random.Random(0), 0
    for _ in range(1500):
        content = bytearray(saved(MATRIX))
        for _ in range(rng.randint(1, 3)):
            content[rng.randrange(75)] = rng.choice(b"0123456789(),'{}[]:-<>OSUVfi \n\\\0\xff")
        (tmp_path / "a.npy").write_bytes(content[: rng.choice([7, 9, 40, 999, 999, 999, 999])])
        try:
            assert 0 <= extrema.argmax(tmp_path / "a.npy", device="cpu") < MATRIX.nbytes
        except InputError:
            refused += 1
    assert 0 < refused < 1500


def test_a_file_of_more_than_2_to_the_32_elements_needs_little_memory(with_peak, tmp_path):
    with (tmp_path / "huge.npy").open("wb") as file:
        file.write(header((2**32 + 100,)))
        file.seek(2**32 + 98, io.SEEK_CUR)
        file.write(b"\5\5")
    code = "from pairmill import extrema; print(extrema.argmax('huge.npy', device='cpu'))"
    index, peak = with_peak(code, cwd=tmp_path)
    assert int(index) == 2**32 + 98
    assert peak < 2**30
