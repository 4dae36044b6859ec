// Any pair in any mode, in 32 bits, with end positions and a traceback. With i on the query:
//
//   H(i, j)     = max(H(i-1, j-1) + s(i, j), E(i, j), F(i, j))    and 0, in local mode
//   E(i, j + 1) = max(E(i, j) - extend, H(i, j) - first)          a gap in the query
//   F(i + 1, j) = max(F(i, j) - extend, H(i, j) - first)          a gap in the target
//
// A block is one warp, and each group of its lanes takes a pair; neighbours in a queue are alike
// in size. A group sweeps the target past a stripe of the query at a time, ROWS rows to a lane and
// each lane a column behind the lane above. For a traceback it keeps every stripe's last row, and
// its registers at the start of every window of steps. It then repeats only the windows that the
// path crosses, noting four bits a cell, and walks back through those.
//
// Ties: the end cell with the lowest target position, then the lowest query position. Walking
// back, a pair of residues is preferred to a gap in the query, and that to a gap in the target; a
// gap is ended as soon as it can be; a local alignment stops at the first zero.
//
// Limit: scores within ±2^30. Defines: MODE; OWN_MATRICES, whether each pair scores by a matrix of
// its own; and those of wide.cuh.

#include "queues.cuh"
#include "wide.cuh"

enum Step { PAIRED, QUERY_ONLY, TARGET_ONLY };

// A cell's note: which terms fall short of H, and whether the gaps that leave it go on from it.
constexpr unsigned NOT_PAIRED = 8, NOT_E = 4, E_EXTENDS = 2, F_EXTENDS = 1;
constexpr int NOTES_PER_WORD = 8;

constexpr int UNROLL = 4;  // also how many steps ahead codes and borders are loaded
constexpr int IMPOSSIBLE = -(3 << 29);

using Profile = uint4[PADDING][WARP];

// H(i, j), counting from 1.
struct Cell {
    int score, i, j;

    __device__ void keep_better(Cell other) {
        const bool earlier = other.j < j || (other.j == j && other.i < i);
        if (other.score > score || (other.score == score && earlier)) *this = other;
    }
};

// One pair, as one lane of its group sees it.
struct Pair {
    Table<Entry> table;
    const Entry* plain;  // the matrix that tells positives, where pairs have their own
    Span query;
    const Code* target;
    int m, n, first, extend;
    int lanes, lane, window;
    bool keeps_all;  // or else each border overwrites the last, and there are no checkpoints
    int2* scratch;   // the notes of one window, and then each stripe's checkpoints and border

    // Semi-global queries are padded in front, where end gaps are free, to end a lane's rows.
    __device__ int padding() const { return MODE == SEMI_GLOBAL ? -m & (ROWS - 1) : 0; }
    __device__ int stripe_of(int i) const { return (i - 1 + padding()) / (lanes * ROWS); }
    __device__ int lane_of(int i) const { return (i - 1 + padding()) / ROWS & (lanes - 1); }
    __device__ int row_of(int i) const { return (i - 1 + padding()) % ROWS; }
    __device__ int rows_above(int stripe) const {
        return (stripe * lanes + lane) * ROWS - padding();
    }

    // H along the top and left edges.
    __device__ int edge(int distance) const {
        return MODE == GLOBAL && distance > 0 ? -first - (distance - 1) * extend : 0;
    }

    __device__ int2* notes(int step, int of_lane) const {
        return scratch + (step & (window - 1)) * lanes + of_lane;
    }

    __device__ int2* border(int stripe) const {
        if (!keeps_all) return scratch;
        const long long checkpoints = checkpoint_words(n, lanes, window);
        return scratch + window * lanes + checkpoints + stripe * (n + checkpoints);
    }

    __device__ int2* checkpoint(int stripe, int step) const {
        return border(stripe) - step / window * (ROWS + 1) * lanes + lane;
    }
};

__device__ void build_profile(Profile profile, const Pair& pair, int stripe) {
#pragma unroll 2
    for (int row = 0; row < ROWS; ++row) {
        const ScoreRow<Entry> scores = pair.table.row(pair.query, pair.rows_above(stripe) + row);
#pragma unroll
        for (int code = 0; code < PADDING; ++code)
            ((Entry*)&profile[code][threadIdx.x])[row] = scores.of(code);
    }
}

// A dot product picks the row's score out and adds it, and not on the pipe that the maxima use.
__device__ __forceinline__ int add_score(int h, uint4 scores, int row) {
    constexpr int PER_WORD = ROWS / 4;
    const unsigned words[] = {scores.x, scores.y, scores.z, scores.w};
    const int word = words[row / PER_WORD], picker = 1 << row % PER_WORD * 8;
    return sizeof(Entry) == 1 ? __dp4a(word, picker, h) : __dp2a_lo(word, picker, h);
}

// A lane's rows: H in the column that it did last, E in the next, and F in the row below.
struct Column {
    int H[ROWS], E[ROWS], F, corner;

    __device__ __forceinline__ void start(const Pair& pair, int stripe) {
        const int top = pair.rows_above(stripe);
#pragma unroll
        for (int row = 0; row < ROWS; ++row)
            H[row] = pair.edge(top + row + 1), E[row] = H[row] - pair.first;
        F = 0, corner = pair.edge(top);
    }

    __device__ __forceinline__ void save(int2* words, int stride) const {
#pragma unroll
        for (int row = 0; row < ROWS; ++row) words[row * stride] = make_int2(H[row], E[row]);
        words[ROWS * stride] = make_int2(F, corner);
    }

    __device__ __forceinline__ void restore(const int2* words, int stride) {
#pragma unroll
        for (int row = 0; row < ROWS; ++row) {
            const int2 word = words[row * stride];
            H[row] = word.x, E[row] = word.y;
        }
        F = words[ROWS * stride].x, corner = words[ROWS * stride].y;
    }

    // Does the next column, given (H, F) from the row above, and returns its notes.
    __device__ __forceinline__ int2 advance(const Pair& pair, int2 above, uint4 scores) {
        unsigned notes[2] = {};
        int paired[ROWS];
#pragma unroll
        for (int row = 0; row < ROWS; ++row)
            paired[row] = add_score(row ? H[row - 1] : corner, scores, row);
        corner = above.x, F = above.y;
#pragma unroll
        for (int row = 0; row < ROWS; ++row) {
            unsigned& word = notes[row / NOTES_PER_WORD];
            auto note_less = [&](int a, int b) { word = __funnelshift_l(a - b, word, 1); };
            H[row] = MODE == LOCAL ? __vimax3_s32_relu(paired[row], E[row], F)
                                   : __vimax3_s32(paired[row], E[row], F);
            note_less(paired[row], H[row]), note_less(E[row], H[row]);
            const int opened = H[row] - pair.first;
            E[row] = __viaddmax_s32(E[row], -pair.extend, opened);
            F = __viaddmax_s32(F, -pair.extend, opened);
            note_less(opened, E[row]), note_less(opened, F);
        }
        return make_int2(notes[0], notes[1]);
    }

    __device__ __forceinline__ int highest() const {
        int found = max(H[0], H[1]);
#pragma unroll
        for (int row = 2; row < ROWS; row += 2) found = __vimax3_s32(found, H[row], H[row + 1]);
        return found;
    }

    __device__ __forceinline__ int first_row_with(int score) const {
        int found = 0;
#pragma unroll
        for (int row = ROWS - 1; row >= 0; --row) found = H[row] == score ? row : found;
        return found;
    }
};

// Takes a stripe's steps from `from` up to `to`, and calls `after(step, j, notes)` when this lane
// has done column j, counting from 0. All lanes of the warp call it, each group with its own steps.
template <typename After>
__device__ __forceinline__ void sweep(const Pair& pair, Profile profile, int stripe, int from,
                                      int to, Column& column, After after) {
    const unsigned columns = from < to ? max(0, min(pair.n, to - pair.lane)) : 0;
    const unsigned border_columns = stripe > 0 && pair.lane == 0 ? columns : 0;
    const int2* border = pair.border(stripe - 1);
    int codes[UNROLL] = {};
    int2 borders[UNROLL];
    auto fetch = [&](int slot, int j) {
        if ((unsigned)j < columns) codes[slot] = pair.target[j];
        const int edge = pair.edge(j + 1);
        if (MODE == GLOBAL) borders[slot] = make_int2(edge, edge - pair.first);
        if ((unsigned)j < border_columns) borders[slot] = border[j];
    };
    int j = from - pair.lane;
#pragma unroll
    for (int slot = 0; slot < UNROLL; ++slot) {
        borders[slot] = make_int2(0, -pair.first);
        fetch(slot, j + slot);
    }

    for (int left = warp_max(to - from, pair.lanes); left > 0; left -= UNROLL) {
#pragma unroll
        for (int slot = 0; slot < UNROLL; ++slot, ++j) {
            const uint4 scores = profile[codes[slot]][threadIdx.x];
            int2 above = make_int2(__shfl_up_sync(ALL_LANES, column.H[ROWS - 1], 1),
                                   __shfl_up_sync(ALL_LANES, column.F, 1));
            if (pair.lane == 0) above = borders[slot];
            fetch(slot, j + UNROLL);
            if ((unsigned)j < columns) after(j + pair.lane, j, column.advance(pair, above, scores));
        }
    }
    __syncwarp();
}

// The end cell. In local mode, its `i` is only the first row of the lane that holds it.
__device__ Cell find_end(const Pair& pair, Profile profile) {
    const int m = pair.m, n = pair.n, stripes = m && n ? pair.stripe_of(m) + 1 : 0;
    Cell end = {MODE == LOCAL ? 0 : IMPOSSIBLE, 0, 0};
    if (stripes == 0) end = MODE == GLOBAL ? Cell{pair.edge(m + n), m, n} : Cell{0, 0, 0};

    for (int stripe = 0, most = warp_max(stripes, pair.lanes); stripe < most; ++stripe) {
        const bool last = stripe + 1 == stripes;
        const int steps = stripe < stripes ? n + (last ? pair.lane_of(m) : pair.lanes - 1) : 0;
        const int top = pair.rows_above(stripe);
        const bool hands_down = !last && pair.lane == pair.lanes - 1;
        int2* below = pair.border(stripe);
        build_profile(profile, pair, stripe);
        Column column;
        column.start(pair, stripe);

        // Rows past the query's end score 0, so in local mode they tie at best, and lose the tie.
        Cell best = {MODE == LOCAL ? 0 : IMPOSSIBLE, MODE == LOCAL ? top + 1 : m, 0};
        for (int from = 0; __any_sync(ALL_LANES, from < steps); from += pair.window) {
            if (pair.keeps_all && from > 0 && from < steps)
                column.save(pair.checkpoint(stripe, from), pair.lanes);
            const int to = min(from + pair.window, steps);
            sweep(pair, profile, stripe, from, to, column, [&](int, int j, int2) {
                if (hands_down) below[j] = make_int2(column.H[ROWS - 1], column.F);
                const int score = MODE == LOCAL ? column.highest() : column.H[ROWS - 1];
                if (MODE != GLOBAL && score > best.score) best.score = score, best.j = j + 1;
            });
        }
        if (steps == 0 || top >= m) continue;
        if (MODE == LOCAL || (MODE == SEMI_GLOBAL && top + ROWS == m)) end.keep_better(best);
#pragma unroll
        for (int row = 0; row < ROWS; ++row) {
            const int i = top + row + 1;
            if (MODE == GLOBAL ? i == m : MODE == SEMI_GLOBAL && i > 0)
                end.keep_better({column.H[row], i, n});
        }
    }
    for (int other = 1; other < pair.lanes; other *= 2)
        end.keep_better({__shfl_xor_sync(ALL_LANES, end.score, other),
                         __shfl_xor_sync(ALL_LANES, end.i, other),
                         __shfl_xor_sync(ALL_LANES, end.j, other)});
    return end;
}

// A traceback in progress, the same in every lane of a group. It writes its steps backwards from
// `path_end`, unless that is null.
struct Walk {
    int i, j;
    int score;  // of the alignment up to here, in local mode
    Code* path_end;
    int length = 0, identities = 0, positives = 0, gap_openings = 0, gaps = 0;
    int last = PAIRED;

    __device__ bool goes_on() const { return i > 0 && j > 0 && (MODE != LOCAL || score > 0); }

    __device__ void take(int step) {
        ++length;
        if (path_end) path_end[-length] = step;
        if (step != PAIRED) ++gaps, gap_openings += step != last;
        i -= step != TARGET_ONLY, j -= step != QUERY_ONLY;
        last = step;
    }

    // Walks until it leaves the window of `stripe` that starts at step `from`.
    __device__ void cross(const Pair& pair, Profile profile, int stripe, int from) {
        const int rows_before = stripe * pair.lanes * ROWS - pair.padding();
        while (goes_on() && i > rows_before && j - 1 + pair.lane_of(i) >= from) {
            const int lane = pair.lane_of(i), row = pair.row_of(i), code = pair.target[j - 1];
            const int query_code = pair.table.query_codes[pair.query.start + i - 1];
            const unsigned word = ((unsigned*)pair.notes(j - 1 + lane, lane))[row / NOTES_PER_WORD];
            const unsigned note = word >> 4 * (NOTES_PER_WORD - 1 - row % NOTES_PER_WORD);
            int step = !(note & NOT_PAIRED) ? PAIRED : !(note & NOT_E) ? TARGET_ONLY : QUERY_ONLY;
            if (last != PAIRED) {
                const bool extends = note & (last == TARGET_ONLY ? E_EXTENDS : F_EXTENDS);
                score += extends ? pair.extend : pair.first;
                if (extends) step = last;
            }
            if (step == PAIRED) {
                const int gain = ((Entry*)&profile[code][threadIdx.x - pair.lane + lane])[row];
                const int plain = OWN_MATRICES ? pair.plain[query_code * TABLE_WIDTH + code] : gain;
                const bool equal = query_code == code;
                identities += equal, positives += equal || plain > 0, score -= gain;
            }
            take(step);
        }
    }
};

// Makes `end` exact, and walks back from it if `detail` asks for that.
__device__ Walk trace(const Pair& pair, Profile profile, int detail, Cell& end, Code* path_end) {
    Walk walk = {end.i, end.j, end.score, pair.lane == 0 ? path_end : nullptr};
    bool seeks_row = MODE == LOCAL && detail >= ENDS;
    for (int loaded = -1; seeks_row || detail >= COUNTS; seeks_row = false) {
        const bool goes_on = walk.goes_on();
        if (!__any_sync(ALL_LANES, goes_on)) break;
        const int stripe = goes_on ? pair.stripe_of(walk.i) : 0, lane = pair.lane_of(walk.i);
        const int to = goes_on ? walk.j + lane : 0, from = max(to - 1, 0) & -pair.window;
        if (goes_on && stripe != loaded) build_profile(profile, pair, loaded = stripe);
        Column column;
        if (from > 0) column.restore(pair.checkpoint(stripe, from), pair.lanes);
        else column.start(pair, stripe);
        sweep(pair, profile, stripe, from, to, column,
              [&](int step, int, int2 notes) { *pair.notes(step, pair.lane) = notes; });
        if (seeks_row) {
            const int own = column.first_row_with(end.score);
            const int row = __shfl_sync(ALL_LANES, own, lane, pair.lanes);
            if (goes_on) end.i = walk.i += row;
        }
        if (detail >= COUNTS) walk.cross(pair, profile, stripe, from);
        __syncwarp();
    }
    while (MODE == GLOBAL && detail >= COUNTS && walk.i + walk.j > 0)
        walk.take(walk.i > 0 ? QUERY_ONLY : TARGET_ONLY);
    return walk;
}

// Pair p is (query_of[p], target_of[p]). `fields` has `field_count` rows of `pairs` columns.
__global__ void __launch_bounds__(WARP, 16)
    align(const Entry* matrices, const Entry* entries, int by_position, const Code* query_codes,
          const Span* queries, const Code* target_codes, const Span* targets, int open, int extend,
          int detail, const int* query_of, const int* target_of, int* fields, int field_count,
          int pairs, Code* paths, const long long* path_ends, const int* order, const Queue* queues,
          int queue_count, const Post* posts, int* taken, char* scratch) {
    __shared__ Profile profile;
    const Post post = posts[blockIdx.x];
    for (int waiting = post.first_queue; waiting < queue_count;) {
        const Queue queue = queues[waiting];
        const int lanes = queue.lanes, group = threadIdx.x / lanes;
        const int first = take_ticket(taken + waiting) * (WARP / lanes);
        if (first >= queue.count) {
            ++waiting;
            continue;
        }
        const int p = first + group < queue.count ? order[queue.first + first + group] : -1;
        const Span query = p < 0 ? Span{} : queries[query_of[p]];
        const Span target = p < 0 ? Span{} : targets[target_of[p]];
        const Entry* own = OWN_MATRICES ? matrices + max(p, 0) * MATRIX_ENTRIES : entries;
        const Pair pair = {{own, by_position != 0, query_codes}, entries, query,
                           target_codes + target.start, query.length, target.length,
                           open + extend, extend,
                           lanes, (int)threadIdx.x % lanes, (int)queue.window, detail > SCORE,
                           (int2*)(scratch + post.scratch_offset) + group * queue.words};

        Cell end = find_end(pair, profile);
        const Walk walk = trace(pair, profile, detail, end,
                                detail == PATH && p >= 0 ? paths + path_ends[p] : nullptr);
        const int found[] = {end.score, end.i, end.j, walk.i, walk.j, walk.length,
                             walk.identities, walk.positives, walk.gap_openings, walk.gaps};
#pragma unroll
        for (int field = 0; field < sizeof(found) / sizeof(int); ++field)
            if (field < field_count && p >= 0 && pair.lane == 0)
                fields[(long long)field * pairs + p] = found[field];
    }
}
