// What the filter's kernels share. filter_rule.py gives the rule, and defines its constants.

#include "model.cuh"

#define HAS_SM_80 (__CUDA_ARCH__ >= 800 && !AS_SM_75)

constexpr int PASSED = 0;  // until the pair is aligned

struct Embedding {
    int odds[256];
    int frequencies[TABLE_WIDTH];
    int projection[TABLE_WIDTH][RANK];
    signed char letters[TABLE_WIDTH][RANK];
};

// A batch of queries. Their vectors lie end to end, with BLOCK - 1 zeros after each, so that no
// block of a diagonal touches two. Their profiles lie PROFILE_GAP further apart.
struct Tape {
    const int* starts;     // by query, and then the end
    int2* vectors;         // by position
    int* owners;           // by position: its query, or the one that these zeros follow
    signed char* profile;  // a row for each code
    long long pitch;       // of the profile

    __device__ int length(int query) const {
        return starts[query + 1] - starts[query] - (BLOCK - 1);
    }
    __device__ signed char* profile_of(int query) const {
        return profile + starts[query] + PROFILE_GAP * (query + 1);
    }
};

// The targets, each padded to whole blocks. A block is transposed, as the tensor cores want it:
// byte b of word w is residue 4b + w.
struct Blocks {
    uint4* codes;
    int* owners;   // by block: its column
    Span* places;  // by column: the first block, and the length in residues
    int* count;
};

__device__ __forceinline__ int warp_sum(int value) {
#if HAS_SM_80
    return __reduce_add_sync(ALL_LANES, value);
#else
    for (int distance = 1; distance < WARP; distance *= 2)
        value += __shfl_xor_sync(ALL_LANES, value, distance);
    return value;
#endif
}
