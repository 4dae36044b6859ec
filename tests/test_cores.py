"""Sharing work out among threads."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pairmill.kernels import cores


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(cores, "core_count", lambda: 2)
    with ThreadPoolExecutor(2) as pool:
        monkeypatch.setattr(cores, "_pool", lambda process: pool)
        yield


def test_items_run_side_by_side_and_keep_their_order():
    both = threading.Barrier(2, timeout=60)

    def doubled(item):
        both.wait()
        return 2 * item

    assert cores.on_all_cores(doubled, range(6)) == [0, 2, 4, 6, 8, 10]


def test_an_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        cores.on_all_cores(lambda item: 1 / item, [2, 1, 0, 3])
