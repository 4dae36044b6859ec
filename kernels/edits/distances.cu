// Levenshtein distances of all queries to all targets, by Myers's bit-parallel method.
//
// Recurrence: a column of the matrix is held as two bit vectors over the query, marking where a
// cell is one more (`up`) or one less (`down`) than the cell above. Each target symbol advances 32
// cells in ten integer instructions. The distance is the target's length plus the last column's
// ups minus its downs. There are no ties to settle.
//
// Mapping: a block takes one query, and each thread one target. Targets are sorted by length and
// interleaved in groups of 32, so a warp's lanes read together and finish together.
//
// Limits: symbols are below `alphabet`, which is 256 if they are bytes. A query of more than
// STRIPE_WORDS words goes in stripes, which pass on the steps along their bottom row in a byte for
// each target symbol.

#include "../warp.cuh"

constexpr int WORD_BITS = 32, BYTE_ALPHABET = 256;
constexpr unsigned TOP_BIT = 1u << (WORD_BITS - 1);

// masks[word][symbol] marks where the symbol occurs in that word of a query. One block a query.
template <typename Symbol>
__global__ void mark_symbols(const Symbol* queries, const long long* offsets,
                             const long long* first_words, int alphabet, unsigned* masks) {
    const Symbol* query = queries + offsets[blockIdx.x];
    const int length = offsets[blockIdx.x + 1] - offsets[blockIdx.x];
    for (int i = threadIdx.x; i < length; i += blockDim.x) {
        const long long word = first_words[blockIdx.x] + i / WORD_BITS;
        atomicOr(masks + word * alphabet + query[i], 1u << i % WORD_BITS);
    }
}

// One thread a target, where `order` lists the targets from the longest down.
template <typename Symbol>
__global__ void interleave(const Symbol* targets, const long long* offsets, const int* order,
                           int count, const long long* group_starts, Symbol* interleaved) {
    const int rank = blockIdx.x * blockDim.x + threadIdx.x;
    if (rank >= count) return;
    Symbol* out = interleaved + group_starts[rank / WARP] + rank % WARP;
    for (long long i = offsets[order[rank]]; i < offsets[order[rank] + 1]; ++i, out += WARP) {
        *out = targets[i];
    }
}

template <typename Symbol>
struct Stripe {
    const unsigned* masks;
    int alphabet;
    int rows;  // from this stripe's first to the query's last
    const Symbol* target;
    int columns;
    unsigned char* border;
    bool first;
};

// The stripe's ups minus its downs, in the last column.
template <int WORDS, bool BORDERED, typename Symbol>
__device__ __forceinline__ int sweep(const Stripe<Symbol>& stripe) {
    if constexpr (WORDS > 1) {
        if (stripe.rows <= (WORDS - 1) * WORD_BITS) return sweep<WORDS - 1, BORDERED>(stripe);
    }
    // A constant turns the address of each word's mask into an immediate offset.
    const int alphabet = sizeof(Symbol) == 1 ? BYTE_ALPHABET : stripe.alphabet;
    unsigned up[WORDS], down[WORDS];
#pragma unroll
    for (int w = 0; w < WORDS; ++w) up[w] = ~0u, down[w] = 0;

#pragma unroll(WORDS <= 4 ? 4 : 2)
    for (int column = 0; column < stripe.columns; ++column) {
        const unsigned* masks = stripe.masks + __ldg(stripe.target + column * WARP);
        // The top bits say whether the row above rises or falls at this column.
        unsigned rose = TOP_BIT, fell = 0;
        if (BORDERED && !stripe.first) {
            const unsigned step = stripe.border[column * WARP];
            rose = step << 31, fell = step << 30;
        }
#pragma unroll
        for (int w = 0; w < WORDS; ++w) {
            const unsigned equal = __ldg(masks + w * alphabet);
            const unsigned level = (((equal & up[w]) + up[w] + (fell >> 31)) ^ up[w]) | equal;
            const unsigned rises = down[w] | ~(level | up[w]), falls = up[w] & level;
            const unsigned rises_above = __funnelshift_l(rose, rises, 1);
            const unsigned falls_above = __funnelshift_l(fell, falls, 1);
            const unsigned reached = equal | down[w];
            up[w] = falls_above | ~(reached | rises_above);
            down[w] = rises_above & reached;
            rose = rises, fell = falls;
        }
        if (BORDERED && WORDS == STRIPE_WORDS) {
            stripe.border[column * WARP] = rose >> 31 | fell >> 31 << 1;
        }
    }

    int change = 0;
#pragma unroll
    for (int w = 0; w < WORDS; ++w) {
        const int unused = max((w + 1) * WORD_BITS - stripe.rows, 0);
        change += __popc(up[w] << unused) - __popc(down[w] << unused);
    }
    return change;
}

// The grid is blocks of targets by queries. `border_starts` matters only for striped queries.
template <typename Symbol, typename Distance>
__global__ void measure_distances(
    const long long* query_offsets, const long long* first_words, const unsigned* masks,
    int alphabet, const Symbol* interleaved, const long long* group_starts, const int* order,
    const int* sorted_lengths, int count, const long long* border_starts, unsigned char* borders,
    Distance* distances) {
    constexpr int STRIPE_ROWS = STRIPE_WORDS * WORD_BITS;
    const int query = blockIdx.y, rank = blockIdx.x * blockDim.x + threadIdx.x;
    if (rank >= count) return;
    const long long start = group_starts[rank / WARP] + rank % WARP;
    const int rows = query_offsets[query + 1] - query_offsets[query];
    Stripe<Symbol> stripe{masks + first_words[query] * alphabet, alphabet, rows,
                          interleaved + start, sorted_lengths[rank], nullptr, true};
    int distance = stripe.columns;
    if (rows > STRIPE_ROWS) {
        stripe.border = borders + border_starts[query] + start;
        for (; stripe.rows > 0; stripe.rows -= STRIPE_ROWS) {
            distance += sweep<STRIPE_WORDS, true>(stripe);
            stripe.masks += STRIPE_WORDS * alphabet;
            stripe.first = false;
        }
    } else if (rows > 0) {
        distance += sweep<STRIPE_WORDS, false>(stripe);
    }
    distances[1LL * query * count + order[rank]] = distance;
}
