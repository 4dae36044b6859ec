"""Pairs, global modes, and a set against itself: python -m benchmarks.protein_modes gpu"""

import functools
import warnings
from collections.abc import Iterator
from unittest.mock import patch

import numpy as np
import parasail

from benchmarks.harness import Measurement, main, median_seconds
from benchmarks.protein import SCORES_ONLY, database_of, oracle
from benchmarks.protein_inputs import cells, four_proteomes, proteins, random_set
from pairmill import InputWarning, protein
from pairmill.workflows.protein.job import Search

BLOSUM62 = np.array(parasail.blosum62.matrix)


def pairs() -> Iterator[Measurement]:
    queries, targets = random_set(50_000, 100, 0), random_set(50_000, 1000, 1)
    letters = np.frombuffer("".join(queries).encode(), np.uint8).reshape(len(queries), -1)
    profiles = BLOSUM62.astype(np.int8)[np.array(parasail.blosum62.mapper)[letters]]
    plain, database = protein.Database(queries), protein.Database(targets)
    constant = {"matrix": parasail.matrix_create("ARNDCQEGHILKMFPSTWYV", 1, -1), "gaps": (2, 3)}
    for name, side, options, scoring in (
        ("constant", plain, {"match": 1, "mismatch": -1, "gap_open": 2, "gap_extend": 3}, constant),
        ("BLOSUM62", plain, {}, {}),
        ("profiles", protein.Database(queries, profiles=profiles), {}, {}),
        ("traceback", plain, {"columns": "std,score"}, {}),
        ("traceback and CIGAR", plain, {"columns": "std,score,cigar"}, {}),
    ):
        options = {"columns": "score", "output": "arrow", "device": "gpu"} | options
        align = functools.partial(protein.align, side, database, **options)
        expected = [
            oracle(q, t, **scoring) for q, t in zip(queries[::499], targets[::499], strict=True)
        ]
        assert align()["score"].to_pylist()[::499] == expected
        seconds = median_seconds(align, 15, warm_up=False)
        figure = (0.05 / seconds, "M pairs/s") if "trace" in name else (5e-3 / seconds, "TCUPS")
        yield Measurement(f"P4, {name}", "50,000 pairs of 100 × 1,000", "gpu", seconds, *figure)


def other_searches() -> Iterator[Measurement]:
    ecoli, once = proteins("ecoli"), four_proteomes()
    sides = protein.Database(ecoli), database_of(tuple(once))
    options = {"columns": SCORES_ONLY, "device": "gpu", "quiet": True}
    for mode, align in (("global", parasail.nw_scan_32), ("semi-global", parasail.sg_scan_32)):
        search = functools.partial(protein.search, *sides, mode=mode, **options)
        for query, target, score in search().sample(20, random_state=0).to_numpy():
            assert score == oracle(ecoli[query], once[target], align=align)
        seconds = median_seconds(search, 1, warm_up=False)
        rate = cells(ecoli, once) / seconds / 1e12
        yield Measurement(f"P2, {mode}", "4,401 × 18,937 proteins", "gpu", seconds, rate, "TCUPS")

    search, found, seconds = functools.partial(protein.search, sides[1], **options), [], []
    for is_symmetric in (True, False):
        with patch.object(Search, "_is_symmetric", is_symmetric):
            seconds.append(median_seconds(lambda: found.append(search()), 1))
    assert found[0].equals(found[-1])
    ours, both_ways = (cells(once, once) / each / 1e12 for each in seconds)
    figures = seconds[0], ours, "TCUPS", "each pair both ways", both_ways
    yield Measurement("Against itself", "18,937 proteins, counting every cell", "gpu", *figures)


def measure(device: str) -> Iterator[Measurement]:
    warnings.simplefilter("ignore", InputWarning)
    if device == "gpu":
        yield from pairs()
        yield from other_searches()


if __name__ == "__main__":
    main(measure)
