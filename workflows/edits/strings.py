"""The public functions on all pairs of strings."""

import os
from collections.abc import Sequence
from itertools import pairwise, starmap
from typing import Any, Unpack

import numpy as np

from pairmill.pipeline.errors import InputError
from pairmill.pipeline.options import RunOptions
from pairmill.pipeline.run import concatenate, run
from pairmill.workflows.allocation import filled
from pairmill.workflows.chunks import takes_dask
from pairmill.workflows.edits.gathering import Texts, from_object
from pairmill.workflows.edits.pairing import check_strings
from pairmill.workflows.edits.read import load
from pairmill.workflows.edits.search import Search, check_choices
from pairmill.workflows.edits.settings import Processor, ScorerName


@takes_dask()
def cdist(
    a: Texts,
    b: Texts | None = None,
    *,
    scorer: ScorerName = "levenshtein",
    processor: Processor | None = None,
    **options: Unpack[RunOptions],
) -> np.ndarray:
    """The score of each string of `a` against each of `b`, or of `a`.

    "levenshtein" is a distance, as int32. The others are similarities, as float32: "ratio" and
    "token_sort_ratio" run to 100, and "jaro_winkler" to 1. `processor` changes each string first:
    it is a function, or "default" to keep only letters and digits, in lower case.
    """
    check_choices(scorer, processor)
    search = _search(a, b, scorer, processor)
    job, advice = search.every_pair, "use nearest, or take the rows in parts"
    return filled(run(job, options), search.shape, {"distances": job.score_type}, advice)[0]


@takes_dask()
def nearest(
    a: Texts,
    b: Texts | None = None,
    *,
    k: int | None = 1,
    scorer: ScorerName = "levenshtein",
    processor: Processor | None = None,
    cutoff: float | None = None,
    **options: Unpack[RunOptions],
) -> tuple[Any, Any]:
    """The scores and int64 indices of the k best strings of `b`, for each of `a`.

    The best come first, and ties go to the lower index. Without `b`, the strings of `a` are
    searched, and each leaves out itself. `scorer` and `processor` are as for `cdist`.

    A `cutoff` keeps only the scores that are at least as good, and all of those if `k` is None.
    The two results are then lists with an array for each string, instead of matrices.
    """
    check_choices(scorer, processor, k, cutoff)
    search = _search(a, b, scorer, processor)
    job, selection, rows = search.job(k, cutoff), search.selection(cutoff), search.shape[0]
    types = {"distances": job.score_type, "indices": np.dtype(np.int64)}
    if k is not None and cutoff is None:
        if rows and k > (count := search.candidates):
            raise InputError(f"k is {k:,}, but there are only {count:,} strings to choose from")
        results = starmap(selection.nearest, run(job, options))
        scores, indices = filled(results, (rows, int(k)), types, "choose a smaller k")
        return scores, indices
    none = {name: np.empty(0, kind) for name, kind in (types | {"rows": types["indices"]}).items()}
    found = concatenate(starmap(selection.pairs, run(job, options))) or none
    runs = list(starmap(slice, pairwise(np.searchsorted(found["rows"], np.arange(rows + 1)))))
    return [found["distances"][it] for it in runs], [found["indices"][it] for it in runs]


def _search(a: Texts, b: Texts | None, scorer: ScorerName, processor: Processor | None) -> Search:
    given = {"a": a} if b is None else {"a": a, "b": b}
    return Search.of([(name, _strings(name, it)) for name, it in given.items()], scorer, processor)


def _strings(name: str, given: Texts) -> Sequence[str]:
    if isinstance(given, os.PathLike):
        return load(given).content
    texts = from_object(name, given).texts
    check_strings(name, texts, range(len(texts)))
    return texts
