"""Every element type, in both directions, as a search for the largest signed integer.

An element's bits are XORed with `flip`. For integers that is the key. A float's key is then its
magnitude with its sign, so that -0 equals 0; every NaN has the largest key there is.
"""

import functools
from typing import NamedTuple

import numpy as np


class Order(NamedTuple):
    bits: np.dtype  # the signed integer of the element's width
    flip: int
    infinity: int  # the bits of infinity, or 0 if the type is not a float


@functools.cache
def order_of(dtype: np.dtype, largest: bool) -> Order:
    bits = np.dtype(f"i{dtype.itemsize}")
    sign = int(np.iinfo(bits).min)
    if dtype.kind == "f":
        return Order(bits, 0 if largest else sign, int(np.array(np.inf, dtype).view(bits)))
    to_signed = 0 if dtype.kind == "i" else sign
    return Order(bits, to_signed if largest else ~to_signed, 0)
