"""Scoring tours for load-dependent routing: each leg's length times the weight carried."""

from pairmill.workflows.trips.api import Problem, apply_move, to_submission, to_tour
from pairmill.workflows.trips.feasibility import Feasibility

__all__ = ["Feasibility", "Problem", "apply_move", "to_submission", "to_tour"]
