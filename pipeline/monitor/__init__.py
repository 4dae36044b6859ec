"""Showing a run: its progress, the dashboard's page and the report."""
