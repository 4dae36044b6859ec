"""Running the counting job, for token arrays and for text alike."""

import numpy as np

from pairmill.kernels.edits.sequences import KALDI, SCLITE, Markers
from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.options import RunOptions
from pairmill.pipeline.run import concatenate, run
from pairmill.workflows.edits.job import CountOperations

COSTS = {"kaldi": KALDI, "sclite": SCLITE}


def count(
    reference: Dataset, hypothesis: Dataset, costs: str, markers: Markers, options: RunOptions
) -> np.ndarray:
    job = CountOperations(reference, hypothesis, COSTS[costs], markers)
    return concatenate(run(job, options)).get("counts", np.empty((0, 4), np.int32))
