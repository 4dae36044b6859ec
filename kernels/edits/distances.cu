// The matrix of scores of all queries against all targets, and the layout that scorers.cuh reads.
//
// Mapping: a block takes one query, and each thread one target. There are no ties to settle.

#include "scorers.cuh"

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

// The grid is blocks of targets by queries. A query's border is shaped as the interleaved targets.
template <typename Scorer, typename Symbol, typename Score>
__global__ void score_all(const Strings<Symbol> strings, const long long* border_starts,
                          unsigned char* borders, Score* scores) {
    const int query = blockIdx.y, rank = blockIdx.x * blockDim.x + threadIdx.x;
    if (rank >= strings.targets) return;
    Stripe<Symbol> pair = strings.against_nothing(query);
    strings.aim(pair, rank);
    pair.border = borders + border_starts[query] + strings.start(rank);
    scores[query * strings.targets + strings.order[rank]] = Scorer::score(pair, Scorer::WORST);
}
