"""A result as bytes: a line of JSON that lists its arrays, and then their contents.

Format 1 stored an `.npz`, which takes ten times as long to load as a small tile takes to merge.
"""

import io
import json
import math
from typing import Any, cast

import numpy as np

from pairmill.pipeline.job import Result

ALIGNMENT = 16


def encode(result: Result) -> list[bytes | memoryview]:
    if any(array.dtype.names for array in result.values()):  # only NumPy's format names fields
        archive = io.BytesIO()
        np.savez(archive, **cast(Any, result))
        return [archive.getbuffer()]
    listed = [(name, array.dtype.str, array.shape) for name, array in result.items()]
    pieces: list[bytes | memoryview] = [json.dumps(listed).encode() + b"\n"]
    for array in result.values():
        padding = bytes(-len(pieces[-1]) % ALIGNMENT)
        pieces += [padding, np.ascontiguousarray(array).reshape(-1).view(np.uint8).data]
    return pieces


def decode(payload: bytearray) -> Result:
    """The arrays share the payload's memory."""
    if payload.startswith(b"PK"):
        with np.load(io.BytesIO(payload), allow_pickle=False) as archive:
            return dict(archive)
    result, offset = {}, payload.index(b"\n") + 1
    for name, dtype, shape in json.loads(payload[:offset]):
        offset += -offset % ALIGNMENT
        result[name] = np.frombuffer(payload, dtype, math.prod(shape), offset).reshape(shape)
        offset += result[name].nbytes
    return result
