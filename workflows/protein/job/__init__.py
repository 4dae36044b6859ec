"""The protein jobs: search, all scores, pair i with pair i, profiles, and families."""

from pairmill.workflows.protein.job.cutoffs import Thresholds
from pairmill.workflows.protein.job.enrich import Enrich
from pairmill.workflows.protein.job.further import MOST_ALIGNMENTS
from pairmill.workflows.protein.job.kin import Kin
from pairmill.workflows.protein.job.pairs import Pairs
from pairmill.workflows.protein.job.scores import Scores
from pairmill.workflows.protein.job.search import Search
from pairmill.workflows.protein.job.tiling import FAST_RATES, LOCAL_RATES, OTHER_MODE_RATES

__all__ = [
    "FAST_RATES",
    "LOCAL_RATES",
    "MOST_ALIGNMENTS",
    "OTHER_MODE_RATES",
    "Enrich",
    "Kin",
    "Pairs",
    "Scores",
    "Search",
    "Thresholds",
]
