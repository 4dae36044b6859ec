// Local scores of many queries against many targets. The recurrence and its limit: packed.cuh.
//
// Queries lie end to end on tapes (layout.py). A warp holds one stripe of them in registers, ROWS
// rows in each half of each lane, and the targets stream past back to back, each lane one column
// behind the lane above. A lane that meets the BOUNDARY after a target reports its best cell and
// starts afresh, so the wavefront drains only between the runs of targets that warps claim.
//
// The halves carry two tapes, or with SKEWED, one: then the high half continues the low half's
// rows, a column behind it. That costs one more add, and fills the warp with a single query. A
// short one takes only LANES lanes, and each such group streams targets of its own.
//
// A launch does one stripe of each band (blockIdx.x). With BORDERS, a stripe's last row waits in
// global memory for the next launch. Only scores are found, so there are no ties to break.
//
// Defines: ROWS, SKEWED, LANES (32 unless SKEWED without BORDERS), BORDERS, THREADS, and those of
// packed.cuh.

#include "model.cuh"
#include "packed.cuh"

constexpr int QUADS = (ROWS + 3) / 4;  // 128-bit loads that fetch a lane's scores
constexpr int LAG = SKEWED ? 2 : 1;    // columns between neighbouring lanes
constexpr int UNROLL = ROWS > 8 ? 4 : 8;
constexpr int GROUPS = WARP / LANES;
constexpr int SMALLEST_CLAIM = 384;  // codes: a shorter tail against more filling and draining

// The rows that one half of one lane holds.
struct __align__(16) Slot {
    int position, count;  // in the queries' codes
    int query;
    int continues;  // whether the row above belongs to the same query
};

// profile[code][quad][lane]: neighbouring lanes read neighbouring banks whatever their codes.
template <typename Entry>
__device__ void build_profile(Twin* profile, const Slot* slots, const Entry* table,
                              bool by_position, const Code* query_codes) {
    for (int cell = threadIdx.x; cell < QUADS * WARP * 4; cell += THREADS) {
        const int lane = cell / 4 % WARP, row = cell / (4 * WARP) * 4 + cell % 4;
        const Entry* scores[2];
        for (int half = 0; half < 2; ++half) {
            const Slot slot = slots[2 * (lane % LANES) + half];
            scores[half] = row < slot.count
                               ? score_row(table, by_position, query_codes, slot.position + row)
                               : nullptr;
        }
        for (int code = 0; code <= BOUNDARY; ++code) {
            const unsigned low = scores[0] ? as_term(scores[0][code]) : 0;
            const unsigned high = scores[1] ? as_term(scores[1][code]) : 0;
            profile[code * QUADS * WARP * 4 + cell] = low | high << 16;
        }
    }
}

__device__ int first_target_from(const int* starts, int targets, int position) {
    int low = 0, high = targets;
    while (low < high) {
        const int middle = (low + high) / 2;
        if (starts[middle] < position) low = middle + 1;
        else high = middle;
    }
    return low;
}

// Streams the codes from `start` to `stop` past the stripe. `low_score` and `high_score` point at
// the score of the first target against the query in each half.
__device__ __forceinline__ void sweep(const uint4* profile, unsigned wiring, const Code* stream,
                                      int start, int stop, uint2* border, int* low_score,
                                      int* high_score) {
    const int lane = threadIdx.x % LANES;
    Column<ROWS> column;
    column.clear();
    Twin H = 0, F = 0, previous[ROWS] = {};
    uint2 incoming = make_uint2(0, 0);

    // `wiring` picks each half's row above from the lane above, the border or the lane itself.
    auto receive = [&](Twin own, Twin from_border) {
        const Twin neighbour = __shfl_up_sync(ALL_LANES, own, 1);
        if (!SKEWED) return permute(neighbour, from_border, wiring);
        return permute(BORDERS && lane == 0 ? from_border : neighbour, own, wiring);
    };

    int position = start - LAG * lane;
    const Code* codes = stream + position;
    if (BORDERS) border += position;
    bool in_range = lane == 0 && start < stop;
    int code = *codes;

    int left = warp_max(stop - start + LAG * (LANES - 1), LANES);

    for (; left > 0; left -= UNROLL) {
#pragma unroll
        for (int step = 0; step < UNROLL; ++step) {
            // This step finishes the column before `code`; a skewed high half is one further back.
            const int next_code = codes[step + 1];
            if (BORDERS && lane == 0) incoming = border[step];

            Twin scores[4 * QUADS];
#pragma unroll
            for (int quad = 0; quad < QUADS; ++quad) {
                const uint4 four = profile[(code * QUADS + quad) * WARP];
                scores[4 * quad] = four.x, scores[4 * quad + 1] = four.y;
                scores[4 * quad + 2] = four.z, scores[4 * quad + 3] = four.w;
            }
            column.advance(H, F, [&](Twin h, int row) {
                return SKEWED ? add_skewed(h, scores[row], previous[row]) : add(h, scores[row]);
            });
#pragma unroll
            for (int row = 0; row < ROWS; ++row) previous[row] = scores[row];

            if (BORDERS && lane == WARP - 1 && in_range) border[step - LAG] = make_uint2(H, F);
            H = receive(H, incoming.x);
            F = receive(F, incoming.y);

            if (code == BOUNDARY) {
                if (in_range) {
                    atomicMax(low_score++, (int)(column.best & 0xffff));
                    atomicMax(high_score++, (int)(column.best >> 16));
                }
                in_range = (unsigned)(position + step + 1 - start) < (unsigned)(stop - start);
                column.clear();
                if (SKEWED) H &= 0xffff, F &= 0xffff;  // the low half had not been cleared
            }
            code = next_code;
        }
        position += UNROLL, codes += UNROLL, border += UNROLL;
    }
}

// `starts` has the stream position of each target and then the stream's end. `scores` (queries ×
// targets), `claimed` (one for each band) and, before a band's first stripe, `borders` are zeros.
template <typename Entry>
__global__ void __launch_bounds__(THREADS)
    scan(const Slot* slots, const Entry* table, int by_position, const Code* query_codes,
         const Code* stream, const int* starts, int targets, int warps_per_band, int* claimed,
         uint2* borders, long long border_length, int* scores) {
    extern __shared__ uint4 profile[];
    const int band = blockIdx.x, lane = threadIdx.x % WARP, end = starts[targets];
    slots += band * 2 * WARP, claimed += band;

    // Blocks that start late help an unfinished band, or leave at once.
    if (__syncthreads_or(*(volatile int*)claimed >= end)) return;
    build_profile((Twin*)profile, slots, table, by_position, query_codes);
    __syncthreads();

    const Slot low = slots[2 * (lane % LANES)], high = slots[2 * (lane % LANES) + 1];
    const unsigned above_low = SKEWED ? A_HIGH : lane == 0 ? B_LOW : A_LOW;
    const unsigned above_high = SKEWED ? B_LOW : lane == 0 ? B_HIGH : A_HIGH;
    const unsigned wiring =
        (low.continues ? above_low : ZERO) | (high.continues ? above_high : ZERO) << 8;

    while (true) {
        // Claims shrink as the stream, longest targets first, runs out: all warps finish together.
        int from = 0, size = 0;
        if (lane == 0) {
            size = max(SMALLEST_CLAIM * GROUPS,
                       (end - *(volatile int*)claimed) / (2 * warps_per_band));
            from = atomicAdd(claimed, size);
        }
        from = __shfl_sync(ALL_LANES, from, 0), size = __shfl_sync(ALL_LANES, size, 0);
        if (from >= end) return;
        const int share = (min(size, end - from) + GROUPS - 1) / GROUPS, group = lane / LANES;
        const int first = first_target_from(starts, targets, from + min(size, group * share));
        const int last = first_target_from(starts, targets, from + min(size, (group + 1) * share));
        if (__all_sync(ALL_LANES, first == last)) continue;
        sweep(profile + lane, wiring, stream, starts[first], starts[last],
              borders + band * border_length, scores + (long long)low.query * targets + first,
              scores + (long long)high.query * targets + first);
    }
}
