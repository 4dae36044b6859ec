"""The position of the largest or smallest element along an axis."""
