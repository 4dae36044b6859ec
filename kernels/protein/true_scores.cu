// Takes off what scan_global.cu adds to its cells. One thread to a score.

#include "model.cuh"

__global__ void true_scores(const Span* queries, const int* starts, int rows, int targets, int mode,
                            int zero, int extend, int* scores) {
    const int cell = blockIdx.x * blockDim.x + threadIdx.x, target = cell % targets;
    if (cell >= rows * targets) return;
    const int m = queries[cell / targets].length, n = starts[target + 1] - starts[target] - 2;
    if (mode == GLOBAL) scores[cell] -= zero + (m + n) * extend;
    else scores[cell] = m && n ? scores[cell] - zero : 0;
}
