// Whether a caller's CSR arrays can be used as they are: offsets that rise from 0 to `count`,
// columns that ascend within the width, and values within bounds but not zero.
//
// One warp takes one row, and reads no entry until it knows the row's offsets to be sound.

#include "rows.cuh"

template <typename Index>
__global__ void inspect(const Index* offsets, const Index* columns, const Real* values,
                        long long height, long long width, long long count, Real low, Real high,
                        bool* flawed) {
    const long long row = (long long)blockIdx.x * (blockDim.x / WARP) + threadIdx.x / WARP;
    if (row >= height) return;
    const long long start = offsets[row], stop = offsets[row + 1];
    bool sound = (row == 0 ? start == 0 : start >= 0) && start <= stop &&
                 (row == height - 1 ? stop == count : stop <= count);
    for (long long i = start + threadIdx.x % WARP; sound && i < stop; i += WARP) {
        const Index column = columns[i], before = i > start ? columns[i - 1] : -1;
        const Real value = values[i];
        sound = before < column && column < width && value != 0 && low <= value && value <= high;
    }
    if (!sound) *flawed = true;
}
