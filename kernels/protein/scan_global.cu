// Global or semi-global scores of many queries against many targets, two 16-bit cells at once.
//
//   H(i, j)     = max(H(i-1, j-1) + s(i, j), E(i, j), F(i, j))
//   E(i, j + 1) = max(E(i, j) - EXTEND, H(i, j) - FIRST)
//   F(i + 1, j) = max(F(i, j) - EXTEND, H(i, j) - FIRST)
//
// Cells hold `zero` more than their score, which keeps both halves positive, so that one 32-bit
// add serves both. Global cells also hold (i + j) × extend more. Extending a gap is then free, a
// pair of residues earns 2 × extend more, and both edges are level, `open` below their corner: so
// only the shorter sequence's length bounds a cell. true_scores.cu takes all that off again.
//
// The threads are mapped as in scan.cu, with two tapes. Here a query ends with its last slot, and
// has at least one row of padding before it, which is its top edge. The BOUNDARY before a target is
// its left edge. A lane reports and starts afresh at the PADDING after a target. Only scores are
// found, so there are no ties to break.
//
// Limit: cells from 1 to 0x7bff, where int16 and fp16 agree in order. gpu_packed.py sees to it.
//
// Defines: MODE, ROWS, LANES (32), BORDERS, THREADS, and those of packed.cuh.

#include "packed.cuh"
#include "tapes.cuh"

constexpr int TILT = MODE == GLOBAL ? EXTEND : 0;  // for each row and each column
constexpr int OPEN = FIRST - EXTEND, EXTENSION = EXTEND - TILT;
constexpr int CORNER = MODE == GLOBAL ? OPEN : 0;  // above the edges

__device__ __forceinline__ Twin larger_cell(Twin a, Twin b) {
#if ARITHMETIC == HALF_MAX
    return larger(a, b);
#else
    return __vmaxs2(a, b);
#endif
}

__device__ __forceinline__ Twin largest_cell(Twin a, Twin b, Twin c) {
    return ARITHMETIC == DPX ? largest(a, b, c) : larger_cell(larger_cell(a, b), c);
}

// `gap` may be 0, for none.
__device__ __forceinline__ Twin gap_after(Twin gap, Twin H) {
    if (ARITHMETIC == DPX && EXTENSION) return next_gap(gap, H - FIRST * BOTH);
    return larger_cell(gap, H - OPEN * BOTH) - EXTENSION * BOTH;
}

// What a row adds to the cell above it and before it.
__device__ int term(Slot slot, int row, int code, int score, int edge) {
    const int i = slot.top + row;
    const int for_nothing_above = row == 0 && !slot.continues ? edge : 0;
    if (code == BOUNDARY) return for_nothing_above + (i == -1 ? CORNER : 0);
    if (code == PADDING) return for_nothing_above - (i > 0 ? 0 : edge);  // an edge is no end cell
    return for_nothing_above + (i >= 0 ? score + 2 * TILT : 0);
}

// Streams the codes from `start` to `stop` past the stripe; `start` is a PADDING. `ends` masks the
// halves that hold a query's last row.
__device__ __forceinline__ void sweep(const uint4* profile, unsigned wiring, Twin ends, Twin edge,
                                      const Code* stream, int start, int stop, uint2* border,
                                      int* low_score, int* high_score) {
    const int lane = threadIdx.x % WARP;
    Twin paired[ROWS] = {}, E[ROWS] = {}, H = 0, F = 0, last_row = 0;  // as in packed.cuh's Column
    uint2 incoming = make_uint2(0, 0);
    int position = start - lane;
    const Code* codes = stream + position;
    if (BORDERS) border += position;
    bool in_range = false;
    int code = *codes, previous_code = BOUNDARY;

    for (int left = stop - start + WARP; left > 0; left -= UNROLL) {
#pragma unroll
        for (int step = 0; step < UNROLL; ++step) {
            // This step finishes the column of `previous_code`, and begins that of `code`.
            const int next_code = codes[step + 1];
            if (BORDERS && lane == 0) incoming = border[step];
            Twin scores[4 * QUADS];
            load_scores(profile, code, scores);
#pragma unroll
            for (int row = 0; row < ROWS; ++row) {
                const Twin above = H;
                H = largest_cell(paired[row], E[row], F);
                paired[row] = above + scores[row];
                E[row] = gap_after(E[row], H), F = gap_after(F, H);
            }
            if (BORDERS && lane == WARP - 1 && in_range) border[step - 1] = make_uint2(H, F);
            if (MODE == SEMI_GLOBAL && previous_code < PADDING) last_row = larger_cell(last_row, H);

            if (code == PADDING) {
                Twin found = (MODE == GLOBAL ? H : last_row) & ends;
                if (MODE == SEMI_GLOBAL) {
                    // The PADDING adds nothing, so these hold the last column, a row further down.
#pragma unroll
                    for (int row = 0; row < ROWS; row += 2)
                        found = largest_cell(found, paired[row], paired[min(row + 1, ROWS - 1)]);
                }
                if (in_range) {
                    if (found & 0xffff) atomicMax(low_score, (int)(found & 0xffff));
                    if (found >> 16) atomicMax(high_score, (int)(found >> 16));
                    ++low_score, ++high_score;
                }
                in_range = (unsigned)(position + step - start) < (unsigned)(stop - start);
#pragma unroll
                for (int row = 0; row < ROWS; ++row) paired[row] = edge, E[row] = 0;
                last_row = 0;
            }
            H = permute(__shfl_up_sync(ALL_LANES, H, 1), incoming.x, wiring);
            F = permute(__shfl_up_sync(ALL_LANES, F, 1), incoming.y, wiring);
            previous_code = code, code = next_code;
        }
        position += UNROLL, codes += UNROLL, border += UNROLL;
    }
}

// The arguments are those of scan.cu, and `zero`.
template <typename Entry>
__global__ void __launch_bounds__(THREADS)
    scan(const Slot* slots, const Entry* entries, int by_position, const Code* query_codes,
         const Span* queries, const Code* stream, const int* starts, int targets,
         int warps_per_band, int* claimed, uint2* borders, long long border_length, int* scores,
         int zero) {
    extern __shared__ uint4 profile[];
    const int band = blockIdx.x, lane = threadIdx.x % WARP, edge = zero - CORNER;
    slots += band * 2 * WARP, claimed += band;

    if (__syncthreads_or(*(volatile int*)claimed >= starts[targets])) return;
    const Table<Entry> table = {entries, by_position != 0, query_codes};
    build_profile((Twin*)profile, slots, table, queries,
                  [=](Slot slot, int row, int code, int score) -> Twin {
                      return term(slot, row, code, score, edge);
                  });

    const Slot low = slots[2 * lane], high = slots[2 * lane + 1];
    const unsigned wiring = (!low.continues ? ZERO : lane == 0 ? B_LOW : A_LOW) |
                            (!high.continues ? ZERO : lane == 0 ? B_HIGH : A_HIGH) << 8;
    const Twin ends = (low.ends ? 0xffffu : 0) | (high.ends ? 0xffff0000u : 0);
    claim_targets(starts, targets, warps_per_band, claimed, [&](int first, int last) {
        sweep(profile + lane, wiring, ends, edge * BOTH, stream, starts[first] - 2,
              starts[last] - 2, borders + band * border_length,
              scores + (long long)low.query * targets + first,
              scores + (long long)high.query * targets + first);
    });
}
