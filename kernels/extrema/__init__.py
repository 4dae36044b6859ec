"""Positions of the smallest and largest values."""
