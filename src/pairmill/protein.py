"""Exact protein search and alignment."""

from pairmill.workflows.protein.api import align, families, scores, search, write_a3m
from pairmill.workflows.protein.database import Database
from pairmill.workflows.protein.profiles import PROFILE_LETTERS

__all__ = ["PROFILE_LETTERS", "Database", "align", "families", "scores", "search", "write_a3m"]
