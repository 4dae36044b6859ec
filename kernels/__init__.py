"""Arithmetic on arrays. Nothing here knows of Dask, files or tables."""
