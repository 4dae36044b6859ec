"""Your own CuPy function on pairmill's engine: each fingerprint's most similar one in a library.

    python examples/own_kernel.py [RUN_DIR]

It uses a GPU if there is one. With RUN_DIR, a run that is interrupted resumes.
"""

import sys

import numpy as np

import pairmill

BITS = 256


def most_similar(queries, library, columns):
    """One tile. These are CuPy arrays on a GPU, where NumPy's functions hand over to CuPy's."""
    queries, library = queries.astype(np.float32), library.astype(np.float32)
    shared = queries @ library.T
    tanimoto = shared / (queries.sum(axis=1)[:, None] + library.sum(axis=1) - shared)
    return tanimoto.max(axis=1), tanimoto.argmax(axis=1) + columns.start


def keep_better(left, right):
    wins = right[0] > left[0]  # so a tie goes to the earlier entry of the library
    return np.where(wins, right[0], left[0]), np.where(wins, right[1], left[1])


random = np.random.default_rng(0)
library = random.random((20_000, BITS)) < 0.2
planted = random.choice(len(library), 2_000)
queries = library[planted] ^ (random.random((len(planted), BITS)) < 0.05)

similarity, index = pairmill.map_tiles(
    most_similar,
    queries,
    library,
    merge=keep_better,
    tile_rows=1_000,
    run_dir=sys.argv[1] if len(sys.argv) > 1 else None,
)
print(f"{(index == planted).sum()} of {len(planted)} queries found their origin")
print(f"median similarity {np.median(similarity):.2f}")
