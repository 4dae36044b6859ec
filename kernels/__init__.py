"""Arithmetic on arrays. Nothing here knows of Dask, files or tables."""

import functools
from importlib import import_module
from typing import Any


@functools.cache
def back_end(domain: str, device: str) -> Any:
    """A domain's `gpu` or `cpu` module, imported late: either is slow to, and CuPy is optional."""
    return import_module(f"pairmill.kernels.{domain}.{device}")
