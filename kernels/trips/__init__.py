"""The load-weighted length of tours on a sphere, and what a move changes in it."""
