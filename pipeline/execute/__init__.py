"""Performing a plan: who computes which tile and when, in this process or on Dask workers."""
