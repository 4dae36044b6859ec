"""NumPy's argmin and argmax, at the speed of memory, for arrays of any size."""

from pairmill.workflows.extrema.api import argmax, argmin

__all__ = ["argmax", "argmin"]
