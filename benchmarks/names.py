"""Matching names (N1): each company's five most similar others, under each scorer."""

import gzip
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from rapidfuzz import fuzz, process, utils
from rapidfuzz.distance import JaroWinkler, Levenshtein

from benchmarks.harness import Measurement, main, median_seconds, real_file
from pairmill import edits

K = 5
PEERS = {
    "levenshtein": Levenshtein.distance,
    "ratio": fuzz.ratio,
    "token_sort_ratio": fuzz.token_sort_ratio,
    "jaro_winkler": JaroWinkler.similarity,
}
SAMPLED_QUERIES = 4096  # enough to repay the peer's preparing of the targets
SELECTED_ROWS = 8  # at a time, which stay in a core's cache


def company_names() -> list[str]:
    if path := real_file("sparse/company_names.txt.gz"):
        return gzip.decompress(path.read_bytes()).decode().splitlines()
    rng = np.random.default_rng(0)
    letters = list("abcdefghijklmnopqrstuvwxyz")
    words = ["".join(rng.choice(letters, n)).title() for n in rng.integers(3, 10, 20_000)]
    drawn = (rng.zipf(1.2, count) % len(words) for count in rng.integers(2, 8, 86_877))
    return [" ".join(words[word] for word in name) for name in drawn]


def peers_best(a: list[str], b: list[str], scorer: str, processed: bool) -> np.ndarray:
    """The best K + 1 scores in each row of RapidFuzz's matrix, which is quicker than `extract`."""
    processor = utils.default_process if processed else None
    matrix = process.cdist(a, b, scorer=PEERS[scorer], processor=processor, workers=-1)
    kept = slice(K + 1) if scorer == "levenshtein" else slice(-1, -K - 2, -1)
    edge = K if scorer == "levenshtein" else -K - 1

    def select(rows: np.ndarray) -> np.ndarray:
        best = np.take_along_axis(rows, rows.argpartition(edge, axis=1)[:, kept], axis=1)
        return np.sort(best, axis=1)[:, kept]

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return np.vstack([*pool.map(select, np.array_split(matrix, len(a) // SELECTED_ROWS))])


def top_five(names: list[str], scorer: str, processed: bool, device: str) -> Measurement:
    rows = np.linspace(0, len(names) - 1, SAMPLED_QUERIES, dtype=int)
    sample, expected = [names[row] for row in rows], []
    peer_seconds = median_seconds(
        lambda: expected.append(peers_best(sample, names, scorer, processed)), 1, warm_up=False
    )
    options: Any = {"scorer": scorer, "processor": "default" if processed else None}
    search = partial(edits.nearest, device=device, quiet=True, **options)
    if device == "gpu":
        call, queries = partial(search, names, k=K), len(names)
        found = call()[0][rows]
    else:
        call, queries = partial(search, sample, names, k=K + 1), len(sample)
        found = call()[0][:, 1:]
    assert np.array_equal(found, expected[0][:, 1:])
    seconds = median_seconds(call, 3 if device == "gpu" else 1, warm_up=False)
    label = scorer + ", processed" * processed
    description = f"top {K} of {queries:,} × {len(names):,} names, strings in"
    billions = len(names) / 1e9
    peer = "RapidFuzz on all cores", len(sample) * billions / peer_seconds
    rate = queries * billions / seconds
    return Measurement(f"N1 {label}", description, device, seconds, rate, "G pairs/s", *peer)


def measure(device: str) -> Iterator[Measurement]:
    names = company_names()
    for scorer in PEERS:
        yield top_five(names, scorer, False, device)
    yield top_five(names, "token_sort_ratio", True, device)


if __name__ == "__main__":
    main(measure)
