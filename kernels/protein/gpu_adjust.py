"""Launching `adjust.cu`."""

import cupy
import numpy as np

from pairmill.kernels.cuda import WARP, DeviceArray, Kernel, constant
from pairmill.kernels.protein.adjustment import AMINO_CODES, PSEUDOCOUNTS, Adjustment, scaled
from pairmill.kernels.protein.model import Scoring
from pairmill.kernels.protein.resident import Resident

ADJUST = Kernel("protein/adjust.cu", "adjust_matrices")


def adjusted_matrices(
    queries: Resident,
    targets: Resident,
    pairs: tuple[np.ndarray, np.ndarray],
    scoring: Scoring,
    adjustment: Adjustment,
) -> DeviceArray:
    listed = [cupy.asarray(side.astype(np.int32, copy=False)) for side in pairs]
    matrices = cupy.empty((len(pairs[0]), *scoring.matrix.shape), np.int16)
    lowest = scoring.matrix[np.ix_(AMINO_CODES, AMINO_CODES)].min()
    ADJUST.launch(
        len(matrices),
        WARP,
        *(constant(scaled(scoring).matrix), np.int32(lowest)),
        *(constant(AMINO_CODES), constant(PSEUDOCOUNTS)),
        *(np.float64(adjustment.lambda_), np.float64(adjustment.entropy)),
        *(queries.codes, queries.spans, targets.codes, targets.spans, *listed, matrices),
    )
    return matrices
