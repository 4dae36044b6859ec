// Picks candidate hits from a matrix of scores, so that the matrix never leaves the card.
//
// The hits belong to *owners*, which are the queries, or in a mirrored selection the targets. Each
// is with a *partner* from the other side. A hit's key orders it by score and then by lower
// partner, so no two of an owner are equal. `segment_maxima` deals each owner's partners into
// segments, one thread to a segment. The k-th largest of those maxima, which `kth_largest` finds
// with a warp, is at most the owner's k-th largest key, and seldom far below it. `collect`, one
// thread to a cell, then lists the cells that reach that bound, in no order.
//
// See `Selection` in model.py for the rest.

#include "model.cuh"

using Key = unsigned long long;

// A row for each query. Columns are in stream order: `order` has their targets.
struct Scores {
    const int *values, *order, *floors;
    const Span* partners;
    long long rows, columns, self_shift, mirrored;

    __device__ int owner(int row, int column) const { return mirrored ? order[column] : row; }

    // 0 if the cell is not wanted.
    __device__ Key key(int row, int column) const {
        const int score = values[row * columns + column];
        const int own = owner(row, column), partner = mirrored ? row : order[column];
        if (score < floors[own * LENGTH_CLASSES + 32 - __clz(partners[partner].length)]) return 0;
        if (partner == own + self_shift) return 0;
        return (Key)(score ^ 0x80000000u) << 32 | ~(unsigned)partner;
    }
};

// Either way, neighbouring threads read neighbouring columns.
__global__ void segment_maxima(Scores scores, int segments, Key* maxima) {
    const int thread = blockIdx.x * blockDim.x + threadIdx.x, columns = scores.columns;
    const bool mirrored = scores.mirrored;
    if (thread >= (mirrored ? columns : scores.rows) * segments) return;
    const int width = mirrored ? columns : segments, row = thread / width, column = thread % width;
    const int segment = mirrored ? row : column, partners = mirrored ? scores.rows : columns;
    Key best = 0;
    for (int at = segment; at < partners; at += segments)
        best = max(best, scores.key(mirrored ? at : row, mirrored ? column : at));
    maxima[scores.owner(row, column) * segments + segment] = best;
}

// Settles the answer's bits from the highest down.
__global__ void kth_largest(const Key* maxima, int owners, int segments, int k, Key* bounds) {
    const int owner = blockIdx.x * (blockDim.x / WARP) + threadIdx.x / WARP;
    if (owner >= owners) return;
    Key bound = 0;
    for (Key bit = 1ull << 63; bit; bit >>= 1) {
        int reaching = 0;
        for (int segment = threadIdx.x % WARP; segment < segments; segment += WARP)
            reaching += maxima[owner * segments + segment] >= (bound | bit);
        for (int other = 1; other < WARP; other *= 2)
            reaching += __shfl_xor_sync(ALL_LANES, reaching, other);
        if (reaching >= k) bound |= bit;
    }
    bounds[owner] = bound;
}

// Writes (row, column, score) triples. `count` counts them all, even past `capacity`.
__global__ void collect(Scores scores, const Key* bounds, int capacity, int* count, int* triples) {
    const int cell = blockIdx.x * blockDim.x + threadIdx.x, columns = scores.columns;
    if (cell >= scores.rows * columns) return;
    const int row = cell / columns, column = cell % columns;
    const Key key = scores.key(row, column);
    if (key == 0 || (bounds && key < bounds[scores.owner(row, column)])) return;
    const int place = atomicAdd(count, 1);
    if (place >= capacity) return;
    int* triple = triples + 3ll * place;
    triple[0] = row, triple[1] = column, triple[2] = scores.values[cell];
}
