"""Sparse distances and neighbours, from matrix files to graphs."""
