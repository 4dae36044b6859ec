// Steps 2 and 3 of filter_rule.py for one diagonal of one pair, by one warp.
//
// The scan reports every seed, and a few diagonals more: a sum that runs on from the pair before
// starts above 0. So step 2 is done again here, but last, since most diagonals fail step 3.

#include "filter.cuh"

// The block in which a diagonal's sum reached SEED, and the tape's position at its last residue.
struct __align__(8) Event {
    int position, block;
};

// Target residue j meets query residue j + offset.
struct Diagonal {
    const uint4* codes;
    int m, n, offset;

    // The blocks in which this diagonal, or one up to `slack` from it, meets the query.
    __device__ int first_block(int slack) const { return max(0, -offset - slack) / BLOCK; }
    __device__ int last_block(int slack) const { return (min(n, m - offset + slack) - 1) / BLOCK; }
};

__device__ __forceinline__ int band_max(int value) {
#if HAS_SM_80
    return __reduce_max_sync(ALL_LANES, value);
#else
    return warp_max(value);
#endif
}

// One lane to a diagonal of the band. Beyond the query's ends the profile is 0.
__device__ __forceinline__ bool band_reaches_cut(const Diagonal& diagonal,
                                                 const signed char* profile, unsigned pitch) {
    static_assert(BAND == WARP && STRIDE == 4 && PROFILE_GAP >= BAND + BLOCK);
    const int cut = BASE_CUT + BIT * (64 - __clzll((long long)diagonal.m * diagonal.n));
    const int last = diagonal.last_block(BAND / 2);
    int block = diagonal.first_block(BAND / 2), sum = 0, highest = 0;
    profile += block * BLOCK + diagonal.offset + int(threadIdx.x % WARP) - BAND / 2;
    uint4 next = diagonal.codes[block];
#pragma unroll 1
    for (; block <= last; block++, profile += BLOCK) {
        const unsigned words[4] = {next.x, next.y, next.z, next.w};
        next = diagonal.codes[min(block + 1, last)];
        int strides[BLOCK / STRIDE] = {}, best = 0;
#pragma unroll
        for (int j = 0; j < BLOCK; j++) {
            const unsigned code = __byte_perm(words[j % 4], 0, 0x4440 + j / 4);
            strides[j / STRIDE] += __ldg(profile + (unsigned long long)code * pitch + j);
        }
#pragma unroll
        for (const int score : strides) {
            sum = max(max(sum, highest - JUMP), 0) + score;
            highest = band_max(sum);
            best = max(best, highest);
        }
        if (best >= cut) return true;
    }
    return false;
}

// Two lanes to a residue of the block, each with half of the coordinates.
__device__ __forceinline__ bool is_seed(const Diagonal& diagonal, const int2* vectors,
                                        const Embedding* embedding) {
    const int half = threadIdx.x % 2, within = threadIdx.x % WARP / 2;
    int sum = 0;
#pragma unroll 1
    for (int block = diagonal.first_block(0); block <= diagonal.last_block(0); block++) {
        const int code = ((const Code*)&diagonal.codes[block])[within % 4 * 4 + within / 4];
        const int vector = ((const int*)&vectors[block * BLOCK + within + diagonal.offset])[half];
        const int letter = ((const int*)embedding->letters[code])[half];
        sum = max(sum + warp_sum(__dp4a(vector, letter, 0)), 0);
        if (sum >= SEED) return true;
    }
    return false;
}

struct Judge {
    Tape tape;
    Blocks blocks;
    const Embedding* embedding;
    int* verdicts;
    long long columns;

    // Each lane may bring an event. All lanes call it.
    __device__ __forceinline__ void operator()(bool has_event, Event event) const {
        const int own_query = has_event ? tape.owners[event.position] : 0;
        const int own_column = has_event ? blocks.owners[event.block] : 0;
        int* const verdict = verdicts + own_query * columns + own_column;
        has_event = has_event && *(volatile int*)verdict != PASSED;
        while (const unsigned waiting = __ballot_sync(ALL_LANES, has_event)) {
            const int lane = __ffs(waiting) - 1;
            const int query = __shfl_sync(ALL_LANES, own_query, lane);
            const int column = __shfl_sync(ALL_LANES, own_column, lane);
            const Span place = blocks.places[column];
            const int i = __shfl_sync(ALL_LANES, event.position, lane) - tape.starts[query];
            const int block = __shfl_sync(ALL_LANES, event.block, lane) - place.start;
            const Diagonal diagonal = {blocks.codes + place.start, tape.length(query), place.length,
                                       i - (block * BLOCK + BLOCK - 1)};
            const bool passes = band_reaches_cut(diagonal, tape.profile_of(query), tape.pitch) &&
                                is_seed(diagonal, tape.vectors + tape.starts[query], embedding);
            if (passes && own_query == query && own_column == column && has_event)
                *verdict = PASSED, has_event = false;
            if (threadIdx.x % WARP == lane) has_event = false;
        }
    }
};

// `count` goes on counting when the list is full.
struct Events {
    Event* list;
    unsigned long long* count;
    long long capacity;
};
