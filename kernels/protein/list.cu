// Local scores of a list of pairs in which queries recur. The recurrence and its limit: packed.cuh.
//
// A block is one warp, which takes one bundle (list.cuh) after another. Its groups of lanes each
// sweep one of the targets past the same stripe of the query, so one profile in shared memory
// serves them all. Each half of a lane holds up to 16 rows; the high half continues the low half's,
// a column behind it. A query's last stripe is only as tall as it has to be, to within 64 rows.
// Only scores are found, so there are no ties to break.
//
// Defines: those of packed.cuh.

#include "list.cuh"
#include "packed.cuh"
#include "queues.cuh"

constexpr int QUAD_ROWS = 2 * LANES * 4;  // of a stripe, for each 128-bit load that a lane makes
constexpr int MOST_QUADS = STRIPE / QUAD_ROWS;
constexpr int UNROLL = 4;  // steps whose border is one 128-bit word

using Profile = uint4[PADDING + 1][MOST_QUADS][LANES];

// Each group builds one of the quads.
template <typename Entry>
__device__ void build_profile(Profile profile, Table<Entry> table, Span query, int top, int quads) {
    static_assert(GROUPS == MOST_QUADS);
    const int lane = threadIdx.x % LANES, quad = threadIdx.x / LANES, rows = 4 * quads;
    __syncwarp();
#pragma unroll 1
    for (int row = 0; row < 4 && quad < quads; ++row) {
        const int in_low = top + 2 * rows * lane + 4 * quad + row;
        const auto low = table.row(query, in_low), high = table.row(query, in_low + rows);
#pragma unroll
        for (int code = 0; code <= PADDING; ++code)
            ((Twin*)&profile[code][quad][lane])[row] = as_terms(low, high, code);
    }
    __syncwarp();
}

// Returns the best cells of this lane. `columns` is a multiple of UNROLL, and the same in the whole
// warp. A word of a border has H and F of one column; `above` and `below` may be one, or null.
template <int QUADS>
__device__ __forceinline__ Twin sweep(Profile profile, const Code* codes, unsigned length,
                                      int columns, const uint4* above, uint4* below) {
    constexpr int ROWS = 4 * QUADS;
    const int lane = threadIdx.x % LANES;
    const int read_until = above && lane == 0 ? columns : 0;
    const int write_from = below && lane == LANES - 1 ? LAG : columns + LAG;
    Column<ROWS> column;
    column.clear();
    Twin H = 0, F = 0, previous[ROWS] = {};

    // Positions before and after the target both read the PADDING that follows it in the stream.
    auto code_at = [&](int step) -> int { return codes[min((unsigned)(step - 2 * lane), length)]; };
    auto border_at = [&](int step) { return step < read_until ? *above : make_uint4(0, 0, 0, 0); };
    int upcoming[UNROLL];
#pragma unroll
    for (int step = 0; step < UNROLL; ++step) upcoming[step] = code_at(step);
    uint4 border = border_at(0);

#pragma unroll 1
    for (int first = 0; first < columns + LAG; first += UNROLL) {
        const unsigned incoming[] = {border.x, border.y, border.z, border.w};
        unsigned outgoing[UNROLL];
        above += GROUPS;
        border = border_at(first + UNROLL);
#pragma unroll
        for (int step = 0; step < UNROLL; ++step) {
            Twin scores[ROWS];
#pragma unroll
            for (int quad = 0; quad < QUADS; ++quad) {
                const uint4 four = profile[upcoming[step]][quad][lane];
                scores[4 * quad] = four.x, scores[4 * quad + 1] = four.y;
                scores[4 * quad + 2] = four.z, scores[4 * quad + 3] = four.w;
            }
            upcoming[step] = code_at(first + step + UNROLL);
            column.advance(H, F, [&](Twin h, int row) {
                return add_skewed(h, scores[row], previous[row]);
            });
#pragma unroll
            for (int row = 0; row < ROWS; ++row) previous[row] = scores[row];

            outgoing[step] = permute(H, F, A_HIGH | B_HIGH << 8);
            const unsigned neighbour = __shfl_up_sync(ALL_LANES, outgoing[step], 1);
            const unsigned received = lane == 0 ? incoming[step] : neighbour;
            H = permute(received, H, A_LOW | B_LOW << 8);
            F = permute(received, F, A_HIGH | B_LOW << 8);
        }
        if (first >= write_from) {
            *below = make_uint4(outgoing[0], outgoing[1], outgoing[2], outgoing[3]);
            below += GROUPS;
        }
    }
    return column.best;
}

template <typename Entry>
__device__ int score_pair(Profile profile, Table<Entry> table, Span query, const Code* codes,
                          int length, uint4* border) {
    const int columns = (warp_max(length, LANES) + UNROLL - 1) / UNROLL * UNROLL;
    int best = 0;
    for (int top = 0; top < query.length; top += STRIPE) {
        const int quads = min(MOST_QUADS, (query.length - top + QUAD_ROWS - 1) / QUAD_ROWS);
        build_profile(profile, table, query, top, quads);
        const uint4* above = top > 0 ? border : nullptr;
        uint4* below = top + STRIPE < query.length ? border : nullptr;
        const Twin found = quads == 4   ? sweep<4>(profile, codes, length, columns, above, below)
                           : quads == 3 ? sweep<3>(profile, codes, length, columns, above, nullptr)
                           : quads == 2 ? sweep<2>(profile, codes, length, columns, above, nullptr)
                                        : sweep<1>(profile, codes, length, columns, above, nullptr);
        best = max(best, (int)max(found & 0xffff, found >> 16));
    }
    return warp_max(best, 1, LANES);
}

// The pairs whose scores are not exact are listed after `capped[0]`, which counts them.
template <typename Entry>
__global__ void __launch_bounds__(WARP, 16)
    list_scores(const Entry* entries, int by_position, const Code* query_codes, const Span* queries,
                const Code* target_codes, const Span* targets, const int* query_of,
                const int* target_of, const int* order, const int* bundles, int capacity,
                const Tally* tally, int* scores, int* capped, const Post* posts, int* taken,
                char* scratch) {
    __shared__ Profile profile;
    const Table<Entry> table = {entries, by_position != 0, query_codes};
    const Post post = posts[blockIdx.x];
    const int group = threadIdx.x / LANES;
    uint4* border = (uint4*)(scratch + post.scratch_offset) + group;
    for (int queue = post.first_queue; queue < QUEUES;) {
        const int ticket = take_ticket(taken + queue);
        if (ticket >= tally->bundles[queue]) {
            ++queue;
            continue;
        }
        const int bundle = bundles[queue * capacity + ticket], last = bundle % GROUPS;
        const int pair = order[bundle / GROUPS + min(group, last)];
        const Span query = queries[query_of[pair]], target = targets[target_of[pair]];
        const int score =
            score_pair(profile, table, query, target_codes + target.start, target.length, border);
        if (threadIdx.x % LANES != 0 || group > last) continue;
        scores[pair] = score;
        if (score >= LARGEST_TERM) capped[1 + atomicAdd(capped, 1)] = pair;
    }
}
