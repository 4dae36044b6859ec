// What bundle.cu hands to list.cu.
//
// A bundle is up to GROUPS pairs with the same query, which lie together in `order`. It is stored
// as GROUPS × its first place there + its size - 1. Queue q has the bundles at
// `bundles[q × capacity]`; each queue's bundles take about half the steps of the one before.

#include "model.cuh"

constexpr int LANES = 8;  // to a pair: a quarter of a warp reads shared memory without conflicts
constexpr int GROUPS = WARP / LANES;
constexpr int STRIPE = 256;     // query rows
constexpr int LAG = 2 * LANES;  // steps from a column's first row to its last
constexpr int QUEUES = 16;

// Zeros at first. The host reads it between the two kernels.
struct Tally {
    int bundles[QUEUES];
    int longest_border[QUEUES];  // the longest target of a query with more than one stripe
};
