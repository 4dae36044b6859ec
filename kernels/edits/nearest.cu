// The k smallest entries in each row of a matrix of unsigned distances, in column order.
//
// Method: radix selection. A histogram for each byte, from the top one down, narrows in on the
// k-th smallest value; a last pass collects what lies below it, and enough of what equals it.
//
// Mapping: a block is one warp, and takes one row.
// Ties go to the lower column. Limits: 1 <= k <= columns.

#include "../warp.cuh"

constexpr int DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS;
constexpr int LOADS = 8;  // in flight for each lane: a lone warp is bound by their latency

template <typename Distance>
__global__ void select_nearest(const Distance* __restrict__ matrix, int columns, int k,
                               Distance* distances, int* indices) {
    __shared__ int histogram[DIGITS];
    const int lane = threadIdx.x;
    const Distance* row = matrix + 1LL * blockIdx.x * columns;

    // All lanes call `visit` together, so it also sees columns past the end.
    auto scan = [&](auto visit) {
        for (int base = lane; base - lane < columns; base += LOADS * WARP) {
            unsigned values[LOADS];
#pragma unroll
            for (int i = 0; i < LOADS; ++i) values[i] = row[min(base + i * WARP, columns - 1)];
#pragma unroll
            for (int i = 0; i < LOADS; ++i) visit(base + i * WARP, values[i]);
        }
    };

    unsigned bound = 0;  // the digits of the k-th smallest value that are known so far
    int wanted = k;      // among the entries that begin with those digits
    for (int shift = 8 * sizeof(Distance) - DIGIT_BITS; shift >= 0; shift -= DIGIT_BITS) {
        for (int digit = lane; digit < DIGITS; digit += WARP) histogram[digit] = 0;
        __syncwarp();
        scan([&](int column, unsigned value) {
            if (column < columns && value >> shift >> DIGIT_BITS == bound) {
                atomicAdd(histogram + (value >> shift) % DIGITS, 1);
            }
        });
        __syncwarp();
        int digit = 0;
        while (histogram[digit] < wanted) wanted -= histogram[digit++];
        bound = bound * DIGITS + digit;
        __syncwarp();
    }

    int tied = 0, taken = 0;
    scan([&](int column, unsigned value) {
        const bool near = column < columns && value <= bound;
        if (!__any_sync(ALL_LANES, near)) return;
        const int place_in_tie = append_slot(near && value == bound, tied);
        const bool take = near && (value < bound || place_in_tie < wanted);
        const long long slot = 1LL * blockIdx.x * k + append_slot(take, taken);
        if (take) distances[slot] = value, indices[slot] = column;
    });
}
