"""`python -m pairmill.pipeline.cluster.node OPTIONS... --name NAME`: a worker for each card.

Batch scripts call this, and some are in a queue. The options are those of `dask worker`.

Each card gets a `dask cuda worker` of its own. One for all would rotate the list of cards twice,
and pin workers to the cores beside another's card.
"""

import os
import signal
import subprocess
import sys

from pairmill.pipeline.cluster.cards import chosen_cards, nvml_answers_for
from pairmill.pipeline.execute.devices import VISIBLE_VARIABLE

DASK_CUDA = ("dask_cuda.cli", "--worker-class", "pairmill.pipeline.cluster.local.CardWorker")
PLAIN_DASK = ("distributed.cli.dask_worker",)


def main(*options: str, name: str) -> int | str:
    cards = chosen_cards()
    if not cards:
        return f"pairmill: error: {name} has no card; ask Slurm for one, or set `device: cpu`"
    workers = [
        _start(card, *options, "--name", f"{name}-{number}" if cards[1:] else name)
        for number, card in enumerate(cards)
    ]

    def pass_on(number: int, frame: object) -> None:
        for worker in workers:
            worker.send_signal(number)

    signal.signal(signal.SIGTERM, pass_on)
    return max(abs(worker.wait()) for worker in workers)


def _start(card: str, *options: str) -> subprocess.Popen[bytes]:
    known = nvml_answers_for(card)
    variables = {VISIBLE_VARIABLE: card, "DASK_DISTRIBUTED__DIAGNOSTICS__NVML": str(known)}
    command = [sys.executable, "-m", *(DASK_CUDA if known else PLAIN_DASK), *options]
    return subprocess.Popen(command, env=os.environ | variables)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:-2], name=sys.argv[-1]))
