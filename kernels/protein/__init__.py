"""Affine-gap alignment of encoded sequences."""
