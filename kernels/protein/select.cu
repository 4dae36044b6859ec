// Picks candidate hits from a matrix of scores, so that the matrix never leaves the card.
//
// A hit's key orders it by score and then by lower target index, so no two in a row are equal.
// `segment_maxima` deals each row's columns into segments, one thread to a segment. The k-th
// largest of those maxima is at most the row's k-th largest key, and seldom far below it.
// `collect`, one thread to a cell, then lists the cells that reach that bound, in no order.
//
// Columns are in stream order: `order` has their targets. See `Selection` in model.py for the rest.

#include "model.cuh"

using Key = unsigned long long;

struct Scores {
    const int *values, *order, *starts, *floors;
    int columns, self_shift;

    // 0 if the cell is not wanted.
    __device__ Key key(int row, int column) const {
        const int score = values[(long long)row * columns + column], target = order[column];
        const int length = starts[column + 1] - starts[column] - 2;
        if (score < floors[row * LENGTH_CLASSES + 32 - __clz(length)]) return 0;
        if (target == row + self_shift) return 0;
        return (Key)(score ^ 0x80000000u) << 32 | ~(unsigned)target;
    }
};

__global__ void segment_maxima(const int* values, const int* order, const int* starts,
                               const int* floors, int rows, int columns, int self_shift,
                               int segments, Key* maxima) {
    const Scores scores = {values, order, starts, floors, columns, self_shift};
    const int thread = blockIdx.x * blockDim.x + threadIdx.x;
    if (thread >= rows * segments) return;
    Key best = 0;
    for (int column = thread % segments; column < columns; column += segments)
        best = max(best, scores.key(thread / segments, column));
    maxima[thread] = best;
}

// Writes (row, column, score) triples after found[0], which counts them all, even past `capacity`.
__global__ void collect(const int* values, const int* order, const int* starts, const int* floors,
                        int rows, int columns, int self_shift, const Key* bounds, int capacity,
                        int* found) {
    const Scores scores = {values, order, starts, floors, columns, self_shift};
    const int cell = blockIdx.x * blockDim.x + threadIdx.x;
    if (cell >= rows * columns) return;
    const int row = cell / columns, column = cell % columns;
    const Key key = scores.key(row, column);
    if (key == 0 || (bounds && key < bounds[row])) return;
    const int place = atomicAdd(found, 1);
    if (place >= capacity) return;
    int* triple = found + 1 + 3ll * place;
    triple[0] = row, triple[1] = column, triple[2] = values[cell];
}
