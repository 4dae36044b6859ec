// Makes the filter's operands: step 1 of filter_rule.py for the queries, and blocks of the targets.
// Each kernel is a template, here and in filter_pairs.cu, so that only the one named is compiled.

#include "filter.cuh"

__device__ int clipped(long long value) { return max(-127ll, min(127ll, value)); }

__device__ int rounded_shift(int value, int shift) { return (value + (1 << shift - 1)) >> shift; }

__device__ int scaled(int score, int scale) {
    return clipped(((long long)score * scale + (1 << SCALE_SHIFT - 1)) >> SCALE_SHIFT);
}

__device__ int weighted_odds(const Embedding& embedding, int code, int score) {
    return embedding.frequencies[code] * embedding.odds[score + 128];
}

// The largest score whose odds are at most these, which are summed over the letters.
__device__ int log_odds(const Embedding& embedding, int total) {
    int place = 0;
    for (int bit = 128; bit; bit /= 2)
        if (embedding.odds[place + bit] << FREQUENCY_SHIFT <= total) place += bit;
    return place - 128;
}

// The sum of `term(code, score)` over the `m` rows of a query. The whole block calls it.
template <typename Row, typename Term>
__device__ long long sum_over(int m, Row row, Term term) {
    __shared__ unsigned long long total;
    long long value = 0;
    for (int i = threadIdx.x; i < m; i += blockDim.x) {
        const auto scores = row(i);
#pragma unroll 9
        for (int code = 0; code < PADDING; code++) value += term(code, scores[code]);
    }
    __syncthreads();
    if (threadIdx.x == 0) total = 0;
    __syncthreads();
    for (int distance = 1; distance < WARP; distance *= 2)
        value += __shfl_xor_sync(ALL_LANES, value, distance);
    if (threadIdx.x % WARP == 0) atomicAdd(&total, value);
    __syncthreads();
    return total;
}

// One block to a query, and one thread to a position. The tape is all zeros beforehand. A query
// that cannot be judged leaves it so, and passes its whole row of `verdicts`.
template <typename Entry>
__global__ void embed_queries(const Entry* table, int by_position, const Code* query_codes,
                              const Span* spans, const Embedding* constants, Tape tape,
                              int* verdicts, int columns) {
    const Embedding& embedding = *constants;
    const int query = blockIdx.x, m = spans[query].length, first = spans[query].start;
    const auto row = [&](int i) { return score_row(table, by_position, query_codes, first + i); };

    const long long expected =
        sum_over(m, row, [&](int code, int score) { return embedding.frequencies[code] * score; });
    int scale = 0;  // the largest at which the odds average 1 at most
#pragma unroll 1
    for (int bit = m >= SHORTEST && expected < 0 ? 1 << SCALE_BITS - 1 : 0; bit; bit /= 2) {
        const long long odds = sum_over(m, row, [&](int code, int score) {
            return weighted_odds(embedding, code, scaled(score, scale + bit));
        });
        if (odds <= (long long)m * embedding.odds[128] << FREQUENCY_SHIFT) scale += bit;
    }
    if (scale == 0) {
        for (int column = threadIdx.x; column < columns; column += blockDim.x)
            verdicts[(long long)query * columns + column] = PASSED;
        return;
    }
    if (by_position) scale = scale * PROFILE_SIXTEENTHS / 16;

    const int start = tape.starts[query];
    for (int i = threadIdx.x; i < m + BLOCK - 1; i += blockDim.x) tape.owners[start + i] = query;
    for (int i = threadIdx.x; i < m; i += blockDim.x) {
        const Entry* scores = row(i);
        int vector[RANK] = {}, mean = 0, true_odds = 0;
#pragma unroll 1
        for (int code = 0; code < PADDING; code++) {
            const int score = scaled(scores[code], scale);
            mean += embedding.frequencies[code] * score;
            true_odds += weighted_odds(embedding, code, score);
            for (int k = 1; k < RANK; k++)
                vector[k] += embedding.projection[code][k] * max(score, LOWEST_PROJECTED);
        }
        for (int k = 1; k < RANK; k++)
            vector[k] = clipped(rounded_shift(vector[k], PROJECTION_SHIFT));

        int best = 0, fitted_odds = 0;
#pragma unroll 1
        for (int code = 0; code < PADDING; code++) {
            int dot = 0;
            for (int k = 1; k < RANK; k++) dot += vector[k] * embedding.letters[code][k];
            const int score = clipped(rounded_shift(dot, DOT_SHIFT));
            best = max(best, score);
            fitted_odds += weighted_odds(embedding, code, score);
        }
        const int level = log_odds(embedding, true_odds) - log_odds(embedding, fitted_odds);

        int shortfall = 0;  // of the neighbours' scores, against the mean
        const int reach = 1 << REACH_SHIFT;
#pragma unroll 1
        for (int near = max(i - reach, 0); near <= min(i + reach, m - 1); near++) {
            const int code = query_codes[first + near];
            if (near != i && embedding.frequencies[code])
                shortfall += mean - scaled(scores[code], scale) * (1 << FREQUENCY_SHIFT);
        }
        const int bias = max(rounded_shift(shortfall, FREQUENCY_SHIFT + REACH_SHIFT + 1),
                             -(max(level + best, 0) * MOST_BIAS_EIGHTHS / 8));

        vector[0] = clipped(level + bias);
        for (int k = 0; k < RANK; k++) ((signed char*)&tape.vectors[start + i])[k] = vector[k];
        signed char* profile = tape.profile_of(query) + i;
#pragma unroll 1
        for (int code = 0; code < PADDING; code++)
            profile[code * tape.pitch] = clipped(scaled(scores[code], scale) + bias);
    }
}

// One warp to 32 of the first `columns`, taken far apart because they are sorted by length. Warps
// claim their room in any order, which makes no difference to any pair.
template <int = 0>
__global__ void pack_targets(const Code* codes, const Span* spans, const int* order, int columns,
                             Blocks blocks) {
    const int lane = threadIdx.x % WARP, warps = gridDim.x * blockDim.x / WARP;
    const int warp = (blockIdx.x * blockDim.x + threadIdx.x) / WARP;
    const int own_column = warp + lane * warps;
    const Span own = own_column < columns ? spans[order[own_column]] : Span{0, 0};
    const int room = warp_sum((own.length + BLOCK - 1) / BLOCK);
    int first = __shfl_sync(ALL_LANES, lane == 0 ? atomicAdd(blocks.count, room) : 0, 0);

    for (int turn = 0, column = warp; column < columns; turn++, column += warps) {
        const Code* residues = codes + __shfl_sync(ALL_LANES, own.start, turn);
        const int n = __shfl_sync(ALL_LANES, own.length, turn), count = (n + BLOCK - 1) / BLOCK;
        for (int word = lane; word < 4 * count; word += WARP) {
            unsigned packed = 0;
            for (int byte = 0; byte < 4; byte++) {
                const int j = word / 4 * BLOCK + 4 * byte + word % 4;
                packed |= (j < n ? residues[j] : PADDING) << 8 * byte;
            }
            ((unsigned*)(blocks.codes + first))[word] = packed;
        }
        for (int block = lane; block < count; block += WARP) blocks.owners[first + block] = column;
        if (lane == 0) blocks.places[column] = {first, n};
        first += count;
    }
}
