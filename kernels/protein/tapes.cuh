// What the two scans share: the slots of layout.py, and how warps share out the stream of targets.
//
// Defines: ROWS, LANES and THREADS, as the scans describe them.

#include "model.cuh"

constexpr int QUADS = (ROWS + 3) / 4;  // 128-bit loads that fetch a lane's scores
constexpr int UNROLL = ROWS > 8 ? 4 : 8;
constexpr int GROUPS = WARP / LANES;
constexpr int SMALLEST_CLAIM = 384;  // codes: a shorter tail against more filling and draining

// The ROWS rows that one half of one lane holds.
struct __align__(16) Slot {
    int query;
    int top;              // the first row, counted in the query; rows outside it are padding
    int continues, ends;  // whether the slot above has the same query, and the slot below does not
};

// Fills profile[code][quad][lane], in which neighbouring lanes read neighbouring banks whatever
// their codes. `term(slot, row, code, score)` is added to a word, shifted to the slot's half.
template <typename Entry, typename Term>
__device__ void build_profile(unsigned* profile, const Slot* slots, Table<Entry> table,
                              const Span* queries, Term term) {
    for (int cell = threadIdx.x; cell < QUADS * WARP * 4; cell += THREADS) {
        const int lane = cell / 4 % WARP, row = cell / (4 * WARP) * 4 + cell % 4;
        const Slot low = slots[2 * (lane % LANES)], high = slots[2 * (lane % LANES) + 1];
        const auto low_scores = table.row(queries[low.query], low.top + row);
        const auto high_scores = table.row(queries[high.query], high.top + row);
#pragma unroll
        for (int code = 0; code <= BOUNDARY; ++code)
            profile[code * QUADS * WARP * 4 + cell] =
                term(low, row, code, low_scores.of(code)) +
                (term(high, row, code, high_scores.of(code)) << 16);
    }
    __syncthreads();
}

__device__ __forceinline__ void load_scores(const uint4* profile, int code, unsigned* scores) {
#pragma unroll
    for (int quad = 0; quad < QUADS; ++quad) {
        const uint4 four = profile[(code * QUADS + quad) * WARP];
        scores[4 * quad] = four.x, scores[4 * quad + 1] = four.y;
        scores[4 * quad + 2] = four.z, scores[4 * quad + 3] = four.w;
    }
}

// Calls `sweep(first, last)` with runs of targets, one for each group of lanes, until the stream is
// used up. `starts` has the stream position of each target and then the stream's end.
template <typename Sweep>
__device__ __forceinline__ void claim_targets(const int* starts, int targets, int warps,
                                              int* claimed, Sweep sweep) {
    const int lane = threadIdx.x % WARP, end = starts[targets];
    while (true) {
        // Claims shrink as the stream, longest targets first, runs out: all warps finish together.
        int from = 0, size = 0;
        if (lane == 0) {
            size = max(SMALLEST_CLAIM * GROUPS, (end - *(volatile int*)claimed) / (2 * warps));
            from = atomicAdd(claimed, size);
        }
        from = __shfl_sync(ALL_LANES, from, 0), size = __shfl_sync(ALL_LANES, size, 0);
        if (from >= end) return;
        const int share = (min(size, end - from) + GROUPS - 1) / GROUPS, group = lane / LANES;
        const int first = first_from(starts, targets, from + min(size, group * share));
        const int last = first_from(starts, targets, from + min(size, (group + 1) * share));
        if (!__all_sync(ALL_LANES, first == last)) sweep(first, last);
    }
}
