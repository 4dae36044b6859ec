"""Distances and neighbours between rows of CSR matrices."""
