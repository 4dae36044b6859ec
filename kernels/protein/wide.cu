// Any pair in any mode, in 32 bits, with end positions and a traceback. With i on the query:
//
//   E(i, j) = max(H(i, j-1) - first, E(i, j-1) - extend)      a gap in the query
//   F(i, j) = max(H(i-1, j) - first, F(i-1, j) - extend)      a gap in the target
//   H(i, j) = max(H(i-1, j-1) + s(i, j), E(i, j), F(i, j))    and 0, in local mode
//
// A block is one warp, which takes pairs one after another. It sweeps the target past stripes of
// 32 × ROWS query rows, each lane a column behind the lane above. For a traceback it keeps every
// stripe's last row; then, from the end cell's stripe upwards, it sweeps each stripe again to note
// four bits a cell, and lane 0 walks them. So a pair needs about m × n / (4 × ROWS) bytes.
//
// Ties: the end cell with the lowest target position, then the lowest query position. Walking
// back, a pair of residues is preferred to a gap in the query, and that to a gap in the target; a
// gap is ended as soon as it can be; a local alignment stops at the first zero.
//
// Limit: scores within ±2^30. Defines: ROWS (4 or 8), MODE and DETAIL (model.py).

#include "model.cuh"

enum Mode { LOCAL, GLOBAL, SEMI_GLOBAL };
enum Detail { SCORE, ENDS, COUNTS, PATH };
enum Step { PAIRED, QUERY_ONLY, TARGET_ONLY, STOP };  // also the low two bits of a cell's note
constexpr unsigned E_EXTENDS = 4, F_EXTENDS = 8;

constexpr int STRIPE = WARP * ROWS;
constexpr int IMPOSSIBLE = -(3 << 29);
constexpr bool TRACES = DETAIL >= COUNTS;
constexpr int FIELDS = TRACES ? 10 : DETAIL == ENDS ? 3 : 1;

struct __align__(2 * ROWS) LaneScores {
    short of[ROWS];
};

// H(i, j), counting from 1.
struct Cell {
    int score, i, j;

    __device__ void keep_better(Cell other) {
        const bool earlier = other.j < j || (other.j == j && other.i < i);
        if (other.score > score || (other.score == score && earlier)) *this = other;
    }
};

template <typename Entry>
struct Pair {
    const Entry* table;
    bool by_position;
    const Code *query_codes, *target;
    int query_start, m, n, open, extend;

    __device__ const Entry* scores_of(int row) const {
        return score_row(table, by_position, query_codes, query_start + row);
    }

    // H along the top and left edges.
    __device__ int edge(int distance) const {
        return MODE == GLOBAL && distance > 0 ? -open - distance * extend : 0;
    }
};

// Sweeps the first `columns` columns of a stripe. `above` is the previous stripe's (H, F).
// Without NOTES, returns this lane's best end cell, and writes the stripe's last row to `below`.
template <bool NOTES, typename Entry>
__device__ Cell sweep(const Pair<Entry>& pair, int stripe, int columns, const int2* above,
                      int2* below, unsigned* notes, LaneScores (*profile)[WARP]) {
    const int lane = threadIdx.x, top = stripe * STRIPE + lane * ROWS;
    const int extend = pair.extend, first = pair.open + extend;
    const bool more_stripes = (stripe + 1) * STRIPE < pair.m;
    int H[ROWS], E[ROWS];
#pragma unroll
    for (int row = 0; row < ROWS; ++row) {
        H[row] = pair.edge(top + row + 1), E[row] = IMPOSSIBLE;
        const Entry* scores = top + row < pair.m ? pair.scores_of(top + row) : nullptr;
        for (int code = 0; code < PADDING; ++code)
            profile[code][lane].of[row] = scores ? scores[code] : 0;
    }
    auto border = [&](int j) {
        return stripe ? above[j] : make_int2(pair.edge(j + 1), IMPOSSIBLE);
    };

    Cell best = {MODE == LOCAL ? 0 : IMPOSSIBLE, 0, 0};
    int diagonal = pair.edge(top), F = IMPOSSIBLE, code = pair.target[0];
    int2 incoming = lane == 0 ? border(0) : make_int2(0, 0);
    const int steps = columns + min(WARP - 1, (pair.m - 1 - stripe * STRIPE) / ROWS);

    for (int step = 0; step < steps; ++step) {
        int up = __shfl_up_sync(ALL_LANES, H[ROWS - 1], 1);
        F = __shfl_up_sync(ALL_LANES, F, 1);
        if (lane == 0) up = incoming.x, F = incoming.y;
        const int j = step - lane;
        if (j < 0 || j >= columns || top >= pair.m) continue;

        const LaneScores scores = profile[code][lane];
        if (j + 1 < columns) {
            code = pair.target[j + 1];
            if (lane == 0) incoming = border(j + 1);
        }
        int corner = diagonal, highest = IMPOSSIBLE;
        diagonal = up;
        unsigned note = 0;
#pragma unroll
        for (int row = 0; row < ROWS; ++row) {
            const int paired = corner + scores.of[row];
            const int opened_E = H[row] - first, opened_F = up - first;
            E[row] = max(E[row] - extend, opened_E);
            F = max(F - extend, opened_F);
            corner = H[row];
            up = max(max(paired, E[row]), F);
            if (MODE == LOCAL) up = max(up, 0);
            H[row] = up;
            highest = max(highest, up);
            if (NOTES) {
                unsigned bits = up == paired ? PAIRED : up == E[row] ? TARGET_ONLY : QUERY_ONLY;
                if (MODE == LOCAL && up == 0) bits = STOP;
                bits |= (E[row] > opened_E ? E_EXTENDS : 0) | (F > opened_F ? F_EXTENDS : 0);
                note |= bits << 4 * row;
            }
        }
        if (NOTES) {
            notes[(long long)step * WARP + lane] = note;
            continue;
        }
        if (lane == WARP - 1 && more_stripes) below[j] = make_int2(up, F);

        // Rows past the query's end score 0, so in local mode they tie at best, and lose the tie.
        const bool last_column = j + 1 == pair.n;
        if (MODE == LOCAL && DETAIL == SCORE) {
            best.score = max(best.score, highest);
        } else if (highest > best.score && (MODE != GLOBAL || last_column)) {
#pragma unroll
            for (int row = 0; row < ROWS; ++row) {
                const int i = top + row + 1;
                const bool may_end = MODE == LOCAL || i == pair.m ||
                                     (MODE == SEMI_GLOBAL && last_column && i < pair.m);
                if (may_end && H[row] > best.score) best = {H[row], i, j + 1};
            }
        }
    }
    __syncwarp();
    return best;
}

// A traceback in progress. It writes its steps backwards from `path_end`.
struct Walk {
    int i, j;
    Code* path_end;
    int length = 0, identities = 0, positives = 0, gap_openings = 0, gaps = 0;
    int last = PAIRED;
    bool in_gap = false, stopped = false;

    __device__ void take(int step) {
        ++length;
        if (DETAIL == PATH) path_end[-length] = step;
        if (step != PAIRED) ++gaps, gap_openings += step != last;
        i -= step != TARGET_ONLY, j -= step != QUERY_ONLY;
        last = step;
    }

    template <typename Entry>
    __device__ void cross(const Pair<Entry>& pair, int stripe, const unsigned* notes) {
        while (i > stripe * STRIPE && j > 0) {
            const int lane = (i - 1) % STRIPE / ROWS;
            const unsigned note =
                notes[(long long)(j - 1 + lane) * WARP + lane] >> (i - 1) % ROWS * 4;
            const int step = in_gap ? last : note & 3;
            if (step == STOP) {
                stopped = true;
                return;
            }
            if (step == PAIRED) {
                const int code = pair.target[j - 1];
                identities += pair.query_codes[pair.query_start + i - 1] == code;
                positives += pair.scores_of(i - 1)[code] > 0;
            }
            in_gap = step != PAIRED && (note & (step == TARGET_ONLY ? E_EXTENDS : F_EXTENDS));
            take(step);
        }
    }
};

template <typename Entry>
__device__ void align_pair(const Pair<Entry>& pair, char* scratch, int* fields, Code* path_end,
                           LaneScores (*profile)[WARP]) {
    unsigned* notes = (unsigned*)scratch;
    int2* borders = (int2*)(notes + (TRACES ? (long long)(pair.n + WARP) * WARP : 0));
    auto border = [&](int stripe) { return borders + (TRACES ? (long long)stripe * pair.n : 0); };

    Cell end = {MODE == LOCAL ? 0 : IMPOSSIBLE, 0, 0};
    if (pair.m == 0 || pair.n == 0) {
        end = MODE == GLOBAL ? Cell{pair.edge(pair.m + pair.n), pair.m, pair.n} : Cell{0, 0, 0};
    } else {
        for (int stripe = 0; stripe * STRIPE < pair.m; ++stripe)
            end.keep_better(sweep<false>(pair, stripe, pair.n, border(stripe - 1), border(stripe),
                                         notes, profile));
        for (int other = 1; other < WARP; other *= 2)
            end.keep_better({__shfl_xor_sync(ALL_LANES, end.score, other),
                             __shfl_xor_sync(ALL_LANES, end.i, other),
                             __shfl_xor_sync(ALL_LANES, end.j, other)});
    }

    Walk walk = {end.i, end.j, path_end};
    while (TRACES) {
        const int i = __shfl_sync(ALL_LANES, walk.stopped ? 0 : walk.i, 0);
        const int j = __shfl_sync(ALL_LANES, walk.j, 0);
        if (i == 0 || j == 0) break;
        const int stripe = (i - 1) / STRIPE;
        sweep<true>(pair, stripe, j, border(stripe - 1), nullptr, notes, profile);
        if (threadIdx.x == 0) walk.cross(pair, stripe, notes);
        __syncwarp();
    }
    if (threadIdx.x != 0) return;
    while (TRACES && MODE == GLOBAL && walk.i + walk.j > 0)
        walk.take(walk.i > 0 ? QUERY_ONLY : TARGET_ONLY);

    const int found[] = {end.score, end.i, end.j, walk.i, walk.j, walk.length,
                         walk.identities, walk.positives, walk.gap_openings, walk.gaps};
#pragma unroll
    for (int field = 0; field < FIELDS; ++field) fields[field] = found[field];
}

// Pair p is (query_of[p], target_of[p]); if `query_of` is null, it is cell p of the grid of every
// query against the `grid_width` targets of `target_of`. Each block has `scratch_bytes` of its own.
template <typename Entry>
__global__ void __launch_bounds__(WARP)
    align(const Entry* table, int by_position, const Code* query_codes, const Span* queries,
          const Code* target_codes, const Span* targets, int open, int extend, const int* query_of,
          const int* target_of, int grid_width, int count, int* taken, char* scratch,
          long long scratch_bytes, int* fields, Code* paths, const long long* path_ends) {
    __shared__ LaneScores profile[PADDING][WARP];
    while (true) {
        int p = 0;
        if (threadIdx.x == 0) p = atomicAdd(taken, 1);
        p = __shfl_sync(ALL_LANES, p, 0);
        if (p >= count) return;
        const Span query = queries[query_of ? query_of[p] : p / grid_width];
        const Span target = targets[target_of[query_of ? p : p % grid_width]];
        const Pair<Entry> pair{table, by_position != 0, query_codes, target_codes + target.start,
                               query.start, query.length, target.length, open, extend};
        align_pair(pair, scratch + blockIdx.x * scratch_bytes, fields + (long long)p * FIELDS,
                   DETAIL == PATH ? paths + path_ends[p] : nullptr, profile);
    }
}
