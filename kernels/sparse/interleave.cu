// Reorders each segment of an inverted index, so that a step of 32 postings meets fewer conflicts
// among the banks of shared memory. The order within a segment changes no sum.
//
// A block is one warp and takes one segment at a time. Each lane gathers the postings whose sums
// lie in its bank. They are written back in rounds: every bank's first, then every bank's second.

#include "products.cuh"

static_assert(RANGE <= WARP * 64, "a bank's places are bits of one word");

__global__ void __launch_bounds__(WARP)
    interleave(const FromPostings::Segment* segments, long long count, unsigned short* places,
               Real* weights) {
    __shared__ Real weight_at[RANGE];
    __shared__ unsigned long long in_bank[WARP];
    const int lane = threadIdx.x;
    // Long segments come in runs, so a block's 32 are far apart.
    const long long own = (long long)lane * gridDim.x + blockIdx.x;
    const FromPostings::Segment seen = own < count ? segments[own] : FromPostings::Segment{};

    unsigned long_ones = __ballot_sync(ALL_LANES, seen.stop - seen.start > WARP);
    for (; long_ones; long_ones &= long_ones - 1) {
        int next = __shfl_sync(ALL_LANES, seen.start, __ffs(long_ones) - 1);
        const int stop = __shfl_sync(ALL_LANES, seen.stop, __ffs(long_ones) - 1);
        in_bank[lane] = 0;
        __syncwarp();
        for (int posting = next + lane; posting < stop; posting += WARP) {
            const int place = places[posting];
            weight_at[place] = weights[posting];
            atomicOr(in_bank + place % WARP, 1ull << place / WARP);
        }
        __syncwarp();
        for (unsigned long long left = in_bank[lane]; next < stop; left &= left - 1) {
            const int posting = append_slot(left != 0, next);
            if (!left) continue;
            const int place = (__ffsll(left) - 1) * WARP + lane;
            places[posting] = place;
            weights[posting] = weight_at[place];
        }
    }
}
