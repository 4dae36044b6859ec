"""Edit operations, error rates, edit distances and the clean-up of CTC output."""

from pairmill.workflows.edits.api import cer, mbr, oracle, wer
from pairmill.workflows.edits.scoring import Comparison, ErrorRate, compare
from pairmill.workflows.edits.strings import cdist, nearest
from pairmill.workflows.edits.tokens import (
    collapse_repeated,
    operations,
    remove_blank,
    strip_separator,
)

__all__ = [
    "Comparison",
    "ErrorRate",
    "cdist",
    "cer",
    "collapse_repeated",
    "compare",
    "mbr",
    "nearest",
    "operations",
    "oracle",
    "remove_blank",
    "strip_separator",
    "wer",
]
