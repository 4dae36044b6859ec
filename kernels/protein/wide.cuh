// What wide_plan.cu and wide.cu agree on. Defines: ENTRY, the type of a score.

#include "model.cuh"

enum Detail { SCORE, ENDS, COUNTS, PATH };

using Entry = ENTRY;
constexpr int ROWS = 16 / sizeof(Entry);  // a lane's scores for one code are one 128-bit load

// A run of `order`, whose pairs each take `lanes` lanes and `words` 64-bit words of scratch.
struct Queue {
    long long first, count, lanes, window, words;
};

// Of one stripe against `n` columns.
__device__ __forceinline__ long long checkpoint_words(int n, int lanes, int window) {
    return (long long)(n + lanes) / window * (ROWS + 1) * lanes;
}
