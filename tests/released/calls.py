"""The calls and objects whose leavings are in `stored/`. Their inputs must never change."""

import numpy as np
import scipy.sparse

from pairmill import edits, map_tiles, protein, sparse, trips


def numbers(count, below, salt=1):
    """By a formula, since NumPy does not promise its random streams for ever."""
    return np.array([(n * n * 7919 + n * salt * 104729) % 1000003 % below for n in range(count)])


def strings(count, length, salt, letters="ARNDCQEGHILK", joiner=""):
    codes = numbers(count * length, len(letters), salt).reshape(count, length)
    return [joiner.join(letters[code] for code in row) for row in codes]


QUERIES, TARGETS = strings(12, 50, 1), strings(40, 50, 2)
MATRIX = scipy.sparse.csr_array(np.maximum(numbers(1200, 9) - 6.0, 0).reshape(60, 20))
STOPS = {
    "id": np.arange(1, 21),
    "latitude": numbers(20, 160, 1) - 80.0,
    "longitude": numbers(20, 340, 2) - 170.0,
    "weight": numbers(20, 50, 3) + 1.0,
}
TOURS = numbers(40 * 25, 21).reshape(40, 25)
NBEST = [strings(4, 6, salt, "abc", " ") for salt in range(1, 16)]
POINTS = numbers(90, 10).reshape(30, 3)
PROFILES = [numbers(50 * 20, 12, salt).reshape(50, 20) - 7 for salt in (1, 2)]
LOG_ODDS = [
    np.where(np.array(list(query))[:, None] == list(protein.PROFILE_LETTERS[:20]), 5, -1)
    for query in QUERIES
]

CALLS = {
    "protein-scores": lambda **o: protein.scores(QUERIES, TARGETS, **o),
    "protein-align": lambda **o: protein.align(QUERIES, TARGETS[:12], columns="std cigar", **o),
    "protein-tracebacks": lambda **o: protein.search(QUERIES, TARGETS, columns="std cigar", **o),
    "protein-itself": lambda **o: protein.search(TARGETS, top=2, **o),
    "protein-profiles": lambda **o: protein.search(
        QUERIES, TARGETS, profiles=LOG_ODDS, columns="qseqid sseqid score bitscore", **o
    ),
    "sparse-distances": lambda **o: sparse.pairwise_distances(MATRIX, metric="manhattan", **o),
    "sparse-radius": lambda **o: sparse.radius_neighbors(MATRIX, radius=3, **o).toarray(),
    "edits-risks": lambda **o: edits.mbr(NBEST, **o),
    "edits-distances": lambda **o: edits.cdist(QUERIES, TARGETS, **o),
    "edits-nearest": lambda **o: edits.nearest(QUERIES, TARGETS, k=2, **o),
    "trips-tours": lambda **o: trips.Problem(STOPS).score(TOURS, **o),
    "map-tiles": lambda **o: map_tiles(np.inner, POINTS, POINTS, tile_rows=8, tile_columns=10, **o),
}

# How to make each object, and a question that draws on all that it holds.
OBJECTS = {
    "database": (
        lambda: protein.Database({f"t{n}": target for n, target in enumerate(TARGETS)}),
        lambda it, **o: protein.search(QUERIES, it, columns="std stitle sseq", **o),
    ),
    "profiles": (
        lambda: protein.Database(QUERIES[:2], profiles=PROFILES),
        lambda it, **o: protein.search(it, TARGETS, columns="qseqid sseqid score qseq", **o),
    ),
    "error_rate": (
        lambda: edits.wer({"u": "the cat sat", "v": "a b"}, {"u": "the cap", "v": "a b c"}),
        lambda it, **_: (it + edits.wer({"w": "a cat"}, {"w": "cat"})).alignments(),
    ),
    "problem": (
        lambda: trips.Problem(STOPS, depot=(48, 2), capacity=300),
        lambda it, **o: it.score(TOURS, **o),
    ),
    "transformer": (
        lambda: sparse.KNeighborsTransformer(n_neighbors=3, device="cpu").fit(MATRIX),
        lambda it, **_: it.transform(MATRIX).toarray(),
    ),
}


def assert_same(found, wanted):
    if hasattr(wanted, "equals"):
        assert found.equals(wanted)
    else:
        np.testing.assert_allclose(found, wanted, rtol=1e-12)
