"""`pairmill demo`: a search whose answer is known, on a cluster sized to this machine."""

import logging
import os
import time

import numpy as np

from pairmill.pipeline.cluster.connection import cluster, wait_for_workers
from pairmill.pipeline.errors import RunError
from pairmill.pipeline.execute.devices import (
    choose_workspace,
    count_cards,
    probe_card,
    unfit_cards,
    workspace_here,
)
from pairmill.pipeline.options import RunOptions
from pairmill.workflows.protein.api import search
from pairmill.workflows.protein.database import Database
from pairmill.workflows.protein.job import LOCAL_RATES
from pairmill.workflows.protein.synthetic import natural_lengths, random_proteins, relative_of
from pairmill.workflows.protein.write import BLAST_DIGITS

log = logging.getLogger("pairmill")

# A few seconds of work either way.
TARGETS = {"gpu": 100_000, "cpu": 5_000}
QUERIES_PER_CARD, QUERIES_PER_CORE = 2_000, 50
SHORTEST_QUERY = 100  # long enough that a relative stands far above chance


def run_demo(options: RunOptions) -> str:
    """What to print. Raises `RunError` if a planted relative is not its query's best hit."""
    asked, request = options["device"], options["client"]
    with cluster(request.name or _local_preset(asked), workers=request.workers) as client:
        workers = len(wait_for_workers(client))
        cards = {} if asked == "cpu" else client.run(probe_card)
        workers -= len(unfit_cards(cards))
        device = choose_workspace(asked, cards, None).device
        cores = len(os.sched_getaffinity(0))
        count = QUERIES_PER_CARD * workers if device == "gpu" else QUERIES_PER_CORE * cores
        queries, targets, planted = _generate(count, max(TARGETS[device], count))

        on_cluster = options | RunOptions(client=client, device=device)
        log.info("a first search compiles the kernels, and a second is timed")
        logging.disable(logging.INFO)
        search(queries, targets, **on_cluster | RunOptions(run_dir=None, quiet=True))
        logging.disable(logging.NOTSET)
        start = time.perf_counter()
        hits = search(queries, targets, **on_cluster)
        seconds = time.perf_counter() - start

    best = hits.drop_duplicates("qseqid")
    if best["sseqid"].tolist() != planted.tolist():
        raise RunError("the demo's answer is wrong: a planted relative is not its query's best hit")
    cells = float(queries.lengths.sum()) * float(targets.lengths.sum())
    return (
        f"{best.head().to_string(index=False, formatters=BLAST_DIGITS)}\n\n"
        f"Aligned {len(queries):,} proteins with {len(targets):,} on {workers} {device.upper()} "
        f"worker{'s' * (workers > 1)} in {seconds:.1f} s: "
        f"{cells / seconds / 1e9:,.0f} billion cells a second.\n"
        f"Each of the {len(planted):,} planted relatives is its query's best hit.\n"
    )


def _local_preset(device: str) -> str:
    if device != "cpu" and count_cards() > 1:  # the first need not be one that works
        return "local-cuda"
    return "local-cuda" if workspace_here(device, LOCAL_RATES).device == "gpu" else "local-cpu"


def _generate(query_count: int, target_count: int) -> tuple[Database, Database, np.ndarray]:
    rng = np.random.default_rng(0)
    queries = random_proteins(np.maximum(natural_lengths(query_count, rng), SHORTEST_QUERY), rng)
    targets = random_proteins(natural_lengths(target_count, rng), rng)
    planted = rng.choice(target_count, query_count, replace=False)
    for query, place in zip(queries, planted, strict=True):
        targets[place] = relative_of(query, rng)
    return Database(queries), Database(targets), planted
