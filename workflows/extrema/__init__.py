"""Argmin and argmax of arrays in memory, on a card, in a file or in Dask."""
