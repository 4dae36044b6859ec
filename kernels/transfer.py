"""Copying large host arrays to the card at the speed of the bus.

The driver moves ordinary memory through one staging buffer, at an eighth of that speed. Here
several threads each fill a pinned buffer while the others' buffers are on the bus.
"""

import functools
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from pairmill.kernels.cuda import DeviceArray, current_card

PIECE_BYTES = 2**24  # each piece costs about 0.2 ms of the interpreter, which threads share
MOST_THREADS = 12  # each fills its buffer at 3 to 4 GB/s; more only contend

_own = threading.local()


def upload(array: np.ndarray) -> DeviceArray:
    """A C-contiguous copy of `array` on the current card."""
    import cupy

    array = np.asarray(array, order="C")
    if array.nbytes <= PIECE_BYTES:
        return cupy.asarray(array)
    copy = cupy.empty(array.shape, array.dtype)
    cupy.cuda.get_current_stream().synchronize()  # queued work may still use the recycled memory
    source, card = array.reshape(-1).view(np.uint8), current_card()

    def send(start: int) -> None:
        _send(source[start : start + PIECE_BYTES], copy.data + start)

    list(_senders(os.getpid(), card).map(send, range(0, source.size, PIECE_BYTES)))
    return copy


@functools.cache
def _senders(process: int, card: int) -> ThreadPoolExecutor:
    import cupy

    threads = min(MOST_THREADS, len(os.sched_getaffinity(0)))
    return ThreadPoolExecutor(threads, "pairmill-upload", initializer=cupy.cuda.Device(card).use)


def _send(piece: np.ndarray, destination: DeviceArray) -> None:
    if not hasattr(_own, "buffer"):
        import cupy
        import cupyx

        _own.stream = cupy.cuda.Stream(non_blocking=True)
        _own.buffer = cupyx.empty_pinned(PIECE_BYTES, np.uint8)
    _own.buffer[: piece.size] = piece
    destination.copy_from_host_async(_own.buffer.ctypes.data, piece.size, _own.stream)
    _own.stream.synchronize()
