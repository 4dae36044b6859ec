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

constexpr int UNROLL = 8;

// Byte 2 × row + half of profile[code][lane] is that row's biased score.
__device__ void build_profile(uint4 (*profile)[WARP], Table<signed char> table, Span query,
                              int first_row) {
#pragma unroll
    for (int held = 0; held < 2 * ROWS; ++held) {
        const auto scores = table.row(query, first_row + held);
#pragma unroll
        for (int code = 0; code <= PADDING; ++code) {
            const unsigned biased = with_bias(scores.words[code / 4]);
            unsigned char* bytes = (unsigned char*)&profile[code][threadIdx.x];
            bytes[held % ROWS * 2 + held / ROWS] = biased >> code % 4 * 8;
        }
    }
}

__global__ void __launch_bounds__(WARP)
    pair_scores(const signed char* entries, int by_position, const Code* query_codes,
                const Span* queries, const Code* target_codes, const Span* targets,
                const int* pairs, int count, int group_size, int* scores) {
    __shared__ uint4 profile[PADDING + 1][WARP];
    const int lane = threadIdx.x % group_size;
    const int item = blockIdx.x * (WARP / group_size) + threadIdx.x / group_size;
    const int pair = pairs[min(item, count - 1)];
    const Span target = targets[pair];
    const Table<signed char> table = {entries, by_position != 0, query_codes};
    build_profile(profile, table, queries[pair], 2 * ROWS * lane);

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
