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

#include "packed.cuh"
#include "tapes.cuh"

constexpr int LAG = SKEWED ? 2 : 1;  // columns between neighbouring lanes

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
            load_scores(profile, code, scores);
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

// `scores` (queries × targets) and, before a band's first stripe, `borders` are zeros. `claimed`
// has, for each band, the stream position from which to score.
template <typename Entry>
__global__ void __launch_bounds__(THREADS)
    scan(const Slot* slots, const Entry* entries, int by_position, const Code* query_codes,
         const Span* queries, const Code* stream, const int* starts, int targets,
         int warps_per_band, int* claimed, uint2* borders, long long border_length, int* scores) {
    extern __shared__ uint4 profile[];
    const int band = blockIdx.x, lane = threadIdx.x % WARP;
    slots += band * 2 * WARP, claimed += band;

    // Blocks that start late help an unfinished band, or leave at once.
    if (__syncthreads_or(*(volatile int*)claimed >= starts[targets])) return;
    const Table<Entry> table = {entries, by_position != 0, query_codes};
    build_profile((Twin*)profile, slots, table, queries,
                  [](Slot, int, int, int score) { return as_term(score); });

    const Slot low = slots[2 * (lane % LANES)], high = slots[2 * (lane % LANES) + 1];
    const unsigned above_low = SKEWED ? A_HIGH : lane == 0 ? B_LOW : A_LOW;
    const unsigned above_high = SKEWED ? B_LOW : lane == 0 ? B_HIGH : A_HIGH;
    const unsigned wiring =
        (low.continues ? above_low : ZERO) | (high.continues ? above_high : ZERO) << 8;

    claim_targets(starts, targets, warps_per_band, claimed, [&](int first, int last) {
        sweep(profile + lane, wiring, stream, starts[first], starts[last],
              borders + band * border_length, scores + (long long)low.query * targets + first,
              scores + (long long)high.query * targets + first);
    });
}
