// Local scores of short query i against target i. The recurrence and its limit: packed.cuh.
//
// No two pairs share a profile here, so each lane keeps its own in shared memory, a byte to a
// score. A group of `group_size` lanes takes one pair, a block is one warp, and neighbours in
// `pairs` have targets of like length. Each half of a lane holds ROWS rows; the high half
// continues the low half's rows, a column behind it.
//
// Limits: queries of up to 2 × group_size × ROWS residues; scores from -64 to 63.
//
// Defines: ROWS (at most 8), and those of packed.cuh.

#include "model.cuh"
#include "packed.cuh"

constexpr int BIAS = 64;  // leaves each byte's sign clear, so `permute` can widen it with zeros
constexpr int UNROLL = 8;

// Byte 2 × row + half of profile[code][lane] is that row's biased score.
__device__ void build_profile(uint4 (*profile)[WARP], int first_row, Span query,
                              const signed char* table, bool by_position, const Code* query_codes) {
#pragma unroll
    for (int held = 0; held < 2 * ROWS; ++held) {
        uint4 halves[2] = {};
        if (first_row + held < query.length) {
            const uint4* row = (const uint4*)score_row(table, by_position, query_codes,
                                                       query.start + first_row + held);
            halves[0] = row[0], halves[1] = row[1];
        }
        const unsigned words[] = {halves[0].x, halves[0].y, halves[0].z, halves[0].w,
                                  halves[1].x, halves[1].y, halves[1].z};
#pragma unroll
        for (int code = 0; code <= PADDING; ++code) {
            const unsigned biased = (words[code / 4] & 0x7f7f7f7f) ^ BIAS * 0x01010101;
            unsigned char* bytes = (unsigned char*)&profile[code][threadIdx.x];
            bytes[held % ROWS * 2 + held / ROWS] = biased >> code % 4 * 8;
        }
    }
}

__global__ void __launch_bounds__(WARP)
    pair_scores(const signed char* table, int by_position, const Code* query_codes,
                const Span* queries, const Code* target_codes, const Span* targets,
                const int* pairs, int count, int group_size, int* scores) {
    __shared__ uint4 profile[PADDING + 1][WARP];
    const int lane = threadIdx.x % group_size;
    const int item = blockIdx.x * (WARP / group_size) + threadIdx.x / group_size;
    const int pair = pairs[min(item, count - 1)];
    const Span target = targets[pair];
    build_profile(profile, 2 * ROWS * lane, queries[pair], table, by_position, query_codes);

    int steps = warp_max(target.length + 2 * group_size, group_size);

    Column<ROWS> column;
    column.clear();
    Twin H = 0, F = 0;
    const unsigned wiring = (lane == 0 ? ZERO : A_HIGH) | B_LOW << 8;
    unsigned position = -2 * lane;
    const Code* codes = target_codes + target.start;
    // Positions before and after the target both read the PADDING that follows it in the stream.
    auto code_at = [&](int ahead) -> int {
        return codes[min(position + ahead, (unsigned)target.length)];
    };
    uint4 previous = profile[PADDING][threadIdx.x], current = profile[code_at(0)][threadIdx.x];
    int upcoming[UNROLL];
#pragma unroll
    for (int step = 0; step < UNROLL; ++step) upcoming[step] = code_at(step + 1);

    for (; steps > 0; steps -= UNROLL, position += UNROLL) {
#pragma unroll
        for (int step = 0; step < UNROLL; ++step) {
            const uint4 next = profile[upcoming[step]][threadIdx.x];
            upcoming[step] = code_at(step + 1 + UNROLL);
            const unsigned low[] = {current.x, current.y, current.z, current.w};
            const unsigned high[] = {previous.x, previous.y, previous.z, previous.w};
            column.advance(H, F, [&](Twin h, int row) {
                const Twin biased = permute(low[row / 2], high[row / 2], row % 2 ? 0xf7a2 : 0xd580);
                return add(h, subtract(biased, BIAS));
            });
            H = permute(__shfl_up_sync(ALL_LANES, H, 1), H, wiring);
            F = permute(__shfl_up_sync(ALL_LANES, F, 1), F, wiring);
            previous = current, current = next;
        }
    }

    const int best = warp_max(max(column.best & 0xffff, column.best >> 16), 1, group_size);
    if (lane == 0 && item < count) scores[pair] = best;
}
