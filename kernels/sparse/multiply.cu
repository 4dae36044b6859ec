// The products of dense panels, for data with too few zeros to repay an inverted index.
//
//     products[query][target] = Σ query[column] ⊗ target[column], in ascending order of columns
//
// A block of 16 × 16 threads takes one panel of queries and one of targets through shared memory,
// SLAB columns at a time. A thread holds 8 × 8 sums: two quads of queries by two of targets.
// The order of summing is that of products.cuh, so the two agree to the last bit; and the product
// need not be a multiplication. A BLAS offers neither.
//
// Limits: the depth is a multiple of SLAB; at most 65,535 panels of queries in a launch.

#include "terms.cuh"

constexpr int PANEL = 128, SIDE = 16, THREADS = SIDE * SIDE;
constexpr int QUADS = PANEL / 4;  // in one column of a panel
static_assert(SLAB * QUADS == THREADS, "each thread fetches one quad of a slab");

__global__ void __launch_bounds__(THREADS, sizeof(Real) == 4 ? 2 : 1)
    multiply(const Quad* queries, const Quad* targets, long long depth, Quad* products) {
    __shared__ Quad query_slabs[2][THREADS], target_slabs[2][THREADS];
    const int thread = threadIdx.x, down = thread / SIDE, across = thread % SIDE;
    queries += blockIdx.y * depth * QUADS + thread;
    targets += blockIdx.x * depth * QUADS + thread;

    Quad sums[8][2] = {};
    Quad next_queries = *queries, next_targets = *targets;
    for (long long slab = 0; slab < depth / SLAB; ++slab) {
        // With two buffers, one barrier a slab is enough.
        Quad *ours = query_slabs[slab % 2], *theirs = target_slabs[slab % 2];
        ours[thread] = next_queries;
        theirs[thread] = next_targets;
        __syncthreads();
        if (slab + 1 < depth / SLAB) {
            next_queries = queries[(slab + 1) * THREADS];
            next_targets = targets[(slab + 1) * THREADS];
        }
#pragma unroll
        for (int at = 0; at < THREADS; at += QUADS) {
            const Quad u[2] = {ours[at + down], ours[at + SIDE + down]};
            const Quad v[2] = {theirs[at + across], theirs[at + SIDE + across]};
#pragma unroll
            for (int i = 0; i < 8; ++i)
#pragma unroll
                for (int j = 0; j < 8; ++j) {
                    Real& sum = sums[i][j / 4].at[j % 4];
                    sum = add_product(sum, u[i / 4].at[i % 4], v[j / 4].at[j % 4]);
                }
        }
    }

#pragma unroll
    for (int i = 0; i < 8; ++i) {
        const long long query = blockIdx.y * PANEL + (i / 4 * SIDE + down) * 4 + i % 4;
        Quad* line = products + (query * gridDim.x + blockIdx.x) * QUADS;
        line[across] = sums[i][0];
        line[SIDE + across] = sums[i][1];
    }
}
