"""Scoring, checking and finding solutions of load-dependent routing."""
