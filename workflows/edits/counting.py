"""Running the counting job, for token arrays and for text alike."""

import numpy as np

from pairmill.kernels.edits.sequences import COSTS, Markers
from pairmill.kernels.ragged import Ragged
from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.options import RunOptions
from pairmill.pipeline.run import concatenate, run
from pairmill.workflows.edits.doubts import doubt
from pairmill.workflows.edits.job import CountOperations, sequences
from pairmill.workflows.edits.pairing import Paired, check_strings
from pairmill.workflows.edits.scoring import Scored
from pairmill.workflows.edits.settings import Settings
from pairmill.workflows.edits.text import check_size, encode


def count(
    reference: Dataset, hypothesis: Dataset, costs: str, markers: Markers, options: RunOptions
) -> np.ndarray:
    job = CountOperations(reference, hypothesis, COSTS[costs], markers)
    return concatenate(run(job, options)).get("counts", np.empty((0, 4), np.int32))


def as_sequences(texts: Ragged) -> Dataset:
    return sequences(texts.values, texts.offsets[:-1], texts.lengths)


def score(paired: Paired, settings: Settings, options: RunOptions) -> Scored:
    check_strings("reference", paired.references, paired.ids)
    check_strings("hypothesis", paired.hypotheses, paired.ids)
    encoded = encode([paired.references, paired.hypotheses], settings)
    first, second = encoded.groups
    check_size("reference", first, paired.ids, settings.unit)
    check_size("hypothesis", second, paired.ids, settings.unit)
    counts = count(as_sequences(first), as_sequences(second), settings.costs, Markers(), options)
    scored = Scored(
        paired.ids,
        first,
        second,
        encoded.vocabulary,
        counts,
        settings,
        paired.missing,
        speakers=paired.speakers,
    )
    doubt(scored, paired.references, paired.hypotheses)
    return scored
