"""A pair's further alignments: a second domain, or the other copies of a repeat.

An alignment's box is its stretch of the query times its stretch of the target. No two boxes meet,
so two alignments may share residues of one sequence but never of both, and none is another's
shadow. What avoids a box lies wholly above, below, left or right of it, so the best of those four
strips is the next alignment. The window is then cut so that this strip and its opposite stay whole:

    +----------------------+      +------+-------+-------+
    |        above         |      |      | above |       |
    +------+-------+-------+      |      +-------+       |
    | left |  box  | right |  or  | left |  box  | right |
    +------+-------+-------+      |      +-------+       |
    |        below         |      |      | below |       |
    +----------------------+      +------+-------+-------+

The four parts are searched in the same way, all pairs' at once. Most boxes leave only thin strips.
"""

from collections.abc import Callable

import numpy as np

from pairmill.kernels.protein.model import Detail, Windows
from pairmill.pipeline.job import Result, joined
from pairmill.workflows.protein.job.ranking import run_starts, taken

MOST_ALIGNMENTS = 256  # of a pair: a run of one letter would have thousands, each a round's work

Align = Callable[[np.ndarray, Detail, Windows], Result]
"""Aligns the pairs with these numbers, each within its window."""

Passes = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Whether the pairs with these numbers may report these scores."""


def further_alignments(
    best: Result, whole: Windows, most: int, detail: Detail, align: Align, passes: Passes
) -> Result:
    """Those that give each pair `most` in all, with its number as `pair`. `best` has the first."""
    pair, windows, latest = np.arange(len(best["score"])), np.array(whole), best
    standing, rounds = {"pair": pair, "score": best["score"], "row": pair - len(pair)}, []
    count, is_open = 0, np.full(len(pair), most > 1)
    while True:
        boxes = np.array([latest[name] for name in Windows._fields])
        pair, windows = _parts(pair[is_open], windows[:, is_open], boxes[:, is_open], align, passes)
        latest = align(pair, detail, Windows(*windows)) | {"pair": pair}
        passing = np.flatnonzero(passes(pair, latest["score"]))
        latest, pair, windows = taken(latest, passing), pair[passing], windows[:, passing]
        rounds.append(latest)
        if not len(pair):
            return taken(joined(rounds), standing["row"][standing["row"] >= 0])

        # A part never beats its window, so one that took a pair's last place has nothing to add.
        rows = count + np.arange(len(pair))
        standing = joined([standing, {"pair": pair, "score": latest["score"], "row": rows}])
        standing = taken(standing, np.lexsort((-standing["score"], standing["pair"])))
        place = np.arange(len(standing["pair"])) - run_starts(standing["pair"])
        count, is_open = count + len(pair), np.isin(rows, standing["row"][place < most - 1])
        standing = taken(standing, place < most)


def _parts(
    pair: np.ndarray, windows: np.ndarray, boxes: np.ndarray, align: Align, passes: Passes
) -> tuple[np.ndarray, np.ndarray]:
    """The parts around the boxes that may hold an alignment: their pairs, and their windows."""
    strips = np.repeat(windows[:, :, None], 4, axis=2)  # by edge, by window, and by side
    for side in range(4):  # the strip beyond one of the box's edges ends there
        strips[side ^ 1, :, side] = boxes[side]
    pairs, scores = np.repeat(pair[:, None], 4, axis=1), np.zeros(strips.shape[1:], np.int32)
    wanted = (strips[0] < strips[1]) & (strips[2] < strips[3])
    scores[wanted] = align(pairs[wanted], Detail.SCORE, Windows(*strips[:, wanted]))["score"]
    wanted &= scores > 0
    wanted[wanted] = passes(pairs[wanted], scores[wanted])

    by_rows = scores.argmax(axis=1) < 2
    strips[:2, by_rows, 2:] = boxes[:2, by_rows, None]
    strips[2:, ~by_rows, :2] = boxes[2:, ~by_rows, None]
    return pairs[wanted], strips[:, wanted]
