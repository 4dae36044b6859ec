"""Scoring and checking solutions of load-dependent routing."""
