"""Find the names in a list that probably mean the same thing.

    python examples/match_names.py names.txt > matches.tsv

Takes one name a line, in UTF-8. Needs pairmill[sklearn].
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer

from pairmill import sparse

LEAST_SIMILARITY = 0.6
CANDIDATES = 10  # for each name


def match(names: list[str]) -> pd.DataFrame:
    # Trigrams survive typos and word order, and TF-IDF makes "Inc" count for little.
    trigrams = TfidfVectorizer(
        analyzer="char_wb", ngram_range=(3, 3), strip_accents="unicode", dtype=np.float32
    )
    k = min(CANDIDATES, len(names) - 1)
    distances, indices = sparse.kneighbors(trigrams.fit_transform(names), k=k, metric="cosine")

    rows, ranks = np.nonzero(distances <= 1 - LEAST_SIMILARITY)
    first, second = np.sort([rows, indices[rows, ranks]], axis=0)
    text = np.array(names, object)
    pairs = {"name": text[first], "match": text[second], "similarity": 1 - distances[rows, ranks]}
    # A pair is often found from both sides.
    return pd.DataFrame(pairs).drop_duplicates().sort_values("similarity", ascending=False)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    lines = Path(sys.argv[1]).read_text(encoding="utf-8-sig").split("\n")
    names = list(dict.fromkeys(line.strip() for line in lines if line.strip()))
    match(names).to_csv(sys.stdout, sep="\t", index=False, float_format="%.3f")
