// Each query's k best targets, without a matrix of scores.
//
// Method: a heap holds the best so far, with the worst of them on top. That one is the limit which
// lets a scorer give up early. Targets of the query's own length come first, since they are likely
// to tighten the limit, and then longer and shorter ones by turns.
//
// Mapping: a warp takes one query, and each lane one target of a group. Few queries would not fill
// the card, so several warps may each take a slice of the groups, with a heap of their own.
// Ties go to the lower index. A heap that was offered fewer than k targets keeps keys of all ones.

#include "scorers.cuh"

using Key = unsigned long long;  // as in scorers.py: the lower, the better

template <typename Scorer>
__device__ unsigned ranking(unsigned bits) {
    return Scorer::IS_SIMILARITY ? ~bits : bits;
}

__device__ void replace_top(Key* heap, int size, Key key) {
    int place = 0;
    for (int child = 1; child < size; place = child, child = 2 * child + 1) {
        child += child + 1 < size && heap[child + 1] > heap[child];
        if (heap[child] <= key) break;
        heap[place] = heap[child];
    }
    heap[place] = key;
}

// The first group that has no target longer than `length`, or else the last.
__device__ int group_of_length(const int* sorted_lengths, int groups, int length) {
    int low = 0;
    for (int high = groups - 1; low < high;) {
        const int middle = (low + high) / 2;
        if (sorted_lengths[middle * WARP] > length) low = middle + 1;
        else high = middle;
    }
    return low;
}

// `turns` lists the queries from the longest down: neighbours then read the same targets together.
// A query that needs borders has one for each slice, of WARP bytes by the longest target.
template <typename Scorer, typename Symbol>
__global__ void keep_best(const Strings<Symbol> strings, const int* turns, int queries, int slices,
                          const long long* border_starts, unsigned char* borders, int k,
                          Key* heaps) {
    const int warp = blockIdx.x * (blockDim.x / WARP) + threadIdx.x / WARP;
    if (warp >= queries * slices) return;
    const int lane = threadIdx.x % WARP, query = turns[warp / slices], slice = warp % slices;
    Key* heap = heaps + (1LL * query * slices + slice) * k;
    for (int place = lane; place < k; place += WARP) heap[place] = ~Key(0);
    __syncwarp();

    Stripe<Symbol> pair = strings.against_nothing(query);
    const long long border_bytes = border_starts[query + 1] - border_starts[query];
    pair.border = borders + border_starts[query] * slices + border_bytes * slice + lane;
    const int targets = strings.targets, groups = (targets + WARP - 1) / WARP;
    const int home = group_of_length(strings.sorted_lengths, groups, pair.rows);

    Key worst = ~Key(0);
    float limit = Scorer::WORST;
    for (int step = slice; step < groups; step += slices) {
        int group = home + (step & 1 ? ~(step >> 1) : step >> 1);
        group += group < 0 ? groups : group >= groups ? -groups : 0;
        const int rank = group * WARP + lane;
        Key key = ~Key(0);
        if (rank < targets) {
            strings.aim(pair, rank);
            const Key bits = ranking<Scorer>(__float_as_uint(Scorer::score(pair, limit)));
            if (bits <= worst >> 32) key = bits << 32 | strings.order[rank];
        }
        unsigned better = __ballot_sync(ALL_LANES, key < worst);
        if (!better) continue;
        for (; better; better &= better - 1) {
            if (lane == __ffs(better) - 1 && key < heap[0]) replace_top(heap, k, key);
            __syncwarp();
        }
        worst = heap[0];
        if (~worst) limit = __uint_as_float(ranking<Scorer>(worst >> 32));
        __syncwarp();
    }
}
