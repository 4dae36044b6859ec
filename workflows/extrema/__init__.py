"""Argmin and argmax of arrays of any size."""
