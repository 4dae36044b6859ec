// Lays targets out for scan.cu: longest first, with a PADDING and a BOUNDARY after each.
// The PADDING gives a skewed high half the time to finish. scan_global.cu starts at one, so the
// first target has the two before it as well.

#include "model.cuh"

// One warp to a target; `stream` is all BOUNDARY beforehand.
__global__ void fill_stream(const Code* codes, const Span* spans, const int* order,
                            const int* starts, int targets, Code* stream) {
    const int target = blockIdx.x * (blockDim.x / WARP) + threadIdx.x / WARP;
    if (target >= targets) return;
    if (target == 0) stream[starts[0] - 2] = PADDING;
    const Span span = spans[order[target]];
    for (int at = threadIdx.x % WARP; at <= span.length; at += WARP)
        stream[starts[target] + at] = at < span.length ? codes[span.start + at] : PADDING;
}
