// The best element along the middle axis of a C-contiguous (outer, length, inner) array.
//
// Order    Elements are compared by the integer keys that order.py describes. The largest key
//          wins, and of equal keys the lowest index, so the order of merging does not matter.
// Mapping  Each output is searched in `parts` interleaved parts, enough to fill the card.
//          search_rows (inner = 1): a team of threads to a part, 16 bytes to a load.
//          search_columns: a thread to a part of COLUMNS adjacent outputs.
//          merge_parts: a team to an output, if there is more than one part.
//          A team is a power of two up to a warp, or a whole block.
// Limits   Indices have 64 bits. A part of a column has fewer than 2^32 elements.
//
// Defined by the launcher: BITS, the signed integer of the element's width; INFINITY_BITS, 0
// unless the element is a float; THREADS, the size of a block.

#include "../warp.cuh"

using Bits = BITS;
using Index = long long;

constexpr int LOADS_IN_FLIGHT = 4;  // for each thread; hides the latency of memory
constexpr int VECTOR_BYTES = 16;
constexpr int VECTOR = VECTOR_BYTES / sizeof(Bits);
constexpr Index NOWHERE = 0x7fffffffffffffffLL;

template <int BYTES> struct Register { using Type = int; };
template <> struct Register<8> { using Type = long long; };
using Key = Register<sizeof(Bits)>::Type;

constexpr Key HIGHEST = Key(~0ULL >> (65 - 8 * sizeof(Bits)));
constexpr Key LOWEST = -HIGHEST - 1;

struct Candidate {
    Key key = LOWEST;
    Index index = NOWHERE;
};

struct alignas(VECTOR_BYTES) Vector {
    unsigned words[VECTOR_BYTES / 4];
};

__device__ Key key_of(Bits flipped) {
    if constexpr (INFINITY_BITS == 0) return flipped;
    const Key magnitude = flipped & HIGHEST;
    return magnitude > INFINITY_BITS ? HIGHEST : flipped < 0 ? -magnitude : magnitude;
}

// `flip` is repeated across its 64 bits, so that one XOR serves several narrow elements.
__device__ Key best_in(Vector vector, unsigned long long flip) {
#pragma unroll
    for (int word = 0; word < VECTOR_BYTES / 4; ++word) {
        vector.words[word] ^= unsigned(flip >> (word % 2 * 32));
    }
    if constexpr (INFINITY_BITS == 0 && sizeof(Bits) <= 2) {
        // Two 16-bit maxima to an instruction. Of bytes they find the best high one, so the low
        // ones take a turn in that place.
        unsigned pair = vector.words[0];
#pragma unroll
        for (int word = 0; word < VECTOR_BYTES / 4; ++word) {
            if (word > 0) pair = __vmaxs2(pair, vector.words[word]);
            if (sizeof(Bits) == 1) pair = __vmaxs2(pair, vector.words[word] << 8);
        }
        return max(int(pair), int(pair << 16)) >> (32 - 8 * sizeof(Bits));
    } else {
        Bits elements[VECTOR];
        memcpy(elements, &vector, VECTOR_BYTES);
        Key key = LOWEST;
#pragma unroll
        for (int n = 0; n < VECTOR; ++n) key = max(key, key_of(elements[n]));
        return key;
    }
}

__device__ Candidate better(Candidate a, Candidate b) {
    return b.key > a.key || (b.key == a.key && b.index < a.index) ? b : a;
}

// The team's first thread gets the answer. Every thread of the block must call this.
__device__ Candidate best_of_team(Candidate best, int team) {
    for (int distance = min(team, WARP) / 2; distance > 0; distance /= 2) {
        best = better(best, {__shfl_xor_sync(ALL_LANES, best.key, distance),
                             __shfl_xor_sync(ALL_LANES, best.index, distance)});
    }
    if (team > WARP) {
        __shared__ Key keys[THREADS / WARP];
        __shared__ Index indices[THREADS / WARP];
        if (threadIdx.x % WARP == 0) {
            keys[threadIdx.x / WARP] = best.key;
            indices[threadIdx.x / WARP] = best.index;
        }
        __syncthreads();
        if (threadIdx.x == 0) {
            for (int warp = 1; warp < THREADS / WARP; ++warp) {
                best = better(best, {keys[warp], indices[warp]});
            }
        }
    }
    return best;
}

__device__ Index thread_number() { return Index(blockIdx.x) * THREADS + threadIdx.x; }

// The first of the vectors first, first + stride, ... that holds their best key.
__device__ Candidate search_vectors(const Vector* vectors, Index count, Index first, Index stride,
                                    unsigned long long flip) {
    Candidate best{LOWEST, first};
    const auto consider = [&](Vector vector, Index at) {
        const Key key = best_in(vector, flip);
        if (key > best.key) best = {key, at};
    };
    Index at = first;
    for (; at + (LOADS_IN_FLIGHT - 1) * stride < count; at += LOADS_IN_FLIGHT * stride) {
        Vector loaded[LOADS_IN_FLIGHT];
#pragma unroll
        for (int n = 0; n < LOADS_IN_FLIGHT; ++n) loaded[n] = vectors[at + n * stride];
#pragma unroll
        for (int n = 0; n < LOADS_IN_FLIGHT; ++n) consider(loaded[n], at + n * stride);
    }
    for (; at < count; at += stride) consider(vectors[at], at);
    return best;
}

// Writes (rows, parts) values and indices. No part may be empty.
__global__ void __launch_bounds__(THREADS)
search_rows(const Bits* __restrict__ array, Index rows, Index length, int team, int parts,
            unsigned long long flip, Bits* values, Index* indices) {
    const Index task = thread_number() / team, stride = Index(parts) * team;
    const Index first = thread_number() % stride;
    const Bits* row = array + task / parts * length;
    const bool busy = task < rows * parts;
    Candidate best;
    if (busy) {
        const Index to_aligned = (0 - (unsigned long long)row) % VECTOR_BYTES / sizeof(Bits);
        const Index head = min(length, to_aligned), vectors = (length - head) / VECTOR;
        if (first < vectors) {
            best = search_vectors((const Vector*)(row + head), vectors, first, stride, flip);
            best.index = head + best.index * VECTOR;
        }
        for (Index loose = first; loose < length - vectors * VECTOR; loose += stride) {
            const Index at = loose < head ? loose : loose + vectors * VECTOR;
            best = better(best, {key_of(row[at] ^ Bits(flip)), at});
        }
    }
    best = best_of_team(best, team);
    if (busy && threadIdx.x % team == 0) {
        // Only now, and only here, is the winning vector looked into.
        while (best.index < length - 1 && key_of(row[best.index] ^ Bits(flip)) != best.key) {
            ++best.index;
        }
        values[task] = row[best.index];
        indices[task] = best.index;
    }
}

// Writes (outer, inner, parts) values and indices. COLUMNS divides inner; parts <= length.
template <int COLUMNS>
__global__ void __launch_bounds__(THREADS)
search_columns(const Bits* __restrict__ array, Index outer, Index length, Index inner, int parts,
               unsigned long long flip, Bits* values, Index* indices) {
    struct alignas(COLUMNS * sizeof(Bits)) Group {
        Bits elements[COLUMNS];
    };
    const Index groups = inner / COLUMNS, task = thread_number() / groups;
    if (task >= outer * parts) return;
    const Index column = thread_number() % groups * COLUMNS;
    const Index matrix = task / parts, part = task % parts, stride = parts * inner;
    const Bits* top = array + (matrix * length + part) * inner + column;
    const unsigned steps = (length - part + parts - 1) / parts;

    Key keys[COLUMNS];
    unsigned found[COLUMNS];
#pragma unroll
    for (int c = 0; c < COLUMNS; ++c) keys[c] = LOWEST, found[c] = 0;
#pragma unroll 2 * LOADS_IN_FLIGHT
    for (unsigned step = 0; step < steps; ++step) {
        const Group group = *(const Group*)(top + step * stride);
#pragma unroll
        for (int c = 0; c < COLUMNS; ++c) {
            const Key key = key_of(group.elements[c] ^ Bits(flip));
            if (key > keys[c]) keys[c] = key, found[c] = step;
        }
    }
#pragma unroll
    for (int c = 0; c < COLUMNS; ++c) {
        const Index output = (matrix * inner + column + c) * parts + part;
        values[output] = top[found[c] * stride + c];
        indices[output] = part + Index(found[c]) * parts;
    }
}

__global__ void __launch_bounds__(THREADS)
merge_parts(const Bits* __restrict__ part_values, const Index* __restrict__ part_indices,
            Index outputs, int team, int parts, unsigned long long flip, Bits* values,
            Index* indices) {
    const Index output = thread_number() / team;
    const int count = output < outputs ? parts : 0;
    Candidate own;
    Bits own_value = 0;
#pragma unroll LOADS_IN_FLIGHT
    for (int part = threadIdx.x % team; part < count; part += team) {
        const Bits value = part_values[output * parts + part];
        const Index index = part_indices[output * parts + part];
        own = better(own, {key_of(value ^ Bits(flip)), index});
        if (own.index == index) own_value = value;
    }
    // A key does not give back -0 or a NaN's payload, so the winning thread writes the value.
    __shared__ Index winners[THREADS];
    const Candidate best = best_of_team(own, team);
    if (threadIdx.x % team == 0) winners[threadIdx.x / team] = best.index;
    __syncthreads();
    if (count > 0 && own.index == winners[threadIdx.x / team]) {
        values[output] = own_value;
        indices[output] = own.index;
    }
}
