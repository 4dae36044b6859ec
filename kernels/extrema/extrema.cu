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

using Bits = BITS;
using Index = long long;

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffffu;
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
    unsigned long long words[2];
};

__device__ Key key_of(Bits flipped) {
    if constexpr (INFINITY_BITS == 0) return flipped;
    const Key magnitude = flipped & HIGHEST;
    return magnitude > INFINITY_BITS ? HIGHEST : flipped < 0 ? -magnitude : magnitude;
}

// `flip` is repeated across its 64 bits, so that one XOR serves several narrow elements.
__device__ Key key_in(const Vector& vector, int element, unsigned long long flip) {
    constexpr int IN_WORD = VECTOR / 2;
    const unsigned long long word = vector.words[element / IN_WORD] ^ flip;
    return key_of(Bits(word >> (element % IN_WORD * 8 * sizeof(Bits))));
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

// Vectors first, first + stride, ... The loop tracks only which vector holds the best key.
__device__ Candidate search_vectors(const Vector* vectors, Index count, Index first, Index stride,
                                    unsigned long long flip) {
    if (first >= count) return {};
    Candidate best{LOWEST, first};
    const auto consider = [&](const Vector& vector, Index at) {
        Key key = key_in(vector, 0, flip);
#pragma unroll
        for (int element = 1; element < VECTOR; ++element) {
            key = max(key, key_in(vector, element, flip));
        }
        if (key > best.key) best = {key, at};
    };
    Index at = first;
    for (; at + (LOADS_IN_FLIGHT - 1) * stride < count; at += LOADS_IN_FLIGHT * stride) {
        Vector loaded[LOADS_IN_FLIGHT];
#pragma unroll
        for (int load = 0; load < LOADS_IN_FLIGHT; ++load) loaded[load] = vectors[at + load * stride];
#pragma unroll
        for (int load = 0; load < LOADS_IN_FLIGHT; ++load) consider(loaded[load], at + load * stride);
    }
    for (; at < count; at += stride) consider(Vector(vectors[at]), at);

    const Vector winner = vectors[best.index];
    int found = 0;
#pragma unroll
    for (int element = VECTOR - 1; element >= 0; --element) {
        if (key_in(winner, element, flip) == best.key) found = element;
    }
    return {best.key, best.index * VECTOR + found};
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
        best = search_vectors((const Vector*)(row + head), vectors, first, stride, flip);
        if (best.index != NOWHERE) best.index += head;
        for (Index loose = first; loose < length - vectors * VECTOR; loose += stride) {
            const Index at = loose < head ? loose : loose + vectors * VECTOR;
            best = better(best, {key_of(row[at] ^ Bits(flip)), at});
        }
    }
    best = best_of_team(best, team);
    if (busy && threadIdx.x % team == 0) {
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
