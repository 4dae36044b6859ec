// Insertions, deletions and substitutions of each pair, in one pass and without a traceback.
//
// Recurrence, in the scores of `Costs` (sequences.py), for reference row r and hypothesis column h:
//     S[r][h] = max(S[r][h-1],                                  an insertion
//                   S[r-1][h],                                  a deletion
//                   S[r-1][h-1] + (equal ? match_score : 1))    with S = 0 on both borders
// A cell is one unsigned integer: score | rank | substitutions, from the top bit down. The rank
// says which step a candidate took, so one three-way maximum both settles ties and carries along
// the winner's count. The last cell's score and count then determine the other two counts.
//
// Ties: an insertion, then a deletion; the diagonal comes last (Kaldi) or first (sclite).
//
// Mapping: a lane keeps ROWS rows in registers and runs one column behind the lane above it.
// `count_short` gives each pair a few lanes of a warp. `count_long` gives a warp to each stripe of
// 32 * ROWS rows, and a pair's stripes run at once, each a little behind the one above.
//
// Limits: 32-bit cells need one sequence of each pair to be under 2^14 tokens, 64-bit cells 2^30.

#include "../warp.cuh"
#include "rows.cuh"

constexpr int POLL_NANOSECONDS = 200;  // a waiting stripe leaves the scheduler to working ones

template <typename Cell>
struct Scoring {
    static constexpr int SCORE_SHIFT = 4 * sizeof(Cell);
    static constexpr Cell RANK = Cell(1) << (SCORE_SHIFT - 2);

    int match_score;
    Cell empty;  // stored cells have an insertion's rank, so that candidate needs no arithmetic
    Cell substitution, match_bonus;

    __device__ Scoring(int match_score, bool diagonal_first) : match_score(match_score) {
        empty = (diagonal_first ? 2 : 3) * RANK;  // a deletion ranks one lower
        const Cell to_diagonal_rank = (diagonal_first ? 3 : 1) * RANK - empty;
        substitution = (Cell(1) << SCORE_SHIFT) + to_diagonal_rank + 1;
        match_bonus = (Cell(match_score - 1) << SCORE_SHIFT) - 1;
    }

    __device__ int4 counts(Cell last, int rows, int columns) const {
        const int substitutions = last & (RANK - 1);
        const int matches = (unsigned(last >> SCORE_SHIFT) - substitutions) / match_score;
        const int paired = matches + substitutions;
        return make_int4(columns - paired, rows - paired, substitutions, rows);
    }
};

// As one predicated add. Left alone, the compiler selects an addend, and a select takes a turn in
// the pipe that the comparison, the maximum and the mask already fill.
template <typename Cell>
__device__ __forceinline__ void add_if(bool condition, Cell& cell, Cell addend) {
    if constexpr (sizeof(Cell) == 4) {
        if (condition) asm volatile("add.u32 %0, %0, %1;" : "+r"(cell) : "r"(addend));
    } else {
        if (condition) cell += addend;
    }
}

// One lane's rows, at the column that it reached last.
template <typename Token, typename Cell, int ROWS>
struct Strip {
    const Scoring<Cell> scoring;
    Token tokens[ROWS];
    Cell cells[ROWS];
    Cell corner;  // the cell above the first row

    // Rows past the end of the reference compute values that nothing reads.
    __device__ Strip(const Scoring<Cell>& scoring, const Token* reference, int first, int rows)
        : scoring(scoring), corner(scoring.empty) {
#pragma unroll
        for (int r = 0; r < ROWS; ++r) {
            tokens[r] = first + r < rows ? reference[first + r] : 0;
            cells[r] = scoring.empty;
        }
    }

    __device__ void advance(Token token, Cell above) {
        constexpr Cell RANK = Scoring<Cell>::RANK;
        Cell diagonals[ROWS];
#pragma unroll
        for (int r = 0; r < ROWS; ++r) {
            diagonals[r] = (r ? cells[r - 1] : corner) + scoring.substitution;
            add_if(tokens[r] == token, diagonals[r], scoring.match_bonus);
        }
        corner = above;
#pragma unroll
        for (int r = 0; r < ROWS; ++r) {
            const Cell best = max(max(diagonals[r], cells[r]), above - RANK);
            above = cells[r] = (best & ~(3 * RANK)) | scoring.empty;
        }
    }

    __device__ Cell bottom() const { return cells[ROWS - 1]; }

    // Empty for row -1. Indexing by a variable would move the cells out of registers.
    __device__ Cell at(int row) const {
        Cell cell = scoring.empty;
#pragma unroll
        for (int r = 0; r < ROWS; ++r) cell = r == row ? cells[r] : cell;
        return cell;
    }
};

template <typename Token>
__device__ __forceinline__ Token token_at(const Token* tokens, int index, int count) {
    return unsigned(index) < unsigned(count) ? __ldg(tokens + index) : 0;
}

// References of at most lanes * ROWS tokens, WARP / lanes pairs to a warp.
template <typename Token, int ROWS>
__global__ void count_short(Rows<Token> references, Rows<Token> hypotheses, int match_score,
                            int diagonal_first, int4* counts, int lanes) {
    using Cell = unsigned;
    const Scoring<Cell> scoring(match_score, diagonal_first);
    const int team = threadIdx.x % WARP / lanes, lane = threadIdx.x % WARP % lanes;
    const long long warp = (1LL * blockIdx.x * blockDim.x + threadIdx.x) / WARP;
    const long long pair = warp * (WARP / lanes) + team;
    const bool has_pair = team < WARP / lanes && pair < references.count;
    const int rows = has_pair ? references.length(pair) : 0;
    const int columns = has_pair ? hypotheses.length(pair) : 0;
    const Token* reference = references.tokens(has_pair ? pair : 0);
    const Token* hypothesis = hypotheses.tokens(has_pair ? pair : 0);
    const int last_lane = max(rows - 1, 0) / ROWS;

    Strip<Token, Cell, ROWS> strip(scoring, reference, lane * ROWS, rows);
    const int stop = warp_max(columns + last_lane) - lane;
    Token next = token_at(hypothesis, -lane, columns);
    for (int column = -lane; column < stop; ++column) {
        const Token token = next;
        next = token_at(hypothesis, column + 1, columns);
        const Cell above = __shfl_up_sync(ALL_LANES, strip.bottom(), 1);
        if (unsigned(column) < unsigned(columns)) {
            strip.advance(token, lane ? above : scoring.empty);
        }
    }
    if (has_pair && lane == last_lane) {
        counts[pair] = scoring.counts(strip.at(rows - 1 - lane * ROWS), rows, columns);
    }
}

// One warp a block, and pairs * stripes blocks. `borders` has room for one row of each pair:
// the row between two stripes, overwritten as each passes. `progress` starts as zeros: a ticket
// counter, then for each stripe the number of columns that it has finished.
template <typename Token, typename Cell, int ROWS>
__global__ void count_long(Rows<Token> references, Rows<Token> hypotheses, int match_score,
                           int diagonal_first, int4* counts, int stripes, Cell* borders,
                           int* progress) {
    const Scoring<Cell> scoring(match_score, diagonal_first);
    const int lane = threadIdx.x;
    // Tickets, unlike block indices, ensure that the stripe to be waited for has already started.
    const int ticket = __shfl_sync(ALL_LANES, lane == 0 ? atomicAdd(progress, 1) : 0, 0);
    const int pair = ticket / stripes, stripe = ticket % stripes;
    const int rows = references.length(pair), columns = hypotheses.length(pair);
    const int last_lane = max(rows - 1, 0) / ROWS - stripe * WARP;
    if (last_lane < 0) return;
    const bool hands_on = last_lane >= WARP && lane == WARP - 1;
    const int first_row = (stripe * WARP + lane) * ROWS;
    const Token* hypothesis = hypotheses.tokens(pair);
    volatile Cell* border = borders + pair * hypotheses.longest;
    volatile int* finished = progress + 1 + ticket;

    Strip<Token, Cell, ROWS> strip(scoring, references.tokens(pair), first_row, rows);
    Token next = token_at(hypothesis, -lane, columns);
    for (int base = 0; base < columns + WARP - 1; base += WARP) {
        Cell incoming = scoring.empty;
        if (stripe > 0 && base + lane < columns) {
            while (finished[-1] < min(base + WARP, columns)) __nanosleep(POLL_NANOSECONDS);
            __threadfence();
            incoming = border[base + lane];
        }
        for (int step = 0; step < WARP; ++step) {
            const int column = base + step - lane;
            const Token token = next;
            next = token_at(hypothesis, column + 1, columns);
            const Cell top = __shfl_sync(ALL_LANES, incoming, step);
            const Cell above = __shfl_up_sync(ALL_LANES, strip.bottom(), 1);
            if (unsigned(column) < unsigned(columns)) {
                strip.advance(token, lane ? above : top);
                if (hands_on) border[column] = strip.bottom();
            }
        }
        if (hands_on) {
            __threadfence();
            *finished = base + 1;
        }
    }
    if (lane == last_lane) {
        counts[pair] = scoring.counts(strip.at(rows - 1 - first_row), rows, columns);
    }
}
