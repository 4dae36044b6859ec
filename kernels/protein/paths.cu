// Closes the gaps between the paths of wide.cu, which had room for the longest possible.

#include "model.cuh"

// One warp to a path. Path p ends at `ends[p]` in `spaced`, and starts at `offsets[p]` in `packed`.
__global__ void pack_paths(const Code* spaced, const long long* ends, const long long* offsets,
                           int paths, Code* packed) {
    const int p = blockIdx.x * (blockDim.x / WARP) + threadIdx.x / WARP;
    if (p >= paths) return;
    const long long stop = offsets[p + 1], shift = ends[p] - stop;
    for (long long at = offsets[p] + threadIdx.x % WARP; at < stop; at += WARP)
        packed[at] = spaced[at + shift];
}
