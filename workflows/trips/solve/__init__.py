"""Finding a good tour, by simulated annealing.

The search goes in rounds of about a second (`search.py`). In each, every worker anneals a region
of the tour, or the same region by other random moves, and the better result is kept
(`regions.py`). A worker's round is a series of bouts (`job.py`): the tour is cut into pieces, the
kernels anneal those for many steps, and the pieces are joined and scored.

Here a stop is its row plus 1, and a tour has the depot at both ends and no empty trip.
"""
