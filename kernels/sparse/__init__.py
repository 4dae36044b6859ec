"""Distances between the rows of two sparse matrices, reduced as they are made.

A metric follows from a sum over the columns that two rows share (`metrics`), so the work is a
sparse product. The targets become an inverted index (`layouts`), and each query adds its columns'
lists into one running sum for each target, a range of targets at a time. Every sum of the range is
then closed into a distance, shared column or not, and offered to the reduction: the k nearest,
those within a radius, or all. The matrix of products therefore never exists.

Closing subtracts nearly equal numbers when two rows are nearly equal. Such pairs are recognised
from a bound on the rounding error, and summed again column by column in float64.

Two metrics have no such sum. Their products only say which pairs must be walked in that way.

Sums always run in column order, so a distance depends on its two rows alone: not on the tile, the
layout, the reduction, or which of the two is the query. A card uses that last fact where a matrix
meets itself, and sums each pair once (`mirror.cu`).
"""
