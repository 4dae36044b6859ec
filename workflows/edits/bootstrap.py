"""The bootstrap of Bisani and Ney, with the interval that Kaldi's compute-wer-bootci reports."""

from statistics import NormalDist

import numpy as np

from pairmill.pipeline.errors import InputError, check_number, warn
from pairmill.workflows.edits.settings import MAX_SAMPLES

DRAWS_AT_ONCE = 2**20


def resampled_rates(errors: np.ndarray, lengths: np.ndarray, samples: int, seed: int) -> np.ndarray:
    """Summed errors over summed lengths, for each resample that has a length.

    The entries are utterances, or whole speakers. Those with the same two numbers are
    interchangeable, so a resample only draws how many of each kind it holds. That makes it quick
    for any corpus, and independent of the corpus's order.
    """
    check_number("samples", samples, 2, MAX_SAMPLES)
    check_number("seed", seed, 0)
    if not lengths.any():
        raise InputError("every reference is empty, so there is no error rate to resample")
    if len(errors) == 1:
        warn("a bootstrap over one utterance or speaker always draws it: the interval has no width")
    kinds, frequencies = np.unique(np.column_stack([errors, lengths]), axis=0, return_counts=True)
    generator, shares = np.random.default_rng(seed), frequencies / len(errors)
    step, rates, drawn = max(1, DRAWS_AT_ONCE // len(kinds)), [], 0
    while drawn < samples:
        sums = generator.multinomial(len(errors), shares, min(step, samples - drawn)) @ kinds
        sums = sums[sums[:, 1] > 0]
        rates.append(sums[:, 0] / sums[:, 1])
        drawn += len(sums)
    return np.concatenate(rates)


def normal_interval(values: np.ndarray, confidence: float) -> tuple[float, float]:
    """The mean, less and plus as many standard deviations as `confidence` calls for."""
    if not 0 < confidence < 1:
        raise InputError(f"confidence is {confidence!r}; it must lie between 0 and 1, as 0.95")
    margin = -NormalDist().inv_cdf((1 - confidence) / 2) * values.std()
    return float(values.mean() - margin), float(values.mean() + margin)
