// A matrix for each pair, adjusted to both sequences' compositions. adjustment.py has the method.
//
// A block is one warp, and takes a pair. Lane i has amino acid i's row, and its column.
//
// cpu_adjust.py must round to the same integers. So every sum runs in the letters' order, no
// product is fused with a sum, and exp and ln are series of our own.
//
// Limit: the amino acids' scores span fewer than 32 values, one for each lane.

#include "model.cuh"

constexpr int AMINO_ACIDS = 20, SCALE = 32;
constexpr int ROUNDS = 4, SCALINGS = 3;  // more would move few scores, and those by little
constexpr double DAMPING = 0.45;         // the entropy grows about as t to the power 1 / DAMPING
constexpr double LARGEST_RATIO = 4;      // a repeat of one letter cannot reach the entropy at all

// The compiler never contracts this.
__device__ __forceinline__ double times(double a, double b) { return __dmul_rn(a, b); }

__device__ double own_exp(double y) {
    double power = 1;
#pragma unroll
    for (int term = 6; term > 0; --term)
        power = 1 + times(times(times(y, 1.0 / 256), power), 1.0 / term);
    for (int squarings = 0; squarings < 8; ++squarings) power = times(power, power);
    return power;
}

__device__ double own_ln(double x) {
    int exponent;
    const double fraction = frexp(x, &exponent), z = (fraction - 1) / (fraction + 1);
    double series = 0;
#pragma unroll
    for (int odd = 15; odd > 0; odd -= 2) series = 2.0 / odd + times(times(z, z), series);
    return times(exponent, 0.6931471805599453) + times(z, series);
}

// The share of this lane's amino acid in a sequence.
__device__ double share_of(Code own, double pseudocount, const Code* codes, Span sequence) {
    __shared__ int counts[TABLE_WIDTH];
    __syncwarp();
    counts[threadIdx.x] = 0;
    __syncwarp();
    for (int at = threadIdx.x; at < sequence.length; at += WARP)
        atomicAdd(&counts[codes[sequence.start + at]], 1);
    __syncwarp();
    int total = threadIdx.x < AMINO_ACIDS ? counts[own] + 1 : 0;
    for (int other = 1; other < WARP; other *= 2) total += __shfl_xor_sync(ALL_LANES, total, other);
    return (counts[own] + pseudocount) / total;
}

// Shows each lane's value to all the lanes.
__device__ void publish(double* values, double own) {
    __syncwarp();
    values[threadIdx.x] = own;
    __syncwarp();
}

// `plain` is the matrix times SCALE, and `lowest` its amino acids' lowest score, without SCALE.
__global__ void __launch_bounds__(WARP)
    adjust_matrices(const short* plain, int lowest, const Code* amino_codes,
                    const double* pseudocounts, double lambda, double wanted,
                    const Code* query_codes, const Span* queries, const Code* target_codes,
                    const Span* targets, const int* query_of, const int* target_of,
                    short* matrices) {
    __shared__ double powers[WARP], weights[WARP], logs[WARP];
    const int pair = blockIdx.x, lane = threadIdx.x, i = min(lane, AMINO_ACIDS - 1);
    const Code own = amino_codes[i];
    const double p = share_of(own, pseudocounts[i], query_codes, queries[query_of[pair]]);
    const double q = share_of(own, pseudocounts[i], target_codes, targets[target_of[pair]]);
    int row[AMINO_ACIDS], column[AMINO_ACIDS];
#pragma unroll
    for (int j = 0; j < AMINO_ACIDS; ++j) {
        row[j] = plain[own * TABLE_WIDTH + amino_codes[j]] / SCALE;
        column[j] = plain[amino_codes[j] * TABLE_WIDTH + own] / SCALE;
    }
    auto balance = [&](const int(&scores)[AMINO_ACIDS], double others_weight) {
        publish(weights, others_weight);
        double sum = 0;
#pragma unroll
        for (int j = 0; j < AMINO_ACIDS; ++j) sum += times(powers[scores[j] - lowest], weights[j]);
        return 1 / sum;
    };

    double t = lambda, a, b = 1, u;
    for (int done = 1;; ++done) {
        publish(powers, own_exp(times(t, lowest + lane)));
        for (int scaling = 0; scaling < SCALINGS; ++scaling) {
            a = balance(row, times(b, q));
            b = balance(column, times(a, p));
        }
        u = own_ln(a);
        publish(logs, own_ln(b));
        if (done == ROUNDS) break;

        publish(weights, times(b, q));
        double sum = 0, entropy = 0;
#pragma unroll
        for (int j = 0; j < AMINO_ACIDS; ++j)
            sum += times(times(powers[row[j] - lowest], weights[j]), times(t, row[j]) + u + logs[j]);
        publish(weights, times(sum, times(a, p)));
        for (int j = 0; j < AMINO_ACIDS; ++j) entropy += weights[j];
        const double ratio = wanted / max(entropy, wanted / LARGEST_RATIO);
        t = times(t, own_exp(times(DAMPING, own_ln(ratio))));
    }

    short* matrix = matrices + pair * MATRIX_ENTRIES;
    for (int at = lane; at < MATRIX_ENTRIES; at += WARP) matrix[at] = plain[at];
    __syncwarp();
    if (lane >= AMINO_ACIDS) return;
#pragma unroll
    for (int j = 0; j < AMINO_ACIDS; ++j) {
        const double fine = times(times(t, row[j]) + u + logs[j], SCALE / lambda);
        matrix[own * TABLE_WIDTH + amino_codes[j]] = (int)floor(fine + 0.5);
    }
}
