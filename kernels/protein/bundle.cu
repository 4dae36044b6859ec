// Groups a list of pairs, sorted by query, into the bundles of list.cuh.
//
// A block takes WINDOW pairs, one to a thread, and ranks each among those of its query by the
// target's length, longest first. So the pairs of a bundle end at about the same time.

#include "list.cuh"

constexpr int WINDOW = 1024;  // more make bundles more even, but ranking is quadratic
constexpr int LIGHTEST_BITS = 8;  // bundles of under 2^8 steps share the last queue

__global__ void __launch_bounds__(WINDOW)
    form_bundles(const Span* queries, const Span* targets, const int* query_of,
                 const int* target_of, int pairs, int* order, int* bundles, int capacity,
                 Tally* tally) {
    __shared__ int lengths[WINDOW];
    const int first = blockIdx.x * WINDOW, count = min(WINDOW, pairs - first), own = threadIdx.x;
    if (own < count) lengths[own] = targets[target_of[first + own]].length;
    __syncthreads();
    if (own >= count) return;

    const int query = query_of[first + own], n = lengths[own];
    const int start = first_from(query_of + first, count, query);
    const int stop = first_from(query_of + first, count, query + 1);
    int rank = 0;
    for (int other = start; other < stop; ++other) rank += lengths[other] + (other < own) > n;
    const int place = first + start + rank;
    order[place] = first + own;
    if (rank % GROUPS) return;

    const int stripes = (queries[query].length + STRIPE - 1) / STRIPE;
    const int bits = 64 - __clzll((long long)stripes * (n + LAG));
    const int queue = QUEUES - 1 - max(0, min(bits - LIGHTEST_BITS, QUEUES - 1));
    const int size = min(GROUPS, stop - start - rank);
    bundles[queue * capacity + atomicAdd(tally->bundles + queue, 1)] = GROUPS * place + size - 1;
    if (stripes > 1) atomicMax(tally->longest_border + queue, n);
}
