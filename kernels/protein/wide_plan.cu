// Sorts pairs for wide.cu by counting, so that those which share a warp are alike in size.
//
// One thread to a pair. A pair's tier is the highest bit of the steps that it takes, and each tier
// has a queue, heaviest first. Within it, pairs are binned by their stripes and by the steps' next
// bits. The order within a bin is left to chance, and changes no result.
//
// Defines: those of wide.cuh.

#include "wide.cuh"

constexpr int TIERS = 32, STRIPE_BINS = 16, FINE_BITS = 4;
constexpr int GROUP = 8;  // lanes to a pair: fewer waste less on padding, but keep more borders
constexpr int WHOLE_WARP_TIER = 14;  // from here a pair takes a warp, or it would finish far behind
constexpr int SMALLEST_WINDOW = 32;  // steps: less to repeat in a traceback, but more checkpoints
constexpr int NO_WINDOWS = 1 << 30;

// The pairs are those at `places` in the two lists, or if that is null, all `count` of them.
// A first launch, without `order`, counts them in `bins` and fills in each queue's `lanes`,
// `window` and `words`. For the second, `bins` has where each bin starts.
__global__ void sort_pairs(const Span* queries, const Span* targets, const int* query_of,
                           const int* target_of, const int* places, int count, int detail,
                           Queue* queues, int* bins, int* order) {
    const int thread = blockIdx.x * blockDim.x + threadIdx.x;
    if (thread >= count) return;
    const int p = places ? places[thread] : thread;
    const int last_row = max(queries[query_of[p]].length - 1, 0), n = targets[target_of[p]].length;
    const int stripes = last_row / (GROUP * ROWS) + 1;
    const long long steps = (long long)stripes * (n + GROUP);
    const int highest = 63 - __clzll(steps), tier = min(highest, TIERS - 1);
    const int fine = steps << FINE_BITS >> highest & ((1 << FINE_BITS) - 1);
    const int bin = (tier * STRIPE_BINS + stripes % STRIPE_BINS) << FINE_BITS | fine;
    const int place = atomicAdd(bins + (TIERS * STRIPE_BINS << FINE_BITS) - 1 - bin, 1);
    if (order) {
        order[place] = p;
        return;
    }

    const int lanes = tier < WHOLE_WARP_TIER ? GROUP : WARP;
    const long long borders = last_row / (lanes * ROWS);
    // This window makes a pair's notes and its checkpoints about equal in size.
    const int window = detail == SCORE ? NO_WINDOWS : max(SMALLEST_WINDOW, 2 << tier / 2);
    const long long kept = borders * n + (borders + 1) * checkpoint_words(n, lanes, window);
    const long long words = detail > SCORE ? window * lanes + kept : borders ? n : 0;
    Queue& queue = queues[TIERS - 1 - tier];
    if (queue.lanes == 0) queue.lanes = lanes, queue.window = window;
    if (queue.words < words) atomicMax(&queue.words, words);
}
