"""Slow and obvious versions of what the kernels compute."""

from itertools import groupby

import numpy as np


def steps(reference, hypothesis, costs="kaldi"):
    """The full table of costs, then a walk back through it."""
    gap, substitution = (1, 1) if costs == "kaldi" else (3, 4)
    table = [[gap * h for h in range(len(hypothesis) + 1)]]
    for r, token in enumerate(reference, 1):
        above, row = table[-1], [gap * r]
        for h, other in enumerate(hypothesis):
            diagonal = above[h] + substitution * (token != other)
            row.append(min(diagonal, above[h + 1] + gap, row[h] + gap))
        table.append(row)

    preference = ["insertion", "deletion"]
    preference.insert(2 if costs == "kaldi" else 0, "diagonal")
    r, h, path = len(reference), len(hypothesis), []
    while r or h:
        differ = r and h and reference[r - 1] != hypothesis[h - 1]
        possible = {
            "insertion": h and table[r][h] == table[r][h - 1] + gap,
            "deletion": r and table[r][h] == table[r - 1][h] + gap,
            "diagonal": r and h and table[r][h] == table[r - 1][h - 1] + substitution * differ,
        }
        step = next(step for step in preference if possible[step])
        r, h = r - (step != "insertion"), h - (step != "deletion")
        path.append(step if step != "diagonal" else "substitution" if differ else "match")
    return path[::-1]


def counts(reference, hypothesis, costs="kaldi"):
    path = steps(reference, hypothesis, costs)
    return [*map(path.count, ("insertion", "deletion", "substitution")), len(reference)]


def units(tokens, blank=(), separator=()):
    kept = [token for token in tokens if token not in blank]
    if not separator:
        return kept
    return [tuple(run) for gap, run in groupby(kept, separator.__contains__) if not gap]


def collapse_repeated(tokens):
    return [token for token, _ in groupby(tokens)]


def strip_separator(tokens, separator):
    runs = [(gap, list(run)) for gap, run in groupby(tokens, separator.__contains__)]
    inner = range(1, len(runs) - 1)
    return [t for i, (gap, run) in enumerate(runs) for t in (run[: i in inner] if gap else run)]


def padded(rows, dtype=np.int32, padding=1):
    """Tokens and lengths. The padding is a common token, so that reading it would show."""
    lengths = np.array([len(row) for row in rows], np.int64)
    tokens = np.full((len(rows), lengths.max(initial=0)), padding, dtype)
    for target, row in zip(tokens, rows, strict=True):
        target[: len(row)] = row
    return tokens, lengths


def mutated(rng, tokens, symbols, share=0.3):
    """A copy with deletions, insertions and substitutions in equal parts."""
    tokens = np.where(rng.random(len(tokens)) < share / 3, rng.integers(symbols), tokens)
    tokens = tokens[rng.random(len(tokens)) >= share / 3]
    places = np.flatnonzero(rng.random(len(tokens)) < share / 3)
    return np.insert(tokens, places, rng.integers(symbols, size=len(places)))
