// Prepares rows for a metric: weight = f(value) × scale, and each row's mean, size and shift.
//
// One warp takes one row, and sums in float64 in an order that depends on that row alone, so equal
// rows get equal weights. Rows may have any length.

#include "rows.cuh"

// Keeps the reciprocal of a row's largest value finite.
constexpr double LEAST_PEAK = 1e-150;

__device__ double warp_sum(double value) {
    for (int step = WARP / 2; step; step /= 2) value += __shfl_xor_sync(ALL_LANES, value, step);
    return value;
}

__device__ double warp_peak(double value) {
    for (int step = WARP / 2; step; step /= 2)
        value = fmax(value, __shfl_xor_sync(ALL_LANES, value, step));
    return value;
}

// A weight's product with itself.
__device__ double own_product(double weight, int product, double power) {
    if (product == RELATIVE || product == EQUAL) return Real(weight) != 0;
    if (product == POWER) return pow(fabs(weight), power);
    return product == OVERLAP ? fabs(weight) : weight * weight;
}

// Turns a row's weights into marks of its peaks, and gives their height.
__device__ double mark_peaks(Real* weights, long long first, long long stop) {
    double peak = 0;
    for (long long i = first; i < stop; i += WARP) peak = fmax(peak, double(fabs(weights[i])));
    peak = warp_peak(peak);
    for (long long i = first; i < stop; i += WARP) weights[i] = fabs(weights[i]) == peak ? 1 : FAINT;
    return peak;
}

__global__ void prepare(Rows rows, int values, int scaling, int product, double power) {
    const int lane = threadIdx.x % WARP;
    const long long row = (long long)blockIdx.x * (blockDim.x / WARP) + threadIdx.x / WARP;
    if (row >= rows.height) return;
    const long long start = rows.offsets[row], stop = rows.offsets[row + 1];
    const double zeros = rows.width - (stop - start);

    double mean = 0, scale = 1;
    if (scaling != NONE) {
        double sum = 0, peak = LEAST_PEAK;
        bool varies = zeros > 0;
        for (long long i = start + lane; i < stop; i += WARP) {
            const double value = transformed(rows.values[i], values);
            sum += value;
            peak = fmax(peak, fabs(value));
            varies |= value != transformed(rows.values[start], values);
        }
        if (scaling == CENTRED && stop > start) mean = warp_sum(sum) / rows.width;

        const double shrink = 1 / warp_peak(peak);  // so that squares neither overflow nor vanish
        double squares = 0;
        for (long long i = start + lane; i < stop; i += WARP) {
            const double deviation = (transformed(rows.values[i], values) - mean) * shrink;
            squares += deviation * deviation;
        }
        squares = warp_sum(squares) + zeros * (mean * shrink) * (mean * shrink);
        scale = shrink / sqrt(squares);
        // A constant row's mean may be rounded, so its deviations need not be zero.
        const bool constant = !__any_sync(ALL_LANES, varies);
        if (scale == infinity() || (scaling == CENTRED && constant)) scale = 0;
    }

    double size = 0;
    for (long long i = start + lane; i < stop; i += WARP) {
        const double weight = transformed(rows.values[i], values) * scale;
        rows.weights[i] = weight;
        rows.owners[i] = row;
        size += own_product(weight, product, power);
    }
    size = values == PEAKS ? mark_peaks(rows.weights, start + lane, stop) : warp_sum(size);
    if (lane == 0) {
        rows.sizes[row] = scaling == NONE ? size : 1;
        rows.shifts[row] = mean * scale * sqrt(double(rows.width));
        rows.means[row] = mean;
        rows.scales[row] = scale;
    }
}
