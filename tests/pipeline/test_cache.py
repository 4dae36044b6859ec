"""The cache, beside a garbage collector that may drop a dataset on any thread and at any line."""

import itertools
import sys
import threading
import weakref

import numpy as np
import pytest

from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.execute import cache
from pairmill.pipeline.job import Workspace

BLOCK_BYTES = 100
ROOM_FOR_TWO = Workspace("cpu", memory=4 * BLOCK_BYTES)


@pytest.fixture(autouse=True)
def empty_cache():
    cache.forget()


def block(size=BLOCK_BYTES):
    return np.zeros(size, np.uint8)


def test_the_least_recently_used_value_makes_room():
    owner = Dataset()
    for key in "abac":
        ROOM_FOR_TWO.cached(owner, key, block)
    assert [key for key in "abc" if ROOM_FOR_TWO.holds(owner, key)] == ["a", "c"]


def test_a_build_may_wait_for_a_thread_on_which_a_dataset_dies():
    doomed, owner = [Dataset()], Dataset()
    value = weakref.ref(ROOM_FOR_TWO.cached(doomed[0], "a", block))
    helper = threading.Thread(target=doomed.clear)

    def build():
        helper.start()
        helper.join(timeout=10)
        assert not helper.is_alive()
        assert value() is None
        return block()

    ROOM_FOR_TWO.cached(owner, "b", build)
    assert ROOM_FOR_TWO.holds(owner, "b")


def fetch_while_a_dataset_dies(step, size):
    """Whether the cache's code had as many steps as that."""
    doomed, owner, steps = [Dataset()], Dataset(), itertools.count()
    for key in "ab":
        ROOM_FOR_TWO.cached(doomed[0], key, block)

    def trace(frame, event, argument):
        if frame.f_code.co_filename != cache.__file__:
            return None
        if next(steps) == step:
            doomed.clear()
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        value = ROOM_FOR_TWO.cached(owner, "c", lambda: block(size), nbytes=size)
    finally:
        sys.settrace(earlier)
    assert value.nbytes == size
    assert ROOM_FOR_TWO.holds(owner, "c") == (size <= ROOM_FOR_TWO.cache_bytes)
    return not doomed


@pytest.mark.parametrize("size", [BLOCK_BYTES, 3 * BLOCK_BYTES], ids=["fits", "too large"])
def test_a_dataset_may_die_at_any_step_of_a_fetch(size):
    step = 0
    while fetch_while_a_dataset_dies(step, size):
        step += 1
    assert step > 10
