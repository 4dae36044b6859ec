// Builds the inverted index of layouts.py, around a sort and a compaction that are CuPy's.
//
// `pack` makes (column, entry) one number to sort. `gather` writes the postings in that order, and
// marks where segments begin. A thread of either takes one entry. `cut` writes the segments, one
// for each lane of a one-warp block.
//
// Limits: fewer than 2^31 entries. The order within a segment changes no sum.

#include "rows.cuh"

static_assert(RANGE <= WARP * 64, "a bank's places are bits of one word");

struct alignas(8) Packed {
    int entry, column;
};

__global__ void pack(const int* columns, long long count, Packed* packed) {
    const long long entry = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (entry < count) packed[entry] = {int(entry), columns[entry]};
}

// `is_edge` has one more element than there are postings.
__global__ void gather(Rows rows, const Packed* sorted, long long count, unsigned short* places,
                       Real* weights, bool* is_edge) {
    const long long posting = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (posting == count) is_edge[count] = true;
    if (posting >= count) return;
    const Packed own = sorted[posting], before = sorted[max(posting - 1, 0ll)];
    const int target = rows.owners[own.entry];
    places[posting] = target % RANGE;
    weights[posting] = rows.weights[own.entry];
    is_edge[posting] = posting == 0 || own.column != before.column ||
                       target / RANGE != rows.owners[before.entry] / RANGE;
}

// Reorders a segment so that 32 postings in a row meet few conflicts in shared memory. Each lane
// collects those whose sums lie in its bank, and the lanes write them back in rounds.
__device__ inline void interleave(int start, int stop, unsigned short* places, Real* weights) {
    __shared__ Real weight_at[RANGE];
    __shared__ unsigned long long in_bank[WARP];
    const int lane = threadIdx.x;
    in_bank[lane] = 0;
    __syncwarp();
    for (int posting = start + lane; posting < stop; posting += WARP) {
        const int place = places[posting];
        weight_at[place] = weights[posting];
        atomicOr(in_bank + place % WARP, 1ull << place / WARP);
    }
    __syncwarp();
    for (unsigned long long left = in_bank[lane]; start < stop; left &= left - 1) {
        const int posting = append_slot(left != 0, start);
        if (!left) continue;
        const int place = (__ffsll(left) - 1) * WARP + lane;
        places[posting] = place;
        weights[posting] = weight_at[place];
    }
}

// There are as many segments as edges, since the last matches nothing.
__global__ void __launch_bounds__(WARP)
    cut(Rows rows, const Packed* sorted, const long long* edges, long long count, Segment* segments,
        int* heads, unsigned short* places, Real* weights) {
    // Long segments come in runs, so a block's 32 are far apart.
    const long long own = (long long)threadIdx.x * gridDim.x + blockIdx.x;
    Segment segment{PAST_THE_END, PAST_THE_END, PAST_THE_END, PAST_THE_END};
    if (own + 1 < count) {
        const auto [entry, column] = sorted[edges[own]];
        segment = {column, rows.owners[entry] / RANGE, int(edges[own]), int(edges[own + 1])};
    }
    if (own < count) {
        segments[own] = segment;
        heads[own] = segment.column;
    }
    unsigned long_ones = __ballot_sync(ALL_LANES, segment.stop - segment.start > WARP);
    for (; long_ones; long_ones &= long_ones - 1) {
        const int lane = __ffs(long_ones) - 1;
        interleave(__shfl_sync(ALL_LANES, segment.start, lane),
                   __shfl_sync(ALL_LANES, segment.stop, lane), places, weights);
    }
}
